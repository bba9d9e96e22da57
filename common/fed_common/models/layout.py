"""Where each of a model's tensors lies in its one flat buffer."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Literal

from fed_common.arrays import Float32


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: tuple[int, ...]
    role: Literal["weight", "running", "fixed"]
    """Learnt by gradient; a running statistic, only ever averaged; or set before round 1."""
    first_round: int | None
    """The first round in which sites change it. None: it is frozen throughout."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True)
class Layout:
    """The floating-point tensors of a model, in order. Integer buffers are not part of it."""

    tensors: tuple[Tensor, ...]

    @cached_property
    def spans(self) -> dict[str, slice]:
        ends = accumulate(tensor.size for tensor in self.tensors)
        return {t.name: slice(end - t.size, end) for t, end in zip(self.tensors, ends, strict=True)}

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        return tuple(tensor.size for tensor in self.tensors)

    @property
    def size(self) -> int:
        return sum(self.sizes)

    @property
    def has_backbone(self) -> bool:
        """If what moves in a round has none, the round leaves every record's features alone."""
        return any(tensor.name.startswith("backbone.") for tensor in self.tensors)

    def views(self, flat: Float32) -> dict[str, Float32]:
        """Each tensor by name, sharing memory with `flat`."""
        return {t.name: flat[self.spans[t.name]].reshape(t.shape) for t in self.tensors}

    def moving(self, round_: int) -> "Layout":
        """The layout of a round's update: only the tensors that sites change in it."""
        return Layout(
            tuple(t for t in self.tensors if t.first_round is not None and t.first_round <= round_)
        )
