"""Whether a table has the wanted columns, and a cell for each of them in every row."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from difflib import get_close_matches
from itertools import chain, islice
from math import isnan

from fed_client.data.hints import column_line, exclude_line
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
    file: str, names: Mapping[str, str], header: list[str], some: bool, features: Collection[str]
) -> Iterator[Problem]:
    """`names` has the study's name for each column, and the name that was looked for."""
    if not some:
        yield Problem(
            file,
            f"no header names any of the columns {', '.join(islice(names.values(), SHOWN))}",
            "In data.yaml, map your names under `columns`; or, if the file has no header, list "
            "its columns under `header`; or, if it is not data, list it under `exclude`.",
        )
        return
    keys = list(map(column_key, header))
    optional = set(features)
    for place, (in_study, name) in enumerate(names.items()):
        close = get_close_matches(column_key(name), keys, n=1) if place < SHOWN else []
        cause = f"no column '{name}'" + (f" (is it '{close[0]}'?)" if close else "")
        fix = f"Give your name for it in data.yaml: {column_line(in_study, 'NAME')}."
        if in_study in optional:
            fix += f" If you do not record it, write {column_line(in_study, '{absent: true}')}."
        yield Problem(file, cause, fix)


def whole_rows(
    table: TableRows, name: str, excluded: Collection[int], problems: list[Problem]
) -> Iterator[tuple[int, list[str] | None]]:
    """Each row that is not empty. It has no cells if it is excluded, or uneven and so a problem."""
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
            yield row_number, None
        elif table.separator is None:
            yield row_number, cells + [""] * (columns - len(cells))
        elif len(cells) == usual and (usual <= columns or not "".join(cells[columns:]).strip()):
            yield row
        else:
            uneven.append(row_number)
            yield row_number, None
    strays = [
        row_number
        for row_number, cells in table.above
        if row_number not in excluded
        and sum(not isnan(number(cell, ".")) for cell in cells) > columns / 2
    ]
    for rows, cause in (
        (uneven, f"not {usual} cells: a note, a cut line, or a separator within a value"),
        (strays, "numbers above the header"),
    ):
        if rows:
            line = exclude_line((name, row_number) for row_number in rows[:SHOWN])
            fix = f"Correct it, or leave it out in data.yaml: {line}."
            problems.append(Problem(places({name: rows[:SHOWN]}, len(rows)), cause, fix))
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
