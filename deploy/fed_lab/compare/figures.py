"""A comparison's charts."""

import math
from collections.abc import Iterator

from fed_common.intervals import Estimate
from fed_common.report import wording
from fed_common.report.blocks import Figure
from fed_common.report.charts import Series, line_chart
from fed_common.report.grids import interval_chart
from fed_lab.compare.results import ALONE, FEDERATED, POOLED, Row
from fed_lab.compare.summary import Comparison, Varied, curve

_EPSILON = "privacy.epsilon"
_ARMS = {FEDERATED: "federated", POOLED: "pooled", ALONE: "sites alone"}


def name_of(varied: Varied, *, keys: bool = False) -> str:
    return ", ".join(f"{key}={value}" if keys else value for key, value in varied.items())


def scores(comparison: Comparison) -> list[Figure]:
    drawn, prices = [], []
    for metric in ("accuracy", "auroc"):
        title = f"Test {wording.label(metric).replace('Acc', 'acc')}"
        rows = [
            (name, score)
            for name, runs in _arms(comparison, tuple(_ARMS))
            if (score := comparison.score(runs, metric))
        ]
        drawn += [interval_chart(f"test-{metric}", title, rows, title)] if rows else []
        prices += _trade_off(comparison, metric, title)
    return [*prices, *drawn, *_gains(comparison)]


def curves(comparison: Comparison) -> list[Figure]:
    """Each variant's federation overlaid. A lone variant is shown with every baseline."""
    lone = comparison.variants[0] if len(comparison.variants) == 1 else None
    lines = list(_arms(comparison, (FEDERATED, POOLED)))
    if lone is not None:
        lines += [(site, comparison.runs(lone, ALONE, site)) for site in comparison.sites(lone)]
    drawn = []
    for metric, label in (("f1", "F1"), ("accuracy", "accuracy"), ("loss", "loss")):
        series = [
            Series(name, list(points), list(points.values()), main=name == FEDERATED)
            for name, runs in lines
            if (points := curve(runs, metric))
        ]
        caption = "Means over the seeds. Each line is scored on its own sites' validation records."
        title = f"Validation {label}"
        if series:
            drawn.append(
                line_chart(f"curve-{metric}", title, series, "round", label, caption=caption)
            )
    return drawn


def _arms(comparison: Comparison, arms: tuple[str, ...]) -> Iterator[tuple[str, list[Row]]]:
    for varied in comparison.variants:
        for arm in arms:
            if runs := comparison.runs(varied, arm):
                named = _ARMS[arm] * (comparison.has_baselines or not varied)
                yield ", ".join(filter(None, [name_of(varied), named])), runs


def _gains(comparison: Comparison) -> Iterator[Figure]:
    for number, varied in enumerate(comparison.variants, 1):
        rows = [
            (site, _drawable(gain))
            for site in comparison.sites(varied)
            if (gain := comparison.gain(comparison.runs(varied, ALONE, site), "auroc"))
        ]
        if rows:
            yield interval_chart(
                f"gains-{number}",
                "What each site gains by joining",
                rows,
                "AUROC, federated less alone",
                reference=0.0,
                caption=name_of(varied, keys=True),
            )


def _trade_off(comparison: Comparison, metric: str, title: str) -> list[Figure]:
    """The score against ε, where that is among the keys that vary."""
    points: dict[str, list[tuple[float, float]]] = {}
    for varied in comparison.variants:
        try:
            epsilon = float(varied[_EPSILON])
        except (KeyError, ValueError):  # null: no differential privacy, and no place on the axis.
            continue
        others = [value for key, value in varied.items() if key != _EPSILON]
        for arm, name in (_ARMS | {POOLED: "centralised DP"}).items():
            if score := comparison.score(comparison.runs(varied, arm), metric):
                points.setdefault(", ".join([*others, name]), []).append((epsilon, score.value))
    series = [
        Series(name, [x for x, _ in sorted(own)], [y for _, y in sorted(own)], name == FEDERATED)
        for name, own in points.items()
    ]
    axis = "ε (lower is more private)"
    heading = f"The price of privacy: {title[0].lower()}{title[1:]}"
    return [line_chart(f"privacy-{metric}", heading, series, axis, title)] if series else []


def _drawable(estimate: Estimate) -> Estimate:
    known = not math.isnan(estimate.low)
    return estimate if known else Estimate(estimate.value, estimate.value, estimate.value)
