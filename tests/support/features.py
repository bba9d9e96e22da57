"""Sites whose records are feature vectors already, for methods that need no network."""

import numpy as np

from fed_client.data.records import Parts
from fed_client.training.sums import SUMS
from fed_common.models.layout import Layout, Tensor
from fed_common.study.exchange import Contribution
from fed_common.study.plan import noise_of
from fed_common.study.schema import Study
from support.in_memory import InMemory


def study_of(classes=2, data=None, **keys):
    """By default it declares images, which have no input scaler, and only a head start."""
    data = {"classes": [f"c{n}" for n in range(classes)], **(data or {"kind": "images"})}
    model = {"name": "resnet18" if data["kind"] == "images" else "linear"}
    defaults = {"name": "t", "data": data, "model": model, "head_start": True, "rounds": 0}
    return Study.model_validate(defaults | keys)


def parts_of(records, training=0.7, validation=0.15):
    cuts = [round(len(records) * share) for share in (training, training + validation)]
    return Parts(*map(records.take, np.split(np.arange(len(records)), cuts)))


def head_layout(width, outputs):
    return Layout(
        (
            Tensor("feature_scaler.mean", (width,), "fixed", None),
            Tensor("feature_scaler.std", (width,), "fixed", None),
            Tensor("classifier.weight", (outputs, width), "weight", 1),
            Tensor("classifier.bias", (outputs,), "weight", 1),
        )
    )


def blank_model(layout):
    model = np.zeros(layout.size, np.float32)
    layout.views(model)["feature_scaler.std"][:] = 1
    return model


def logits_of(layout, model, features):
    tensors = layout.views(model)
    scaled = (features - tensors["feature_scaler.mean"]) / tensors["feature_scaler.std"]
    return scaled @ tensors["classifier.weight"].T + tensors["classifier.bias"]


class FeatureSite:
    """A learner and its own runner. It adds the plan's noise from `random`, which tests seed."""

    def __init__(self, study, layout, parts, random=None):
        self.study, self.layout, self.parts, self.random = study, layout, parts, random

    def load(self, flat):
        """The features do not depend on the model."""

    def features(self, records, progress):
        return records.inputs[records.first_view]

    def compute(self, request):
        values = SUMS[request.quantity](self, self.study, self.parts, request).values
        if self.random is None:
            return Contribution(values)
        return Contribution(self.random.normal(values, noise_of(self.study, request.quantity)))


def feature_federation(study, every_parts, outputs=None, random=None):
    width = every_parts[0].training.inputs.shape[1]
    layout = head_layout(width, outputs or len(study.data.classes))
    sites = {f"s{n}": FeatureSite(study, layout, p, random) for n, p in enumerate(every_parts)}
    return InMemory(study, sites, blank_model(layout))
