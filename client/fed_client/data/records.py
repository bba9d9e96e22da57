"""A site's records, in the form that models take."""

from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from fed_common.arrays import Int64


class Rows(Protocol):
    """Inputs by row number, in memory or on disk. A NumPy array is one."""

    def __getitem__(self, rows: Int64, /) -> NDArray[Any]: ...


@dataclass(frozen=True)
class Records:
    """Each record has one or more views, rows of `inputs`: a volume has one for each slice.

    A view has the study's `input_shape`. Images are uint8. All else is float32 within [-1, 1]:
    a number scaled by its declared range, a category as 0 or 1, NaN where nothing is known.
    A sequence ends at its last step that holds a value.
    """

    ids: list[str]
    labels: Int64
    """Each record's place in the study's classes; -1 where records were read without labels."""
    patients: list[str]
    """Each record's patient. A record with no known patient is its own."""
    groups: Int64
    """Equal for records that must stay together: one patient's, and duplicates."""
    subgroups: Int64
    """Records × the study's subgroups: the level, or -1 if it is unknown."""
    inputs: Rows
    first_view: Int64
    view_counts: Int64
    columns: dict[str, list[str]] = field(default_factory=dict)
    """Other columns that the caller asked for, such as the one that a lab splits by."""
    twins: Int64 | None = None
    """Equal for copies of one image; None where no one looked for copies."""

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, chosen: Int64) -> "Records":
        """The chosen records, on the same inputs."""
        return Records(
            ids=[self.ids[i] for i in chosen],
            labels=self.labels[chosen],
            patients=[self.patients[i] for i in chosen],
            groups=self.groups[chosen],
            subgroups=self.subgroups[chosen],
            inputs=self.inputs,
            first_view=self.first_view[chosen],
            view_counts=self.view_counts[chosen],
            columns={name: [cells[i] for i in chosen] for name, cells in self.columns.items()},
            twins=None if self.twins is None else self.twins[chosen],
        )

    def views_of(self, record: int) -> NDArray[Any]:
        return self.inputs[self.first_view[record] + np.arange(self.view_counts[record])]

    def middle_views(self) -> Int64:
        """For each record, the row in `inputs` that stands for it best."""
        return self.first_view + self.view_counts // 2

    def views(self) -> tuple[Int64, Int64]:
        """For every view, in record order: its row in `inputs`, and its record."""
        owners = np.repeat(np.arange(len(self)), self.view_counts)
        before = np.cumsum(self.view_counts) - self.view_counts
        return self.first_view[owners] + np.arange(len(owners)) - before[owners], owners


@dataclass(frozen=True)
class Parts:
    """A site's records, split for one study."""

    training: Records
    validation: Records
    test: Records
