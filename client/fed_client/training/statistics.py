"""A site's `statistics`: its counts by part and class, and the moments of its input columns."""

import numpy as np

from fed_client.data.records import Parts, Records
from fed_client.dp.patients import weights
from fed_common.arrays import Float32, Float64
from fed_common.progress import Progress
from fed_common.study import statistics
from fed_common.study.exchange import Contribution
from fed_common.study.schema import Study

_CHUNK_VALUES = 2**20


def site_statistics(study: Study, parts: Parts, progress: Progress) -> Contribution:
    """The vector before any noise. It needs no model."""
    every = (parts.training, parts.validation, parts.test)
    classes = len(study.data.classes)
    counts = np.array([np.bincount(p.labels, weights(p, study), classes) for p in every], float)
    moments = np.zeros((3, statistics.column_count(study)))
    if moments.size:
        # A model's scaling must know nothing of the records that judge it.
        for records in every[:1] if study.goal == "train" else every:
            moments += _moments(study, records, progress)
    return Contribution(statistics.pack(study, counts, moments))


def _moments(study: Study, records: Records, progress: Progress) -> Float64:
    columns = statistics.column_count(study)
    total, counted = np.zeros(3 * columns), weights(records, study)
    chunk = max(1, _CHUNK_VALUES // int(np.prod(study.data.input_shape)))
    for start in range(0, len(records), chunk):
        progress(start / len(records))
        inputs = records.inputs[records.first_view[start : start + chunk]]
        each = _record_moments(study, inputs.reshape(len(inputs), -1, columns))
        if study.private:
            each = statistics.clip_moments(study, each)
        total += counted[start : start + chunk] @ each
    return total.reshape(3, columns)


def _record_moments(study: Study, inputs: Float32) -> Float64:
    """For each record and column: whether it is known, and the mean x and x² over its steps."""
    known = np.isfinite(inputs)
    values = np.where(known, inputs, 0).astype(np.float64)
    steps = np.maximum(known.sum(axis=1), 1)
    squares = np.square(values).sum(axis=1) / steps
    squares[:, statistics.categories(study)] = 0  # For 0 or 1, x² would only repeat x.
    return np.hstack([known.any(axis=1), values.sum(axis=1) / steps, squares])
