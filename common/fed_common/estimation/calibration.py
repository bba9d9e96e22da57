"""Fitting probabilities to validation histograms.

Validation sets are small, and often a model separates them perfectly, where plain logistic
regression has no answer. So each fit is drawn towards leaving the model as it is.
"""

from collections.abc import Sequence
from math import log

import numpy as np

from fed_common.arrays import Float64
from fed_common.estimation.histogram import Histogram


def sigmoid(scores: Float64) -> Float64:
    return np.asarray(np.exp(-np.logaddexp(0, -scores)))


def logit(probability: float) -> float:
    return log(probability / (1 - probability))


def fit_line(histogram: Histogram) -> tuple[float, float]:
    """Platt scaling: the scale and shift that turn the model's log-odds into the true ones."""
    scores, counts, noise = _points([histogram])
    mean, spread = _moments(scores, counts)
    inputs = np.stack([scores, np.ones_like(scores)], axis=1)
    # Scores that barely spread need a large scale, and then a large shift to undo their mean.
    leeway = np.array([max(1.0, 3 / spread), 1.5 + 3 * abs(mean) / spread])
    scale, shift = _fit(inputs, 0 * scores, counts, noise, np.array([1.0, 0.0]), leeway)
    if scale < (least := _least_scale(spread)):
        scale = least
        (shift,) = _fit(inputs[:, 1:], scale * scores, counts, noise, np.zeros(1), leeway[1:])
    return float(scale), float(shift)


def fit_temperature(histograms: Sequence[Histogram]) -> float:
    """The one scale for all logits, fitted to each class's log-odds against the rest.

    Scaling logits stretches those log-odds about their value when all classes are level.
    """
    scores, counts, noise = _points(histograms)
    if not counts.any():
        return 1.0
    level = np.full_like(scores, -log(len(histograms) - 1))
    _, spread = _moments(scores, counts)
    leeway = np.array([max(1.0, 3 / spread)])
    # Every record is in every histogram, but speaks mainly through two: its class and the rival.
    (scale,) = _fit((scores - level)[:, None], level, counts / 2, noise / 2, np.ones(1), leeway)
    return max(float(scale), _least_scale(spread))


def _least_scale(spread: float) -> float:
    """A model that is no better than chance is flattened, and never turned upside down."""
    return 0.05 / max(spread, 1)


def _points(histograms: Sequence[Histogram]) -> tuple[Float64, Float64, float]:
    """Scores, the negatives and positives at each, and the noise in those counts."""
    if noise := histograms[0].noise:
        points = [(each.axis.score(each.places[0]), each.counts) for each in histograms]
    else:
        points = [each.ranked() for each in histograms]
    return np.hstack([x for x, _ in points]), np.hstack([n for _, n in points]), noise


def _moments(scores: Float64, counts: Float64) -> tuple[float, float]:
    records = counts.sum(axis=0)
    mean = float(np.average(scores, weights=records))
    return mean, max(float(np.average((scores - mean) ** 2, weights=records)) ** 0.5, 1e-3)


def _fit(
    inputs: Float64, offset: Float64, counts: Float64, noise: float, prior: Float64, leeway: Float64
) -> Float64:
    """Logistic regression with a Gaussian prior. A bin counts as far as it rises above noise."""
    fitted = _newton(inputs, offset, counts, prior, leeway) if not noise else prior
    for _ in range(4 if noise else 0):
        chance = sigmoid(inputs @ fitted + offset)
        signal = counts.sum(axis=0) * chance * (1 - chance)
        trust = signal / (signal + noise**2 * (chance**2 + (1 - chance) ** 2))
        fitted = _newton(inputs, offset, counts * trust, prior, leeway)
    return fitted


def _newton(
    inputs: Float64, offset: Float64, counts: Float64, prior: Float64, leeway: Float64
) -> Float64:
    records, positives = counts.sum(axis=0), counts[1]

    def cost(weights: Float64) -> float:
        odds = inputs @ weights + offset
        penalty = (((weights - prior) / leeway) ** 2).sum() / 2
        return float(records @ np.logaddexp(0, odds) - positives @ odds + penalty)

    weights = np.zeros_like(prior)
    for _ in range(50):
        chance = sigmoid(inputs @ weights + offset)
        slope = inputs.T @ (records * chance - positives) + (weights - prior) / leeway**2
        bend = (inputs.T * (records * chance * (1 - chance))) @ inputs + np.diag(leeway**-2)
        step = np.linalg.lstsq(bend, slope, rcond=1e-18)[0]
        before = cost(weights)
        while cost(weights - step) > before:
            step = step / 2
        weights = weights - step
        if slope @ step < 1e-8:
            break
    return weights
