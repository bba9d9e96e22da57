"""Which of a network's tensors sites change, and from which round."""

from collections.abc import Iterator

from torch import nn

from fed_common.models.layout import Layout, Tensor
from fed_common.models.stages import stage_of_modules
from fed_common.study.schema import Study

_RUNNING = ("running_mean", "running_var")


def tensors_of(network: nn.Module, study: Study) -> Iterator[Tensor]:
    parameters = dict(network.named_parameters(remove_duplicate=False))
    stages = stage_of_modules(network.get_submodule("backbone"))
    for name, values in network.state_dict().items():
        if not values.is_floating_point():
            continue
        part, *modules, leaf = name.split(".")
        stage = stages.get(".".join(modules), 1) if part == "backbone" else None
        first, shape = _first_round(stage, study), tuple(values.shape)
        if name in parameters:
            yield Tensor(name, shape, "weight", first)
        elif leaf in _RUNNING:
            yield Tensor(name, shape, "running", first if _updates_batch_norm(study) else None)
        else:
            yield Tensor(name, shape, "fixed", None)


def _first_round(stage: int | None, study: Study) -> int | None:
    freeze = study.training.freeze
    if stage is None or stage > freeze.stages:
        return 1
    return None if freeze.rounds is None or stage <= freeze.then else freeze.rounds + 1


def _updates_batch_norm(study: Study) -> bool:
    if study.private or study.strategy.name == "fedsgd":
        return False
    choice = study.training.batch_norm
    return choice == "updated" or (choice == "auto" and not study.head_start)


def unfreeze(network: nn.Module, moving: Layout) -> dict[str, nn.Parameter]:
    """Ready the network to train the tensors of `moving` and no others. Returns its weights.

    Autograd then stops at the first frozen layer. A frozen BatchNorm uses its running statistics,
    and a wholly frozen backbone has no dropout, so its features can be cached.
    """
    names = {tensor.name for tensor in moving.tensors}
    network.train()
    if not moving.has_backbone:
        network.get_submodule("backbone").eval()
    for name, module in network.named_modules():
        if hasattr(module, "running_mean") and f"{name}.running_mean" not in names:
            module.training = False
    for name, parameter in network.named_parameters():
        parameter.requires_grad_(name in names)
    return {name: weight for name, weight in network.named_parameters() if name in names}
