"""Whether two views show one image, also mirrored, resized, re-encoded or with other contrast.

All of it works on a view's lowest cosine frequencies, which resizing and compression leave alone
and which a mirror only changes in sign. Outlines cannot tell a copy from the next slice of the
same head, so the verdict rests on fine texture, with faint regions counting as much as bright.
"""

from enum import IntEnum
from functools import cache

import numpy as np

from fed_common.arrays import Float32, UInt8


class Likeness(IntEnum):
    DIFFERENT = 0
    COPY = 1
    """One image, perhaps sharpened or with other contrast."""
    IDENTICAL = 2
    """A copy with the same grey levels everywhere: no finding can be in one and not the other."""


_FREQUENCIES = 48
_GRID = 64
_COARSE = 16

# On public brain MRI, neighbouring slices reach 0.88 and re-encoded copies stay above 0.95.
_LEAST_TEXTURE_CORRELATION = 0.92
_MOST_PATCH_DIFFERENCE = 0.75
_MOST_GREY_LEVELS = 8

_RADIUS = np.hypot(*np.mgrid[:_FREQUENCIES, :_FREQUENCIES]).astype(np.float32)
_TEXTURE = np.exp(-((_RADIUS / 40) ** 2)) * (1 - np.exp(-((_RADIUS / 20) ** 2)))
_TONE = np.exp(-((_RADIUS / 24) ** 2))
_OUTLINE = np.where((_RADIUS >= 3) & (_RADIUS < _COARSE), _RADIUS, 0)[:_COARSE, :_COARSE]
_ODD = np.where(np.arange(_FREQUENCIES) % 2, -1, 1).astype(np.float32)
_MIRRORS = np.stack(
    [np.outer(down, across) for down in (_ODD**2, _ODD) for across in (_ODD**2, _ODD)]
)


def signatures(views: UInt8) -> Float32:
    """Views × 4 × 64: each outline at unit length, in four parts by how mirrors change their sign.

    The first part is the same in every mirror. A blank view is all zeros, and resembles nothing.
    """
    outline = _spectra(views, _COARSE) * _OUTLINE
    parts = [outline[:, down::2, across::2] for down in (0, 1) for across in (0, 1)]
    signed = np.stack(parts, axis=1).reshape(len(views), 4, -1)
    length = np.linalg.norm(signed, axis=(1, 2), keepdims=True)
    unit: Float32 = np.where(length > 0.05, signed / np.maximum(length, 0.05), 0)
    return unit


def resemblance(signed: Float32) -> Float32:
    """For all pairs of signatures, the correlation of their outlines in the best mirror."""
    even, across, down, both = (part @ part.T for part in signed.transpose(1, 0, 2))
    best: Float32 = np.maximum(across + np.abs(down + both), np.abs(down - both) - across) + even
    return best


def compare(ours: UInt8, theirs: UInt8) -> Likeness:
    """Two records' views. Volumes must agree in every slice, or else in the middle one."""
    if len(ours) != len(theirs):
        ours, theirs = ours[len(ours) // 2][None], theirs[len(theirs) // 2][None]
    first, second = _spectra(ours, _FREQUENCIES), _spectra(theirs, _FREQUENCIES)
    agreement = (first * second).sum(axis=0) * _TEXTURE**2
    second = second * _MIRRORS[(_MIRRORS * agreement).sum(axis=(1, 2)).argmax()]
    one, other = _texture(first), _texture(second)
    shared = (one * other).sum() / max(np.linalg.norm(one) * np.linalg.norm(other), 1e-9)
    if shared < _LEAST_TEXTURE_CORRELATION:
        return Likeness.DIFFERENT
    if _local_mean((one - other) ** 2, 7).max() > _MOST_PATCH_DIFFERENCE:
        return Likeness.DIFFERENT
    same_tone = np.abs(_picture((first - second) * _TONE)).max() <= _MOST_GREY_LEVELS
    return Likeness.IDENTICAL if same_tone else Likeness.COPY


def _spectra(views: UInt8, frequencies: int) -> Float32:
    grey = views[:, 0].astype(np.float32) if views.shape[1] == 1 else views.mean(1, np.float32)
    side = grey.shape[-1]
    waves = _waves(side)[:frequencies]
    spectra: Float32 = waves @ grey @ waves.T / side**2
    return spectra


def _picture(spectra: Float32) -> Float32:
    return _waves(_GRID).T @ spectra @ _waves(_GRID)


def _texture(spectra: Float32) -> Float32:
    """Fine detail at equal strength everywhere, but for a floor that keeps flat regions flat."""
    detail = _picture(spectra * _TEXTURE)
    energy = detail**2
    floor = 0.02 * energy.mean() + 1e-4
    texture: Float32 = detail / np.sqrt(_local_mean(energy, 5) + floor)
    return texture


def _local_mean(pictures: Float32, width: int) -> Float32:
    return _window(width) @ pictures @ _window(width).T


@cache
def _waves(side: int) -> Float32:
    """Cosines of unit mean square. Those too fine for `side` pixels are zero."""
    frequency = np.arange(_FREQUENCIES)[:, None]
    waves = np.cos(np.pi * frequency * (np.arange(side) + 0.5) / side)
    return np.asarray(waves * np.where(frequency, np.sqrt(2), 1) * (frequency < side), np.float32)


@cache
def _window(width: int) -> Float32:
    near = np.abs(np.subtract.outer(np.arange(_GRID), np.arange(_GRID))) <= width // 2
    return np.asarray(near / near.sum(axis=1, keepdims=True), np.float32)
