"""The wanted columns of one or more table files, with the place that each row came from."""

import re
from array import array
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path

import numpy as np

from fed_client.data.cells import Cells
from fed_client.data.numerals import has_two_readings, marks_in, number
from fed_client.data.problems import Problem
from fed_client.data.site_file import Dialect
from fed_client.data.table_rows import MAX_ROWS, TableRows, open_table
from fed_common.arrays import Int64
from fed_common.errors import FedwardError
from fed_common.study.spelling import column_key, folded

_CELLS_AT_ONCE = 200_000
_PLACES_SHOWN = 10

Wanted = Mapping[str, Sequence[str]]
"""For each column that the caller wants, the names that it may have, the likeliest first."""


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

    def __len__(self) -> int:
        return len(self.row_numbers)

    def column(self, key: str) -> Cells:
        """Empty cells, if no file has the column."""
        return self.columns[key] if key in self.columns else Cells.blank(len(self))

    def where(self, rows: Int64) -> str:
        """The first few of `rows`, as people find them."""
        by_file: dict[str, list[str]] = {}
        for row in rows[:_PLACES_SHOWN]:
            name = self.files[self.file_of_row[row]]
            by_file.setdefault(name, []).append(str(self.row_numbers[row]))
        places = "; ".join(
            f"{name} row{'s' * (len(numbers) > 1)} {', '.join(numbers)}"
            for name, numbers in by_file.items()
        )
        more = len(rows) - _PLACES_SHOWN
        return f"{places} and {more:,} more" if more > 0 else places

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
    required: Collection[str] = (),
    expected: Collection[str] = (),
    exclude: Collection[str] = (),
    progress: Callable[[float], None] = lambda share: None,
) -> TableFile:
    """The files `names` below `root`, end to end.

    A file that lacks a `required` column gives no rows. One that lacks an `expected` column has a
    problem too, but its other columns are still read, so that their problems show as well.
    """
    gathered = _Gathered(wanted, required, expected, exclude, progress)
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
    )


class _Gathered:
    """Rows on their way into columns. Only a batch of them is ever held as Python strings."""

    def __init__(
        self,
        wanted: Wanted,
        required: Collection[str],
        expected: Collection[str],
        exclude: Collection[str],
        progress: Callable[[float], None],
    ) -> None:
        self.wanted, self.progress = wanted, progress
        self.required, self.expected = required, expected
        self.read: list[int] = []
        self.names = {name for names in wanted.values() for name in names}
        self.excluded = [found for entry in exclude if (found := _ROW.fullmatch(folded(entry)))]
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
        places = _find_columns(table.header, self.wanted)
        lacking = [key for key in (*self.required, *self.expected) if key not in places]
        if lacking:
            names = [self.wanted[key][0] for key in lacking]
            self.problems += _lacking(name, names, table.header, bool(places))
            if not places or lacking[0] in self.required:
                return
        self.header = self.header or table.header
        if places != self._places:
            self.flush()
            self._places = places
        self.found.update(places)
        self.separators.add(table.separator)
        excluded = {int(row[2]) for row in self.excluded if row[1] in (None, folded(name))}
        at_once = max(1000, _CELLS_AT_ONCE // len(table.header))
        for row_number, cells in _whole_rows(table, name, excluded, self.problems):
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


_ROW = re.compile(r"(?:(.+) )?row (\d{1,12})")


def _find_columns(header: list[str], wanted: Wanted) -> dict[str, int]:
    by_key: dict[str, list[int]] = {}
    for place, name in enumerate(header):
        by_key.setdefault(column_key(name), []).append(place)
    places = {}
    for key, names in wanted.items():
        found = next((by_key[name] for name in map(column_key, names) if name in by_key), [])
        if len(found) > 1:
            raise FedwardError(
                f"{len(found)} columns are named '{header[found[0]]}'", "Rename all but one."
            )
        if found:
            places[key] = found[0]
    return places


def _lacking(file: str, names: list[str], header: list[str], some: bool) -> Iterator[Problem]:
    if not some:
        yield Problem(
            file,
            f"no header names any of the columns {', '.join(names[:_PLACES_SHOWN])}",
            "In data.yaml, map your names under `columns`; or, if the file has no header, list "
            "its columns under `header`; or, if it is not data, list it under `exclude`.",
        )
        return
    for name in names:
        close = get_close_matches(column_key(name), list(map(column_key, header)), n=1)
        yield Problem(
            file,
            f"no column '{name}'" + (f" (is it '{close[0]}'?)" if close else ""),
            "Give your name for it in data.yaml, as in `columns: {age: AgeYears}`. For a feature "
            "that you do not record, write `columns: {age: {absent: true}}`.",
        )


def _whole_rows(
    table: TableRows, name: str, excluded: set[int], problems: list[Problem]
) -> Iterator[tuple[int, list[str]]]:
    """The rows that have a cell for each column. Any other, unless it is empty, is a problem."""
    width = max(place for place, column in enumerate(table.header, 1) if column)
    # A separator that ends the header may or may not end the rows, so only its cell may be absent.
    most = len(table.header)
    uneven = []
    left_out = 0
    for row_number, cells in table.rows:
        if not cells or not (cells[0].strip() or "".join(cells).strip()):
            continue
        if row_number in excluded:
            left_out += 1
        elif len(cells) == width:
            yield row_number, cells
        elif table.separator is None:
            yield row_number, cells + [""] * (width - len(cells))
        elif len(cells) > width and not "".join(cells[most:]).strip():
            yield row_number, cells
        else:
            uneven.append(row_number)
    strays = [
        row_number
        for row_number, cells in table.above
        if row_number not in excluded and sum(number(c, ".") >= 0 for c in cells) > width / 2
    ]
    fix = "Correct it, or leave it out in data.yaml, as in `exclude: [row 7]`."
    if uneven:
        cause = f"not the header's {width} cells: a note, a cut line, or a separator in a value"
        problems.append(Problem(_numbered(name, uneven), cause, fix))
    if strays:
        problems.append(Problem(_numbered(name, strays), "numbers above the header", fix))
    if left_out:
        cause = f"{left_out:,} row(s) left out: listed under exclude"
        problems.append(Problem(name, cause, "None, if that is meant.", blocking=False))


def _numbered(name: str, row_numbers: list[int]) -> str:
    rows = np.arange(len(row_numbers))
    return TableFile([name], np.zeros_like(rows), np.array(row_numbers), {}).where(rows)
