"""The ROC, precision-recall and calibration charts."""

from collections.abc import Mapping

import numpy as np

from fed_common import metrics
from fed_common.decision import Decision
from fed_common.estimation.calibration import logit, sigmoid
from fed_common.estimation.histogram import Histogram
from fed_common.intervals import Estimates, wilson
from fed_common.report.blocks import Figure
from fed_common.report.charts import Series, line_chart
from fed_common.scores import Scores
from fed_common.study.schema import Study

_CURVE_POINTS = 200
_LEAST_FOR_CALIBRATION = 15


def ranking_charts(curves: Mapping[str, Histogram], overall: Estimates, two: bool) -> list[Figure]:
    rocs, precisions, prevalence = [], [], 0.0
    for name, histogram in curves.items():
        false, true = np.cumsum(histogram.ranked()[1][:, ::-1], axis=1)
        along = false / false[-1] + true / true[-1]
        kept = np.unique(np.searchsorted(along, np.linspace(0, along[-1], _CURVE_POINTS)))
        recall = [0.0, *(true[kept] / true[-1]).tolist()]
        precision = (true / (true + false))[kept].tolist()
        rocs.append(Series(name, [0.0, *(false[kept] / false[-1]).tolist()], recall, main=two))
        precisions.append(Series(name, recall, [precision[0], *precision], main=two))
        prevalence = true[-1] / (true[-1] + false[-1])
    at = {name: each.value for name, each in overall.items()}
    note = "The dot is the threshold in use." if two else "Each class against the rest."
    if any(each.noise for each in curves.values()):
        note += " Noise makes it rough, so its area may differ from the table's."
    return [
        line_chart(
            "roc",
            "ROC curve",
            rocs,
            "1 − specificity",
            "Sensitivity",
            caption=f"Nearer the top left is better; the dashes are chance. {note}",
            unit_square=True,
            guide=((0, 0), (1, 1)),
            marked_point=(1 - at["specificity"], at["recall"]) if two else None,
        ),
        line_chart(
            "precision-recall",
            "Precision-recall curve",
            precisions,
            "Sensitivity (recall)",
            "Precision",
            caption=f"Nearer the top right is better{'; the dashes are chance' * two}. {note}",
            unit_square=True,
            guide=((0, prevalence), (1, prevalence)) if two else None,
            marked_point=(at["recall"], at["precision"]) if two and "precision" in at else None,
        ),
    ]


def calibration_chart(study: Study, scores: Scores, decision: Decision) -> list[Figure]:
    """Tenths of probability, each joined to the next until it holds enough records."""
    offset = logit(decision.threshold or 0.5)
    tenths = np.zeros((3, 10))
    for histogram in scores.histograms:
        log_odds, counts = histogram.ranked()
        chance, records = sigmoid(log_odds + offset), counts.sum(axis=0)
        tenth = np.minimum(chance * 10, 9).astype(np.int64)
        tenths += [np.bincount(tenth, x, 10) for x in (records, records * chance, counts[1])]
    noise = scores.histograms[0].noise * len(scores.histograms) ** 0.5
    least = max(_LEAST_FOR_CALIBRATION, study.evidence.min_group, 10 * noise)
    groups = [np.zeros(3)]
    for at, tenth_sums in enumerate(tenths.T):
        if min(groups[-1][0], tenths[0, at:].sum()) >= least:
            groups.append(np.zeros(3))
        groups[-1] += tenth_sums
    if groups[0][0] < least:
        return []
    records, said, found = np.transpose(groups)
    share = metrics.ratio(found, records)
    independent = 1 / (scores.design_effect / records + (2 * noise / records) ** 2)
    bounds = list(map(wilson, share, independent))
    series = Series("calibration", (said / records).tolist(), share.tolist(), True, bounds)
    return [
        line_chart(
            "calibration",
            "Calibration",
            [series],
            "Probability that the model gave",
            "Share that proved true",
            caption="On the dashes, a stated probability means what it says. "
            "The bars are 95% intervals.",
            unit_square=True,
            guide=((0, 0), (1, 1)),
        )
    ]


def threshold_chart(histogram: Histogram, threshold: float) -> Figure:
    """What another threshold would have traded, on these records."""
    thresholds = np.linspace(0.01, 0.99, 99)
    above = histogram.above(np.array([logit(each) for each in thresholds]) - logit(threshold))
    flagged, found = above / histogram.counts.sum(axis=1, keepdims=True)
    series = [
        Series(name, thresholds.round(2).tolist(), shares.tolist())
        for name, shares in (("Sensitivity", found), ("Specificity", 1 - flagged))
    ]
    return line_chart(
        "threshold",
        "The trade-off at each threshold",
        series,
        "Threshold",
        "Share of records",
        caption="A lower threshold misses less and raises more false alarms. One that is picked "
        "from this chart needs a new test.",
        unit_square=True,
        marked_x=(threshold, "in use"),
    )
