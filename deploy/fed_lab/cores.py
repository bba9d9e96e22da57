"""Sharing one machine's cores among sites of unequal size."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import joblib
from filelock import FileLock, Timeout

from fed_common.models.layout import Layout
from fed_common.study.exchange import Contribution, Learner, Request

# A rule of thumb: n threads train about n^0.8 times as fast as one.
_THREAD_SCALING = 0.8


@dataclass(frozen=True)
class Lane:
    """Some of the cores. The sites in a lane take turns, which also bounds their memory."""

    number: int
    threads: int


def usable_cores() -> int:
    """What the container allows, or fewer if OMP_NUM_THREADS says so."""
    cores = int(joblib.cpu_count())
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return min(cores, int(asked)) if asked.isdecimal() and int(asked) else cores


def lanes_for(work: Mapping[str, int], cores: int) -> dict[str, Lane]:
    """The lanes that finish a round soonest: many narrow ones, unless one site dominates."""
    plans = []
    for count in range(1, min(cores, len(work)) + 1):
        loads, lanes = [0] * count, {}
        for site in sorted(work, key=work.__getitem__, reverse=True):
            lanes[site] = Lane(loads.index(min(loads)), cores // count)
            loads[lanes[site].number] += work[site]
        plans.append((max(loads) / (cores // count) ** _THREAD_SCALING, count, lanes))
    return min(plans)[2]


class TakingTurns:
    """A site's learner, which computes only while it holds its lane."""

    def __init__(self, learner: Learner, lock: Path) -> None:
        self._learner = learner
        self._lock = FileLock(lock)

    @property
    def layout(self) -> Layout:
        return self._learner.layout

    def compute(self, request: Request) -> Contribution:
        while True:
            try:
                turn = self._lock.acquire(timeout=1, poll_interval=0.01)
            except Timeout:
                request.progress(0)
            else:
                with turn:
                    return self._learner.compute(request)
