"""The `evidence` section: how the model decides, and what the results show."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from fed_common.study.section import AnyCase, Section

Rule = Literal["f1", "sensitivity", "specificity", "probability"]


class Evidence(Section):
    by_site: bool = False
    """Whether every site also discloses its own scores, under its name."""
    calibrate: bool = True
    """Rescale the model's probabilities so that they match the validation records."""
    threshold: Annotated[Rule, AnyCase] = "f1"
    """With two classes, how the threshold is set: for the best validation F1, for a validation
    sensitivity or specificity of at least `target`, or at the probability `target`."""
    target: float | None = Field(None, ge=0.001, le=0.999)
    """The sensitivity, specificity or probability that `threshold` asks for, such as 0.9."""
    min_group: int = Field(5, ge=1, le=1000)
    """The report withholds a site's or subgroup's results if it has a class with some records,
    but fewer than this."""

    @model_validator(mode="after")
    def _target_fits_rule(self) -> Self:
        if self.threshold == "f1" and self.target is not None:
            raise ValueError(
                "`target` needs `threshold` to be sensitivity, specificity or probability"
            )
        if self.threshold != "f1" and self.target is None:
            raise ValueError(f"threshold: {self.threshold} needs a `target`, such as 0.9")
        return self

    def refuse_unfit(self, classes: int) -> None:
        if classes > 2 and self.threshold != "f1":
            raise ValueError(
                f"evidence.threshold: {self.threshold} needs two classes. With {classes}, the "
                "most probable class is predicted: remove `threshold` and `target`"
            )
