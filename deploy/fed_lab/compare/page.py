"""A comparison's page, its CSV files and its table for the terminal."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean

from fed_common.intervals import Estimate
from fed_common.report import wording
from fed_common.report.blocks import Block, Cell, Page, Section, Table
from fed_common.report.page import render_page, write_figures
from fed_common.report.study_page import SYNTHETIC
from fed_common.spreadsheet import write_csv
from fed_common.study.schema import Study
from fed_lab.compare import figures
from fed_lab.compare.results import ALONE, FEDERATED, POOLED, Row
from fed_lab.compare.summary import Comparison

_SHOWN = ("accuracy", "f1", "auroc")

Line = tuple[dict[str, str], str, list[Row]]
TextTable = list[tuple[str, ...]]


def write_comparison(
    study: Study,
    comparison: Comparison,
    synthetic: bool,
    notes: Sequence[str],
    out: Path,
    caveats: Sequence[str] = (),
) -> list[TextTable]:
    """`caveats` come before the scores, and `notes` after the method."""
    lines = list(_lines(comparison))
    tables = [_table(comparison, lines), *_changes(comparison)]
    opening = [*_best_variant(comparison), *_verdicts(comparison)]
    opening += [" ".join(caveats)] if caveats else []
    sections = [
        Section("In short", [*opening, *tables]),
        Section("Side by side", figures.scores(comparison)),
        Section("Learning curves", figures.curves(comparison)),
        Section("How it was run", [*_method(comparison), *notes]),
    ]
    page = Page("Comparison", study.name, study.description, sections, [SYNTHETIC] * synthetic)
    (out / "report.html").write_text(render_page(page), encoding="utf-8")
    write_figures(page, out / "figures")
    _write_results(comparison, out / "results.csv")
    _write_summary(comparison, lines, out / "summary.csv")
    return [[tuple(map(_as_text, row)) for row in (each.header, *each.rows)] for each in tables]


def _lines(comparison: Comparison) -> Iterator[Line]:
    for varied in comparison.variants:
        arms = [(FEDERATED, FEDERATED, ""), (POOLED, POOLED, ""), ("sites alone, mean", ALONE, "")]
        arms += [(f"{site} alone", ALONE, site) for site in comparison.sites(varied)]
        for name, arm, site in arms:
            if runs := comparison.runs(varied, arm, site):
                yield varied, name, runs


def _table(comparison: Comparison, lines: Sequence[Line]) -> Table:
    keys = list(comparison.variants[0])
    gains = _SHOWN[::2] if comparison.has_baselines else ()
    rows = []
    for varied, name, runs in lines:
        untrained = sum(not row.result.test for row in runs)
        first = runs[0].arm == FEDERATED
        rows.append(
            [
                *(value * first for value in varied.values()),
                Cell(name, f"one class only in {untrained} of {len(runs)}" * bool(untrained)),
                f"{fmean(row.records for row in runs):,.0f}",
                *(wording.estimate_cell(m, comparison.score(runs, m)) for m in _SHOWN),
                *("" if first else _gain_cell(m, comparison.gain(runs, m)) for m in gains),
            ]
        )
    header = [*keys, "Trained on", "Records", *map(wording.label, _SHOWN)]
    header += [f"Gain, {wording.label(metric)}" for metric in gains]
    caption = "Test scores with 95% intervals."
    caption += " A gain is the federation's score less that row's." * bool(gains)
    return Table("comparison", "", header, rows, caption=caption, words=len(keys) + 1)


def _changes(comparison: Comparison) -> Iterator[Table]:
    """Two scores' intervals can overlap although one variant wins on every seed."""
    first, *others = comparison.variants
    rows: list[list[str | Cell]] = [
        [figures.name_of(varied), *(_gain_cell(m, comparison.change(varied, m)) for m in _SHOWN)]
        for varied in others
    ]
    header = [f"Against {figures.name_of(first, keys=True)}", *map(wording.label, _SHOWN)]
    caption = "Each variant's federation less the first's, paired by seed."
    caption += " Of many variants, one in twenty will stand out by chance." * (len(others) > 1)
    if rows:
        yield Table("changes", "", header, rows, caption=caption)


