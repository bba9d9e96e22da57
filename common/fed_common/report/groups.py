"""Test results by site and by subgroup, with small cells withheld."""

from collections.abc import Mapping

from fed_common.intervals import Estimate, Estimates, estimate
from fed_common.report.blocks import Block, Figure, Table
from fed_common.report.grids import interval_chart
from fed_common.report.results import Row, Rows, estimates_table
from fed_common.report.small_cells import withheld_groups
from fed_common.scores import UNKNOWN_LEVEL, Scores
from fed_common.study.schema import Study


def group_blocks(
    study: Study, scores: Scores, by_site: Mapping[str, Scores], overall: Estimates, least: int
) -> list[Block]:
    """`least` is the smallest count that may be shown."""
    two = len(study.data.classes) == 2
    shown = ["accuracy", *(["recall", "specificity"] if two else ["balanced_accuracy"]), "f1"]
    sites: Rows = {(site,): row for site, row in _rows(by_site, [*shown, "auroc"], least).items()}
    levels: Rows = {
        (column, level): row
        for column, groups in scores.subgroups.items()
        for level, row in _rows(groups, [*shown, "auroc"], least).items()
    }
    charts: list[Figure] = []
    tables: list[Table] = []
    for name, header, rows in (("site", ["Site"], sites), ("subgroup", ["Subgroup", ""], levels)):
        if not rows:
            continue
        # Under DP a subgroup has a confusion matrix alone, so that it bears less noise.
        columns = shown if name == "subgroup" and scores.noise else [*shown, "auroc"]
        caption = _caption(rows, least, bool(scores.noise))
        header = [each or "Level" for each in header]
        tables.append(estimates_table(f"{name}s", f"By {name}", header, rows, columns, caption))
        dots = [
            (": ".join(names), accuracy)
            for names, (_, estimates) in rows.items()
            if (accuracy := estimates.get("accuracy"))
        ]
        if dots:
            chart = interval_chart(
                f"{name}-accuracy",
                f"Accuracy by {name}",
                dots,
                "Accuracy",
                reference=overall["accuracy"].value,
                caption="With 95% intervals. The dashes are the accuracy on all test records.",
            )
            charts.append(chart)
    return [*charts, *tables]


def _rows(groups: Mapping[str, Scores], shown: list[str], least: int) -> dict[str, Row]:
    if any(each.noise for each in groups.values()):
        # Noised counts give nobody away. But a group no larger than its noise tells nothing.
        silent = {
            name
            for name, each in groups.items()
            if each.records < max(least, 3 * each.noise * len(each.confusion))
        }
        partial: set[str] = set()
        groups = {name: x for name, x in groups.items() if name not in silent & {UNKNOWN_LEVEL}}
    else:
        groups = {name: x for name, x in groups.items() if x.records or name != UNKNOWN_LEVEL}
        silent, partial = withheld_groups({name: x.confusion for name, x in groups.items()}, least)
    rows: dict[str, Row] = {}
    for name, each in groups.items():
        withheld: dict[str, Estimate | None] = dict.fromkeys(shown)
        if name in silent:
            rows[name] = None, withheld
            continue
        estimates = estimate(each, by_class=False)[0]
        kept = withheld | {"accuracy": estimates["accuracy"]} if name in partial else estimates
        rows[name] = round(each.records), kept
    return rows


def _caption(rows: Rows, least: int, noised: bool) -> str:
    caption = "With 95% intervals. A dash means that the group lacks the records for that metric."
    caption += " Each row has its own noise, so the rows need not add up." * noised
    if not any(None in estimates.values() for _, estimates in rows.values()):
        return caption
    if noised:
        return f"{caption} Groups that are too small to stand out from the noise are withheld."
    return (
        f"{caption} Figures that would reveal a group, or a class within it, of fewer than "
        f"{least} records are withheld. So are enough others that they cannot be worked out."
    )
