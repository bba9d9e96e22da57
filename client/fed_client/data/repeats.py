"""Records with the very same numbers: a row pasted twice, or a scan saved under two names."""

import numpy as np

from fed_client.data.disk_rows import chunks
from fed_client.data.records import Records
from fed_common.arrays import Int64

# More equal records than this are different people, whom coarse features cannot tell apart.
_MOST_COPIES = 4


def first_alike(records: Records) -> Int64:
    """For each record, the first one with the same inputs. That is itself, unless it is a copy."""
    weights, digests = None, []
    for chunk in chunks(records.inputs, records.first_view):
        words = chunk.reshape(len(chunk), -1).view(np.uint32).astype(np.uint64)
        if weights is None:
            weights = np.random.default_rng(0).integers(2**64, size=words.shape[1], dtype=np.uint64)
        digests.append(words @ weights)
    _, firsts, kinds, counts = np.unique(np.concatenate(digests), True, True, True)
    return np.where(counts[kinds] <= _MOST_COPIES, firsts[kinds], np.arange(len(records)))
