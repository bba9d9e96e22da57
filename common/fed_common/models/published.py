"""Published weights for a backbone, from the model hub or a file. For the coordinator only."""

from collections.abc import Mapping
from pathlib import Path

import timm
from torch import Tensor, nn
from torchvision.models import GoogLeNet_Weights

from fed_common.errors import FedwardError
from fed_common.models.blank import BlankWeights
from fed_common.models.vision import GOOGLENET, architecture, create_timm
from fed_common.study.schema import Study


def load_from_hub(backbone: nn.Module, study: Study) -> None:
    name = architecture(study)
    if name != GOOGLENET and not timm.list_pretrained([name, f"{name}.*"]):
        raise FedwardError(
            f"No weights have been published for {name}.",
            "Give a file as model.weights, or set model.pretrained to false.",
        )
    try:
        if name == GOOGLENET:
            state = GoogLeNet_Weights.IMAGENET1K_V1.get_state_dict(progress=False, check_hash=True)
        else:
            with BlankWeights():
                state = create_timm(study, pretrained=True).state_dict()
    except Exception as error:  # The hub's client raises from several unrelated families.
        raise FedwardError(
            f"Cannot fetch the weights of {name} from the model hub ({type(error).__name__}).",
            "Check this machine's internet access and HTTPS_PROXY, or download the weights "
            "elsewhere and give the file with --set model.weights=FILE.",
        ) from error
    _adopt(backbone.get_submodule("net"), state)


def load_from_file(backbone: nn.Module, study: Study, path: Path, built_in: bool) -> None:
    """Load a state dict that was saved outside Fedward. Its classifier is not used."""
    try:
        state = timm.models.load_state_dict(str(path), weights_only=True)
    except Exception as error:  # So do the readers of a damaged checkpoint.
        raise FedwardError(
            f"{path} cannot be read as weights ({type(error).__name__}).",
            "Give a .safetensors file, or a .pth file that holds only a state dict.",
        ) from error
    target = backbone.get_submodule("net") if built_in else backbone
    try:
        if built_in and study.model.name != GOOGLENET:
            state = _converted(state, study, target)
        _adopt(target, state)
    except (RuntimeError, KeyError, ValueError, AssertionError) as error:
        raise FedwardError(
            f"The tensors in {path} are not those of {study.model.name}.",
            "Set model.name to the architecture that the file was saved from.",
        ) from error


def _converted(state: Mapping[str, Tensor], study: Study, target: nn.Module) -> dict[str, Tensor]:
    """The file as timm loads it, with old names mapped and position embeddings resized.

    timm checks every name only when it keeps the classifier, so layers that the backbone does
    not use are filled in from a blank model.
    """
    used = target.state_dict()
    with BlankWeights():
        unused = {k: v for k, v in create_timm(study).state_dict().items() if k not in used}
        overlay = {"state_dict": {**state, **unused}}
        loaded = create_timm(study, pretrained=True, pretrained_cfg_overlay=overlay)
    return dict(loaded.state_dict())


def _adopt(target: nn.Module, state: Mapping[str, Tensor]) -> None:
    wanted = [name for name, values in target.state_dict().items() if values.is_floating_point()]
    target.load_state_dict({name: state[name] for name in wanted}, strict=False)
