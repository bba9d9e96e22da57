"""Dividing a site's records into training, validation and test."""

import hmac
from collections.abc import Sequence

import numpy as np

from fed_client.data.problems import Problem
from fed_client.data.records import Parts, Records
from fed_common.arrays import Int64
from fed_common.study.schema import Study


def split(study: Study, records: Records, key: bytes) -> Parts:
    """`key` is the site's own secret. It matters only under differential privacy."""
    shares = shares_of(study)
    if study.private:
        parts = _by_keyed_hash(_units(study, records), shares, key)
    else:
        parts = _stratified(records, shares, study.seed)
    return Parts(*(records.take(np.flatnonzero(parts == part)) for part in range(3)))


def hold_out(records: Records, share: float, seed: int) -> tuple[Records, Records]:
    """The rest, and about `share` of each class. No group is on both sides."""
    held = _stratified(records, (1 - share, share), seed) == 1
    return records.take(np.flatnonzero(~held)), records.take(np.flatnonzero(held))


def fit_for_privacy(study: Study, records: Records) -> tuple[Records, list[Problem]]:
    """Under differential privacy, keep each image under one id only.

    Grouping the ids instead would let one patient's presence move another's records.
    """
    if not study.private or records.twins is None:
        return records, []
    units, twins = _units(study, records), records.twins.tolist()
    firsts: dict[int, int] = {}
    kept = np.ones(len(records), bool)
    problems = []
    for record in sorted(range(len(records)), key=records.ids.__getitem__):
        first = firsts.setdefault(twins[record], record)
        if units[record] != units[first]:
            kept[record] = False
            cause = (
                f"is left out: it repeats {records.ids[first]}, and differential privacy "
                f"allows an image under one {study.privacy.unit} only"
            )
            fix = "Nothing is needed. Remove the copy to end this warning."
            problems.append(Problem(records.ids[record], cause, fix, blocking=False))
    return records.take(np.flatnonzero(kept)), problems


def shares_of(study: Study) -> tuple[float, float, float]:
    """Of training, validation and test."""
    if study.goal == "evaluate":
        return (0.0, 0.0, 1.0)
    return (0.85, 0.15, 0.0) if study.test_site else (0.70, 0.15, 0.15)


def _units(study: Study, records: Records) -> list[str]:
    return records.patients if study.privacy.unit == "patient" else records.ids


def _by_keyed_hash(units: list[str], shares: Sequence[float], key: bytes) -> Int64:
    """Each unit's part depends on its own id alone."""
    digests = b"".join(
        hmac.digest(key, b"fedward split\0" + unit.encode(errors="surrogatepass"), "sha256")[:4]
        for unit in units
    )
    draws = np.frombuffer(digests, ">u4") / 2**32
    return np.asarray(np.searchsorted(np.cumsum(shares)[:-1], draws, side="right"))


def _stratified(records: Records, shares: Sequence[float], seed: int) -> Int64:
    """Deal whole groups in random order, each to the part that lacks its class most."""
    _, firsts, group_of, sizes = np.unique(
        records.groups, return_index=True, return_inverse=True, return_counts=True
    )
    # Groups are taken by their first record, so their numbers have no say in the split.
    order = np.random.default_rng(seed).permutation(np.argsort(firsts))
    labels = records.labels[firsts]
    open_parts = [part for part, share in enumerate(shares) if share > 0]
    # Starting at half a record rounds to the nearest, and serves the largest part first.
    filled = {label: [0.5] * len(shares) for label in np.unique(labels).tolist()}
    parts = np.empty(len(sizes), np.int64)
    dealt = zip(order.tolist(), labels[order].tolist(), sizes[order].tolist(), strict=True)
    for group, label, size in dealt:
        held = filled[label]
        _, part = min([(held[part] / shares[part], part) for part in open_parts])
        held[part] += size
        parts[group] = part
    return parts[group_of]
