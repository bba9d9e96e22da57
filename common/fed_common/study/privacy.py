"""The `privacy` section: the guarantee that every site gives its patients."""

from typing import Annotated, Literal

from pydantic import Field

from fed_common.study.section import AnyCase, Section


class Privacy(Section):
    epsilon: float | None = Field(None, gt=0, le=1000)
    """The budget for all that a site releases in the study; null turns differential privacy off."""
    delta: float = Field(1e-6, gt=0, lt=1)
    unit: Annotated[Literal["patient", "record"], AnyCase] = "patient"
    """Whose presence the guarantee hides."""
