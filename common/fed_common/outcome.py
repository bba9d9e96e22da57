"""What a study leaves behind: all that its report is made from."""

from dataclasses import dataclass, field

from fed_common.arrays import Float64
from fed_common.study.schema import Study

Metrics = dict[str, float | None]
"""By name: records, loss, training_loss, accuracy, precision, recall, f1, auroc and more."""


@dataclass(frozen=True)
class RoundRecord:
    round: int
    seconds: float
    sites: list[str]
    """Whose updates are in the model. Empty if the round was skipped."""
    validators: list[str] = field(default_factory=list)
    """Who validated it. Rounds with different validators are not comparable."""
    metrics: Metrics = field(default_factory=dict)
    by_site: dict[str, Metrics] = field(default_factory=dict)
    strategy: str | None = None
    divergence: float | None = None
    skipped: str | None = None
    """Why the round left the model as it was."""


@dataclass(frozen=True)
class Sheet:
    """A summed vector, with who is in it."""

    values: Float64
    sites: tuple[str, ...]
    noise: float = 0.0
    """The standard deviation that each site added to each entry."""
    by_site: dict[str, Float64] = field(default_factory=dict)

    @property
    def summed_noise(self) -> float:
        """The standard deviation of all sites' noise in each entry of `values`."""
        return float(self.noise * len(self.sites) ** 0.5)


@dataclass(frozen=True)
class Outcome:
    study: Study
    digest: str
    started: float
    seconds: float
    roster_fingerprint: str
    rounds: list[RoundRecord]
    statistics: Sheet | None
    best_round: int | None
    validation: Sheet | None
    """The best round's validation."""
    test: Sheet | None
    synthetic: bool = False
    """The records were drawn by a program, and say nothing about patients."""
