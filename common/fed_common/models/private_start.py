"""The one start that does not suit differential privacy: BatchNorm with no statistics."""

from torch import nn

from fed_common.errors import FedwardError
from fed_common.study.schema import Study
from fed_common.study.training import STAGES


def refuse_blank_batch_norm(network: nn.Module, study: Study) -> None:
    """For a network that starts from random weights.

    Measuring BatchNorm's statistics would mix patients, so they stay as the study found them.
    """
    freeze = study.training.freeze
    frozen = freeze.stages == STAGES and freeze.rounds is None
    if not study.private or study.goal != "train" or not study.rounds or frozen:
        return
    if any(hasattr(module, "running_mean") for module in network.modules()):
        raise FedwardError(
            f"{study.model.name} has BatchNorm layers, whose statistics cannot be learnt under "
            "differential privacy, and it starts with none.",
            "Set model.pretrained to true, give model.weights, or choose a model without "
            "BatchNorm, such as resnet50_gn or vit_tiny_patch16_224.",
        )
