"""The reader of event logs: rows of time, variable and value become a sequence for each record."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from fed_client.data.events.owners import NO_RECORD, find_records
from fed_client.data.events.sequences import Sequences
from fed_client.data.events.times import NO_STEP, steps_of
from fed_client.data.hints import column_line
from fed_client.data.label_table import find_label_tables, id_columns
from fed_client.data.labels import ID, LABEL, Found, label_columns, label_records
from fed_client.data.listing import list_files, with_suffix
from fed_client.data.problems import Problem, Survey
from fed_client.data.site_file import SiteFile
from fed_client.data.tables.cells import rows_by_number
from fed_client.data.tables.table_file import TableFile, read_table_file
from fed_client.data.tables.table_rows import TABLE_SUFFIXES
from fed_client.data.tables.values import Interpreter, Values
from fed_common.arrays import Float64, Int64
from fed_common.progress import Progress, unwatched
from fed_common.study.data import Events, Feature
from fed_common.study.spelling import column_key

_TIME, _VARIABLE, _VALUE = " time", " variable", " value"
_NO_ROWS = np.zeros(0, np.int64)


def read_events(
    spec: Events,
    path: Path,
    site: SiteFile,
    *,
    labelled: bool = True,
    columns: Sequence[str] = (),
    progress: Progress = unwatched,
) -> Survey:
    problems: list[Problem] = []
    root, events, tables = _read(spec, path, site, labelled, columns, problems, progress)
    found, owners = find_records(spec, root, site, events, tables, problems, labelled, columns)
    variables = _Variables(events, site)
    found = _with_columns(found, (*spec.subgroups, *columns), events, variables, owners)
    records = label_records(spec, site, found, columns, problems)

    places = np.full(len(found.ids) + 1, NO_RECORD)
    places[records.kept] = np.arange(len(records.kept))
    owners = places[owners]
    rows = {name: variables.rows(name) for name in spec.features}
    if len(records.kept):
        known = (*spec.features, *spec.subgroups, *columns, *id_columns(spec, site))
        problems += variables.mismatches(spec, known, labelled)
    rows = {name: own[owners[own] != NO_RECORD] for name, own in rows.items()}
    inputs = _sequences(spec, site, events, rows, owners, len(records.kept), problems)
    empty = np.diff(inputs.starts) == 0
    if empty.any() and not any(problem.blocking for problem in problems):
        fix = "Add its events, or list it under exclude in data.yaml."
        cause = "no value of any feature within the study's time steps"
        problems.append(Problem(found.where(records.kept[empty]), cause, fix))
    return records.survey(inputs)


def _read(
    spec: Events,
    path: Path,
    site: SiteFile,
    labelled: bool,
    columns: Sequence[str],
    problems: list[Problem],
    progress: Progress,
) -> tuple[Path, TableFile, list[str]]:
    """The data folder, its events, and the names of its label tables."""
    listing = list_files(path, site)
    names = listing.names
    if path.is_dir() and not site.files:
        names = with_suffix(names, TABLE_SUFFIXES, problems)
    long = {_TIME: spec.time, _VARIABLE: spec.variable, _VALUE: spec.value}
    wanted = {
        ID: id_columns(spec, site),
        **label_columns(spec, site, columns),
        **{key: [site.name_of(name)] for key, name in long.items()},
    }
    events = read_table_file(
        listing.root, names, wanted, site, required=long, exclude=site.exclusions, progress=progress
    )
    tables = []
    if path.is_dir() or (labelled and (LABEL not in events.columns or site.label.table)):
        read = {names[file] for file in events.read}
        tables = find_label_tables(spec, listing.root, site, labelled=labelled, other_than=read)
    problems += listing.problems
    problems += [problem for problem in events.problems if problem.where not in tables]
    return listing.root, events, tables if labelled or columns else []


class _Variables:
    """The rows of each variable."""

    def __init__(self, events: TableFile, site: SiteFile) -> None:
        self._events, self._site = events, site
        names = events.column(_VARIABLE)
        self._rows = {
            column_key(names[rows[0]]): rows
            for _, rows in rows_by_number(names.numbered(column_key))
        }

    def rows(self, name: str) -> Int64:
        if self._site.column(name).absent:
            return _NO_ROWS
        return self._rows.get(column_key(self._site.name_of(name)), _NO_ROWS)

    def mismatches(self, spec: Events, known: Sequence[str], labelled: bool) -> Iterator[Problem]:
        used = {column_key(self._site.name_of(name)) for name in known}
        unused = {key: rows for key, rows in self._rows.items() if key not in used}
        if unused:
            rows = np.sort(np.concatenate(list(unused.values())))
            names = Values(
                "variable", self._events.column(_VARIABLE).take(rows), self._events, rows
            )
            cause = f"is not in the study, so {len(rows):,} event(s) are left out"
            fix = "None is needed, unless it is your name for a feature: map that in data.yaml."
            yield from names.problem(np.ones(len(rows), bool), cause, fix, blocking=False)
        unseen = [
            n for n in spec.features if not (len(self.rows(n)) or self._site.column(n).absent)
        ]
        if unseen:
            # With no variable to spare, a feature cannot be hiding under another name.
            yield Problem(
                "the data",
                f"no event of {', '.join(unseen)}",
                f"In data.yaml, give your name for each, as in {column_line(unseen[0], 'NAME')}, "
                f"or say that you do not record it: {column_line(unseen[0], '{absent: true}')}.",
                blocking=labelled and any(unused),
            )


def _with_columns(
    found: Found, names: Sequence[str], events: TableFile, variables: _Variables, owners: Int64
) -> Found:
    """A column that the label table lacks may be one of the events', or a variable."""
    columns = dict(found.columns)
    for name in set(names) - set(columns):
        cells = events.columns.get(name, events.column(_VALUE))
        rows = np.arange(len(events)) if name in events.columns else variables.rows(name)
        rows = rows[(owners[rows] != NO_RECORD) & cells.take(rows).map(bool, bool)]
        if len(rows):
            records, firsts = np.unique(owners[rows], return_index=True)
            columns[name] = Values(name, cells.take(rows[firsts]), events, rows[firsts]), records
    return replace(found, columns=columns)


