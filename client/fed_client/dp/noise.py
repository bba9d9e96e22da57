"""Secret randomness: who is in a step, and the Gaussian noise on what is released."""

import math
import os
from itertools import count

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.typing import NDArray

from fed_common.arrays import Float32, Float64

_CHUNK = 2**16  # Entries at a time, so that every pass over them stays in the cache.
_ZEROS = memoryview(bytes(4 * _CHUNK))
# A 31-bit draw below this is too coarse for the far tail, and gets 53 more bits.
_COARSE = 2**10


def grid_of(deviation: float) -> float:
    """The public power of two to which a release is rounded: 1/512 to 1/256 of its noise.

    The last bits of a floating-point sum could show what the noise was added to.
    """
    return math.ldexp(1, math.floor(math.log2(deviation)) - 8)


class Noise:
    """An AES-256 keystream under a key from the operating system. No seed can repeat it."""

    def __init__(self) -> None:
        self._key = algorithms.AES256(os.urandom(32))
        self._nonces = count()
        self._buffer = bytearray(len(_ZEROS) + 16)

    def _words(self, size: int) -> NDArray[np.int32]:
        """Up to a chunk of random words, valid until the next call."""
        # GCM over zeros is the CTR keystream, and OpenSSL's GCM is the faster of the two.
        nonce = next(self._nonces).to_bytes(12)
        stream = Cipher(self._key, modes.GCM(nonce)).encryptor()
        stream.update_into(_ZEROS[: 4 * size], self._buffer)
        return np.frombuffer(self._buffer, np.int32, size)

    def uniform(self, size: int) -> Float64:
        """Multiples of 2⁻⁵³ in (0, 1], so `uniform <= p` has a chance of at most p."""
        draws = np.empty(size)
        for start in range(0, size, _CHUNK // 2):
            part = draws[start : start + _CHUNK // 2]
            part[:] = (self._words(2 * len(part)).view(np.uint64) >> 11) + 1
        return draws / 2**53

    def add_to(self, values: Float32 | Float64, deviation: float) -> None:
        """Add Gaussian noise to a flat array, and round it to the grid."""
        grid = grid_of(deviation)
        for start in range(0, len(values), _CHUNK):
            part = values[start : start + _CHUNK]
            part *= 1 / grid
            part += self._gaussian(len(part), deviation / grid)
            np.rint(part, out=part)
            part *= grid

    def _gaussian(self, size: int, deviation: float) -> Float32:
        """Box and Muller's transform. The smallest uniform, 2⁻⁸⁴, gives 10.8 deviations."""
        words = self._words(size + size % 2).reshape(2, -1)
        words[0] &= 2**31 - 1
        draws = words.astype(np.float32)
        radius, angle = draws
        if radius.min() < _COARSE:
            far = np.flatnonzero(radius < _COARSE)
            radius[far] += self.uniform(len(far))
        radius *= 2.0**-31
        np.log(radius, out=radius)
        radius *= -2 * deviation**2
        np.sqrt(radius, out=radius)
        angle *= math.pi / 2**31
        cosine = np.cos(angle)
        np.sin(angle, out=angle)
        angle *= radius
        radius *= cosine
        return draws.reshape(-1)[:size]
