"""What is known of records besides their inputs: label, patient, subgroups and other columns."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fed_client.data.cells import Cells, Mask, rows_by_number
from fed_client.data.problems import Problem, Survey
from fed_client.data.records import Records, Rows
from fed_client.data.site_file import SiteFile
from fed_client.data.values import ALWAYS_MISSING, UNKNOWN, Interpreter, Values
from fed_common.arrays import Int64
from fed_common.errors import FedwardError
from fed_common.study.data import Data
from fed_common.study.spelling import Spellings, code_key, folded

IGNORED, UNLISTED = -2, -3
_LISTED_ONE_BY_ONE = 50

# Keys of wanted columns. A study's names have no leading space, so none can collide with them.
LABEL, ID, PATIENT = " label", " id", " patient"


class LabelBook:
    """What each spelling of a label means: the site's reading first, then the study's."""

    def __init__(self, spec: Data, site: SiteFile) -> None:
        classes = {folded(name): place for place, name in enumerate(spec.classes)}
        mapped = {folded(text): classes[folded(name)] for text, name in spec.label.map.items()}
        self._study = Spellings(
            classes | mapped | dict.fromkeys(map(folded, spec.label.ignore), IGNORED)
        )
        own = dict.fromkeys(site.label.ignore, IGNORED)
        for text, name in site.label.map.items():
            meaning = classes.get(folded(name), self._study.get(name))
            if meaning is None:
                raise FedwardError(
                    f"data.yaml maps the label '{text}' to '{name}', which the study lacks.",
                    f"Map it to one of {', '.join(spec.classes)}, or list it under label.ignore.",
                )
            own[text] = meaning
        self._site = Spellings(own)

    def meaning(self, text: str) -> int:
        """A class's place, IGNORED or UNLISTED."""
        for spellings in (self._site, self._study):
            if (meaning := spellings.get(text)) is not None:
                return meaning
        return UNLISTED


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
        """With one row of `inputs` for each kept record."""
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
        if usable is not None and not usable.all():
            records = records.take(rows[usable])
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
    spec: Data, site: SiteFile, found: Found, columns: Sequence[str], problems: list[Problem]
) -> Labelled:
    """Give each candidate its class and patient, and set aside what is ignored or excluded."""
    keep = found.usable & ~excluded(site, found.ids, found.patients, problems)
    labels = np.full(len(keep), -1, np.int64)
    ignored: dict[str, int] = {}
    if found.labels is not None:
        labels = found.labels.map(LabelBook(spec, site).meaning, np.int64)
        ignored = dict(Counter(found.labels.take(keep & (labels == IGNORED)).tolist()))
        unlisted = np.flatnonzero(keep & (labels == UNLISTED))
        problems += _unlisted(spec, found.labels.take(unlisted), unlisted, found.where)
        keep &= labels >= 0
    kept = np.flatnonzero(keep)
    ids = [found.ids[place] for place in kept.tolist()]
    patients, groups = _patients(found.patients.take(kept), ids)
    if found.labels is not None and spec.label.per_patient:
        problems += _under_two_labels(spec, labels[kept], groups, patients, kept, found.where)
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
    people = {code_key(entry[8:]) for entry in entries if entry.startswith("patient ")}
    mask: Mask = np.array([folded(name) in entries for name in ids], bool)
    mask |= patients.map(lambda patient: code_key(patient) in people, bool)
    if mask.any():
        cause = f"{mask.sum():,} record(s) left out: listed under exclude"
        problems.append(Problem("data.yaml", cause, "None, if that is meant.", blocking=False))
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


def _unlisted(
    spec: Data, texts: Cells, records: Int64, where: Callable[[Int64], str]
) -> Iterator[Problem]:
    fix = (
        f"In data.yaml, map it to one of {', '.join(spec.classes)} with "
        "`label: {map: {SPELLING: CLASS}}`, or leave such records out with "
        "`label: {ignore: [SPELLING]}`. An empty label is spelled ''."
    )
    numbers = np.unique(texts.numbered(folded), return_inverse=True)[1]
    for number, rows in rows_by_number(np.minimum(numbers, _LISTED_ONE_BY_ONE)):
        text = texts[rows[0]][:60]
        cause = f"the label '{text}' is not in the study" if text else "no label"
        more = ", nor are many others" * (number == _LISTED_ONE_BY_ONE)
        yield Problem(where(records[rows]), cause + more, fix)


def _under_two_labels(
    spec: Data,
    labels: Int64,
    groups: Int64,
    patients: list[str],
    records: Int64,
    where: Callable[[Int64], str],
) -> Iterator[Problem]:
    one_label = np.zeros(len(groups), np.int64)
    one_label[groups] = labels
    torn = np.unique(groups[labels != one_label[groups]])
    fix = (
        "Correct the label, or write `exclude: [patient ID]` in data.yaml. If a patient's records "
        "may differ, the study must say `label: {per_patient: false}`."
    )
    listed = np.flatnonzero(np.isin(groups, torn[:_LISTED_ONE_BY_ONE]))
    for _, rows in rows_by_number(groups[listed]):
        own = listed[rows]
        names = " and ".join(spec.classes[label] for label in np.unique(labels[own]))
        yield Problem(where(records[own]), f"patient {patients[own[0]]} is labelled {names}", fix)
    if len(torn) > _LISTED_ONE_BY_ONE:
        rest = records[np.isin(groups, torn[_LISTED_ONE_BY_ONE:])]
        cause = f"{len(torn) - _LISTED_ONE_BY_ONE:,} more patients have two labels"
        yield Problem(where(rest), cause, fix)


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
