"""The `strategy` section: how the server turns sums into the next model."""

from typing import Annotated, Literal

from pydantic import Field

from fed_common.study.section import AnyCase, Section

StrategyName = Literal["fedavg", "fedavgm", "fedadam", "fedyogi", "fedsgd", "scaffold", "adaptive"]


class Ridge(Section):
    """How the head start solves for the classifier."""

    penalty: float | None = Field(None, gt=0)
    """The ridge penalty per record, on standardised features. Null: chosen on validation, or
    under DP set by the size of the noise."""
    temperature: float | None = Field(None, gt=0)
    """What the ridge scores are divided by to give logits. Null: chosen on validation, or under
    DP 0.15 for images and 0.25 for other data."""


class Strategy(Section):
    name: Annotated[StrategyName, AnyCase] = "fedavg"
    """The rule that makes the next model from the sites' summed updates or gradients."""
    weighting: Annotated[Literal["records", "equal"], AnyCase] = "records"
    """Whether a site counts by its training records, or every site the same."""
    learning_rate: float | None = Field(None, gt=0)
    """The server's step size. Null: 0.01 for fedadam and fedyogi; for a FedSGD step, the sites'
    rate if they use SGD and otherwise 0.01; 1 for the rest."""
    momentum: float = Field(0.9, ge=0, lt=1)
    """β of fedavgm, and β₁ of fedadam and fedyogi."""
    second_momentum: float = Field(0.99, ge=0, lt=1)
    """β₂ of fedadam and fedyogi."""
    adaptivity: float = Field(1e-3, ge=1e-12)
    """τ of fedadam and fedyogi, which is added to the divisor of each step."""
    threshold: float | None = Field(None, ge=0)
    """The divergence above which `adaptive` takes a FedSGD step. Null: the median of earlier
    rounds."""
    ridge: Ridge = Ridge()
    """The head start's settings."""
