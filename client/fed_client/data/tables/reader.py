"""The reader of tables: each row is a record."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from fed_client.data.hints import exclude_line
from fed_client.data.label_join import joined_by_id, no_patient_column
from fed_client.data.label_table import find_label_tables, id_columns
from fed_client.data.labels import ID, LABEL, PATIENT, Found, label_columns, label_records
from fed_client.data.listing import list_files, with_suffix
from fed_client.data.problems import LISTED_ONE_BY_ONE, SHOWN, Problem, Survey
from fed_client.data.site_file import SiteFile
from fed_client.data.sizes import empty_inputs
from fed_client.data.tables.cells import rows_by_number
from fed_client.data.tables.table_file import TableFile, read_table_file
from fed_client.data.tables.table_rows import TABLE_SUFFIXES
from fed_client.data.tables.values import Interpreter, Values
from fed_common.arrays import Float32, Int64
from fed_common.progress import Progress, unwatched
from fed_common.study.data import Table
from fed_common.study.spelling import folded


def read_table(
    spec: Table,
    path: Path,
    site: SiteFile,
    *,
    labelled: bool = True,
    columns: Sequence[str] = (),
    progress: Progress = unwatched,
) -> Survey:
    listing = list_files(path, site)
    problems = list(listing.problems)
    names = listing.names if path.is_file() else _tables_in(listing.names, site, problems)
    recorded = [name for name in spec.features if not site.column(name).absent]
    wanted = {
        ID: id_columns(spec, site),
        **label_columns(spec, site, columns),
        **{name: [site.name_of(name)] for name in recorded},
    }
    table = read_table_file(
        listing.root,
        names,
        wanted,
        site,
        expected=recorded,
        exclude=site.exclusions,
        progress=progress,
    )
    problems += table.problems
    found = _found(spec, site, table, columns, labelled, problems)
    if labelled and len(table):
        if ID in table.columns:
            problems += _repeated_ids(table)
        if found.labels is None or site.label.table:
            # Never by row number: sorting one of the two tables would change every label.
            keyed = site.label.table and (ID in table.columns or PATIENT in table.columns)
            root = listing.root
            tables = find_label_tables(spec, root, site) if keyed else []
            found = joined_by_id(spec, root, site, found, tables, columns, problems, names[0])
        named = site.patient or spec.patient
        if named and not any(found.patients.texts):
            problems.append(no_patient_column(names[0], wanted[PATIENT][0]))
    records = label_records(spec, site, found, columns, problems)
    return records.survey(_inputs(spec, site, table, records.kept, problems))


def _tables_in(names: list[str], site: SiteFile, problems: list[Problem]) -> list[str]:
    """A folder may hold a test set or last year's export too, so several need data.yaml's word."""
    tables = [name for name in with_suffix(names, TABLE_SUFFIXES) if name != site.label.table]
    if site.files:
        return [name for name in names if name != site.label.table]
    if len(tables) > 1:
        where = ", ".join(tables[:LISTED_ONE_BY_ONE])
        fix = "Point at one of them, or list those to read under `files` in data.yaml."
        problems.append(Problem(where, "the folder holds several tables", fix))
        return []
    return tables


def _found(
    spec: Table,
    site: SiteFile,
    table: TableFile,
    columns: Sequence[str],
    labelled: bool,
    problems: list[Problem],
) -> Found:
    rows = np.arange(len(table))
    ids = table.columns[ID].tolist() if ID in table.columns else [""] * len(table)
    if site.id and len(table) and ID not in table.columns:
        problems.append(Problem(table.files[0], f"no column '{site.id}'", "Correct `id`."))
    unnamed = "number {}" if any(ids) else "{}"
    numbers = table.record_numbers().tolist()
    ids = [name or unnamed.format(number) for number, name in zip(numbers, ids, strict=True)]
    others = {
        name: (Values(name, table.columns[name], table, rows), rows)
        for name in (*spec.subgroups, *columns)
        if name in table.columns
    }
    labels = table.columns.get(LABEL) if labelled else None
    patients = table.column(PATIENT)
    return Found(ids, labels, patients, others, table.where, np.ones(len(table), bool))


def _repeated_ids(table: TableFile) -> Iterator[Problem]:
    ids = table.columns[ID]
    numbers = ids.numbered(folded)
    repeated = np.flatnonzero((np.bincount(numbers)[numbers] > 1) & ids.map(bool, bool))
    if len(repeated) == 0:
        return
    fix = (
        "Keep one row for each id. If the column names patients, not records, write "
        "`patient: {column: NAME}` in data.yaml."
    )
    ranks = np.unique(numbers[repeated], return_inverse=True)[1]
    for rank, rows in rows_by_number(np.minimum(ranks, LISTED_ONE_BY_ONE)):
        cause = f"the id '{ids[repeated[rows[0]]]}' is repeated"
        more = ", as are many others" * (rank == LISTED_ONE_BY_ONE)
        yield Problem(table.where(repeated[rows]), cause + more, fix)


def _inputs(
    spec: Table, site: SiteFile, table: TableFile, kept: Int64, problems: list[Problem]
) -> Float32:
    inputs = empty_inputs(len(kept), len(spec.columns))
    interpreter = Interpreter(spec, site, problems)
    start = 0
    for name, feature in spec.features.items():
        block = inputs[:, start : start + feature.width]
        start += feature.width
        if name not in table.columns or site.column(name).absent:
            continue
        before = len(problems)
        values = Values(name, table.columns[name].take(kept), table, kept)
        if feature.categories:
            levels = interpreter.levels(values, feature.categories)[:, None]
            np.copyto(block, levels == np.arange(feature.width), where=levels >= 0)
        else:
            block[:, 0] = interpreter.scaled(values, feature, kept)
        if len(kept) > 1 and len(problems) == before and np.isnan(block).all():
            fix = "None is needed if you do not record it."
            problems.append(Problem(table.files[0], f"{name} is missing in every row", fix, False))
    blank = np.isnan(inputs).all(axis=1)
    if blank.any() and not any(problem.blocking for problem in problems):
        rows = [
            (table.files[table.file_of_row[r]], table.row_numbers[r]) for r in kept[blank][:SHOWN]
        ]
        fix = f"Fill the row in, or leave it out in data.yaml: {exclude_line(rows)}."
        problems.append(Problem(table.where(kept[blank]), "no feature has a value", fix))
    return inputs
