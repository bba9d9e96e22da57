"""From a share for every input to named reasons: features, time steps and connections."""

from dataclasses import dataclass

import numpy as np

from fed_common.arrays import Float32, Int64
from fed_common.study.data import Connectome, Events, Feature, Table

_CONNECTIONS = 50


@dataclass(frozen=True)
class Reason:
    name: str
    value: str
    """In the study's units."""
    share: float
    """What it adds to the log-odds of the predicted class."""


def by_feature(spec: Table | Events, values: Float32) -> Float32:
    """Add up the last axis's columns that belong to one feature."""
    return np.add.reduceat(values, _starts(spec), axis=-1)


def of_table(spec: Table, record: Float32, shares: Float32) -> list[Reason]:
    cells = np.split(record, _starts(spec)[1:])
    each = zip(spec.features.items(), cells, by_feature(spec, shares).tolist(), strict=True)
    return [Reason(name, _value(feature, own), share) for (name, feature), own, share in each]


def of_events(spec: Events, record: Float32, shares: Float32) -> list[Reason]:
    """One for each feature in each step in which it was measured."""
    features, starts, summed = list(spec.features.items()), _starts(spec), by_feature(spec, shares)
    reasons = []
    for step, place in np.argwhere(~np.isnan(record[:, starts])):
        name, feature = features[place]
        value = _value(feature, record[step, starts[place] :][: feature.width])
        when = f"{step * spec.step:g} {spec.time_unit}"
        reasons.append(Reason(f"{name} at {when}", value, float(summed[step, place])))
    return reasons


def of_connectome(spec: Connectome, record: Float32, shares: Float32) -> list[Reason]:
    """The strongest connections. Regions count from 1, in the atlas's order."""
    rows, columns = np.triu_indices(spec.regions, 1)
    return [
        Reason(f"regions {rows[k] + 1}–{columns[k] + 1}", f"{record[k]:.3f}", float(shares[k]))
        for k in np.argsort(-np.abs(shares))[:_CONNECTIONS]
    ]


def _starts(spec: Table | Events) -> Int64:
    return np.cumsum([0, *(feature.width for feature in spec.features.values())])[:-1]


def _value(feature: Feature, cells: Float32) -> str:
    if np.isnan(cells[0]):
        return "missing"
    if feature.categories:
        return feature.categories[cells.argmax()]
    assert feature.range
    low, high = feature.range
    # float32 keeps about six digits of the range, and the rest would be rounding error.
    places = 5 - int(np.floor(np.log10(high - low)))
    number = round(low + (float(cells[0]) + 1) / 2 * (high - low), places) + 0.0
    return f"{number:.6g} {feature.unit or ''}".strip()
