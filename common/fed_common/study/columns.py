"""What a study says about single columns: the label, the patient, a feature, a subgroup."""

import re
from itertools import pairwise
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from fed_common.study.section import Section
from fed_common.study.spelling import refuse_repeats


def _distinct(names: tuple[str, ...]) -> tuple[str, ...]:
    refuse_repeats(names)
    return names


Name = Annotated[str, Field(min_length=1, max_length=200)]
Names = Annotated[tuple[Name, ...], AfterValidator(_distinct)]


class Label(Section):
    column: Name | None = None
    """The column that holds the label, where labels come from a table. By default `label`."""
    map: dict[str, str] = Field(default_factory=dict)
    """Labels as the data spells them, each with its class. A class's own name needs no entry."""
    ignore: tuple[str, ...] = ()
    """Labels whose records are counted and left out."""
    per_patient: bool = True
    """Whether a patient has one label. Turn it off where visits, stays or eyes may differ."""

    @model_validator(mode="after")
    def _one_meaning_each(self) -> Self:
        refuse_repeats(self.map)
        return self


class Patient(Section):
    """Where a record's patient id is. Give one of the three."""

    column: Name | None = None
    """A column of the table, or of the label table."""
    folder: int | None = Field(None, ge=-20, le=20)
    """A folder in the file's path: 1 is the first below the data folder, -1 holds the file."""
    pattern: str | None = Field(None, min_length=1, max_length=200)
    """A regular expression that finds the id in a file's name: its first group, or all of it."""

    @model_validator(mode="before")
    @classmethod
    def _column_alone(cls, given: Any) -> Any:
        return {"column": given} if isinstance(given, str) else given

    @field_validator("pattern")
    @classmethod
    def _ends_soon(cls, pattern: str | None) -> str | None:
        """Sites run a study's pattern, so it may not be one that can backtrack for hours."""
        if pattern is None:
            return None
        try:
            re.compile(pattern)
        except (re.error, OverflowError) as error:
            raise ValueError(f"not a regular expression: {error}") from None
        plain = re.sub(r"\\\D", "x", pattern).replace("(?:", "(")
        repeats, choices = len(re.findall(r"[*+{]", plain)), len(re.findall(r"[?|]", plain))
        if re.search(r"\)[*+{]|\\\d|\(\?", plain) or repeats > 3 or choices > 4:
            raise ValueError(
                "too intricate: use up to three of * + {} and four of ? |, and no repeated group, "
                "flag, look-around or back-reference"
            )
        return pattern

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if [self.column, self.folder, self.pattern].count(None) != 2:
            raise ValueError("give exactly one of column, folder and pattern")
        if self.folder == 0:
            raise ValueError("folder counts from 1 at the top, or from -1 at the file")
        return self


class Feature(Section):
    """A number, which has a range, or a category."""

    unit: Name | None = None
    """The unit of a number. A site that measures in another says so in its data.yaml."""
    range: tuple[float, float] | None = None
    """The lowest and highest plausible value of a number. Inputs are scaled by it."""
    categories: Names | None = Field(None, min_length=1, max_length=1000)
    """Every value that a category can take."""
    missing: tuple[str, ...] = ()
    """Codes that mean "not measured" in this feature, such as a cholesterol of 0."""

    @property
    def width(self) -> int:
        return len(self.categories) if self.categories else 1

    @model_validator(mode="after")
    def _number_or_category(self) -> Self:
        if self.categories and (self.range or self.unit):
            raise ValueError("a feature with categories has no range or unit")
        if self.categories:
            refuse_repeats((*self.categories, *self.missing))
        elif self.range is None:
            raise ValueError(
                "give a number its plausible range, as in {range: [18, 100]}, "
                "or a category its values, as in {categories: [female, male]}"
            )
        elif not -1e30 < self.range[0] < self.range[1] < 1e30:
            raise ValueError("a range is [lowest, highest], and the two must differ")
        return self


class Subgroup(Section):
    """A column by which results are broken down: a category, or a number in bands."""

    categories: Names | None = Field(None, min_length=1, max_length=32)
    """Every value that the column can take."""
    bands: tuple[float, ...] | None = Field(None, min_length=1, max_length=31)
    """The values at which a new band starts: [40, 65] gives three bands."""

    @property
    def levels(self) -> tuple[str, ...]:
        if self.categories:
            return self.categories
        edges = [f"{edge:g}" for edge in self.bands or ()]
        between = (f"{low} to under {high}" for low, high in pairwise(edges))
        return (f"under {edges[0]}", *between, f"{edges[-1]} and over")

    @model_validator(mode="after")
    def _categories_or_bands(self) -> Self:
        if (self.categories is None) == (self.bands is None):
            raise ValueError("give either categories or bands")
        if any(low >= high for low, high in pairwise(self.bands or ())):
            raise ValueError("bands must rise, as in [40, 65]")
        return self
