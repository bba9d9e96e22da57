"""How good the model is, on one set of test scores."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple

import numpy as np

from fed_common.decision import Decision
from fed_common.intervals import Estimate, Estimates
from fed_common.report import wording
from fed_common.report.blocks import Block, Cell, Numbers, Table, Tiles
from fed_common.report.grids import confusion_chart
from fed_common.report.score_charts import calibration_chart, ranking_charts, threshold_chart
from fed_common.scores import Scores
from fed_common.study.schema import Study

Row = tuple[int | None, Mapping[str, Estimate | None]]
"""A group's records and estimates. None is withheld."""
Rows = Mapping[tuple[str, ...], Row]


def headline(study: Study, overall: Estimates) -> Tiles:
    two = len(study.data.classes) == 2
    names = ("recall", "specificity") if two else ("balanced_accuracy", "kappa")
    return Tiles(
        {
            wording.label(name): wording.estimate_cell(name, overall.get(name), "95%: ")
            for name in ("accuracy", *names, "f1", "auroc")
        }
    )


def result_blocks(
    study: Study,
    scores: Scores,
    decision: Decision | None,
    overall: Estimates,
    by_class: list[Estimates],
) -> list[Block]:
    classes = study.data.classes
    counts = scores.confusion.round().astype(np.int64)
    caption = "Records by their true class and the model's answer. The diagonal is right."
    blocks: list[Block] = [
        confusion_chart(classes, counts, caption + " Noised." * bool(scores.noise))
    ]
    named = zip(classes[-len(scores.histograms) :], scores.histograms, strict=True)
    # A curve needs records on both sides.
    curves = {name: each for name, each in named if each.counts.sum(axis=1).min() > 0}
    if curves:
        blocks += ranking_charts(curves, overall, two=len(classes) == 2)
    if curves and decision:
        blocks += calibration_chart(study, scores, decision)
        if decision.threshold is not None:
            blocks.append(threshold_chart(scores.histograms[0], decision.threshold))
    rows: Rows = {
        (name,): (int(records), each)
        for name, records, each in zip(classes, counts.sum(axis=1), by_class, strict=True)
    }
    shown = ["recall", "specificity", "precision", "f1"]
    shown += ["auroc", "average_precision"] if len(classes) > 2 else []
    caption = "Each class against all others, with 95% intervals."
    blocks.append(estimates_table("classes", "By class", ["Class"], rows, shown, caption))
    return [*blocks, _metrics_table(classes, overall)]


def estimates_table(
    name: str,
    title: str,
    header: Sequence[str],
    groups: Rows,
    shown: Sequence[str],
    caption: str,
) -> Table:
    withheld = Cell(wording.WITHHELD, tone="faint")
    rows, values = [], []
    for names, (records, estimates) in groups.items():
        row: list[str | Cell] = [*names, withheld if records is None else f"{records:,}"]
        numbers: list[object] = [*names, wording.WITHHELD if records is None else records]
        for metric in shown:
            each = estimates.get(metric)
            hidden = metric in estimates and each is None
            row.append(withheld if hidden else wording.estimate_cell(metric, each))
            numbers += astuple(each) if each else [wording.WITHHELD if hidden else None] * 3
        rows.append(row)
        values.append(numbers)
    columns = [metric + end for metric in shown for end in ("", "_low", "_high")]
    saved = Numbers([*map(str.lower, header), "records", *columns], values)
    labels = [*header, "Records", *map(wording.label, shown)]
    return Table(name, title, labels, rows, saved, caption, words=len(header))


def _metrics_table(classes: Sequence[str], overall: Estimates) -> Table:
    names = [name for name in wording.METRICS if name in overall]
    if len(classes) == 2:
        names = [name for name in names if name != "quadratic_kappa"]  # It equals kappa.
        caption = f"The positive class is “{classes[1]}”."
    else:
        caption = "Metrics of one class against the rest are means over the classes."
    rows: list[list[str | Cell]] = [
        [
            Cell(*wording.METRICS[name]),
            wording.shown(name, overall[name].value),
            wording.span(name, overall[name]),
        ]
        for name in names
    ]
    values = [(name, *astuple(overall[name])) for name in names]
    numbers = Numbers(["metric", "value", "low", "high"], values)
    return Table(
        "metrics", "All metrics", ["Metric", "Value", "95% interval"], rows, numbers, caption
    )
