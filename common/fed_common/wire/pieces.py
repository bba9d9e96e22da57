"""A task's inputs, tensor by tensor. A tensor that a site already holds is not sent again."""

import hashlib
from collections.abc import Sequence

import numpy as np

from fed_common.arrays import Float32
from fed_common.models.layout import Layout


def piece_sizes(name: str, size: int, layout: Layout) -> Sequence[int]:
    return layout.sizes if name == "model" and size else (size,)


def cut_up(vector: Float32, sizes: Sequence[int]) -> list[Float32]:
    return np.split(vector, np.cumsum(sizes)[:-1])


def piece_digest(piece: Float32) -> bytes:
    return hashlib.sha256(piece.data).digest()
