"""What is known of records besides their inputs: label, patient, subgroups and other columns."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fed_client.data.label_book import (
    IGNORED,
    UNLISTED,
    LabelBook,
    under_two_labels,
    unlisted_labels,
)
from fed_client.data.problems import Problem, Survey, left_out_as_asked
from fed_client.data.records import Records, Rows
from fed_client.data.site_file import SiteFile
from fed_client.data.tables.cells import Cells, Mask
from fed_client.data.tables.values import ALWAYS_MISSING, UNKNOWN, Interpreter, Values
from fed_common.arrays import Int64
from fed_common.study.data import Data
from fed_common.study.spelling import code_key, folded

# Keys of wanted columns. A study's names have no leading space, so none can collide with them.
LABEL, ID, PATIENT = " label", " id", " patient"


@dataclass(frozen=True)
class Found:
    """The text that a reader found for each of its candidate records."""

    ids: list[str]
    labels: Cells | None
    """None where records are read without labels."""
    patients: Cells
    """Empty where the patient is not known."""
    columns: dict[str, tuple[Values, Int64]]
    """Subgroup and other columns: their values, and the record that each belongs to."""
    where: Callable[[Int64], str]
    """Where people find the given records."""
    usable: Mask
    """False for a record that a problem has been reported for."""


@dataclass(frozen=True)
class Labelled:
    kept: Int64
    """Which candidates are records. The other fields have one entry for each of these."""
    ids: list[str]
    labels: Int64
    patients: list[str]
    groups: Int64
    subgroups: Int64
    columns: dict[str, list[str]]
    problems: list[Problem]
    ignored: dict[str, int]

    def survey(self, inputs: Rows, usable: Mask | None = None) -> Survey:
        """With one row of `inputs` for each kept record, of which some may not be `usable`."""
        rows = np.arange(len(self.kept))
        records = Records(
            ids=self.ids,
            labels=self.labels,
            patients=self.patients,
            groups=self.groups,
            subgroups=self.subgroups,
            inputs=inputs,
            first_view=rows,
            view_counts=np.ones_like(rows),
            columns=self.columns,
        )
        sound = (self.labels != UNLISTED) & (True if usable is None else usable)
        if not sound.all():
            records = records.take(rows[sound])
        # A column that is both a feature and a subgroup is read twice.
        return Survey(records, list(dict.fromkeys(self.problems)), self.ignored)


def label_columns(spec: Data, site: SiteFile, columns: Sequence[str]) -> dict[str, Sequence[str]]:
    """The columns to ask a table for, but for ID."""
    patient = site.patient or spec.patient
    return {
        LABEL: [site.label.column or site.name_of(spec.label_column)],
        PATIENT: [site.name_of(patient.column)]
        if patient and patient.column
        else ["patient id", "patientid", "patient", "subject id", "participant id"],
        **{name: [site.name_of(name)] for name in (*spec.subgroups, *columns)},
    }


def label_records(
    spec: Data,
    site: SiteFile,
    found: Found,
    columns: Sequence[str],
    problems: list[Problem],
    *,
    keep_faulty: bool = True,
) -> Labelled:
    """Give each candidate its class and patient, and set aside what is ignored or excluded.

    With `keep_faulty`, one whose label has a problem stays until `Labelled.survey`, so that the
    problems of its values are listed too.
    """
    keep = ~excluded(site, found.ids, found.patients, problems)
    labels = np.full(len(keep), -1, np.int64)
    ignored: dict[str, int] = {}
    if found.labels is not None:
        labels = found.labels.map(LabelBook(spec, site).meaning, np.int64)
        sound = keep & found.usable
        ignored = dict(Counter(found.labels.take(sound & (labels == IGNORED)).tolist()))
        unlisted = np.flatnonzero(sound & (labels == UNLISTED))
        problems += unlisted_labels(spec, found.labels.take(unlisted), unlisted, found.where)
    labels[~found.usable] = UNLISTED
    keep &= (labels != IGNORED) & (keep_faulty | (labels != UNLISTED))
    kept = np.flatnonzero(keep)
    ids = [found.ids[place] for place in kept.tolist()]
    patients, groups = _patients(found.patients.take(kept), ids)
    if found.labels is not None and spec.label.per_patient:
        problems += under_two_labels(spec, labels[kept], groups, patients, kept, found.where)
    place_of = np.cumsum(keep) - 1
    values = {
        name: (cells.take(keep[owners]), place_of[owners[keep[owners]]])
        for name, (cells, owners) in found.columns.items()
    }
    subgroups = np.full((len(kept), len(spec.subgroups)), UNKNOWN, np.int64)
    if found.labels is not None and len(kept):
        _fill_subgroups(spec, site, values, subgroups, problems)
    texts = {name: np.full(len(kept), "", object) for name in columns if name in values}
    for name, cells in texts.items():
        cells[values[name][1]] = values[name][0].cells.tolist()
    if len(kept):
        fix = "Name a column that the data has."
        problems += [
            Problem("the data", f"no column '{n}'", fix) for n in columns if n not in texts
        ]
    other = {name: list(texts.get(name, [""] * len(kept))) for name in columns}
    return Labelled(kept, ids, labels[kept], patients, groups, subgroups, other, problems, ignored)


def excluded(site: SiteFile, ids: list[str], patients: Cells, problems: list[Problem]) -> Mask:
    """The records that data.yaml leaves out by their id or their patient's."""
    if not site.exclude:
        return np.zeros(len(ids), bool)
    entries = set(map(folded, site.exclude))
    person_of = {entry: code_key(entry[8:]) for entry in entries if entry.startswith("patient ")}
    people = set(person_of.values())
    mask: Mask = np.array([folded(name) in entries for name in ids], bool)
    mask |= patients.map(lambda patient: code_key(patient) in people, bool)
    if mask.any():
        gone = {folded(ids[place]) for place in np.flatnonzero(mask)}
        whose = set(map(code_key, patients.take(mask).tolist()))
        gone.update(entry for entry, person in person_of.items() if person in whose)
        site.exclusions.matched.update(entry for entry in site.exclude if folded(entry) in gone)
        cause = f"{mask.sum():,} record(s) left out: listed under exclude"
        problems.append(left_out_as_asked("data.yaml", cause))
    return mask


