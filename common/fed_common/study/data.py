"""The `data` section: what every site's records must mean."""

from typing import Annotated, Literal

from pydantic import Field

from fed_common.study.section import Section


class Label(Section):
    column: str | None = None
    """The column that holds the label, where labels come from a table."""
    map: dict[str, str] = {}
    """Labels as the data spells them, each with its class. A class's own name needs no entry."""
    ignore: tuple[str, ...] = ()
    """Labels whose records are counted and left out."""


class Feature(Section):
    unit: str | None = None
    range: tuple[float, float] | None = None
    """The lowest and highest plausible value of a number."""
    categories: tuple[str, ...] | None = None
    """Every value that a category can take."""

    @property
    def width(self) -> int:
        return len(self.categories) if self.categories else 1


class Subgroup(Section):
    """A column by which results are broken down."""

    categories: tuple[str, ...] | None = None
    bands: tuple[float, ...] | None = None
    """The values at which a new band starts: [40, 65] gives three bands."""

    @property
    def levels(self) -> tuple[str, ...]:
        if self.categories:
            return self.categories
        edges = [f"{edge:g}" for edge in self.bands or ()]
        between = (f"{low} to under {high}" for low, high in zip(edges, edges[1:], strict=False))
        return (f"under {edges[0]}", *between, f"{edges[-1]} and over")


class _Labelled(Section):
    classes: tuple[str, ...] = Field(min_length=2, max_length=64)
    """Of two classes, the second is the positive one."""
    label: Label = Label()
    subgroups: dict[str, Subgroup] = {}
    """Columns by which test results are broken down."""


class _Featured(_Labelled):
    features: dict[str, Feature] = Field(min_length=1)
    """An allow-list: nothing else reaches the model."""

    @property
    def columns(self) -> tuple[str, ...]:
        """The name of each input column: one per number, one per category."""
        return tuple(
            name if category is None else f"{name}={category}"
            for name, feature in self.features.items()
            for category in feature.categories or (None,)
        )


class Images(_Labelled):
    kind: Literal["images"]
    size: int = Field(224, ge=16, le=1024)
    """The side of the square that the model sees, in pixels."""
    colour: bool = False
    slices: int = Field(10, ge=1, le=256)
    """How many central axial slices stand for a volume."""

    @property
    def input_shape(self) -> tuple[int, ...]:
        return (3 if self.colour else 1, self.size, self.size)


class Table(_Featured):
    kind: Literal["table"]

    @property
    def input_shape(self) -> tuple[int, ...]:
        return (len(self.columns),)


class Events(_Featured):
    kind: Literal["events"]
    steps: int = Field(48, ge=1, le=10_000)
    """How many time steps the longest sequence has."""

    @property
    def input_shape(self) -> tuple[int, ...]:
        return (self.steps, len(self.columns))


class Connectome(_Labelled):
    kind: Literal["connectome"]
    regions: int = Field(ge=2, le=1000)

    @property
    def input_shape(self) -> tuple[int, ...]:
        return (self.regions * (self.regions - 1) // 2,)


Data = Annotated[Images | Table | Events | Connectome, Field(discriminator="kind")]
