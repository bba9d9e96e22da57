"""Listing a comparison's runs, and carrying out those that are not on the shelf."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fed_client.data.records import Records
from fed_client.data.split import hold_out
from fed_common.errors import FedwardError
from fed_common.report.wording import label, shown
from fed_common.study.schema import Study
from fed_lab.compare import results
from fed_lab.compare.grid import Variant
from fed_lab.compare.page import TextTable, write_comparison
from fed_lab.compare.results import ALONE, FEDERATED, POOLED, Result, Row, Shelf
from fed_lab.compare.summary import Comparison
from fed_lab.federation import federate, for_the_lab, left_out_for_privacy, require_enough
from fed_lab.launch import require_writable
from fed_lab.nursery import Nursery
from fed_lab.progress import Display, eta
from fed_lab.source import Source, gather
from fed_lab.splits import deal, parse_split

HELD_OUT = 0.15


@dataclass(frozen=True)
class _Trial:
    variant: Variant
    arm: str
    study: Study
    sites: dict[str, Records]
    test: Records
    key: str

    @property
    def site(self) -> str:
        return next(iter(self.sites)) if self.arm == ALONE else ""

    @property
    def records(self) -> int:
        return sum(map(len, self.sites.values()))

    @property
    def name(self) -> str:
        parts = f"seed {self.study.seed}", self.variant.name, f"{self.site} {self.arm}".strip()
        return ", ".join(filter(None, parts))


def run_comparison(
    variants: Sequence[Variant],
    settings: Sequence[str],
    data: Path | None,
    test: Path | None,
    first_seed: int | None,
    seeds: int,
    baselines: str,
    out: Path,
) -> list[TextTable]:
    """Write the comparison to `out`, and give its tables as text."""
    require_writable(out)
    study = variants[0].study
    first = study.seed if first_seed is None else first_seed
    columns = sorted({c for each in variants if (c := parse_split(each.split or "iid").column)})
    with Nursery(study) as nursery, Display(quiet=False) as display:
        sources: dict[str, Source] = {}
        trials: list[_Trial] = []
        changed = f"These keys of the study were changed: {', '.join(settings)}."
        notes = [changed] if settings else []
        for variant in variants:
            spec = variant.study.data
            if (read := spec.model_dump_json()) not in sources:
                folder = nursery.folder / f"source-{len(sources)}"
                sources[read] = gather(spec, data, test, columns, 0, folder, display)
            display.begin("Dealing the records")
            for seed in range(first, first + seeds):
                trials += _trials(variant, sources[read], seed, baselines, notes)
        # Seed by seed, so that an interrupted comparison has seen all of its grid soonest.
        try:
            found = _carry_out(sorted(trials, key=lambda t: t.study.seed), nursery, display, out)
        except KeyboardInterrupt:
            display.say("Stopped. Finished runs are kept: give the same command to carry on.")
            raise
    rows = [
        Row(t.variant.varied, t.study.seed, t.arm, t.site, t.records, found[t.key]) for t in trials
    ]
    comparison = Comparison(rows, HELD_OUT if test is None else 0)
    synthetic = any(source.synthetic for source in sources.values())
    caveats = list(dict.fromkeys(note for source in sources.values() for note in source.notes))
    return write_comparison(study, comparison, synthetic, list(dict.fromkeys(notes)), out, caveats)


def _trials(
    variant: Variant, source: Source, seed: int, baselines: str, notes: list[str]
) -> Iterator[_Trial]:
    """The test records are set aside before the deal, so every arm and split has the same."""
    records, test = source.records, source.test
    if test is None:
        records, test = hold_out(records, HELD_OUT, seed)
    split = variant.split or (source.split if variant.sites is None else "iid")
    dealt = deal(records, parse_split(split), variant.sites, seed)
    notes.append(f"The split {split} dealt the records to {', '.join(dealt.sites)}.")
    notes += [f"Seed {seed}, {split}: {note}" for note in dealt.notes]
    notes += left_out_for_privacy(variant.study, dealt.sites)
    require_enough(variant.study, dealt.sites)
    if len(test) == 0:
        raise FedwardError("There are too few records to set some aside.", "Give a --test set.")
    marks = {name: results.fingerprint(each) for name, each in dealt.sites.items()}
    test_mark = results.fingerprint(test)
    arms = [(FEDERATED, dealt.sites)]
    if baselines != "none":
        arms.append((POOLED, {POOLED: dealt.pooled}))
    if baselines == "all":
        arms += [(ALONE, {name: each}) for name, each in dealt.sites.items()]
    for arm, sites in arms:
        least = variant.study.min_sites if arm == FEDERATED else 1
        study = for_the_lab(variant.study, tested=True, seed=seed, min_sites=least)
        own = {n: results.fingerprint(r) if arm == POOLED else marks[n] for n, r in sites.items()}
        yield _Trial(variant, arm, study, sites, test, results.key_of(study, own, test_mark))


def _carry_out(
    trials: Sequence[_Trial], nursery: Nursery, display: Display, out: Path
) -> dict[str, Result]:
    shelf = Shelf(out / "runs")
    distinct: dict[str, _Trial] = {}
    for trial in trials:  # A baseline that variants share is named after the first.
        distinct.setdefault(trial.key, trial)
    found = {key: result for key in distinct if (result := shelf.get(key))}
    if found:
        display.say(f"Resuming: {len(found)} of {len(distinct)} runs are already done.")
    waiting = [trial for key, trial in distinct.items() if key not in found]
    began, total, done = time.monotonic(), sum(trial.records for trial in waiting), 0
    left = None
    for trial in waiting:
        count = f"Run {len(found) + 1}/{len(distinct)}"
        display.show(f"{count}: {trial.name}", done / total, left)
        found[trial.key] = result = _run(trial, nursery, out)
        shelf.put(trial.key, result)
        done += trial.records
        left = (time.monotonic() - began) * (total - done) / done
        scored = [
            f"{label(metric)} {shown(metric, value)}"
            for metric in ("accuracy", "auroc")
            if (value := result.test.get(metric)) is not None
        ]
        said = ", ".join(scored) or "it has one class only, so it cannot train"
        display.say(f"{count}  {trial.name}: {said}" + f"  {eta(left)}" * (done < total))
    return found


def _run(trial: _Trial, nursery: Nursery, out: Path) -> Result:
    if trial.arm == ALONE and len(np.unique(trial.sites[trial.site].labels)) < 2:
        return Result()
    try:
        with federate(nursery, trial.study, trial.sites, trial.test, logs=out / "logs") as finished:
            return results.result_of(finished.outcome)
    except FedwardError as error:
        raise FedwardError(
            f"In the run '{trial.name}': {error.cause}", f"{error.hint} Finished runs are kept."
        ) from None
