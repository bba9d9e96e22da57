"""Every metric, from counts that can be summed.

Functions take any leading axes, so that one call scores thousands of resampled counts.
NaN stands for a metric that the counts do not define.
"""

import numpy as np

from fed_common.arrays import Float64

Figures = dict[str, Float64]


def ratio(top: Float64, bottom: Float64) -> Float64:
    quotient = np.full(np.broadcast(top, bottom).shape, np.nan)
    np.divide(top, bottom, out=quotient, where=bottom > 0)
    return quotient


def mean_defined(values: Float64) -> Float64:
    """The mean over the last axis, of the values that are defined."""
    return ratio(np.nansum(values, axis=-1), np.sum(~np.isnan(values), axis=-1, dtype=float))


def per_class(confusion: Float64) -> Figures:
    """Each class against the rest. Rows are true classes and columns are predicted ones."""
    hits = np.diagonal(confusion, axis1=-2, axis2=-1)
    true, predicted = confusion.sum(axis=-1), confusion.sum(axis=-2)
    others = true.sum(axis=-1, keepdims=True) - true
    return {
        "precision": ratio(hits, predicted),
        "recall": ratio(hits, true),
        "specificity": np.clip(1 - ratio(predicted - hits, others), 0, 1),
        "f1": ratio(2 * hits, true + predicted),
    }


def overall(confusion: Float64) -> Figures:
    """With two classes, the per-class metrics are the second's. With more, they are means."""
    classes = confusion.shape[-1]
    true, predicted = confusion.sum(axis=-1), confusion.sum(axis=-2)
    records, right = true.sum(axis=-1), np.trace(confusion, axis1=-2, axis2=-1)
    each = per_class(confusion)
    if classes == 2:
        figures = {name: values[..., 1] for name, values in each.items()}
    else:
        # A class that has records and is never predicted must not lift the mean by dropping out.
        each["precision"][(true > 0) & (predicted == 0)] = 0
        figures = {name: mean_defined(values) for name, values in each.items()}
    true_spread = records**2 - (true**2).sum(axis=-1)
    predicted_spread = records**2 - (predicted**2).sum(axis=-1)
    mcc = ratio(
        right * records - (true * predicted).sum(axis=-1),
        np.sqrt(np.maximum(true_spread * predicted_spread, 0)),
    )
    apart = np.subtract.outer(np.arange(classes), np.arange(classes)).astype(float)
    return {
        "accuracy": ratio(right, records),
        "balanced_accuracy": mean_defined(each["recall"]),
        **figures,
        # Always giving the same answer correlates with nothing.
        "mcc": np.where(true_spread > 0, np.clip(np.nan_to_num(mcc), -1, 1), np.nan),
        "kappa": _kappa(confusion, np.sign(apart**2)),
        "quadratic_kappa": _kappa(confusion, apart**2),
    }


def _kappa(confusion: Float64, costs: Float64) -> Float64:
    true, predicted = confusion.sum(axis=-1), confusion.sum(axis=-2)
    observed = (confusion * costs).sum(axis=(-2, -1)) * true.sum(axis=-1)
    return 1 - ratio(observed, ((true @ costs) * predicted).sum(axis=-1))


def auroc(negatives: Float64, positives: Float64, ties: Float64 | float = 0.5) -> Float64:
    """From counts by rising score. `ties` is how often a positive wins within each bin."""
    beaten = np.cumsum(negatives, axis=-1) - negatives * (1 - ties)
    pairs = positives.sum(axis=-1) * negatives.sum(axis=-1)
    return np.clip(ratio((positives * beaten).sum(axis=-1), pairs), 0, 1)


def average_precision(negatives: Float64, positives: Float64) -> Float64:
    """From counts by rising score, with a threshold below each."""
    found = np.cumsum(positives[..., ::-1], axis=-1)
    precision = np.nan_to_num(ratio(found, found + np.cumsum(negatives[..., ::-1], axis=-1)))
    area = ratio((positives[..., ::-1] * precision).sum(axis=-1), positives.sum(axis=-1))
    return np.where(negatives.sum(axis=-1) > 0, np.clip(area, 0, 1), np.nan)


def composite(area: Float64, mcc: Float64) -> Float64:
    """Half AUROC and half MCC, each on a scale from 0 to 1."""
    return area / 2 + (mcc + 1) / 4
