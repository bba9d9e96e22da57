"""Finding records that are copies of one another, in time that grows as n log n."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fed_client.data.disk_rows import chunks
from fed_client.data.images.likeness import Likeness, compare, resemblance, signatures
from fed_client.data.records import Records
from fed_common.arrays import Float32, Int64

_TREES = 8
_LEAF = 384
_LEAST_RESEMBLANCE = 0.88
_TRIES = 3


class Pair(NamedTuple):
    first: int
    second: int
    likeness: Likeness


@dataclass(frozen=True)
class Copies:
    twins: Int64
    """Equal for records that are copies of one image."""
    pairs: list[Pair]
    """Enough pairs to connect each set of twins, the closest first."""


class Links:
    """Sets of records that grow by joining."""

    def __init__(self, count: int) -> None:
        self._parent = list(range(count))

    def root(self, record: int) -> int:
        while self._parent[record] != record:
            self._parent[record] = self._parent[self._parent[record]]
            record = self._parent[record]
        return record

    def join(self, one: int, other: int) -> None:
        low, high = sorted((self.root(one), self.root(other)))
        self._parent[high] = low

    def sets(self) -> Int64:
        """For each record, the first record of its set."""
        return np.array([self.root(record) for record in range(len(self._parent))], np.int64)


def find_copies(records: Records) -> Copies:
    """For records of images."""
    signed = _signatures(records)
    links, pairs = Links(len(records)), []
    searched = np.arange(len(records))
    while len(searched) > 1:
        joined = []
        for found in _candidates(signed[searched], np.arange(len(searched))):
            first, second = searched[list(found)].tolist()
            if links.root(first) == links.root(second):
                continue
            if likeness := compare(records.views_of(first), records.views_of(second)):
                links.join(first, second)
                joined.append(Pair(first, second, likeness))
        pairs += joined
        # An image with many copies spends its tries on the closest. Its sets then meet as one each.
        searched = np.unique([links.root(pair.first) for pair in pairs] if joined else [])
    return Copies(links.sets(), pairs)


def shared(a: Records, b: Records) -> list[tuple[str, str]]:
    """Each record of `b` that `a` has too, after its id there. Only images may differ at all."""
    if len(a) == 0 or len(b) == 0:
        return []
    if a.views_of(0).dtype != np.uint8:
        known = dict(zip(_digests(a), a.ids, strict=True))
        theirs = zip(_digests(b), b.ids, strict=True)
        return [(known[digest], name) for digest, name in theirs if digest in known]
    sides = np.repeat([0, 1], [len(a), len(b)])
    found: dict[int, int] = {}
    for first, second in _candidates(np.concatenate([_signatures(a), _signatures(b)]), sides):
        second -= len(a)
        if second not in found and compare(a.views_of(first), b.views_of(second)):
            found[second] = first
    return [(a.ids[first], b.ids[second]) for second, first in sorted(found.items())]


def _signatures(records: Records) -> Float32:
    parts = [signatures(chunk) for chunk in chunks(records.inputs, records.middle_views())]
    return np.concatenate(parts) if parts else np.empty(0, np.float32)


def _digests(records: Records) -> Iterator[bytes]:
    for chunk in chunks(records.inputs, records.first_view):
        yield from (hashlib.blake2b(row.tobytes(), digest_size=16).digest() for row in chunk)


def _candidates(signed: Float32, sides: Int64) -> list[tuple[int, int]]:
    """Each record with the few on another side that it resembles most; the closest pairs first."""
    best = np.full((len(signed), _TREES), -1, np.int64)
    scores = np.zeros((len(signed), _TREES), np.float32)
    random = np.random.default_rng(0)
    unmirrored = np.ascontiguousarray(signed[:, 0])
    for tree in range(_TREES):
        for leaf in _leaves(unmirrored, np.arange(len(signed)), random):
            alike = resemblance(signed[leaf])
            alike[sides[leaf][:, None] == sides[leaf]] = 0
            # Each tree offers a record the closest that no earlier tree did.
            place = np.minimum(np.searchsorted(leaf, best[leaf, :tree]), len(leaf) - 1)
            rows, earlier = np.nonzero(leaf[place] == best[leaf, :tree])
            alike[rows, place[rows, earlier]] = 0
            best[leaf, tree], scores[leaf, tree] = leaf[alike.argmax(axis=1)], alike.max(axis=1)
    closest = np.argsort(-scores, axis=1, kind="stable")[:, :_TRIES]
    best, scores = np.take_along_axis(best, closest, 1), np.take_along_axis(scores, closest, 1)
    records, tries = np.nonzero(scores >= _LEAST_RESEMBLANCE)
    order = np.argsort(-scores[records, tries], kind="stable")
    pairs = np.sort(np.stack([records, best[records, tries]], axis=1)[order], axis=1)
    return list(dict.fromkeys(map(tuple, pairs.tolist())))


def _leaves(points: Float32, members: Int64, random: np.random.Generator) -> Iterator[Int64]:
    """Halve along random directions until few are left. Near points seldom part in every tree."""
    if len(members) <= _LEAF:
        yield np.sort(members)
        return
    one, other = points[random.choice(members, 2, replace=False)]
    order = members[np.argsort(points[members] @ (one - other), kind="stable")]
    for half in np.array_split(order, 2):
        yield from _leaves(points, half, random)
