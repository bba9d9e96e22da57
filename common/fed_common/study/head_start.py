"""What both sides of the head start agree on: its grids, and how its sums are laid out."""

import math

import numpy as np

from fed_common.arrays import Float64
from fed_common.models.layout import Layout
from fed_common.study.schema import Study

PENALTIES = tuple(10 ** (half / 2) for half in range(-8, 7))
TEMPERATURES = tuple(2 ** (half / 2) for half in range(-12, 3))
# Entries off the diagonal stand for two. Scaled by √2, a record's triangle has the norm of its
# whole matrix, so the same noise costs half the variance there.
_OFF_DIAGONAL = math.sqrt(2)

PRIVATE_BIAS = 0.3
"""Under DP, the bias entry beside standardised features that are scaled to a norm near 1."""
DIAL_GAIN = 0.5
_DIAL_OCTAVES = 20


def penalties(study: Study) -> tuple[float, ...]:
    fixed = study.strategy.ridge.penalty
    return (fixed,) if fixed else PENALTIES


def temperatures(study: Study) -> tuple[float, ...]:
    fixed = study.strategy.ridge.temperature
    return (fixed,) if fixed else TEMPERATURES


def feature_count(layout: Layout) -> int:
    span = layout.spans["feature_scaler.mean"]
    return int(span.stop - span.start)


def segments(study: Study, layout: Layout) -> tuple[int, int]:
    """The lower triangle of XᵀX, then XᵀY. The last column of X is the bias."""
    side = feature_count(layout) + 1
    return side * (side + 1) // 2, side * len(study.data.classes)


def add_products(vector: Float64, x: Float64, y: Float64) -> None:
    """Add some records' XᵀX and XᵀY to `vector`, a band at a time so that no square is held."""
    side = x.shape[1]
    for top in range(0, side, 256):
        band = x[:, top : top + 256].T @ x[:, : top + 256]
        for row, products in enumerate(band, top):
            start = row * (row + 1) // 2
            vector[start : start + row] += products[:row] * _OFF_DIAGONAL
            vector[start + row] += products[row]
    vector[side * (side + 1) // 2 :] += (x.T @ y).ravel()


def read_products(vector: Float64, width: int) -> tuple[Float64, Float64]:
    """XᵀX of the features alone, symmetric, and XᵀY with its bias row, as new arrays."""
    gram, side = np.empty((width, width)), width + 1
    for row in range(width):
        start = row * (row + 1) // 2
        gram[row, :row] = gram[:row, row] = vector[start : start + row] / _OFF_DIAGONAL
        gram[row, row] = vector[start + row]
    return gram, vector[side * (side + 1) // 2 :].reshape(side, -1).copy()


def dial(sizes: Float64) -> Float64:
    """Each record's feature size as a hand on a dial, which turns once over 2⁻¹⁰ to 2¹⁰.

    Backbones differ widely in scale. A hand has the same length whatever it shows, so a sum of
    them has a fixed sensitivity, and it points to the typical size with no count to divide by.
    """
    end = 2.0 ** (_DIAL_OCTAVES / 2 - 1)
    angles = 2 * np.pi * np.log2(np.clip(sizes, 1 / end, end)) / _DIAL_OCTAVES
    return np.stack([DIAL_GAIN * np.cos(angles), DIAL_GAIN * np.sin(angles)], axis=1)


def read_dial(hands: Float64) -> float:
    return float(2 ** (math.atan2(hands[1], hands[0]) * _DIAL_OCTAVES / (2 * math.pi)))
