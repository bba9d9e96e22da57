"""Sequences stored by what was measured, since most variables are not in most steps."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fed_common.arrays import Float32, Float64, Int64


@dataclass(frozen=True)
class Sequences:
    shape: tuple[int, ...]
    """Steps and columns."""
    starts: Int64
    """Where each record's values begin, and where the last one's end."""
    places: NDArray[np.int32]
    """Each value's place in its flattened sequence."""
    values: Float32

    @classmethod
    def of(cls, records: int, shape: tuple[int, ...], cells: Int64, values: Float64) -> "Sequences":
        """From values at distinct places in the flattened (records, steps, columns) array."""
        order = np.argsort(cells)
        owners, places = np.divmod(cells[order], math.prod(shape))
        starts = np.searchsorted(owners, np.arange(records + 1))
        return cls(shape, starts, places.astype(np.int32), values[order].astype(np.float32))

    def __getitem__(self, rows: Int64, /) -> Float32:
        rows = np.asarray(rows)
        counts = self.starts[rows + 1] - self.starts[rows]
        owners = np.repeat(np.arange(len(rows)), counts)
        stored = (self.starts[rows] - np.cumsum(counts) + counts)[owners] + np.arange(len(owners))
        dense = np.full((len(rows), math.prod(self.shape)), np.nan, np.float32)
        dense[owners, self.places[stored]] = self.values[stored]
        return dense.reshape(len(rows), *self.shape)
