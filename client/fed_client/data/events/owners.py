"""Whose each event is: a record is a file, or the rows of a table that share an id."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from fed_client.data.file_labels import find_labels
from fed_client.data.label_book import LabelBook
from fed_client.data.label_join import joined_by_id
from fed_client.data.labels import ID, LABEL, PATIENT, Found
from fed_client.data.problems import Problem
from fed_client.data.site_file import SiteFile
from fed_client.data.tables.cells import Cells
from fed_client.data.tables.table_file import TableFile
from fed_client.data.tables.values import Values
from fed_common.arrays import Int64
from fed_common.study.data import Events
from fed_common.study.spelling import code_key, folded

NO_RECORD = -1


def find_records(
    spec: Events,
    root: Path,
    site: SiteFile,
    events: TableFile,
    tables: Sequence[str],
    problems: list[Problem],
    labelled: bool,
    columns: Sequence[str],
) -> tuple[Found, Int64]:
    """The records in the order in which they appear, and each event's record."""
    key = _record_column(spec, site, events, problems)
    names, owners = _by_file(events) if key is None else _by_column(events, key, problems)

    def of_records(column: str, meaning: str, numbers: Int64) -> Cells:
        rows = np.arange(len(events))
        values = Values(meaning, events.columns[column], events, rows)
        return _one_each(values, numbers, owners, len(names), problems)

    patients, labels = Cells.blank(len(names)), None
    if PATIENT in events.columns:
        patients = of_records(PATIENT, "the patient", events.columns[PATIENT].numbered(code_key))
    if labelled and LABEL in events.columns:
        meanings = events.columns[LABEL].map(LabelBook(spec, site).meaning, np.int64)
        labels = of_records(LABEL, "the label", meanings)
    if key is None:
        own = patients.tolist()
        found = find_labels(
            spec, root, site, names, tables, problems, labelled and labels is None, columns, own
        )
        return (found if labels is None else replace(found, labels=labels)), owners
    first_rows = np.unique(owners, return_index=True)[1][-len(names) :]
    usable = np.ones(len(names), bool)
    found = Found(names, labels, patients, {}, lambda own: events.where(first_rows[own]), usable)
    if labelled and (tables or labels is None):
        found = joined_by_id(spec, root, site, found, tables, columns, problems, events.files[0])
    return found, owners


def _record_column(
    spec: Events, site: SiteFile, events: TableFile, problems: list[Problem]
) -> str | None:
    """None where each file is a record."""
    if ID in events.columns:
        # A column that merely happens to be called `id` may number the events.
        numbers = events.columns[ID].numbered(folded)
        pairs = events.file_of_row * len(events) + numbers
        if site.id or spec.id or len(np.unique(pairs)) < len(events) or len(events) == 1:
            return ID
    if PATIENT in events.columns:
        changes = np.diff(events.columns[PATIENT].numbered(code_key)) != 0
        if (changes & (np.diff(events.file_of_row) == 0)).any() or len(events.read) == 1:
            return PATIENT
    elif len(events.read) == 1 and sum(map(bool, events.header)) > len(events.columns):
        cause = f"none of its columns is known to name the record: {', '.join(events.header[:20])}"
        fix = (
            "Write `id: COLUMN` in data.yaml. If the file is one record, remove the other columns."
        )
        problems.append(Problem(events.files[events.read[0]], cause, fix))
    return None


def _by_file(events: TableFile) -> tuple[list[str], Int64]:
    names = [events.files[file] for file in events.read]
    places = np.full(len(events.files), NO_RECORD)
    places[events.read] = np.arange(len(names))
    return names, places[events.file_of_row]


def _by_column(events: TableFile, key: str, problems: list[Problem]) -> tuple[list[str], Int64]:
    ids = events.columns[key]
    named = ids.map(bool, bool)
    if not named.all():
        fix = "Write the record's id in every row."
        problems.append(Problem(events.where(np.flatnonzero(~named)), "no id", fix))
    rows = np.flatnonzero(named)
    _, firsts, numbers = np.unique(ids.numbered(folded)[rows], True, True)
    owners = np.full(len(events), NO_RECORD)
    owners[rows] = np.argsort(np.argsort(firsts))[numbers]
    return ids.take(rows[np.sort(firsts)]).tolist(), owners


def _one_each(
    values: Values, meanings: Int64, owners: Int64, records: int, problems: list[Problem]
) -> Cells:
    """What a record's events say of it. Some may leave it empty, but they may not differ."""
    rows = np.flatnonzero(values.cells.map(bool, bool) & (owners != NO_RECORD))
    said_in = np.full(records, len(owners))
    np.minimum.at(said_in, owners[rows], rows)
    differs = np.zeros(len(owners), bool)
    differs[rows] = meanings[rows] != meanings[said_in[owners[rows]]]
    fix = "Correct it, or give each stay an id of its own and name that column with `id`."
    problems += values.problem(differs, "differs from an earlier row of its record", fix)
    return Cells.joined([values.cells, Cells.blank(1)]).take(said_in)
