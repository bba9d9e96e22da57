"""The one exchange between methods and transport: ask for a quantity, and get its sum.

Strategies and the head start see only `Ask`. A site's learner sees only `Request`. Masks,
retries and lost sites lie between the two.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from numpy.typing import NDArray

from fed_common.arrays import Float32, Float64
from fed_common.models.layout import Layout
from fed_common.progress import Progress, unwatched


@dataclass(frozen=True)
class Contribution:
    """One site's vector for one quantity."""

    values: NDArray[Any]
    """float32 for an averaged quantity, float64 for the others."""
    weight: float = 1.0
    """The site's weight in an averaged quantity. It is not yet multiplied in."""


@dataclass(frozen=True)
class Request:
    quantity: str
    round: int
    inputs: Mapping[str, Float32]
    """Flat vectors from the server, such as `model`. They are shared: read, never write."""
    earlier: Callable[[int, str], Contribution | None] = lambda round_, quantity: None
    """What this site gave for a round and quantity, while it still has it."""
    last_included: int = 0
    """The latest committed round whose update included this site; 0 if there is none."""
    progress: Progress = unwatched
    """Call with the share done, at least once a batch. It raises when the work must stop."""


class Learner(Protocol):
    """A site's records and model, for one study."""

    @property
    def layout(self) -> Layout: ...

    def compute(self, request: Request) -> Contribution: ...


@dataclass(frozen=True)
class Summed:
    values: NDArray[Any]
    """The float32 weighted mean of an averaged quantity, or the float64 sum of another."""
    sites: tuple[str, ...]
    weight: float = 0.0
    """The total weight behind a mean."""
    by_site: Mapping[str, Float64] = field(default_factory=dict)
    """Each site's own scores, where the study discloses them."""


class Skipped(Exception):
    """From `Ask`: the sum cannot be finished with the sites that it is bound to."""


class Ask(Protocol):
    """Sum a quantity over the sites, for the round in hand. Inputs must not change afterwards."""

    def __call__(self, quantity: str, /, **inputs: Float32) -> Summed: ...
