"""Real vectors as words of a ring, and back. Nothing is clipped, and no sum can wrap."""

import math
import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fed_common.arrays import Float32, Float64
from fed_common.secure_sum.masks import CHUNK_BYTES
from fed_common.wire.names import MAX_SITES

BOUND_BITS = 12
# Each site's rounding adds at most a half, and a 64-bit word is shared by up to MAX_SITES sites.
_ROOM_32 = 2**31 - MAX_SITES
_ROOM_64 = 2**63 // MAX_SITES
_CHUNK = CHUNK_BYTES // 8


class OutOfRange(Exception):
    """A value is NaN, infinite, or too large for the ring."""


@dataclass(frozen=True)
class Wide:
    """The 64-bit ring, with a fixed number of binary places: for bounds, counts and moments."""

    words: int
    fraction_bits: int
    word = np.dtype("<u8")

    def check(self, values: Float64) -> None:
        if not np.abs(values).max(initial=0) < math.ldexp(_ROOM_64, -self.fraction_bits):
            raise OutOfRange

    def encode(self, values: Float64) -> Iterator[NDArray[Any]]:
        for start in range(0, self.words, _CHUNK):
            scaled = np.ldexp(values[start : start + _CHUNK], self.fraction_bits, dtype=np.float64)
            yield np.rint(scaled).astype("<i8").view(self.word)

    def decode(self, total: NDArray[Any]) -> Float64:
        values: Float64 = np.ldexp(total.view("<i8"), -self.fraction_bits, dtype=np.float64)
        return values


@dataclass(frozen=True)
class Scaled:
    """The 32-bit ring, for weight × values and then the weight, with a scale for each segment."""

    segments: Sequence[int]
    scale: Sequence[int]
    """The binary places of each segment, and last of the weight."""
    word = np.dtype("<u4")

    @property
    def words(self) -> int:
        return sum(self.segments) + 1

    def fits(self, own_bounds: Float64) -> bool:
        return bool(np.ldexp(own_bounds, self.scale).max() <= _ROOM_32)

    def noise(self) -> Iterator[NDArray[Any]]:
        for start in range(0, self.words, _CHUNK):
            size = min(_CHUNK, self.words - start) * self.word.itemsize
            yield np.frombuffer(secrets.token_bytes(size), self.word).copy()

    def encode(self, values: Float32, weight: float) -> Iterator[NDArray[Any]]:
        """Chunks of words. Each overwrites the one before."""
        exact, words = np.empty(_CHUNK, np.float64), np.empty(_CHUNK, "<i4")
        for span, places in self._chunks():
            size = span.stop - span.start
            exact[:size] = values[span]
            exact[:size] *= math.ldexp(weight, places)
            words[:size] = np.rint(exact[:size], out=exact[:size])
            yield words[:size].view(self.word)
        yield np.array([round(math.ldexp(weight, self.scale[-1]))], self.word)

    def decode(self, total: NDArray[Any]) -> tuple[Float32, float]:
        """The weighted mean, in the memory of `total`, and the total weight."""
        weight = math.ldexp(int(total[-1]), -self.scale[-1])
        signed, mean = total.view("<i4"), total.view(np.float32)
        for span, places in self._chunks():
            mean[span] = signed[span] * (math.ldexp(1 / weight, -places) if weight else 0.0)
        return mean[:-1], weight

    def _chunks(self) -> Iterator[tuple[slice, int]]:
        end = 0
        for size, places in zip(self.segments, self.scale, strict=False):
            start, end = end, end + size
            for first in range(start, end, _CHUNK):
                yield slice(first, min(first + _CHUNK, end)), places


def bounds_ring(segments: Sequence[int]) -> Wide:
    return Wide(len(segments) + 1, BOUND_BITS)


def bounds_of(values: Float32, weight: float, segments: Sequence[int]) -> Float64:
    """The largest |weight × value| of each segment, then the weight, rounded up to the grid."""
    parts = np.split(values, np.cumsum(segments)[:-1]) if segments else []
    peaks = [np.maximum(part.max(initial=0), -part.min(initial=0)) for part in parts]
    with np.errstate(invalid="ignore"):
        exact = np.array([*peaks, 1], np.float64) * weight
    bounds: Float64 = np.ldexp(np.floor(np.ldexp(exact, BOUND_BITS)) + 1, -BOUND_BITS)
    if weight < 0:
        raise OutOfRange
    bounds_ring(segments).check(bounds)
    return bounds


def scale_for(summed_bounds: Float64) -> list[int]:
    """The most binary places at which the sites' bounds together still fit the 32-bit ring."""
    least = 2.0**-BOUND_BITS
    return [math.frexp(_ROOM_32 / max(bound, least))[1] - 1 for bound in summed_bounds.tolist()]
