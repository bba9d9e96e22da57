"""95% intervals for every metric, from the same summed counts.

They are a Bayesian bootstrap. Half a made-up record in each cell keeps an interval open when
the model made no mistake. Under DP, the noise is drawn again too.
"""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from fed_common import metrics
from fed_common.arrays import Float64
from fed_common.estimation.denoise import plausible_counts, unbiased_auroc
from fed_common.estimation.histogram import Histogram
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


@dataclass(frozen=True)
class _Replicas:
    """The counts, in independent records, once for each draw of the noise."""

    tables: Float64
    histograms: Float64
    aurocs: Float64


def estimate(scores: Scores, *, by_class: bool = True) -> tuple[Estimates, list[Estimates]]:
    """The overall metrics, and each class's against the rest."""
    classes, random = len(scores.confusion), np.random.default_rng(0)
    draws = _NOISE_DRAWS * int(np.clip(80 // classes**2, 3, 10))
    replicas = _replicas(scores, random)
    tables = np.resize(
        replicas.tables, (draws * (10 if by_class and classes < 8 else 1), classes, classes)
    )
    present = scores.confusion.sum(axis=1, keepdims=True) > 0
    prior = present * np.where(np.eye(classes), 0.5, 0.5 / (classes - 1))
    drawn_tables = random.gamma(tables + prior * 2 / classes)
    values, drawn = metrics.overall(scores.confusion), metrics.overall(drawn_tables)

    areas = scores.areas() if scores.histograms else {}
    if areas:
        # With more classes, a record that is ranked wrongly lowers two curves at once.
        evidence, made_up = (1.0, 0.5) if classes == 2 else (0.6, 0.3 / classes)
        for name, each in _draw_areas(scores, replicas, draws, evidence, made_up, random).items():
            values[name], drawn[name] = map(metrics.mean_defined, (areas[name], each))
        # The two rise and fall together; pairing their draws by rank errs on the wide side.
        values["composite"] = metrics.composite(values["auroc"], values["mcc"])
        drawn["composite"] = metrics.composite(
            np.sort(drawn["auroc"]), np.sort(drawn["mcc"][:draws])
        )
    overall = _estimates(values, drawn)
    if not by_class:
        return overall, []

    values = metrics.per_class(scores.confusion)
    drawn = metrics.per_class(drawn_tables if classes == 2 else random.gamma(tables + prior))
    if areas and classes > 2:
        values |= areas
        drawn |= _draw_areas(scores, replicas, draws, 1.0, 0.5, random)
    return overall, [
        _estimates(
            {name: each[label] for name, each in values.items()},
            {name: each[:, label] for name, each in drawn.items()},
        )
        for label in range(classes)
    ]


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


def _replicas(scores: Scores, random: np.random.Generator) -> _Replicas:
    aurocs = scores.areas()["auroc"][None]
    if not scores.noise:
        histograms = np.array([[_by_rank(each) for each in scores.histograms]])
        effect = scores.design_effect
        return _Replicas(scores.confusion[None] / effect, histograms / effect, aurocs)
    counts = np.array([each.counts for each in scores.histograms])
    noise = max((each.noise for each in scores.histograms), default=0)
    noised = random.normal(counts, noise, (_NOISE_DRAWS, *counts.shape))
    pairs = [
        plausible_counts(random.normal(scores.confusion, scores.noise), each, noise)
        for each in noised
    ]
    tables, histograms = map(np.array, zip(*pairs, strict=True))
    return _Replicas(tables, histograms, unbiased_auroc(noised, histograms) if noise else aurocs)


def _by_rank(histogram: Histogram) -> Float64:
    """The counts in a few groups of neighbouring ranks, with both classes weighing the same."""
    _, counts = histogram.ranked()
    shares = np.nan_to_num(metrics.ratio(counts, counts.sum(axis=1, keepdims=True))).mean(axis=0)
    groups = ((np.cumsum(shares) - shares / 2) * _RANK_GROUPS).astype(np.int64)
    return np.array([np.bincount(groups, side, _RANK_GROUPS) for side in counts], dtype=np.float64)


def _draw_areas(
    scores: Scores,
    replicas: _Replicas,
    draws: int,
    evidence: float,
    made_up: float,
    random: np.random.Generator,
) -> metrics.Figures:
    """Draws × histograms, for each area. Each class's made-up records rank as the other's do."""
    counts = np.moveaxis(replicas.histograms, 2, 0) * evidence
    prior = np.nan_to_num(metrics.ratio(counts, counts.sum(axis=-1, keepdims=True)))[::-1] * made_up
    which = np.arange(draws) % len(replicas.histograms)
    negatives, positives = random.gamma((counts + prior)[:, which])
    areas = scores.areas()

    by_noise = (replicas.aurocs - metrics.mean_defined(replicas.aurocs.T))[which]
    by_noise *= random.choice([-1, 1], by_noise.shape)  # Near 1, the replicas can only fall.
    # Few bins hide the order within each, which is mostly the right one.
    ties = random.uniform(0.5, 0.8, (draws, 1, 1)) if scores.noise else 0.5
    by_chance = (
        metrics.auroc(negatives, positives, ties) - metrics.auroc(counts[0], counts[1])[which]
    )
    auroc = areas["auroc"] + by_noise + by_chance

    lost = areas["average_precision"] - metrics.mean_defined(metrics.average_precision(*counts).T)
    if scores.noise:  # Stray records lowered it, by a multiple of what drawing them again does.
        lost = lost * random.uniform(1, 5, (draws, 1)) + by_noise
    precision = metrics.average_precision(negatives, positives) + lost
    return {"auroc": np.clip(auroc, 0, 1), "average_precision": np.clip(precision, 0, 1)}
