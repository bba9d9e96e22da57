"""Inputs that stay on disk, so that a site's memory does not grow with its data."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fed_client.data.records import Rows
from fed_common.arrays import Int64

_CHUNK_BYTES = 8 << 20


@dataclass(frozen=True)
class DiskRows:
    """A file of rows of one shape, with no header."""

    path: Path
    shape: tuple[int, ...]
    dtype: str

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize

    def __getitem__(self, rows: Int64, /) -> NDArray[Any]:
        if len(rows) == 0:  # An empty file cannot be mapped.
            return np.empty((0, *self.shape), self.dtype)
        # Pages of a lasting map would count toward this process's memory, so each read has its own.
        mapped = np.memmap(self.path, self.dtype, "r").reshape(-1, *self.shape)
        return np.asarray(mapped)[np.asarray(rows)]


def chunks(inputs: Rows, rows: Int64) -> Iterator[NDArray[Any]]:
    """The given rows in order, a few megabytes at a time."""
    step = max(1, _CHUNK_BYTES // max(1, inputs[rows[:1]].nbytes))
    for start in range(0, len(rows), step):
        yield inputs[rows[start : start + step]]
