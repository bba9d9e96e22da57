"""The model with which a study starts: seeded, from published weights, or from an earlier study."""

import logging
from pathlib import Path

import numpy as np

from fed_common.errors import FedwardError
from fed_common.models.file import ModelFile, Weights, is_model_file, read_model, save_model
from fed_common.models.network import (
    Network,
    build_network,
    has_published_weights,
    layout_of,
    read_flat,
)
from fed_common.models.private_start import refuse_blank_batch_norm
from fed_common.study.schema import Study

log = logging.getLogger(__name__)


def write_initial_model(study: Study, path: Path) -> None:
    """Write the model that round 0 starts from. One that is to be evaluated keeps its decision."""
    source = study.model.weights
    if source is not None and not source.is_file():
        raise FedwardError(f"There is no file at {source}.", "Correct model.weights.")
    earlier = read_model(source) if source and is_model_file(source) else None
    if study.goal == "evaluate" and earlier is None:
        raise FedwardError(
            "A study with the goal `evaluate` needs a model that Fedward trained.",
            "Set model.weights to an earlier study's model.safetensors.",
        )
    fetch = study.model.pretrained and source is None and study.goal == "train"
    network = build_network(study, pretrained=fetch)
    if not (fetch or source):
        refuse_blank_batch_norm(network, study)
    if source and not earlier:
        from fed_common.models.published import load_from_file  # It imports timm.

        load_from_file(network.backbone, study, source, has_published_weights(study))
    weights = _weights_of(network, study)
    if earlier:
        _continue_from(earlier, study, weights)
    if not np.isfinite(weights.flat).all():
        raise FedwardError(
            f"The starting weights of {study.model.name} hold NaN or infinity.",
            "Give another file as model.weights.",
        )
    decision = earlier.decision if earlier and study.goal == "evaluate" else None
    save_model(path, study, weights, decision)


def _weights_of(network: Network, study: Study) -> Weights:
    layout, state = layout_of(network, study), network.state_dict()
    counters = {name: values.numpy() for name, values in state.items() if name not in layout.spans}
    return Weights(layout, read_flat(network, layout), counters)


def _continue_from(earlier: ModelFile, study: Study, weights: Weights) -> None:
    """Copy an earlier model into `weights`. Only a classifier that cannot fit is left behind."""
    source, evaluating = study.model.weights, study.goal == "evaluate"
    old, new = (
        earlier.weights.layout.views(earlier.weights.flat),
        weights.layout.views(weights.flat),
    )
    misfits = {name for name in new if name not in old or old[name].shape != new[name].shape}
    head = {name for name in new if name.startswith(("feature_scaler.", "classifier."))}
    projector = {name for name in new if name.startswith("projector.")}
    before, now = _meaning(earlier.study, evaluating), _meaning(study, evaluating)
    changed = [key for key in now if before.get(key) != now[key]]
    if changed or misfits - projector - (set() if evaluating else head):
        raise FedwardError(
            f"{source} was trained with another {', '.join(changed) or 'model'} than this study's.",
            f"Use the `model` and `data` sections of its study, {earlier.study.name!r}.",
        )
    same_head = _features(earlier.study) == _features(study) and not misfits & head
    if not same_head:
        log.warning("%s has other classes or features, so only its backbone is used.", source)
    for name in new.keys() - misfits - (set() if same_head else head | projector):
        new[name][...] = old[name]


def _features(study: Study) -> dict[str, object]:
    """What the classifier's rows and columns stand for."""
    images = study.data.kind == "images"
    return {
        "data.classes": [name.casefold() for name in study.data.classes],
        "model.pooling": study.model.pooled(study.head_start) if images else None,
    }


def _meaning(study: Study, evaluating: bool) -> dict[str, object]:
    """What must not change if the weights are to mean what they did, by study key."""
    data, model = study.data, study.model
    meaning: dict[str, object] = {"data.kind": data.kind}
    if data.kind != "images":
        features = getattr(data, "features", {})
        meaning["data.features"] = [(name.casefold(), each) for name, each in features.items()]
        meaning |= {"model.summaries": model.summaries, "model.squash": model.squash}
    if evaluating:
        meaning |= _features(study) | {"model.name": model.name, "input shape": data.input_shape}
    return meaning
