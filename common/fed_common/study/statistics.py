"""The `statistics` vector: records by part and class, and the moments of each input column."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fed_common.arrays import Float64
from fed_common.study.data import Connectome, Events, Table
from fed_common.study.schema import Study

PARTS = ("training", "validation", "test")
# Under DP a record's moments are scaled to this norm at most, beside 1 for its count. Unscaled,
# a wide table's moments would set a noise that drowns the counts.
_MOMENTS_NORM = 2.0
# What is believed of a column in [-1, 1] before its noised sums are read.
_PRIOR_MEAN_SD = 0.5
_CONSTANT = 1e-4


def column_count(study: Study) -> int:
    """How many columns have moments. Under DP a connectome's would be noise alone."""
    if isinstance(study.data, Table | Events):
        return len(study.data.columns)
    if isinstance(study.data, Connectome) and not study.private:
        return study.data.input_shape[0]
    return 0


def segments(study: Study) -> tuple[int, ...]:
    """Parts × classes of counts, then for each column: how many know it, Σx and Σx²."""
    counts, columns = len(PARTS) * len(study.data.classes), column_count(study)
    return (counts, columns, columns, columns) if columns else (counts,)


def sensitivity(study: Study) -> float:
    """A patient lies in one part only, and its records' weights add up to 1."""
    return math.hypot(1.0, _MOMENTS_NORM if column_count(study) else 0.0)


def moment_gain(study: Study) -> float:
    """The public factor on every moment in the vector."""
    if not study.private or not isinstance(study.data, Table | Events):
        return 1.0
    # A number adds at most 1 to each of its three sums. A category's columns share one value.
    most = sum(f.width + 1 if f.categories else 3 for f in study.data.features.values())
    return _MOMENTS_NORM / math.sqrt(most)


def clip_moments(study: Study, each: Float64) -> Float64:
    """Records × moments, cut to the sensitivity. It never cuts a record within its ranges."""
    norms = np.linalg.norm(each, axis=1, keepdims=True) * moment_gain(study)
    return np.asarray(each / np.maximum(norms / _MOMENTS_NORM, 1))


def categories(study: Study) -> NDArray[np.bool_]:
    """Which columns stand for a category."""
    if not isinstance(study.data, Table | Events):
        return np.zeros(column_count(study), bool)
    features = study.data.features.values()
    return np.repeat([bool(f.categories) for f in features], [f.width for f in features])


def pack(study: Study, counts: Float64, moments: Float64) -> Float64:
    """A site's vector, from its parts × classes counts and its 3 × columns moments."""
    return np.concatenate([counts.ravel(), moments.ravel() * moment_gain(study)])


@dataclass(frozen=True)
class Column:
    """One input column in the study's units. For a category, `mean` is its share."""

    name: str
    unit: str | None
    is_category: bool
    count: float
    """The records in which it is known."""
    mean: float | None
    sd: float | None


class Cohort:
    """A site's statistics or their sum, read. `noise` is the sd of each of the vector's entries.

    Moments cover the training part; in a study that trains nothing they cover every record.
    """

    def __init__(self, study: Study, vector: Float64, noise: float = 0.0) -> None:
        self._study = study
        split = segments(study)[0]
        gain = moment_gain(study)
        self.counts: Float64 = np.maximum(vector[:split], 0).reshape(len(PARTS), -1)
        """Parts × classes. Under DP these are noised patients, never below zero."""
        self._known, self._sums, self._squares = vector[split:].reshape(3, -1) / gain
        self._noise = noise / gain

    @property
    def class_counts(self) -> Float64:
        """Training records by class."""
        return np.asarray(self.counts[0])

    @property
    def records(self) -> dict[str, float]:
        return {part: float(row.sum()) for part, row in zip(PARTS, self.counts, strict=True)}

    @property
    def columns(self) -> list[Column]:
        """The declared features of a table or of events; other data has none."""
        data = self._study.data
        if not isinstance(data, Table | Events):
            return []
        features = [f for f in data.features.values() for _ in range(f.width)]
        means, variances = self._moments()
        columns = []
        for place, (name, feature) in enumerate(zip(data.columns, features, strict=True)):
            low, high = feature.range or (-1.0, 1.0)
            half = (high - low) / 2
            count = max(float(self._known[place]), 0.0)
            # A figure that the noise could have made is no figure.
            has_mean = count > 3 * self._noise
            has_sd = has_mean and variances[place] >= 2 * self._noise / count
            mean = float(low + half * (means[place] + 1)) if has_mean else None
            sd = half * math.sqrt(variances[place]) if has_sd and not feature.categories else None
            columns.append(Column(name, feature.unit, bool(feature.categories), count, mean, sd))
        return columns

    def scaling(self) -> tuple[Float64, Float64]:
        """Each input column's centre and spread, for the model's scaler."""
        means, variances = self._moments()
        if self._noise:
            error = self._noise * np.sqrt(1 + means**2) / np.maximum(self._known, 1)
            means = means / (1 + (error / _PRIOR_MEAN_SD) ** 2)
            # A spread below its own error is unknown, and dividing by it would amplify noise.
            variances = np.clip(np.maximum(variances, error), 0, 1)
        spreads = np.sqrt(variances)
        return means, np.where(spreads < _CONSTANT, 1.0, spreads)

    def _moments(self) -> tuple[Float64, Float64]:
        known = np.maximum(self._known, 1)
        is_category = categories(self._study)
        means = np.clip(self._sums / known, np.where(is_category, 0, -1), 1)
        squares = np.where(is_category, means, np.minimum(self._squares / known, 1))
        return means, np.maximum(squares - means**2, 0)