def _gain_cell(metric: str, gain: Estimate | None) -> Cell:
    if gain is None:
        return Cell("–", tone="faint")
    value, low, high = (
        (f"{100 * x:+z.1f}" if metric == "accuracy" else f"{x:+z.3f}").replace("-", "−")
        for x in (gain.value, gain.low, gain.high)
    )
    tone = "good" if gain.low > 0 else "bad" if gain.high < 0 else ""
    unit = " pt" * (metric == "accuracy")
    return Cell(value + unit, "" if math.isnan(gain.low) else f"{low} to {high}", tone)


def _as_text(cell: str | Cell) -> str:
    if isinstance(cell, str):
        return cell
    return f"{cell.text} ({cell.detail})" if cell.detail else cell.text


def _best_variant(comparison: Comparison) -> Iterator[Block]:
    changes = [
        (varied, change)
        for varied in comparison.variants
        if (change := comparison.change(varied, "auroc"))
    ]
    if changes:
        varied, change = max(changes, key=lambda each: each[1].value)
        first = figures.name_of(comparison.variants[0], keys=True)
        best = ", the best of the others" * (len(changes) > 1)
        yield (
            f"With {figures.name_of(varied, keys=True)}{best}, the federation's AUROC is "
            f"{_against(change, f'that with {first}')}."
        )


def _against(difference: Estimate, rival: str) -> str:
    side = "above" if difference.value >= 0 else "below"
    doubt = "" if difference.low > 0 or difference.high < 0 else ", which may be chance"
    return f"{abs(difference.value):.3f} {side} {rival}{doubt}"


def _verdicts(comparison: Comparison) -> Iterator[Block]:
    for varied in comparison.variants:
        sentences = []
        for arm, rival in ((ALONE, "the average site alone"), (POOLED, "the pooled data")):
            if (runs := comparison.runs(varied, arm)) and (gain := comparison.gain(runs, "auroc")):
                sentences.append(_against(gain, f"that of {rival}"))
        if sentences:
            start = f"With {figures.name_of(varied, keys=True)}, the" if varied else "The"
            yield f"{start} federation's AUROC is {', and '.join(sentences)}."


def _method(comparison: Comparison) -> Iterator[Block]:
    seeds = comparison.seeds
    tested = f"{comparison.held_out:.0%} of the records, set aside anew for each seed"
    yield (
        f"Every model of one seed was tested on the same records: "
        f"{tested if comparison.held_out else 'the given test set'}."
    )
    if comparison.has_baselines:
        yield (
            "A baseline ran the same study as a federation of one. Under differential privacy, "
            "the pooled run is centralised DP: its noise is added once, not once by every site."
        )
    if len(seeds) == 1:
        yield "One seed was run. Intervals are over the test records, and differences have none."
    else:
        widened = "They are widened because the seeds share records (Nadeau and Bengio)."
        fixed = "A score's interval allows for chance in the test set too; a difference's does not."
        yield (
            f"Figures are means of seeds {seeds[0]} to {seeds[-1]}, with Student's intervals over "
            f"the seeds. {widened if comparison.held_out else fixed}"
        )


def _write_results(comparison: Comparison, path: Path) -> None:
    header = [*comparison.variants[0], "seed", "arm", "site", "records", "test_records"]
    rows = (
        [
            *(*row.varied.values(), row.seed, row.arm, row.site, row.records),
            *map(row.result.test.get, ("records", *wording.METRICS)),
            *(row.result.best_round, round(row.result.seconds, 2)),
        ]
        for row in comparison.rows
    )
    write_csv(path, [*header, *wording.METRICS, "best_round", "seconds"], rows)


def _write_summary(comparison: Comparison, lines: Sequence[Line], path: Path) -> None:
    def numbers(found: Estimate | None) -> list[float | None]:
        three = (found.value, found.low, found.high) if found else (math.nan,) * 3
        return [None if math.isnan(number) else number for number in three]

    header = [*comparison.variants[0], "trained_on", "metric", "mean", "low", "high"]
    rows = (
        [
            *(*varied.values(), name, metric, *numbers(comparison.score(runs, metric))),
            *numbers(None if runs[0].arm == FEDERATED else comparison.gain(runs, metric)),
            *numbers(comparison.change(varied, metric) if runs[0].arm == FEDERATED else None),
        ]
        for varied, name, runs in lines
        for metric in wording.METRICS
    )
    header += [name + end for name in ("gain", "change") for end in ("", "_low", "_high")]
    write_csv(path, header, rows)
