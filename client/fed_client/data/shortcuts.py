"""Warnings of what gives the label away without being the disease."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from fed_client.data.disk_rows import chunks
from fed_client.data.problems import Problem
from fed_client.data.records import Records
from fed_common.arrays import Float32, Int64
from fed_common.study.data import Events, Table

_FEWEST = 10
_RARE = 3
_SAMPLE = 2000
_TELLING_TRAIT = 0.85
# A good marker may come close to the label; only one that all but equals it is suspect.
_TELLING_VALUE = 0.98


def trait_shortcuts(
    traits: Sequence[dict[str, str]], labels: Int64, classes: Sequence[str]
) -> Iterator[Problem]:
    """`traits` says of each record how it was stored or acquired."""
    for name in sorted({name for trait in traits for name in trait}):
        values, codes = np.unique([t.get(name, "unknown") for t in traits], return_inverse=True)
        accuracy, label = _most_telling(codes, labels)
        if accuracy < _TELLING_TRAIT:
            continue
        inside, outside = (_shares(codes, side) for side in (labels == label, labels != label))
        shown = np.abs(inside - outside).argmax()
        yield Problem(
            name,
            f"gives the label away: {values[shown]} in {inside[shown]:.0%} of {classes[label]} "
            f"and {outside[shown]:.0%} of the other records",
            "A model may learn where the images came from instead of the disease. "
            "Collect every class in the same way, and test on another source.",
            blocking=False,
        )


def feature_shortcuts(spec: Table | Events, records: Records) -> Iterator[Problem]:
    """Features whose value, or mere presence, is the label by another name."""
    if len(records) < 2 * _FEWEST:
        return
    sample = records.take(np.sort(np.random.default_rng(0).permutation(len(records))[:_SAMPLE]))
    highest = np.concatenate(
        [
            np.fmax.reduce(chunk.reshape(len(chunk), -1, chunk.shape[-1]), axis=1)
            for chunk in chunks(sample.inputs, sample.first_view)
        ]
    )
    fix = (
        "If it is known only after the diagnosis, ask the coordinator to take it out of the study."
    )
    for name, values in zip(spec.columns, highest.T, strict=True):
        missing = np.isnan(values)
        if (found := _most_telling(missing.astype(np.int64), sample.labels))[0] >= _TELLING_TRAIT:
            how = "whether it is missing"
        elif (found := _best_cut(values[~missing], sample.labels[~missing]))[0] >= _TELLING_VALUE:
            how = "its value"
        else:
            continue
        cause = (
            f"gives the label away: {how} alone tells {spec.classes[found[1]]} from the rest "
            f"with {found[0]:.0%} balanced accuracy"
        )
        yield Problem(name, cause, fix, blocking=False)


def _judged(labels: Int64) -> list[int]:
    """The classes that are large enough, with enough records outside them, to judge by."""
    counts = np.bincount(labels)
    return np.flatnonzero((counts >= _FEWEST) & (len(labels) - counts >= _FEWEST)).tolist()


def _shares(codes: Int64, chosen: NDArray[np.bool_]) -> Float32:
    counts = np.bincount(codes[chosen], minlength=codes.max() + 1)
    return np.asarray(counts / counts.sum(), np.float32)


def _most_telling(codes: Int64, labels: Int64) -> tuple[float, int]:
    """The best balanced accuracy of one class against the rest, and that class.

    Each record is judged by the others alone, or a trait with many values would explain any labels.
    """
    if not (judged := _judged(labels)):
        return 0.0, 0
    codes = np.where(np.bincount(codes)[codes] < _RARE, codes.max() + 1, codes)
    accuracies = []
    for label in judged:
        inside = labels == label
        own, rest = _shares(codes, inside), _shares(codes, ~inside)
        found = own[own - 1 / inside.sum() > rest].sum()
        cleared = rest[rest - 1 / (~inside).sum() >= own].sum()
        accuracies.append((round(float(found + cleared) / 2, 4), label))
    return max(accuracies)


def _best_cut(values: Float32, labels: Int64) -> tuple[float, int]:
    """As `_most_telling`, for the best single threshold on a number."""
    order = np.argsort(values)
    cuts = np.flatnonzero(np.diff(values[order]))
    accuracies = [(0.0, 0)]
    for label in _judged(labels) if len(cuts) else ():
        inside = labels[order] == label
        gap = np.cumsum(inside) / inside.sum() - np.cumsum(~inside) / (~inside).sum()
        accuracies.append((round(0.5 + float(np.abs(gap[cuts]).max()) / 2, 4), label))
    return max(accuracies)
