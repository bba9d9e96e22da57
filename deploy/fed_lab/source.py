"""All the records of a lab: read once, before they are dealt to sites."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fed_client.data.duplicates import shared
from fed_client.data.problems import problem_lines
from fed_client.data.records import Records
from fed_client.data.survey import survey
from fed_common.report.wording import counted
from fed_common.study.data import Data
from fed_lab.progress import Display
from fed_lab.sample.folder import is_synthetic, write_sample

_LISTED = 5


@dataclass(frozen=True)
class Source:
    records: Records
    test: Records | None
    synthetic: bool
    split: str
    """The split to use where the user names neither a split nor a number of sites."""
    shared: list[tuple[str, str]]
    """Each test record that the other records have too, after its id there."""
    notes: list[str]
    """For the report, so they name no file and no patient."""


def gather(
    spec: Data,
    data: Path | None,
    test: Path | None,
    columns: Sequence[str],
    seed: int,
    folder: Path,
    display: Display,
) -> Source:
    """Without `data`, the records are the embedded ones. `folder` is for working files."""
    split, notes = "iid", []
    if data is None:
        display.begin("Making the embedded data")
        data = folder / "embedded"
        sample = write_sample(spec, data, seed=seed, site_columns=columns)
        split, notes = sample.split, [f"The records are {sample.source}."]
        columns = columns or (["site"] if split == "by:site" else [])
    records = _read(spec, data, "the data", columns, folder / "cache", display, notes)
    held, twins = None, []
    if test is not None:
        held = _read(spec, test, "the test set", (), folder / "test-cache", display, notes)
        display.begin("Looking for test records in the data")
        twins = shared(records, held)
        notes += _leaks(records, held, twins)
    for note in notes:
        display.say(note)
    for ours, theirs in twins[:_LISTED]:
        display.say(f"  {theirs} in --test repeats {ours} in --data")
    return Source(records, held, is_synthetic(data), split, twins, notes)


def _read(
    spec: Data,
    path: Path,
    what: str,
    columns: Sequence[str],
    cache: Path,
    display: Display,
    notes: list[str],
) -> Records:
    found = survey(spec, path, cache, columns=columns, progress=display.begin(f"Reading {what}"))
    records = found.require_clean()
    for line in problem_lines(found.problems[:_LISTED]):
        display.say(line if line.startswith("    ") else f"Warning: {line.strip()}")
    if len(found.problems) > _LISTED:
        display.say(f"`fed-client check` lists all {len(found.problems):,} warnings about {what}.")
    notes += [
        f"Left out of {what}, as the study or data.yaml says: {count:,} ({label})."
        for label, count in found.ignored.items()
    ]
    return records


def _leaks(records: Records, test: Records, twins: list[tuple[str, str]]) -> list[str]:
    notes = []
    if twins:
        notes.append(
            f"The training data has a copy of {len(twins):,} of the "
            f"{counted(len(test), 'test record')}, so the test results may be too good."
        )
    # A record with no known patient stands under its own id, which two folders may both use.
    ours, theirs = (set(each.patients) - set(each.ids) for each in (records, test))
    if both := len(ours & theirs):
        notes.append(
            f"The test set shares {counted(both, 'patient id')} with the training data. "
            "If they are the same people, the test results may be too good."
        )
    return notes
