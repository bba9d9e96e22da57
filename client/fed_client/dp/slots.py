"""Placing records in passes so that no patient's presence changes another's arithmetic.

A record's last bits depend on the size of its pass and on its slot in it, and a crafted model can
magnify them without limit. So every pass has one size, and each record draws its own slot.
"""

import numpy as np

from fed_client.dp.noise import Noise
from fed_common.arrays import Int64

EMPTY = -1


def secret_passes(count: int, size: int, noise: Noise) -> Int64:
    """Passes × slots, holding each number below `count` once and EMPTY elsewhere."""
    slots = np.ceil(noise.uniform(count) * size).astype(np.int64) - 1
    loads = np.bincount(slots, minlength=size)
    order = np.argsort(slots, kind="stable")
    passes = np.full((loads.max(), size), EMPTY, np.int64)
    passes[np.arange(count) - (np.cumsum(loads) - loads)[slots[order]], slots[order]] = order
    return passes


def padded(one_pass: Int64) -> Int64:
    """The pass with a record repeated in its empty slots, whose results are not to be used."""
    return np.where(one_pass == EMPTY, one_pass.max(), one_pass)
