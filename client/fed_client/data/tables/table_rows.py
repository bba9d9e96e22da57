"""One CSV, TSV or Excel file as a header and rows of text, wherever its header is."""

import csv
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import IO

from fed_client.data.site_file import Dialect
from fed_client.data.tables.workbook import open_sheets
from fed_common.errors import FedwardError
from fed_common.study.spelling import column_key, folded

TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".psv", ".data", ".dat", ".xlsx", ".xlsm", ".xls")
MAX_ROWS = 50_000_000
MAX_BYTES = 8 * 2**30
MAX_LINE = 2**22
HEADER_WITHIN = 50

_SEPARATORS = (",", ";", "\t", "|", " ")
_ZIP, _OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"

Row = tuple[int, list[str]]
"""A row's number, as a spreadsheet or editor shows it, and its cells."""

_name_key = lru_cache(maxsize=2**16)(column_key)


@dataclass(frozen=True)
class TableRows:
    header: list[str]
    above: list[Row]
    """Titles and notes before the header."""
    rows: Iterator[Row]
    separator: str | None
    """None for a workbook, whose rows may end at their last filled cell."""


@contextmanager
def open_table(path: Path, names: Collection[str], dialect: Dialect) -> Iterator[TableRows]:
    """The table whose header holds most of `names`. Errors do not repeat the file's name."""
    keys = set(map(_name_key, names))
    with explained_errors(dialect):
        with path.open("rb") as file:
            signature = file.read(4)
        if signature == _OLD_EXCEL:
            raise FedwardError(
                "an old .xls workbook, or one with a password", "Save it as .xlsx or CSV UTF-8."
            )
        if signature == _ZIP:
            with open_sheets(path) as sheets:
                yield _from_sheets(sheets, keys, dialect)
        else:
            _refuse_huge(path)
            with path.open(encoding=dialect.encoding, newline="") as text:
                yield _from_text(text, keys, dialect)


@contextmanager
def explained_errors(dialect: Dialect) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise FedwardError(
            f"not text in {dialect.encoding.removesuffix('-sig').upper()}",
            "Save it as CSV UTF-8, or name its encoding in data.yaml, such as `encoding: cp1252` "
            "or `encoding: utf-16`.",
        ) from None
    except OSError as error:
        raise FedwardError(f"{error.strerror or error}", "Check that it can be read.") from None


def _refuse_huge(path: Path) -> None:
    size, lines = path.stat().st_size, 0
    if MAX_ROWS < size <= MAX_BYTES:
        with path.open("rb") as file:
            while lines <= MAX_ROWS and (block := file.read(2**22)):
                lines += block.count(b"\n")
    if size > MAX_BYTES or lines > MAX_ROWS:
        raise FedwardError(
            f"over {MAX_ROWS:,} rows or {MAX_BYTES // 2**30} GiB",
            "Export only the rows and columns that the study needs.",
        )


def _from_sheets(sheets: dict[str, Iterator[Row]], keys: set[str], dialect: Dialect) -> TableRows:
    tops = {
        title: list(islice(rows, HEADER_WITHIN))
        for title, rows in sheets.items()
        if dialect.sheet is None or folded(title) == folded(dialect.sheet)
    }
    fits = {title: _best_row(top, keys, dialect)[0] for title, top in tops.items()}
    best = [title for title, fit in fits.items() if fit == max(fits.values())]
    if not best or (len(best) > 1 and fits[best[0]] > 0):
        raise FedwardError(
            f"sheets {' and '.join(best)} fit equally" if best else f"no sheet '{dialect.sheet}'",
            f"Choose one with `sheet:` in data.yaml: {', '.join(sheets)}.",
        )
    return _below_header(chain(tops[best[0]], sheets[best[0]]), keys, dialect, None)


def _from_text(text: IO[str], keys: set[str], dialect: Dialect) -> TableRows:
    lines = lines_of(text)
    top = list(islice(lines, HEADER_WITHIN))

    def fit(separator: str) -> tuple[int, int]:
        rows = [(0, _split(line, separator)) for line in top]
        found, place = _best_row(rows, keys, dialect)
        return found, len(rows[place][1]) if rows and separator != " " else 0

    present = [mark for mark in _SEPARATORS if any(mark in line for line in top)] or [","]
    separator = max(present, key=fit) if len(present) > 1 else present[0]
    if separator == " " and fit(",") >= fit(" "):  # One column, whose cells hold spaces.
        separator = ","
    return _below_header(_parsed(chain(top, lines), separator), keys, dialect, separator)


def lines_of(text: IO[str]) -> Iterator[str]:
    while line := text.readline(MAX_LINE):
        if len(line) == MAX_LINE or "\0" in line:
            raise FedwardError(
                "binary data, or a line of over 4 MiB", "Save the table as CSV UTF-8 or .xlsx."
            )
        yield line


def _split(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return []


def _parsed(lines: Iterable[str], separator: str) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    number = 0
    try:
        for number, cells in enumerate(reader, 1):
            yield number, cells
    except csv.Error as error:
        raise FedwardError(
            f"row {number + 1} has a stray quotation mark or a huge cell ({error})",
            "Correct that cell, or save the table again from a spreadsheet.",
        ) from None


def _best_row(top: list[Row], keys: set[str], dialect: Dialect) -> tuple[int, int]:
    """How well the best row among `top` does as the start of the table, and its place."""
    if dialect.header:
        width = len(dialect.header)
        fits = [len(cells) >= width and any(cells[1:] or cells) for _, cells in top]
        return sum(fits), fits.index(True) if any(fits) else 0
    found = [len(keys.intersection(map(_name_key, cells))) for _, cells in top]
    if not any(found):
        widths = [sum(map(bool, cells)) for _, cells in top]
        return 0, widths.index(max(widths)) if top else 0
    return max(found), found.index(max(found))


def _below_header(
    rows: Iterator[Row], keys: set[str], dialect: Dialect, separator: str | None
) -> TableRows:
    top = list(islice(rows, HEADER_WITHIN))
    if not any("".join(cells).strip() for _, cells in top):
        raise FedwardError("the file is empty", "Export it again, or list it under exclude.")
    if dialect.header:
        header = list(dialect.header)
        named = [list(map(_name_key, cells)) == list(map(_name_key, header)) for _, cells in top]
        if not any(named):
            return TableRows(header, [], chain(top, rows), separator)
        place = named.index(True)
    else:
        place = _best_row(top, keys, dialect)[1]
        header = [name.strip() for name in top[place][1]]
    return TableRows(header, top[:place], chain(top[place + 1 :], rows), separator)
