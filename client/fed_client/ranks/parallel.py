"""One training batch over a site's ranks, with the gradient that a single process would find.

Each rank runs the backbone on its part under DistributedDataParallel. The features are then
gathered, so a loss that couples a batch's records, such as Tversky's, still sees all of them.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed, nn
from torch.nn import functional
from torch.nn.parallel import DistributedDataParallel
from torch.overrides import TorchFunctionMode

from fed_client.ranks import group
from fed_common.arrays import Int64
from fed_common.models.network import seeded

Features = Callable[[Int64], Tensor]
"""From a batch's examples to a row of features for each."""


def spread(backbone: nn.Module, features: Features) -> Features:
    """`features`, computed by all ranks. Its weights must all be in `backbone`."""
    return features if group.size == 1 else _Spread(backbone, features)


class _Spread:
    def __init__(self, backbone: nn.Module, features: Features) -> None:
        self._part: nn.Module = _Part(backbone, features)
        self._steps = 0

    def __call__(self, examples: Int64) -> Tensor:
        group.meet(f"step {self._steps} with {len(examples)} examples")
        # Not sooner, since the round's weights are unfrozen after the objective is made.
        if not self._steps and any(weight.requires_grad for weight in self._part.parameters()):
            self._part = DistributedDataParallel(self._part, find_unused_parameters=True)
        self._steps += 1
        if len(examples) < group.size:  # Every rank takes them all, and the mean changes nothing.
            whole: Tensor = self._part(examples)
            return whole
        parts = np.array_split(np.arange(len(examples)), group.size)
        places = parts[group.rank]
        # Each rank augments in its own way. The classifier's dropout must be the same at all.
        seed = np.random.SeedSequence([torch.initial_seed(), self._steps, group.rank])
        with seeded(int(seed.generate_state(1)[0])), _WholeBatchNorm():
            own = self._part(examples[places])
        before, after = int(places[0]), len(examples) - 1 - int(places[-1])
        # Every rank sends back the same gradient, so their sum undoes the mean that DDP takes.
        return _summed(functional.pad(own, (0, 0, before, after)))


class _Part(nn.Module):
    def __init__(self, backbone: nn.Module, features: Features) -> None:
        super().__init__()
        self.backbone, self._features = backbone, features

    def forward(self, examples: Int64) -> Tensor:
        return self._features(examples)


class _Sum(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor) -> Tensor:
        total = values.clone(memory_format=torch.contiguous_format)
        distributed.all_reduce(total)
        return total

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return _Sum.forward(context, gradient)


_summed: Callable[[Tensor], Tensor] = _Sum.apply


class _WholeBatchNorm(TorchFunctionMode):
    """BatchNorm over all ranks' examples. PyTorch's SyncBatchNorm runs only on GPUs."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return (_batch_norm if func is functional.batch_norm else func)(*args, **(kwargs or {}))


def _batch_norm(
    values: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    if not training:
        return functional.batch_norm(values, running_mean, running_var, weight, bias, eps=eps)
    exact = values.float().movedim(1, -1)
    axes = tuple(range(exact.ndim - 1))
    sums = _summed(functional.pad(exact.sum(axes), (0, 1), value=exact[..., 0].numel()))
    count = sums[-1].detach()
    mean = sums[:-1] / count
    centred = exact - mean
    variance = _summed(centred.square().sum(axes)) / count
    if running_mean is not None and running_var is not None:
        with torch.no_grad():
            running_mean.lerp_(mean, momentum)
            running_var.lerp_(variance * count / (count - 1), momentum)
    scale = (variance + eps).rsqrt()
    scaled = centred * (scale if weight is None else scale * weight)
    return (scaled if bias is None else scaled + bias).movedim(-1, 1).to(values.dtype)
