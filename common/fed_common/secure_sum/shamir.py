"""Shamir's secret sharing of 32-byte secrets. Holders are numbered from 1."""

import secrets
from collections.abc import Sequence

PRIME = 2**256 + 297  # The first prime above every secret.
SHARE_BYTES = 33


def split(secret: bytes, holders: int, threshold: int) -> list[bytes]:
    coefficients = [secrets.randbelow(PRIME) for _ in range(threshold - 1)]
    coefficients.append(int.from_bytes(secret))
    shares = []
    for holder in range(1, holders + 1):
        value = 0
        for coefficient in coefficients:
            value = value * holder + coefficient
        shares.append((value % PRIME).to_bytes(SHARE_BYTES))
    return shares


def weights(holders: Sequence[int]) -> list[int]:
    """Lagrange's weights at zero. They serve every secret that these holders share."""
    result = []
    for holder in holders:
        above = below = 1
        for other in holders:
            if other != holder:
                above *= other
                below *= other - holder
        result.append(above * pow(below, -1, PRIME) % PRIME)
    return result


def combine(shares: Sequence[bytes], lagrange: Sequence[int]) -> bytes:
    """The secret, if the shares are sound and enough. The caller checks it against its digest."""
    total = sum(int.from_bytes(share) * w for share, w in zip(shares, lagrange, strict=True))
    return (total % PRIME).to_bytes(SHARE_BYTES)[1:]
