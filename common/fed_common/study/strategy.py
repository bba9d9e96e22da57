"""The `strategy` section: how the server turns sums into the next model."""

from typing import Annotated, Literal

from fed_common.study.section import AnyCase, Section

StrategyName = Literal["fedavg", "fedavgm", "fedadam", "fedyogi", "fedsgd", "scaffold", "adaptive"]


class Strategy(Section):
    name: Annotated[StrategyName, AnyCase] = "fedavg"
    weighting: Annotated[Literal["records", "equal"], AnyCase] = "records"
    """Whether a site counts by its training records, or every site the same."""
