"""How far one patient's records err together, from four numbers that sites can sum."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fed_common.arrays import Float64


def patient_moments(wrong: NDArray[np.bool_], patients: Sequence[str] | None) -> list[float]:
    """The patients, and the sums over them of errors², errors × records and records²."""
    names = np.arange(len(wrong)) if patients is None else np.array(patients, dtype=object)
    owners = np.unique(names, return_inverse=True)[1]
    errors, records = np.bincount(owners, wrong), np.bincount(owners)
    return [len(records), *map(float, (errors @ errors, errors @ records, records @ records))]


def design_effect(moments: Float64, confusion: Float64) -> float:
    """The variance of accuracy over patients, against what independent records would give."""
    _, errors_squared, product, records_squared = moments
    records = confusion.sum()
    rate = 1 - np.trace(confusion) / records if records else 0
    if not 0 < rate < 1:  # Nothing shows how errors cluster, so assume that they do fully.
        return float(records_squared / records) if records else 1.0
    spread = errors_squared - 2 * rate * product + rate**2 * records_squared
    return float(max(spread / (records * rate * (1 - rate)), 1))