def _sequences(
    spec: Events,
    site: SiteFile,
    events: TableFile,
    rows_of: dict[str, Int64],
    owners: Int64,
    records: int,
    problems: list[Problem],
) -> Sequences:
    used = np.sort(np.concatenate(list(rows_of.values())))
    times = Values(spec.time, events.column(_TIME).take(used), events, used)
    steps = np.full(len(events), NO_STEP)
    steps[used] = steps_of(spec, site, times, owners[used], problems)
    interpreter = Interpreter(spec, site, problems)
    width, column = len(spec.columns), 0
    cells, numbers = [], []
    for name, feature in spec.features.items():
        rows = rows_of[name][steps[rows_of[name]] != NO_STEP]
        values = Values(name, events.column(_VALUE).take(rows), events, rows)
        slots = owners[rows] * spec.steps + steps[rows]
        slots, binned = _binned(interpreter, feature, values, owners[rows], slots)
        cells.append((slots[:, None] * width + column + np.arange(feature.width)).ravel())
        numbers.append(binned.ravel())
        column += feature.width
    return Sequences.of(records, spec.input_shape, np.concatenate(cells), np.concatenate(numbers))


def _binned(
    interpreter: Interpreter, feature: Feature, values: Values, owners: Int64, slots: Int64
) -> tuple[Int64, Float64]:
    """The slots that hold a value, each with its mean or with 1 for every category seen in it."""
    if feature.categories:
        levels = interpreter.levels(values, feature.categories)
        filled, places = np.unique(slots[levels >= 0], return_inverse=True)
        seen = np.zeros((len(filled), feature.width))
        seen[places, levels[levels >= 0]] = 1
        return filled, seen
    scaled = interpreter.scaled(values, feature, owners)
    known = ~np.isnan(scaled)
    filled, places = np.unique(slots[known], return_inverse=True)
    return filled, np.bincount(places, scaled[known]) / np.bincount(places)
