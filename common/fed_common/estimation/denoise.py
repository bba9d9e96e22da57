"""From counts with privacy noise to counts that could be true."""

import numpy as np

from fed_common import metrics
from fed_common.arrays import Float64


def nearest_counts(noised: Float64, total: float) -> Float64:
    """The non-negative counts with this total that lie closest to the noised ones.

    Zeroing the negatives alone would leave a false record or two in every empty cell.
    """
    if total <= 0:
        return np.zeros_like(noised)
    falling = np.sort(noised, axis=None)[::-1]
    excess = (np.cumsum(falling) - total) / np.arange(1, falling.size + 1)
    return np.asarray(np.maximum(noised - excess.max(), 0))


def plausible_counts(
    confusion: Float64, histograms: Float64, noise: float
) -> tuple[Float64, Float64]:
    """A confusion matrix with no negative cell, and histograms that agree with it.

    The matrix has far less noise than a sum of bins, so it sets the total of each half of each
    histogram. `noise` is that of one bin.
    """
    confusion = nearest_counts(confusion, confusion.sum())
    if not histograms.size:
        return confusion, histograms
    halves = histograms.reshape(len(histograms), 2, 2, -1)
    if len(confusion) == 2:
        totals = confusion
    else:
        true, hits = confusion.sum(axis=1), np.diagonal(confusion)
        sides = np.stack([true.sum() - true, true], axis=1)
        # A class that is likelier than all others together is predicted, but not only then.
        predicted = np.stack([confusion.sum(axis=0) - hits, hits], axis=1)
        seen = (halves[:, :, 1].sum(axis=-1) + sides - halves[:, :, 0].sum(axis=-1)) / 2
        clearly_fewer = seen < predicted - 2 * noise * (halves.shape[-1] / 2) ** 0.5
        upper = np.where(clearly_fewer, np.maximum(seen, 0), predicted)
        totals = np.stack([sides - upper, upper], axis=-1)
    parts = map(nearest_counts, halves.reshape(totals.size, -1), totals.ravel())
    return confusion, np.reshape(list(parts), histograms.shape)


def unbiased_auroc(noised: Float64, plausible: Float64) -> Float64:
    """AUROC from a histogram as it was noised, with only each half's total from the plausible one.

    Noise that may not go below zero leaves stray records at both ends, which lowers the area.
    Left as it is, it cancels out. Both arrays are ... × (negatives, positives) × bins.
    """
    halves = noised.reshape(*noised.shape[:-1], 2, -1)
    totals = plausible.reshape(halves.shape).sum(axis=-1)
    halves = halves + (totals - halves.sum(axis=-1))[..., None] / halves.shape[-1]
    within = np.nan_to_num(metrics.auroc(halves[..., 0, :, :], halves[..., 1, :, :]))
    return metrics.auroc(totals[..., 0, :], totals[..., 1, :], ties=within)
