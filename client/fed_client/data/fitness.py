"""How fit a site's data is for a study: counts for each part, a sheet of images, and problems."""

import secrets
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fed_client.data.images.sheet import write_sheet
from fed_client.data.problems import Problem
from fed_client.data.records import Records
from fed_client.data.split import fit_for_privacy, shares_of, split
from fed_client.data.survey import survey
from fed_common.errors import FedwardError
from fed_common.progress import Progress
from fed_common.study.data import Images
from fed_common.study.schema import Study


@dataclass(frozen=True)
class Counts:
    records: int
    patients: int
    classes: dict[str, int]


@dataclass(frozen=True)
class Fitness:
    study: str
    fit: bool
    parts: dict[str, Counts]
    """Training, validation, test, and all of them together."""
    random_split: bool
    """The site's own key decides the real split, so `parts` is only an example."""
    ignored: dict[str, int]
    duplicates: int
    """Records that repeat an earlier record's image."""
    sheet: str | None
    problems: list[Problem]


def assess(
    study: Study,
    data: Path,
    cache: Path,
    sheet: Path,
    *,
    labelled: bool,
    progress: Progress,
) -> Fitness:
    found = survey(study.data, data, cache, labelled=labelled, progress=progress)
    records, left_out = fit_for_privacy(study, found.records)
    problems = [*found.problems, *left_out]
    classes = study.data.classes if labelled else ()
    parts: dict[str, Records] = {}
    if labelled and len(records):
        divided = vars(split(study, records, secrets.token_bytes(32))).items()
        shares = shares_of(study)
        parts = {name: part for (name, part), share in zip(divided, shares, strict=True) if share}
        problems += _lopsided(study, records, parts)
    shown = None
    if isinstance(study.data, Images) and len(records):
        shown = str(_write_sheet(records, classes, sheet, data))
    return Fitness(
        study=study.name,
        fit=not any(problem.blocking for problem in problems),
        parts={name: _counts(part, classes) for name, part in (parts | {"all": records}).items()},
        random_split=study.private and bool(parts),
        ignored=found.ignored,
        duplicates=0 if records.twins is None else len(records) - len(np.unique(records.twins)),
        sheet=shown,
        problems=problems,
    )


def _counts(records: Records, classes: tuple[str, ...]) -> Counts:
    by_class = {name: int((records.labels == label).sum()) for label, name in enumerate(classes)}
    return Counts(len(records), len(set(records.patients)), by_class)


def _lopsided(study: Study, records: Records, parts: dict[str, Records]) -> Iterator[Problem]:
    fix = "Add records, or check that the patient ids tell patients apart."
    for name, part in parts.items():
        if len(part) == 0 and not study.private:
            yield Problem(f"the {name} part", "has no records", fix, blocking=False)
    groups, sizes = np.unique(records.groups, return_counts=True)
    if sizes.max() > max(10, len(records) / 4):
        member = records.ids[int(np.argmax(records.groups == groups[sizes.argmax()]))]
        cause = (
            f"is one of {sizes.max():,} records that must stay in one part, "
            "as one patient's or as copies of each other"
        )
        yield Problem(member, cause, fix, blocking=False)


def _write_sheet(records: Records, classes: tuple[str, ...], sheet: Path, data: Path) -> Path:
    if sheet.resolve().is_relative_to(data.resolve()):  # The next survey would take it for a scan.
        sheet = Path(tempfile.mkdtemp(prefix="fedward-")) / sheet.name
    try:
        write_sheet(records, classes, sheet)
    except OSError as error:
        raise FedwardError(
            f"The sheet of images cannot be written to {sheet}: {error.strerror}.",
            "Name another file with --sheet.",
        ) from error
    return sheet
