"""Histograms of log-odds that can be summed, and what they say about ranks."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from fed_common import metrics
from fed_common.arrays import Float64
from fed_common.estimation.denoise import unbiased_auroc

# Sums are rounded to 2^-20, so places in a bin that are closer than this are one place.
_LEAST_SPREAD = 1e-3


@dataclass(frozen=True)
class Axis:
    """Bins that are even near zero and widen in proportion beyond `knee`. Zero is an edge."""

    bins: int
    knee: float
    limit: float

    def place(self, scores: Float64) -> Float64:
        """From 0 to `bins`. A score beyond the limit joins the outermost bin."""
        along = np.arcsinh(scores / self.knee) / np.arcsinh(self.limit / self.knee)
        return np.asarray((np.clip(along, -1, 1) + 1) * self.bins / 2)

    def score(self, places: Float64) -> Float64:
        along = places * 2 / self.bins - 1
        return np.asarray(self.knee * np.sinh(along * np.arcsinh(self.limit / self.knee)))

    def tally(self, scores: Float64, positive: Float64, weights: Float64) -> Float64:
        """3 × (negatives, positives) × bins: the count, and the first two moments of place.

        The moments order two classes within a bin, however closely the scores crowd.
        """
        places = self.place(scores)
        bins = np.maximum(np.ceil(places) - 1, 0)
        cells = (positive * self.bins + bins).astype(np.int64)
        sums = [
            np.bincount(cells, weights * (places - bins) ** power, 2 * self.bins)
            for power in range(3)
        ]
        return np.reshape(sums, (3, 2, self.bins)).astype(np.float64)


@dataclass(frozen=True)
class Histogram:
    """One class against the rest. Arrays are (negatives, positives) × bins."""

    axis: Axis
    counts: Float64
    places: Float64
    """The mean place on the axis of the records in each cell."""
    spreads: Float64
    """Their standard deviation."""
    noise: float = 0.0
    """The standard deviation of the noise in each count."""
    noised: Float64 | None = None
    """The counts as they were released, some of them negative."""

    @classmethod
    def exact(cls, axis: Axis, tally: Float64) -> "Histogram":
        mean, square = np.nan_to_num(metrics.ratio(tally[1:], tally[0]))
        spreads = np.sqrt(np.maximum(square - mean**2, 0))
        return cls(axis, tally[0], np.arange(axis.bins) + mean, spreads)

    @classmethod
    def coarse(cls, axis: Axis, counts: Float64, noised: Float64, noise: float) -> "Histogram":
        """From counts alone, as if records lay evenly within each bin."""
        places = np.tile(np.arange(axis.bins) + 0.5, (2, 1))
        return cls(axis, counts, places, np.full_like(places, 12**-0.5), noise, noised)

    def auroc(self) -> float:
        if self.noised is not None:
            return float(unbiased_auroc(self.noised, self.counts))
        mixed = self.counts.min(axis=0) > 0
        lead = self.places[1, mixed] - self.places[0, mixed]
        spread = np.hypot(np.hypot(*self.spreads[:, mixed]), _LEAST_SPREAD)
        ties = np.full(self.axis.bins, 0.5)
        ties[mixed] = list(map(NormalDist().cdf, lead / spread))
        return float(metrics.auroc(self.counts[0], self.counts[1], ties))

    def average_precision(self) -> float:
        negatives, positives = self.ranked()[1]
        return float(metrics.average_precision(negatives, positives))

    def ranked(self) -> tuple[Float64, Float64]:
        """Rising scores, and the negatives and positives at each.

        A cell whose records are spread out is dealt over a few places, so that classes which
        share a bin interleave.
        """
        sides, bins = np.nonzero(self.counts)
        steps = np.array([-0.375, -0.125, 0.125, 0.375]) * 12**0.5
        spreads = self.spreads[sides, bins]
        spreads = np.where(spreads > 2 * _LEAST_SPREAD, spreads, 0)
        dealt = self.places[sides, bins, None] + spreads[:, None] * steps
        places, where = np.unique(dealt.round(3).ravel(), return_inverse=True)
        counts = np.zeros((2, len(places)))
        shares = np.repeat(self.counts[sides, bins] / len(steps), len(steps))
        np.add.at(counts, (np.repeat(sides, len(steps)), where), shares)
        return self.axis.score(places), counts

    def above(self, cuts: Float64) -> Float64:
        """(negatives, positives) × cuts: how many records score above each cut."""
        places = self.axis.place(cuts)
        bins = np.minimum(places.astype(np.int64), self.axis.bins - 1)
        width = np.maximum(self.spreads[:, bins] * 12**0.5, 1e-9)
        share_below = np.clip((places - self.places[:, bins]) / width + 0.5, 0, 1)
        from_bin_on = np.cumsum(self.counts[:, ::-1], axis=1)[:, ::-1]
        return np.asarray(np.maximum(from_bin_on[:, bins] - self.counts[:, bins] * share_below, 0))
