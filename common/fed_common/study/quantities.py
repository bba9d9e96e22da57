"""Every quantity that can leave a site, defined once: its layout, its ring and its sensitivity."""

from dataclasses import dataclass

from fed_common.models.layout import Layout
from fed_common.study.schema import Study


@dataclass(frozen=True)
class Quantity:
    name: str
    meaning: str
    """What it holds, in words for an ethics board."""
    segments: tuple[int, ...]
    """The length of each part. In an averaged quantity each part has a scale of its own."""
    averaged: bool = False
    """A weighted mean in the 32-bit ring, or else a plain sum in the 64-bit ring."""
    fraction_bits: int = 20
    """Binary places in the 64-bit ring. A site's values must stay below 2^(55 - places)."""
    once: bool = False
    """It is never skipped, or repeated for latecomers."""
    scores: bool = False
    """A study with `evidence.by_site` also discloses it under each site's name."""
    sensitivity: float | None = None
    """Under DP, how far one patient can move it (L2). None: it derives from noised values."""

    @property
    def size(self) -> int:
        return sum(self.segments)


def quantities_in(study: Study, round_: int) -> tuple[str, ...]:
    """The names of all that a hospital may be asked for in a round."""
    if round_ == 0:
        return ("statistics", "validation")
    if round_ <= study.rounds:
        return ("update", "validation")
    return ("test",) if round_ == study.test_round else ()


def quantity(name: str, study: Study, layout: Layout, round_: int) -> Quantity:
    if name == "update":
        return Quantity(name, "the change to the model", layout.moving(round_).sizes, averaged=True)
    raise KeyError(name)
