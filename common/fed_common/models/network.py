"""The one shape that every model has: scaling, a backbone and a linear classifier."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fed_common.arrays import Float32
from fed_common.errors import FedwardError
from fed_common.models import inputs, tabular
from fed_common.models.blank import BlankWeights
from fed_common.models.freezing import tensors_of
from fed_common.models.layout import Layout
from fed_common.plugins import load_plugin
from fed_common.study.schema import Study

Backbone = Callable[[Study, tuple[int, ...]], nn.Module]
"""Given the study and the shape of one prepared record, makes a module that gives features."""

_PLUGINS = "fedward.models"
_PROJECTION = (256, 128)


class Network(nn.Module):
    """From a batch of stored records to one logit per class."""

    def __init__(self, study: Study, make_backbone: Backbone) -> None:
        super().__init__()
        data, model, contrastive = study.data, study.model, study.training.loss == "fediic"
        self.kind, self.squash = data.kind, model.squash
        self.masks = self.kind == "events" if model.masks is None else model.masks
        blank = torch.zeros(1, *data.input_shape)
        if self.kind == "images":
            self.backbone = make_backbone(study, (3, *data.input_shape[1:]))
            self.pixels = inputs.Pixels(
                getattr(self.backbone, "pixel_mean", inputs.IMAGENET_MEAN),
                getattr(self.backbone, "pixel_std", inputs.IMAGENET_STD),
            )
        else:
            self.scaler = inputs.Scaler(data.input_shape[-1])
            self.backbone = make_backbone(study, tuple(self.prepare(blank).shape[1:]))
        with torch.no_grad():
            _, self.width = self.eval().features(blank).shape
        one_output = model.output == "sigmoid" and len(data.classes) == 2 and not contrastive
        self.feature_scaler = inputs.Scaler(self.width)
        self.dropout = nn.Dropout(model.dropout)
        self.classifier = nn.Linear(self.width, 1 if one_output else len(data.classes))
        if model.name == "linear" and not contrastive:
            # Nothing needs its symmetry broken, and a column that no site has must stay unused.
            nn.init.zeros_(self.classifier.weight)
            nn.init.zeros_(self.classifier.bias)
        if contrastive:
            self.projector = nn.Sequential(
                nn.Linear(self.width, _PROJECTION[0]), nn.ReLU(), nn.Linear(*_PROJECTION)
            )
        self.train().eval()  # Some models keep what a trial run computed until they next train.

    def prepare(self, records: Tensor) -> Tensor:
        """What the backbone sees: scaled, and with nothing missing."""
        if self.kind == "images":
            return self.pixels.forward(records)
        fill = inputs.fill_sequences if self.kind == "events" else inputs.fill_rows
        scaled = self.scaler(records)
        if self.squash:
            scaled = self.squash * torch.tanh(scaled / self.squash)
        return fill(scaled, self.masks)

    def features(self, records: Tensor) -> Tensor:
        features: Tensor = self.backbone(self.prepare(records))
        return features.float()

    def stages(self, images: Tensor) -> list[Tensor]:
        """The (images, channels, height, width) maps that lead to the features, in order."""
        if not hasattr(self.backbone, "stages"):
            raise FedwardError(
                "This model does not give the output of its stages.",
                "Ask the plug-in's author to add a `stages` method.",
            )
        backbone: Any = self.backbone
        return list(backbone.stages(self.prepare(images)))

    def embed(self, features: Tensor) -> Tensor:
        """What the classifier sees."""
        embedded: Tensor = self.dropout(self.feature_scaler(features))
        return embedded

    def logits(self, embedded: Tensor) -> Tensor:
        """One sigmoid output z is given as [0, z], whose softmax is the same probability."""
        with torch.autocast(embedded.device.type, enabled=False):
            logits: Tensor = self.classifier(embedded)
        return nn.functional.pad(logits, (1, 0)) if logits.shape[1] == 1 else logits

    def classify(self, features: Tensor) -> Tensor:
        return self.logits(self.embed(features))

    def forward(self, records: Tensor) -> Tensor:
        return self.classify(self.features(records))


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch's own generators, which initialisation and dropout use, and restore them."""
    gpus = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    with torch.random.fork_rng(devices=gpus):
        torch.default_generator.manual_seed(seed)
        if gpus:
            torch.cuda.manual_seed(seed)
        yield


def build_network(study: Study, *, pretrained: bool = False, blank: bool = False) -> Network:
    """The study's network in evaluation mode, initialised from its seed.

    Only `pretrained` reaches the model hub, and only the coordinator asks for it. `blank` is
    for a caller that will load every weight: drawing them takes seconds for a large image model.
    """
    make_backbone = _backbone_maker(study)
    with seeded(study.seed):
        try:
            with BlankWeights() if blank and has_published_weights(study) else nullcontext():
                network = Network(study, make_backbone)
        except (RuntimeError, AssertionError, ValueError, TypeError, IndexError) as error:
            shape = " × ".join(map(str, study.data.input_shape))
            raise FedwardError(
                f"The model {study.model.name} cannot take records of shape {shape}: {error}",
                "Choose another model or, for images, the data.size that it was designed for.",
            ) from error
        if pretrained and has_published_weights(study):
            from fed_common.models.published import load_from_hub

            load_from_hub(network.backbone, study)
    return network


def has_published_weights(study: Study) -> bool:
    """Whether the backbone is timm's or torchvision's."""
    return study.data.kind == "images" and load_plugin(_PLUGINS, study.model.name) is None


def _backbone_maker(study: Study) -> Backbone:
    name, images = study.model.name, study.data.kind == "images"
    if name in tabular.BACKBONES and not images:
        return tabular.BACKBONES[name]
    if name in tabular.BACKBONES:
        raise FedwardError(
            f"The model {name} does not take images.", "Choose an image model, such as resnet-18."
        )
    plugin: Backbone | None = load_plugin(_PLUGINS, name)
    if plugin is not None:
        return plugin
    if not images:
        raise FedwardError(
            f"There is no model named '{name}' for data of kind {study.data.kind} on this machine.",
            f"Use one of {', '.join(tabular.BACKBONES)}, or install the plug-in that provides it.",
        )
    from fed_common.models.vision import image_backbone  # timm takes seconds to import.

    return image_backbone


def layout_of(network: Network, study: Study) -> Layout:
    return Layout(tuple(tensors_of(network, study)))


def load_flat(network: nn.Module, layout: Layout, flat: Float32) -> None:
    """Set the tensors of `layout`, which may be only some of the network's."""
    state = network.state_dict()
    for name, values in layout.views(flat).items():
        state[name].copy_(torch.tensor(values))


def read_flat(network: nn.Module, layout: Layout) -> Float32:
    state, flat = network.state_dict(), np.empty(layout.size, np.float32)
    for name, values in layout.views(flat).items():
        torch.from_numpy(values).copy_(state[name])
    return flat
