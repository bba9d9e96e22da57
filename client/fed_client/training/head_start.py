"""A site's sums for the head start. Under DP they are clipped here and noised by the caller."""

import math
from collections.abc import Iterator
from typing import Protocol

import numpy as np

from fed_client.data.records import Parts, Records
from fed_client.dp.patients import weights
from fed_common.arrays import Float32, Float64
from fed_common.models.layout import Layout
from fed_common.progress import Progress
from fed_common.study import head_start
from fed_common.study.exchange import Contribution, Request
from fed_common.study.schema import Study

_CHUNK = 1024


class Backbone(Protocol):
    """What the head start needs of a runner."""

    @property
    def layout(self) -> Layout: ...

    def load(self, flat: Float32, /) -> None: ...

    def features(self, records: Records, progress: Progress, /) -> Float32: ...


def feature_means(runner: Backbone, study: Study, parts: Parts, request: Request) -> Contribution:
    return _directions(runner, study, parts.training, request, np.positive)


def feature_spreads(runner: Backbone, study: Study, parts: Parts, request: Request) -> Contribution:
    return _directions(runner, study, parts.training, request, np.abs)


def products(runner: Backbone, study: Study, parts: Parts, request: Request) -> Contribution:
    """XᵀX and XᵀY over the training records."""
    records = parts.training
    vector = np.zeros(sum(head_start.segments(study, runner.layout)))
    one_hot, counted = np.eye(len(study.data.classes)), weights(records, study)
    for rows, x in _features(runner, study, records, request, scaled=study.private):
        y = one_hot[records.labels[rows]]
        if study.private:
            bias = np.full((len(x), 1), head_start.PRIVATE_BIAS)
            x = np.hstack([x / math.sqrt(x.shape[1]), bias])
            # Y shrinks with X, so clipping only reweights a record and the fit stays linear.
            shrink = np.sqrt(counted[rows]) / np.maximum(np.linalg.norm(x, axis=1), 1)
            x, y = x * shrink[:, None], y * shrink[:, None]
        else:
            x = np.hstack([x, np.ones((len(x), 1))])
        head_start.add_products(vector, x, y)
    return Contribution(vector)


def choice(runner: Backbone, study: Study, parts: Parts, request: Request) -> Contribution:
    """The validation loss of every candidate: penalties × temperatures × classes."""
    records, classes = parts.validation, len(study.data.classes)
    heads = request.inputs["heads"].reshape(len(head_start.penalties(study)), -1, classes)
    temperatures = np.array(head_start.temperatures(study))[:, None, None]
    losses = np.zeros((len(heads), len(temperatures), classes))
    for rows, x in _features(runner, study, records, request, scaled=True):
        truth = np.eye(classes)[records.labels[rows]]
        for head, total in zip(heads, losses, strict=True):
            logits = (x @ head[:-1] + head[-1]) / temperatures + request.inputs["prior"]
            each = np.logaddexp.reduce(logits, axis=2) - (logits * truth).sum(axis=2)
            total += each @ truth
    return Contribution(losses.ravel())


def _directions(
    runner: Backbone, study: Study, records: Records, request: Request, fold: np.ufunc
) -> Contribution:
    """The sum of each record's features at norm 1, and of its size on the dial."""
    total, counted = np.zeros(head_start.feature_count(runner.layout) + 2), weights(records, study)
    for rows, x in _features(runner, study, records, request, scaled=True):
        norms = np.linalg.norm(x, axis=1)
        directions = fold(x) / np.maximum(norms, 1e-30)[:, None]
        hands = head_start.dial(norms / math.sqrt(x.shape[1]))
        total += counted[rows] @ np.hstack([directions, hands])
    return Contribution(total)


def _features(
    runner: Backbone, study: Study, records: Records, request: Request, *, scaled: bool
) -> Iterator[tuple[slice, Float64]]:
    """The records' features in float64, a chunk at a time, after the model's scaler if asked."""
    if not len(records):
        return
    runner.load(request.inputs["model"])
    features = runner.features(records, lambda done: request.progress(0.9 * done))
    tensors = runner.layout.views(request.inputs["model"])
    for start in range(0, len(records), _CHUNK):
        request.progress(0.9 + 0.1 * start / len(records))
        rows = slice(start, start + _CHUNK)
        x = features[rows].astype(np.float64)
        if scaled:
            with np.errstate(all="ignore"):
                x = (x - tensors["feature_scaler.mean"]) / tensors["feature_scaler.std"]
        if study.private:  # After consent, no record may cause an error.
            x[~np.isfinite(x).all(axis=1)] = 0
        yield rows, x
