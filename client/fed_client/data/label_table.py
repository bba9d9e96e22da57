"""Finding a site's label table, and each record's row in it."""

import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import numpy as np

from fed_client.data.label_book import LabelBook
from fed_client.data.labels import ID, LABEL, PATIENT, label_columns
from fed_client.data.listing import path_key
from fed_client.data.problems import Problem
from fed_client.data.site_file import SiteFile
from fed_client.data.tables.cells import Mask
from fed_client.data.tables.table_file import TableFile, read_table_file
from fed_client.data.tables.table_rows import TABLE_SUFFIXES, open_table
from fed_common.arrays import Int64
from fed_common.errors import FedwardError
from fed_common.study.data import Data
from fed_common.study.spelling import code_key, column_key

NO_ROW = -1
_FILE_COLUMNS = ("file", "filename", "file name", "file id", "path", "image", "image id")
_ID_COLUMNS = ("id", "record", "record id", "recordid")
_EXTENSION = re.compile(r"(?<=[^/])\.(?:nii\.gz|(?=\d*[a-z])[a-z\d]{1,5})$")
_WORD_END = re.compile(r"[_\-. ]")


def id_columns(spec: Data, site: SiteFile) -> Sequence[str]:
    if site.id or spec.id:
        return [site.id or site.name_of(spec.id or "")]
    names = _ID_COLUMNS if spec.kind in ("table", "events") else _FILE_COLUMNS + _ID_COLUMNS
    patient = site.patient or spec.patient
    return [name for name in names if name != column_key((patient and patient.column) or "")]


def find_label_tables(
    spec: Data,
    root: Path,
    site: SiteFile,
    *,
    labelled: bool = True,
    other_than: Collection[str] = (),
) -> list[str]:
    """The table that data.yaml names, or those at the top of `root` that have the label column.

    A study never names a file, so that a server cannot choose what a site opens.
    """
    if site.label.table:
        return [site.label.table.replace("\\", "/")]
    (column,) = label_columns(spec, site, ())[LABEL]
    excluded = set(map(path_key, site.exclude))
    return [
        path.name
        for path in sorted(root.iterdir())
        if path.suffix.lower() in TABLE_SUFFIXES
        and path.name not in other_than
        and not path.name.startswith((".", "~$"))
        and path_key(path.name) not in excluded
        and path.is_file()
        and _has_column(path, column, site, labelled)
    ]


def _has_column(path: Path, column: str, site: SiteFile, labelled: bool) -> bool:
    try:
        with open_table(path, [column], site.label_dialect) as table:
            return column_key(column) in map(column_key, table.header)
    except FedwardError:
        # It may hold the labels, so reading it must report why it cannot be read.
        return labelled and path.suffix.lower() in (".csv", ".tsv", ".xlsx", ".xlsm", ".xls")


def read_label_table(
    spec: Data, root: Path, names: Sequence[str], site: SiteFile, columns: Sequence[str]
) -> TableFile:
    wanted = {ID: id_columns(spec, site), **label_columns(spec, site, columns)}
    table = read_table_file(root, names, wanted, site.label_dialect, exclude=site.exclusions)
    if table.header and ID not in table.columns and PATIENT not in table.columns:
        cause = f"no column '{wanted[ID][0]}' says which record a row is about"
        fix = "Name it in data.yaml: `id: COLUMN`, or `patient: {column: COLUMN}`."
        table.problems.append(Problem(names[0], cause, fix))
    return table


