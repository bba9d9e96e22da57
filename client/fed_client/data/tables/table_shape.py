"""Whether a table has the wanted columns, and a cell for each of them in every row."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from itertools import chain, islice
from math import isnan

from fed_client.data.problems import SHOWN, Problem, left_out_as_asked
from fed_client.data.tables.numerals import number
from fed_client.data.tables.table_rows import Row, TableRows
from fed_common.errors import FedwardError
from fed_common.study.spelling import column_key

Wanted = Mapping[str, Sequence[str]]
"""For each column that the caller wants, the names that it may have, the likeliest first."""


def find_columns(header: list[str], wanted: Wanted) -> dict[str, int]:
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


def lacking_columns(
    file: str, names: list[str], header: list[str], some: bool
) -> Iterator[Problem]:
    if not some:
        yield Problem(
            file,
            f"no header names any of the columns {', '.join(names[:SHOWN])}",
            "In data.yaml, map your names under `columns`; or, if the file has no header, list "
            "its columns under `header`; or, if it is not data, list it under `exclude`.",
        )
        return
    keys = list(map(column_key, header))
    for place, name in enumerate(names):
        close = get_close_matches(column_key(name), keys, n=1) if place < SHOWN else []
        yield Problem(
            file,
            f"no column '{name}'" + (f" (is it '{close[0]}'?)" if close else ""),
            "Give your name for it in data.yaml, as in `columns: {age: AgeYears}`. For a feature "
            "that you do not record, write `columns: {age: {absent: true}}`.",
        )


def whole_rows(
    table: TableRows, name: str, excluded: set[int], problems: list[Problem]
) -> Iterator[Row]:
    """The rows that have a cell for each column. Any other, unless it is empty, is a problem."""
    columns = len(table.header)
    top = list(islice(table.rows, SHOWN))
    usual = _usual_width(table.header, top)
    uneven = []
    left_out = 0
    for row in chain(top, table.rows):
        row_number, cells = row
        if not cells or not (cells[0].strip() or "".join(cells).strip()):
            continue
        if row_number in excluded:
            left_out += 1
        elif table.separator is None:
            yield row_number, cells + [""] * (columns - len(cells))
        elif len(cells) == usual and (usual <= columns or not "".join(cells[columns:]).strip()):
            yield row
        else:
            uneven.append(row_number)
    strays = [
        row_number
        for row_number, cells in table.above
        if row_number not in excluded
        and sum(not isnan(number(cell, ".")) for cell in cells) > columns / 2
    ]
    fix = "Correct it, or leave it out in data.yaml, as in `exclude: [row 7]`."
    if uneven:
        cause = f"not {usual} cells: a note, a cut line, or a separator within a value"
        problems.append(Problem(places({name: uneven[:SHOWN]}, len(uneven)), cause, fix))
    if strays:
        where = places({name: strays[:SHOWN]}, len(strays))
        problems.append(Problem(where, "numbers above the header", fix))
    if left_out:
        cause = f"{left_out:,} row(s) left out: listed under exclude"
        problems.append(left_out_as_asked(name, cause))


def _usual_width(header: list[str], top: list[Row]) -> int:
    """Some programs end the header or every row with a separator.

    One row alone may not differ: a decimal comma too makes a row longer, and shifts its cells.
    """
    named = max((place for place, name in enumerate(header, 1) if name), default=1)
    widths = Counter(
        len(cells)
        for _, cells in top
        if len(cells) >= named and any(cells) and not "".join(cells[len(header) :]).strip()
    )
    return max([len(header), *widths], key=widths.__getitem__)


def places(rows: Mapping[str, list[int]], total: int) -> str:
    """Some row numbers by file, out of `total` rows."""
    shown = "; ".join(
        f"{name} row{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))}"
        for name, numbers in rows.items()
    )
    more = total - sum(map(len, rows.values()))
    return f"{shown} and {more:,} more" if more else shown