def _patients(cells: Cells, ids: list[str]) -> tuple[list[str], Int64]:
    """One spelling for each patient, and a number that a patient's records share."""
    keys = cells.map(lambda text: "" if folded(text) in ALWAYS_MISSING else code_key(text), object)
    if not any(keys):
        return ids, np.arange(len(ids))
    # The record with id 7 and no known patient is not patient 7's.
    taken = set(keys)
    patients = [
        key or (f"record {name}" if name in taken else name)
        for key, name in zip(keys, ids, strict=True)
    ]
    return patients, Cells.of(patients).codes.astype(np.int64)


def _fill_subgroups(
    spec: Data,
    site: SiteFile,
    values: dict[str, tuple[Values, Int64]],
    subgroups: Int64,
    problems: list[Problem],
) -> None:
    """A subgroup only breaks results down, so a fault in one keeps no site out."""
    faults: list[Problem] = []
    interpreter = Interpreter(spec, site, faults)
    for place, (name, subgroup) in enumerate(spec.subgroups.items()):
        if name not in values:
            if not site.column(name).absent:
                fix = "If you record it, give your name for it under `columns` in data.yaml."
                faults.append(Problem("the data", f"no column '{name}'", fix))
            continue
        cells, owners = values[name]
        if subgroup.categories:
            subgroups[owners, place] = interpreter.levels(cells, subgroup.categories)
        else:
            numbers = interpreter.numbers(cells)
            bands = np.searchsorted(subgroup.bands or (), numbers, side="right")
            subgroups[owners, place] = np.where(np.isnan(numbers), UNKNOWN, bands)
    problems += [
        replace(fault, cause=f"{fault.cause}; the subgroup counts as unknown", blocking=False)
        for fault in faults
    ]
