"""Operations of our networks that torch cannot export, rewritten in ones that it can."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode


class Exportable(TorchFunctionMode):
    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        return _REWRITTEN.get(func, func)(*args, **(kwargs or {}))


def _max_over_grid(maps: Tensor, side: int, return_indices: bool = False) -> Tensor:
    """adaptive_max_pool2d, whose cells overlap where the side does not divide the map."""
    for axis in (2, 3):
        size = maps.shape[axis]
        spans = [(cell * size // side, -(-(cell + 1) * size // side)) for cell in range(side)]
        cells = [maps.narrow(axis, start, end - start).amax(axis) for start, end in spans]
        maps = torch.stack(cells, axis)
    return maps


def _running_max(numbers: Tensor, dim: int) -> SimpleNamespace:
    """cummax's values, for step numbers, which float32 holds exactly."""
    steps = numbers.shape[dim]
    padded = functional.pad(numbers.movedim(dim, -1).float(), (steps - 1, 0))
    return SimpleNamespace(values=functional.max_pool1d(padded, steps, 1).movedim(-1, dim).long())


def _take_along(values: Tensor, places: Tensor, dim: int) -> Tensor:
    """take_along_dim, which would fix the size of the batch."""
    shape = [-1 if axis == dim else size for axis, size in enumerate(values.shape)]
    return values.gather(dim, places.expand(shape))


_REWRITTEN: dict[Any, Callable[..., Any]] = {
    functional.adaptive_max_pool2d: _max_over_grid,
    Tensor.cummax: _running_max,
    Tensor.take_along_dim: _take_along,
}
