"""The wanted columns of one or more table files, with the place that each row came from."""

from array import array
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from fed_client.data.exclusions import Exclusions
from fed_client.data.problems import SHOWN, Problem
from fed_client.data.site_file import Dialect
from fed_client.data.tables.cells import Cells
from fed_client.data.tables.numerals import has_two_readings, marks_in
from fed_client.data.tables.table_rows import MAX_ROWS, TableRows, open_table
from fed_client.data.tables.table_shape import (
    Wanted,
    find_columns,
    lacking_columns,
    places,
    whole_rows,
)
from fed_common.arrays import Int64
from fed_common.errors import FedwardError
from fed_common.progress import Progress, unwatched

_CELLS_AT_ONCE = 200_000


@dataclass
class TableFile:
    files: list[str]
    file_of_row: Int64
    row_numbers: Int64
    columns: dict[str, Cells]
    """Those of the wanted columns that some file has."""
    read: list[int] = field(default_factory=list)
    """Which of `files` could be read."""
    header: list[str] = field(default_factory=list)
    """All column names of the first of those."""
    decimal: str | None = None
    """The decimal mark, if data.yaml gives it."""
    comma_separated: bool = False
    problems: list[Problem] = field(default_factory=list)
    gaps: list[int] = field(default_factory=list)
    """For each data row that was left out, how many rows were read before it."""

    def __len__(self) -> int:
        return len(self.row_numbers)

    def column(self, key: str) -> Cells:
        """Empty cells, if no file has the column."""
        return self.columns[key] if key in self.columns else Cells.blank(len(self))

    def record_numbers(self) -> Int64:
        """Each row's place among the data rows, from 1. Those left out keep their places."""
        rows = np.arange(len(self))
        return rows + 1 + np.searchsorted(self.gaps, rows, side="right")

    def where(self, rows: Int64) -> str:
        """The first few of `rows`, as people find them."""
        by_file: dict[str, list[int]] = {}
        for row in rows[:SHOWN]:
            by_file.setdefault(self.files[self.file_of_row[row]], []).append(self.row_numbers[row])
        return places(by_file, len(rows))

    @cached_property
    def mark(self) -> str | None:
        """The decimal mark that settles a numeral such as 1.234, or None if nothing does."""
        if self.decimal:
            return self.decimal
        marks: set[str] = set()
        doubtful = not self.comma_separated
        for cells in self.columns.values():
            texts = cells.texts.tolist()
            marks |= marks_in(texts)
            if not marks and self.comma_separated:
                # Where commas separate cells, a numeral without one has a decimal point.
                doubtful = doubtful or any("," in t and has_two_readings(t) for t in texts)
        if not marks and not doubtful:
            return "."
        return marks.pop() if len(marks) == 1 else None


def read_table_file(
    root: Path,
    names: Sequence[str],
    wanted: Wanted,
    dialect: Dialect,
    *,
    required: Mapping[str, str] | None = None,
    expected: Collection[str] = (),
    exclude: Exclusions | None = None,
    progress: Progress = unwatched,
) -> TableFile:
    """The files `names` below `root`, end to end.

    A file that lacks a `required` column gives no rows. One that lacks an `expected` column has a
    problem too, but its other columns are still read, so that their problems show as well.
    `required` gives the study's name for each key; an `expected` key is that name itself.
    """
    gathered = _Gathered(wanted, required or {}, expected, exclude or Exclusions(), progress)
    for place, name in enumerate(names):
        gathered.share = place / len(names)
        try:
            with open_table(root / name, gathered.names, dialect) as table:
                gathered.add(table, place, name)
        except FedwardError as error:
            gathered.problems.append(Problem(name, error.cause, error.hint))
        if len(gathered.row_numbers) > MAX_ROWS:
            raise FedwardError(
                f"The tables in {root} have over {MAX_ROWS:,} rows together.",
                "Export only the rows that the study needs.",
            )
    gathered.flush()
    return TableFile(
        files=list(names),
        file_of_row=np.array(gathered.file_of_row, np.int64),
        row_numbers=np.array(gathered.row_numbers, np.int64),
        columns={key: Cells.joined(gathered.parts[key]) for key in wanted if key in gathered.found},
        read=gathered.read,
        header=gathered.header,
        decimal={"point": ".", "comma": ",", None: None}[dialect.decimal],
        comma_separated=gathered.separators == {","},
        problems=gathered.problems,
        gaps=gathered.gaps,
    )


class _Gathered:
    """Rows on their way into columns. Only a batch of them is ever held as Python strings."""

    def __init__(
        self,
        wanted: Wanted,
        required: Mapping[str, str],
        expected: Collection[str],
        exclude: Exclusions,
        progress: Progress,
    ) -> None:
        self.wanted, self.progress = wanted, progress
        self.required, self.expected = required, expected
        self.read: list[int] = []
        self.names = {name for names in wanted.values() for name in names}
        self.exclude = exclude
        self.gaps: list[int] = []
        self.parts: dict[str, list[Cells]] = {key: [] for key in wanted}
        self.file_of_row, self.row_numbers = array("i"), array("i")
        self.found: set[str] = set()
        self.separators: set[str | None] = set()
        self.problems: list[Problem] = []
        self.header: list[str] = []
        self.share = 0.0
        self._places: dict[str, int] = {}
        self._batch: list[list[str]] = []

    def add(self, table: TableRows, file: int, name: str) -> None:
        found = find_columns(table.header, self.wanted)
        lacking = [key for key in (*self.required, *self.expected) if key not in found]
        if lacking:
            names = {self.required.get(key, key): self.wanted[key][0] for key in lacking}
            self.problems += lacking_columns(name, names, table.header, bool(found), self.expected)
            if not found or lacking[0] in self.required:
                return
        self.header = self.header or table.header
        if found != self._places:
            self.flush()
            self._places = found
        self.found.update(found)
        self.separators.add(table.separator)
        excluded = self.exclude.rows_of(name)
        for row_number, _ in table.above:
            self.exclude.matched.update(excluded.get(row_number, ()))
        at_once = max(100, _CELLS_AT_ONCE // len(table.header))
        for row_number, cells in whole_rows(table, name, excluded, self.problems):
            if cells is None:
                self.gaps.append(len(self.row_numbers))
                self.exclude.matched.update(excluded.get(row_number, ()))
                continue
            self._batch.append(cells)
            self.row_numbers.append(row_number)
            self.file_of_row.append(file)
            if len(self._batch) >= at_once:
                self.flush()
        self.read.append(file)

    def flush(self) -> None:
        for key, parts in self.parts.items():
            place = self._places.get(key)
            if place is None:
                parts.append(Cells.blank(len(self._batch)))
            else:
                parts.append(Cells.of([cells[place] for cells in self._batch]))
        self._batch = []
        self.progress(self.share)
