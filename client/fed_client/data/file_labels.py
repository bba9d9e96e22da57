"""Labels and patients for records that are files: from folders, names and the label table."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from fed_client.data.label_book import UNLISTED, LabelBook
from fed_client.data.label_join import joined
from fed_client.data.label_table import RowFinder, read_label_table
from fed_client.data.labels import (
    ID,
    LABEL,
    PATIENT,
    Found,
    Labelled,
    label_columns,
    label_records,
)
from fed_client.data.problems import Problem, some_names
from fed_client.data.site_file import SiteFile
from fed_client.data.tables.cells import Cells
from fed_common.study.data import Data


def label_files(
    spec: Data,
    root: Path,
    site: SiteFile,
    names: Sequence[str],
    *,
    labelled: bool = True,
    columns: Sequence[str] = (),
    patients: Sequence[str] | None = None,
    tables: Sequence[str],
) -> Labelled:
    """`names` are paths below `root`; `patients` is what files say themselves, as DICOM does."""
    problems: list[Problem] = []
    found = find_labels(spec, root, site, names, tables, problems, labelled, columns, patients)
    return label_records(spec, site, found, columns, problems, keep_faulty=False)


def find_labels(
    spec: Data,
    root: Path,
    site: SiteFile,
    names: Sequence[str],
    tables: Sequence[str],
    problems: list[Problem],
    labelled: bool,
    columns: Sequence[str],
    patients: Sequence[str] | None,
) -> Found:
    book = LabelBook(spec, site)
    people = _patients(spec, site, names, patients, problems if labelled else [])
    usable = np.ones(len(names), bool)
    found = Found(list(names), None, Cells.of(people), {}, partial(some_names, names), usable)
    in_folders = _class_folders(book, names)
    table = read_label_table(spec, root, tables, site, columns)
    if tables:
        problems += table.problems
        if ID in table.columns:
            rows, sure = RowFinder(table, ID, book).by_file(names, problems)
        elif PATIENT in table.columns and any(people):
            rows, sure = RowFinder(table, PATIENT, book).by_id(people, problems)
        elif PATIENT in table.columns:
            rows, sure = RowFinder(table, PATIENT, book).by_file(names, problems)
        else:
            return replace(found, usable=~usable)
        found = joined(spec, site, found, table, rows, sure, labelled, problems)
    if not labelled:
        return found
    if found.labels is not None:
        # Beside a label table, a folder called 1 or 2 is as likely a visit as a class.
        worded = [tuple(folder for folder in own if not folder.isdigit()) for own in in_folders]
        return _without_contradictions(found, book, worded, problems)
    if names and not any(in_folders):
        (column,) = label_columns(spec, site, ())[LABEL]
        cause = f"no table here has a column '{column}', and no folder is named after a class"
        fix = (
            f"Sort the files into folders named {', '.join(spec.classes)}; or in data.yaml write "
            "`label: {table: FILE, column: NAME}`, or map your folders under `label: {map: ...}`."
        )
        problems.append(Problem(str(root), cause, fix))
        if spec.kind != "images" or not any("/" in name for name in names):
            return replace(found, usable=~usable)
    unknown = _unknown_folders(names, in_folders)
    texts = [own[0] if own else other for own, other in zip(in_folders, unknown, strict=True)]
    found = replace(found, labels=Cells.of(texts))
    return _without_contradictions(found, book, in_folders, problems)


def _patients(
    spec: Data,
    site: SiteFile,
    names: Sequence[str],
    in_files: Sequence[str] | None,
    problems: list[Problem],
) -> list[str]:
    """What data.yaml says comes first, then what a file says, then the study's guess at names."""
    in_files = in_files or [""] * len(names)
    rule = site.patient or spec.patient
    if rule is None or rule.column:
        return list(in_files)
    pattern = re.compile(rule.pattern or "", re.IGNORECASE)

    def in_name(name: str) -> str:
        *folders, file = name.split("/")
        if rule.folder:
            within = abs(rule.folder) <= len(folders)
            return folders[rule.folder - (rule.folder > 0)] if within else ""
        match = pattern.search(file)
        return (match[min(pattern.groups, 1)] or "") if match else ""

    pairs = zip(map(in_name, names), in_files, strict=True)
    people = [named if site.patient else own or named for named, own in pairs]
    unknown = np.flatnonzero([not person for person in people])
    if len(unknown):
        cause = f"no patient id where {'data.yaml' if site.patient else 'the study'} expects one"
        cause += "" if site.patient else ", so each counts as a patient of its own"
        fix = "Say under `patient` in data.yaml where the ids are: a column, folder or pattern."
        problems.append(
            Problem(some_names(names, unknown), cause, fix, blocking=bool(site.patient))
        )
    return people


def _class_folders(book: LabelBook, names: Sequence[str]) -> list[tuple[str, ...]]:
    """For each file, the folders in its path that spell a label."""

    @cache
    def spelled(folder: str) -> tuple[str, ...]:
        return tuple(p for p in folder.split("/") if p and book.meaning(p) != UNLISTED)

    return [spelled(name.rpartition("/")[0]) for name in names]


def _unknown_folders(names: Sequence[str], in_folders: list[tuple[str, ...]]) -> list[str]:
    """For each file, the folder that stands as deep as other files' class folders do."""
    depth = next(
        (name.split("/").index(own[0]) for name, own in zip(names, in_folders, strict=True) if own),
        0,
    )
    return [(name.split("/")[:-1][: depth + 1] or [""])[-1] for name in names]


def _without_contradictions(
    found: Found, book: LabelBook, in_folders: list[tuple[str, ...]], problems: list[Problem]
) -> Found:
    assert found.labels is not None
    meaning = cache(book.meaning)
    labels = found.labels.map(meaning, np.int64).tolist()
    torn = found.usable & np.array(
        [
            label >= 0 and any(meaning(folder) != label for folder in folders)
            for label, folders in zip(labels, in_folders, strict=True)
        ],
        bool,
    )
    if torn.any():
        fix = "Move the file or correct its label, or list it under exclude in data.yaml."
        cause = "a folder in the path spells another label than the record has"
        problems.append(Problem(found.where(np.flatnonzero(torn)), cause, fix))
    return replace(found, usable=found.usable & ~torn)
