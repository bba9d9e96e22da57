"""The `data` section: what every site's records must mean."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from fed_common.study.columns import Feature, Label, Name, Names, Patient, Subgroup
from fed_common.study.section import AnyCase, Section
from fed_common.study.spelling import column_key, folded, refuse_repeats

__all__ = ["Connectome", "Data", "Events", "Feature", "Images", "Label", "Subgroup", "Table"]

MAX_COLUMNS = 20_000
MAX_SEQUENCE_CELLS = 2_000_000

Outliers = Annotated[Literal["refuse", "missing"], AnyCase]
TimeUnit = Annotated[Literal["seconds", "minutes", "hours", "days"], AnyCase]


class _Labelled(Section):
    classes: Names = Field(min_length=2, max_length=64)
    """Of two classes, the second is the positive one."""
    label: Label = Label()
    id: Name | None = None
    """The column that names a record. For a file, it holds its name or how its name starts."""
    patient: Patient | None = None
    """Where patient ids are, unless a site's data.yaml says otherwise."""
    subgroups: dict[Name, Subgroup] = Field(default_factory=dict, max_length=16)
    """Columns by which test results are broken down."""

    @property
    def label_column(self) -> str:
        return self.label.column or "label"

    @model_validator(mode="after")
    def _labels_lead_to_classes(self) -> Self:
        refuse_repeats(self.subgroups, column_key)
        classes = {folded(name) for name in self.classes}
        for spelling, name in self.label.map.items():
            if folded(name) not in classes:
                raise ValueError(
                    f"label.map sends '{spelling}' to '{name}', "
                    f"which is not among the classes: {', '.join(self.classes)}"
                )
        reached = {folded(name) for name in self.label.map.values()}
        for spelling in self.label.ignore:
            if folded(spelling) in classes - reached:
                raise ValueError(f"'{spelling}' is both a class and under label.ignore")
        return self


class _Featured(_Labelled):
    features: dict[Name, Feature] = Field(min_length=1)
    """An allow-list: nothing else reaches the model."""
    missing: tuple[str, ...] = ()
    """Codes that mean "not measured" in every feature. An empty cell, NA and ? always do."""
    outliers: Outliers = "refuse"
    """A number outside its range keeps the site out, or is counted and read as `missing`.

    Where a fifth of a feature's values are outside, the unit is likely wrong: that is refused.
    """

    @property
    def columns(self) -> tuple[str, ...]:
        """The name of each input column: one per number, one per category."""
        return tuple(
            name if category is None else f"{name}={category}"
            for name, feature in self.features.items()
            for category in feature.categories or (None,)
        )

    @model_validator(mode="after")
    def _features_hide_the_answer(self) -> Self:
        refuse_repeats(self.features, column_key)
        if column_key(self.label_column) in map(column_key, self.features):
            raise ValueError(f"'{self.label_column}' is the label, so it cannot be a feature")
        if sum(feature.width for feature in self.features.values()) > MAX_COLUMNS:
            raise ValueError(f"the features and their categories number over {MAX_COLUMNS:,}")
        return self


class Images(_Labelled):
    kind: Literal["images"]
    size: int = Field(224, ge=16, le=1024)
    """The side of the square that the model sees, in pixels."""
    colour: bool = False
    """Whether the model sees red, green and blue, or grey."""
    slices: int = Field(10, ge=1, le=256)
    """How many central axial slices stand for a volume."""
    slice_spacing: float = Field(3.0, gt=0)
    """Millimetres between the axial slices that stand for a volume."""

    @property
    def input_shape(self) -> tuple[int, ...]:
        return (3 if self.colour else 1, self.size, self.size)


class Table(_Featured):
    kind: Literal["table"]

    @property
    def input_shape(self) -> tuple[int, ...]:
        return (len(self.columns),)

    @model_validator(mode="after")
    def _patient_in_a_column(self) -> Self:
        if self.patient and not self.patient.column:
            raise ValueError("a table's patients come from a column: patient: {column: NAME}")
        return self


class Events(_Featured):
    kind: Literal["events"]
    time: Name = "time"
    """The column that says when: H:MM or a number since the record began, or a date and time."""
    variable: Name = "variable"
    """The column that says which feature was measured."""
    value: Name = "value"
    """The column that holds the measurement."""
    time_unit: TimeUnit = "hours"
    """The unit of `step`, and of times that are plain numbers."""
    step: float = Field(1.0, ge=1e-6, le=1e6)
    """The length of a time step. It holds the mean of each number measured in it."""
    steps: int = Field(48, ge=1, le=10_000)
    """How many time steps the longest sequence has. Later events are counted and left out."""

    @property
    def input_shape(self) -> tuple[int, ...]:
        return (self.steps, len(self.columns))

    @model_validator(mode="after")
    def _fits(self) -> Self:
        refuse_repeats((self.time, self.variable, self.value), column_key)
        if self.steps * len(self.columns) > MAX_SEQUENCE_CELLS:
            raise ValueError(f"steps × columns is over {MAX_SEQUENCE_CELLS:,}: use longer steps")
        return self


class Connectome(_Labelled):
    kind: Literal["connectome"]
    regions: int = Field(ge=2, le=1000)
    """How many regions the atlas has. Every site must use the same atlas, in the same order."""
    measure: Annotated[Literal["pearson", "log-pearson"], AnyCase] = "pearson"
    """The input for each pair of regions: their correlation in the matrix R, or their entry in the
    matrix logarithm of (R + I) / 2, which plays down the signal that many regions share."""

    @property
    def input_shape(self) -> tuple[int, ...]:
        return (self.regions * (self.regions - 1) // 2,)


Data = Annotated[Images | Table | Events | Connectome, Field(discriminator="kind")]
