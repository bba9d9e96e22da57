"""AES-256-CTR keystreams, added to a vector chunk by chunk."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.typing import NDArray

CHUNK_BYTES = 256 * 1024
_ZEROS = memoryview(bytes(CHUNK_BYTES))


class Masks:
    """The signed total of some keystreams. Each key must be used for one vector only."""

    def __init__(self, keys_and_signs: Iterable[tuple[bytes, int]]) -> None:
        # GCM's ciphertext of zeros is the CTR keystream from counter block 2, and OpenSSL has
        # wider vector code for GCM than for CTR. The tag is never computed.
        self._streams = [
            (
                Cipher(algorithms.AES256(key), modes.GCM(bytes(12))).encryptor(),
                np.add if sign > 0 else np.subtract,
            )
            for key, sign in keys_and_signs
        ]
        self._scratch = bytearray(CHUNK_BYTES + 15)

    def apply(self, words: NDArray[Any]) -> None:
        """Mask the vector's next unsigned words in place."""
        step = CHUNK_BYTES // words.itemsize
        for start in range(0, len(words), step):
            chunk = words[start : start + step]
            mask = np.frombuffer(self._scratch, chunk.dtype, len(chunk))
            for stream, combine in self._streams:
                stream.update_into(_ZEROS[: chunk.nbytes], self._scratch)
                combine(chunk, mask, out=chunk)
