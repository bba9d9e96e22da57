"""The `privacy` section: the guarantee that every site gives its patients."""

from typing import Annotated, Literal

from pydantic import Field

from fed_common.study.section import AnyCase, Section


class Privacy(Section):
    epsilon: float | None = Field(None, ge=0.01, le=1000)
    """The budget for all that a site releases in the study; null turns differential privacy off."""
    delta: float = Field(1e-6, ge=1e-10, le=1e-3)
    """The slack in the guarantee. Keep it well below one over a site's patients."""
    unit: Annotated[Literal["patient", "record"], AnyCase] = "patient"
    """Whose presence the guarantee hides."""
    sample_rate: float = Field(0.2, ge=0.001, le=1)
    """Each patient's chance to be in a training step. An epoch is 1 / sample_rate steps."""
    clip_norm: float = Field(1.0, ge=1e-6, le=1e6)
    """The longest that one record's gradient may be."""
    statistics_share: float = Field(0.1, ge=0.001, le=0.9)
    """The share of the budget that buys the counts and the feature scaling."""
    head_start_share: float = Field(0.7, ge=0.01, le=0.99)
    """The head start's share of what is left, where rounds follow it."""

    def steps_in(self, epochs: int) -> int:
        return round(epochs / self.sample_rate)