class RowFinder:
    """The label table's rows by one of its columns."""

    def __init__(self, table: TableFile, column: str, book: LabelBook) -> None:
        self._table = table
        self._keys = table.columns[column]
        self._rows: dict[str, list[int]] = {}
        for row, text in enumerate(self._keys.tolist()):
            key = path_key(text)
            if key:
                self._rows.setdefault(key, []).append(row)
        # Only where no key is spelled alike: a spreadsheet drops the zeros of 0050272.
        self._numbers: dict[str, list[int]] = {}
        self._bare_names: dict[str, list[int]] = {}
        for key, rows in self._rows.items():
            self._numbers.setdefault(code_key(key), []).extend(rows)
            if re.match("[a-z]:/|/", self._keys[rows[0]].lower().replace("\\", "/")):
                self._bare_names.setdefault(key.rpartition("/")[2], []).extend(rows)
        labels = table.column(LABEL)
        self._meanings = labels.map(book.meaning, np.int64)

    def by_id(self, ids: Sequence[str], problems: list[Problem]) -> tuple[Int64, Mask]:
        """Each record's row or NO_ROW, and whether that is beyond doubt."""
        return self._settle([self._lookup(path_key(name)) for name in ids], ids, problems)

    def by_file(self, names: Sequence[str], problems: list[Problem]) -> tuple[Int64, Mask]:
        """As `by_id`, for a key that is a file's path, its name, how that starts, or its folder."""
        keys = list(map(path_key, names))
        whole = [self._whole_name(key) for key in keys]
        folders: dict[int, set[str]] = {}
        for key, rows in zip(keys, whole, strict=True):
            if rows:
                folders.setdefault(rows[0], set()).add(key.rpartition("/")[0])
        # scan_1_2.png does not take the row of scan_1.png.
        matches = [
            rows or next((r for r in self._parts(key) if r and r[0] not in folders), [])
            for key, rows in zip(keys, whole, strict=True)
        ]
        found, sure = self._settle(matches, names, problems)
        for place, rows in enumerate(whole):
            if rows and len(folders[rows[0]]) > 1:
                sure[place] = False
                cause = f"'{self._keys[rows[0]]}' in the label table fits files in several folders"
                problems.append(Problem(names[place], cause, "Write each file's path there."))
        return found, sure

    def _lookup(self, key: str) -> list[int]:
        return self._rows.get(key) or self._numbers.get(code_key(key), [])

    def _whole_name(self, key: str) -> list[int]:
        parts = key.split("/")
        for start in range(len(parts)):
            tail = "/".join(parts[start:])
            if rows := self._lookup(tail) or self._lookup(_EXTENSION.sub("", tail)):
                return rows
        # A path from another machine's root ends with the one below the data folder.
        return [
            row
            for row in self._bare_names.get(parts[-1], [])
            if path_key(self._keys[row]).endswith(f"/{key}")
        ]

    def _parts(self, key: str) -> Iterator[list[int]]:
        *folders, name = key.split("/")
        for end in reversed([found.start() for found in _WORD_END.finditer(name)]):
            yield self._lookup(name[:end])
        for end in range(len(folders), 0, -1):
            yield self._lookup("/".join(folders[:end])) or self._lookup(folders[end - 1])

    def _settle(
        self, matches: list[list[int]], names: Sequence[str], problems: list[Problem]
    ) -> tuple[Int64, Mask]:
        sure = np.ones(len(matches), bool)
        used = np.zeros(len(self._table), bool)
        agree: dict[int, bool] = {}
        for place, rows in enumerate(matches):
            if not rows:
                continue
            if rows[0] not in agree:
                used[rows] = True
                agree[rows[0]] = len(rows) == 1 or len(set(self._meanings[rows])) == 1
                if not agree[rows[0]]:
                    where = self._table.where(np.array(rows))
                    cause = f"{names[place]} has rows with different labels"
                    problems.append(Problem(where, cause, "Keep one row for each record."))
            sure[place] = agree[rows[0]]
        if not used.all():
            where = self._table.where(np.flatnonzero(~used))
            cause = f"{(~used).sum():,} of {len(used):,} rows have no record in the data"
            problems.append(Problem(where, cause, "If they should, add their files.", False))
        return np.array([rows[0] if rows else NO_ROW for rows in matches], np.int64), sure
