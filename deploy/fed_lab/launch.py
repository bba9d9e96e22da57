"""`fed-lab run`: read the data, deal it, run the federation and write the RUN folder."""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from fed_client.data.manifest import save_manifest
from fed_client.data.records import Records
from fed_common import files
from fed_common.errors import FedwardError
from fed_common.report.blocks import Case
from fed_common.report.run_folder import write_run
from fed_common.report.wording import counted
from fed_common.spreadsheet import write_csv
from fed_common.study.load import load_study
from fed_common.study.schema import Study
from fed_lab.federation import Finished, federate, for_the_lab, left_out_for_privacy, require_enough
from fed_lab.gallery import MOST_SEARCHED, read_cases, wrong_cases_in
from fed_lab.nursery import Nursery, failure
from fed_lab.progress import Display, StudyProgress
from fed_lab.source import gather
from fed_lab.splits import Deal, deal, parse_split, refuse_unfit, slug

_MADE_UP = "Run on synthetic data."


@dataclass(frozen=True)
class Run:
    folder: Path
    summary: dict[str, Any]
    """What summary.json holds."""

    @property
    def model(self) -> Path:
        return self.folder / "model.safetensors"

    @property
    def report(self) -> Path:
        return self.folder / "report.html"


def launch(
    named: str | Path | Study,
    settings: Sequence[str],
    *,
    data: Path | None,
    test: Path | None,
    sites: int | None,
    split: str | None,
    seed: int | None,
    out: Path | None,
    gallery: bool,
    quiet: bool,
) -> Run:
    if isinstance(named, Study) and settings:
        raise FedwardError("Settings apply to a preset or a file.", "Change the Study itself.")
    study = named if isinstance(named, Study) else load_study(named, settings)
    study = for_the_lab(study, tested=test is not None, seed=study.seed if seed is None else seed)
    asked = parse_split(split or "iid")
    refuse_unfit(asked, sites, study)
    out = out or _new_run_folder(study)
    require_writable(out)
    with Nursery(study) as nursery, Display(quiet) as display:
        columns = [asked.column] if asked.column else []
        source = gather(study.data, data, test, columns, study.seed, nursery.folder, display)
        if source.synthetic:  # The description travels in the model file, wherever that goes.
            study = study.model_copy(
                update={"description": f"{_MADE_UP} {study.description}"[:2000].strip()}
            )
        split = split or (source.split if sites is None else "iid")
        dealt = deal(source.records, parse_split(split), sites, study.seed)
        require_enough(study, dealt.sites)
        notes = [_how_dealt(dealt, split), *dealt.notes, *left_out_for_privacy(study, dealt.sites)]
        for line in (*notes, *_shares(study, dealt.sites)):
            display.say(line)
        display.begin("Starting the server and the sites")
        watch = StudyProgress(display, {name: len(each) for name, each in dealt.sites.items()})
        with federate(
            nursery, study, dealt.sites, source.test, watch=watch, logs=out / "logs"
        ) as finished:
            display.begin("Writing the report")
            cases = _cases(nursery, finished, dealt, source.test, display) if gallery else []
            outcome = replace(finished.outcome, synthetic=source.synthetic)
            write_run(outcome, finished.model, out, cases, notes=[*source.notes, *notes])
    (out / "duplicates.csv").unlink(missing_ok=True)
    if source.shared:
        write_csv(out / "duplicates.csv", ["in_data", "in_test"], source.shared)
    return Run(out, json.loads((out / "summary.json").read_bytes()))


def _new_run_folder(study: Study) -> Path:
    """One that no earlier run has, so that no model is overwritten unasked."""
    paths = (Path("runs", f"{slug(study.name) or 'study'}-{number}") for number in count(1))
    return next(path for path in paths if not path.exists())


def require_writable(out: Path) -> None:
    files.require_writable(out, "Give another folder to --out.")


def _how_dealt(dealt: Deal, split: str) -> str:
    records, sites = counted(len(dealt.pooled), "record"), counted(len(dealt.sites), "site")
    return f"Simulated on one machine: {records} dealt to {sites} ({split})."


def _shares(study: Study, sites: dict[str, Records]) -> list[str]:
    lines, classes = [], study.data.classes
    for name, records in sites.items():
        counts = zip(np.bincount(records.labels, minlength=len(classes)), classes, strict=True)
        by_class = ", ".join(f"{number:,} {label}" for number, label in counts)
        lines.append(f"  {name:<{max(map(len, sites))}}  {by_class}")
    return lines


def _cases(
    nursery: Nursery, finished: Finished, dealt: Deal, test: Records | None, display: Display
) -> list[Case]:
    """A gallery that cannot be drawn costs the run a warning, never its model."""
    if finished.model is None:
        return []
    nursery.stop()
    tested = _test_parts(finished, dealt) if test is None else test
    if len(tested) == 0:
        return []
    order = np.random.default_rng(finished.outcome.study.seed).permutation(len(tested))
    records, out = finished.folder / "gallery-records", finished.folder / "gallery"
    save_manifest(tested.take(order[:MOST_SEARCHED]), records)
    log = finished.folder / "gallery.log"
    wrong = wrong_cases_in(finished.outcome)
    nursery.start("gallery", log, model=finished.model, records=records, wrong_cases=wrong, out=out)
    while (code := nursery.ended().get(log)) is None:
        time.sleep(0.05)
    if code:
        for line in failure("Warning: the report's gallery", log, code).cause.splitlines():
            display.say(line)
        return []
    return read_cases(out)


def _test_parts(finished: Finished, dealt: Deal) -> Records:
    """The records that the sites kept for the test. A record's first view tells which it is."""
    rows = [
        records.first_view[np.isin(records.ids, finished.tested_at(name))]
        for name, records in dealt.sites.items()
    ]
    return dealt.pooled.take(np.flatnonzero(np.isin(dealt.pooled.first_view, np.concatenate(rows))))
