"""Counting each patient once, however many records they have."""

import numpy as np

from fed_client.data.records import Records
from fed_common.arrays import Float64, Int64
from fed_common.study.schema import Study


def owners(records: Records, study: Study) -> Int64:
    """For each record, the number of the unit that the guarantee hides: 0, 1, 2 and so on."""
    if study.privacy.unit == "record":
        return np.arange(len(records))
    numbers: dict[str, int] = {}
    return np.array([numbers.setdefault(p, len(numbers)) for p in records.patients], np.int64)


def weights(records: Records, study: Study) -> Float64:
    """1/m for each of a patient's m records. Without DP, every record counts in full."""
    if not study.private:
        return np.ones(len(records))
    owner = owners(records, study)
    return 1.0 / np.bincount(owner)[owner]
