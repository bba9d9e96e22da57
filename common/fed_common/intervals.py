"""95% intervals for every metric, from the same summed counts.

They are a Bayesian bootstrap. Half a made-up record in each cell keeps an interval open when
the model made no mistake. Under DP, the noise is drawn again too.
"""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from fed_common import metrics
from fed_common.arrays import Float64
from fed_common.denoise import plausible_counts
from fed_common.histogram import Histogram
from fed_common.scores import Scores

_RANK_GROUPS = 64
_NOISE_DRAWS = 200


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float


Estimates = dict[str, Estimate]
"""By metric. One that the counts do not define is absent."""


def estimate(scores: Scores) -> tuple[Estimates, list[Estimates]]:
    """The overall metrics, and each class's against the rest."""
    classes, random = len(scores.confusion), np.random.default_rng(0)
    draws = _NOISE_DRAWS * int(np.clip(400 // classes**2, 2, 10))
    tables, counts = _resampled_counts(scores, draws, random)
    present = scores.confusion.sum(axis=1, keepdims=True) > 0
    prior = present * np.where(np.eye(classes), 0.5, 0.5 / (classes - 1))

    values = metrics.overall(scores.confusion)
    drawn = metrics.overall(random.gamma(tables + prior * 2 / classes))
    class_values = metrics.per_class(scores.confusion)
    class_drawn = metrics.per_class(random.gamma(tables + prior))

    if scores.histograms:
        areas = scores.areas()
        each_drawn = _draw_areas(scores, counts, 0.5, random)
        # A record that is ranked wrongly lowers two classes' curves, so it is half the evidence.
        mean_drawn = each_drawn
        if classes > 2:
            mean_drawn = _draw_areas(scores, counts / 2, 0.25 / classes, random)
        for name, each in areas.items():
            values[name], drawn[name] = map(metrics.mean_defined, (each, mean_drawn[name]))
            if classes > 2:
                class_values[name], class_drawn[name] = each, each_drawn[name]
        # The two rise and fall together; pairing their draws by rank errs on the wide side.
        values["composite"] = metrics.composite(values["auroc"], values["mcc"])
        drawn["composite"] = metrics.composite(np.sort(drawn["auroc"]), np.sort(drawn["mcc"]))

    by_class = [
        _estimates(
            {name: each[label] for name, each in class_values.items()},
            {name: each[:, label] for name, each in class_drawn.items()},
        )
        for label in range(classes)
    ]
    return _estimates(values, drawn), by_class


def wilson(share: float, records: float) -> tuple[float, float]:
    """Wilson's 95% interval for a share."""
    pull = NormalDist().inv_cdf(0.975) ** 2 / records
    half = (pull * max(share * (1 - share), 0) + pull**2 / 4) ** 0.5
    return float((share + pull / 2 - half) / (1 + pull)), float(
        (share + pull / 2 + half) / (1 + pull)
    )


def _estimates(values: metrics.Figures, drawn: metrics.Figures) -> Estimates:
    estimates = {}
    for name, value in values.items():
        defined = drawn[name][~np.isnan(drawn[name])]
        if not np.isnan(value):
            low, high = np.quantile(defined if defined.size else [0, 1], [0.025, 0.975])
            estimates[name] = Estimate(*map(float, (value, min(low, value), max(high, value))))
    return estimates


def _resampled_counts(
    scores: Scores, draws: int, random: np.random.Generator
) -> tuple[Float64, Float64]:
    """For each draw, the confusion matrix and histograms, in independent records."""
    if scores.noise:
        counts = np.array([each.counts for each in scores.histograms])
        noise = max((each.noise for each in scores.histograms), default=0)
        pairs = [
            plausible_counts(
                random.normal(scores.confusion, scores.noise), random.normal(counts, noise), noise
            )
            for _ in range(_NOISE_DRAWS)
        ]
    else:
        pairs = [(scores.confusion, np.array([_by_rank(each) for each in scores.histograms]))]
    tables, histograms = (
        np.repeat(np.array(part) / scores.design_effect, draws // len(pairs), axis=0)
        for part in zip(*pairs, strict=True)
    )
    return tables, histograms


def _by_rank(histogram: Histogram) -> Float64:
    """The counts in a few groups of neighbouring ranks, with both classes weighing the same."""
    _, counts = histogram.ranked()
    shares = np.nan_to_num(metrics.ratio(counts, counts.sum(axis=1, keepdims=True))).mean(axis=0)
    groups = ((np.cumsum(shares) - shares / 2) * _RANK_GROUPS).astype(np.int64)
    return np.array([np.bincount(groups, side, _RANK_GROUPS) for side in counts], dtype=np.float64)


def _draw_areas(
    scores: Scores, counts: Float64, made_up: float, random: np.random.Generator
) -> metrics.Figures:
    """Draws × histograms, for each area. Each class's made-up records rank as the other's."""
    others = counts[:, :, ::-1]
    prior = np.nan_to_num(metrics.ratio(others, others.sum(axis=-1, keepdims=True))) * made_up
    drawn = np.moveaxis(random.gamma(counts + prior), 2, 0)
    centres = np.moveaxis(counts[:: len(counts) // _NOISE_DRAWS], 2, 0)
    areas, figures = scores.areas(), {}
    # Noise puts stray records in empty bins, which lowers an area. Drawing it again lowers it
    # again, by less than the first time, so the correction is a multiple of what is seen here.
    factor = random.uniform(1, 3, (len(counts), 1)) if scores.noise else 1
    for name, area in (("auroc", metrics.auroc), ("average_precision", metrics.average_precision)):
        moved = areas[name] - metrics.mean_defined(area(centres[0], centres[1]).T)
        figures[name] = np.clip(area(drawn[0], drawn[1]) + moved * factor, 0, 1)
    return figures
