"""The limit on inputs that are held in memory."""

import numpy as np

from fed_common.arrays import Float32
from fed_common.errors import FedwardError

MAX_INPUT_VALUES = 2**31


def empty_inputs(records: int, columns: int) -> Float32:
    """Inputs in which every value is missing."""
    if records * columns > MAX_INPUT_VALUES:
        raise FedwardError(
            f"{records:,} records of {columns:,} inputs are over {MAX_INPUT_VALUES:,} values.",
            "Use fewer records, or ask the coordinator for a study with fewer features.",
        )
    return np.full((records, columns), np.nan, np.float32)
