"""Adding what a label table says to the records that a reader found."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from fed_client.data.label_book import LabelBook
from fed_client.data.label_table import NO_ROW, RowFinder, read_label_table
from fed_client.data.labels import ID, LABEL, PATIENT, Found, excluded, label_columns
from fed_client.data.problems import Problem
from fed_client.data.site_file import SiteFile
from fed_client.data.tables.cells import Cells, Mask
from fed_client.data.tables.table_file import TableFile
from fed_client.data.tables.values import Values
from fed_common.arrays import Int64
from fed_common.study.data import Data


def joined_by_id(
    spec: Data,
    root: Path,
    site: SiteFile,
    found: Found,
    tables: Sequence[str],
    columns: Sequence[str],
    problems: list[Problem],
    source: str,
) -> Found:
    """For records that are rows of the file `source`: what the label table says of them."""
    table = read_label_table(spec, root, tables, site, columns)
    problems += table.problems
    if ID in table.columns or PATIENT in table.columns:
        key = ID if ID in table.columns else PATIENT
        names = found.patients.tolist() if key == PATIENT else found.ids
        finder = RowFinder(table, key, LabelBook(spec, site))
        rows, sure = finder.by_id(names if any(names) else found.ids, problems)
        found = joined(spec, site, found, table, rows, sure, True, problems)
    if found.labels is not None:
        return found
    if not table.problems:
        (column,) = label_columns(spec, site, ())[LABEL]
        fix = (
            "Name yours in data.yaml: `label: {column: NAME}`. If it is in another table, add "
            "`table: FILE` there, and name the column that both have with `id`."
        )
        problems.append(Problem(source, f"no column '{column}' of labels", fix))
    return replace(found, usable=np.zeros_like(found.usable))


def joined(
    spec: Data,
    site: SiteFile,
    found: Found,
    table: TableFile,
    rows: Int64,
    sure: Mask,
    labelled: bool,
    problems: list[Problem],
) -> Found:
    """`found`, with what each record's row of the label table adds."""
    has_row = rows != NO_ROW
    owners = np.flatnonzero(has_row)

    def cells(key: str) -> Cells:
        padded = Cells.joined([table.column(key), Cells.blank(1)])
        return padded.take(rows)

    # Files that share a row, such as two runs of one scan, are one patient's.
    shared = has_row & (np.bincount(rows + 1)[rows + 1] > 1)
    choices = zip(
        cells(PATIENT).tolist(), found.patients.tolist(), cells(ID).tolist(), shared, strict=True
    )
    patients = Cells.of([column or own or key * bool(many) for column, own, key, many in choices])
    named = site.patient or spec.patient
    if named and named.column and PATIENT not in table.columns and not any(found.patients.texts):
        problems.append(no_patient_column(table.files[0], site.name_of(named.column)))
    labels, usable = found.labels, found.usable & sure
    if labelled and LABEL in table.columns:
        labels = cells(LABEL)
        lost = usable & ~has_row & ~excluded(site, found.ids, patients, [])
        fix = f"Add a row to {table.files[0]}, or list it under exclude in data.yaml."
        if lost.any():
            problems.append(
                Problem(found.where(np.flatnonzero(lost)), "not in the label table", fix)
            )
        usable &= ~lost
    columns = {
        name: (Values(name, column.take(rows[owners]), table, rows[owners]), owners)
        for name, column in table.columns.items()
        if name not in (ID, LABEL, PATIENT)
    }
    return Found(found.ids, labels, patients, found.columns | columns, found.where, usable)


def no_patient_column(file: str, column: str) -> Problem:
    fix = "Name yours in data.yaml: `patient: {column: NAME}`."
    return Problem(file, f"no column '{column}' of patient ids", fix)
