"""From asking for a quantity to its sum, through retries, lost sites and restarts."""

import logging
import secrets
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from fed_common.arrays import Float32, Float64
from fed_common.models.layout import Layout
from fed_common.secure_sum.fixed_point import Scaled, Wide, bounds_ring, scale_for
from fed_common.secure_sum.server import AttemptFailed, ServerSum
from fed_common.secure_sum.terms import Terms, step_name
from fed_common.study.exchange import Skipped, Summed
from fed_common.study.quantities import Quantity, quantity
from fed_common.wire.link import Link
from fed_common.wire.messages import Begin, Disclose, Piece, Task, Vector
from fed_common.wire.pieces import cut_up, piece_digest, piece_sizes
from fed_server.attempt import attempt, with_each
from fed_server.conduct import Conduct
from fed_server.connection import Connection, answer
from fed_server.gathering import Gathering

log = logging.getLogger(__name__)

_FAILURES_BEFORE_SKIPPING = 20


class Summing:
    def __init__(self, conduct: Conduct, layout: Layout) -> None:
        self._conduct, self._layout = conduct, layout
        self._store, self._study = conduct.store, conduct.store.study
        self.last_included: dict[str, int] = {}
        self._last_model: tuple[Float32, list[Piece]] | None = None

    def ask(self, round_: int, name: str, /, **inputs: Float32) -> Summed:
        """The quantity's sum. It waits as long as it must, or raises Skipped or Cancelled."""
        self._conduct.check_open()
        if done := self._store.result(round_, name):
            return done
        self._conduct.activity.round, self._conduct.activity.step = round_, name
        wanted = quantity(name, self._study, self._layout, round_)
        pieces = {key: self._cut(key, vector) for key, vector in inputs.items()}
        described = {key: self._describe(key, inputs[key], pieces[key]) for key in inputs}
        task = Task(
            run=self._store.run, round=round_, quantity=name, inputs=described, last_included=0
        )
        gathering = Gathering(self._conduct, task, pieces, self.last_included, not wanted.once)
        try:
            return self._sum_of(wanted, gathering)
        finally:
            gathering.abandon()

    def _cut(self, name: str, vector: Float32) -> list[Float32]:
        flat = np.ascontiguousarray(vector, "<f4").ravel()
        return cut_up(flat, piece_sizes(name, len(flat), self._layout))

    def _describe(self, name: str, vector: Float32, pieces: list[Float32]) -> list[Piece]:
        if self._last_model and self._last_model[0] is vector:
            return self._last_model[1]
        described = [Piece(size=len(piece), digest=piece_digest(piece)) for piece in pieces]
        if name == "model":
            self._last_model = vector, described
        return described

    def _sum_of(self, wanted: Quantity, gathering: Gathering) -> Summed:
        test_site = self._study.test_site
        if test_site and wanted.name == "external_test":
            among, least = [test_site], 1
        else:
            among, least = sorted(self._conduct.roster.keys() - {test_site}), self._study.min_sites
        if wanted.name == "distance":  # From the average, so only of the sites in that average.
            among = self._store.survivors(gathering.task.round, "update") or among
        secure_sum = partial(self._secure_sum, wanted, gathering, least)
        if not wanted.averaged:
            return secure_sum(among, Wide(wanted.size, wanted.fraction_bits), bounds=False)
        bounds = self._store.result(gathering.task.round, step_name(wanted.name, bounds=True))
        bounds = bounds or secure_sum(among, bounds_ring(wanted.segments), bounds=True)
        ring = Scaled(wanted.segments, scale_for(bounds.values))
        mean = secure_sum(bounds.sites, ring, bounds=False)  # The scale has room for these alone.
        if not mean.weight:
            raise Skipped("no site in the sum had any training records")
        return mean

    def _secure_sum(
        self,
        wanted: Quantity,
        gathering: Gathering,
        least: int,
        among: Sequence[str],
        ring: Wide | Scaled,
        bounds: bool,
    ) -> Summed:
        task, step = gathering.task, step_name(wanted.name, bounds)
        scale = list(ring.scale) if isinstance(ring, Scaled) else []
        failures = 0
        while True:
            signed = self._store.survivors(task.round, step)
            sites = gathering.gather(signed or among, least, signed is not None)
            begin = Begin(bounds=bounds, attempt=secrets.randbits(63), scale=scale)
            terms = Terms(self._store.digest, task, begin, self._conduct.roster, least)
            settle = partial(self._store.save_survivors, task.round, step)
            try:
                words = attempt(
                    ServerSum(terms, ring),
                    sites,
                    settle,
                    partial(_keep, signed),
                    gathering.leave_out,
                )
                break
            except AttemptFailed as failure:
                failures += 1
                log.info("Round %d, %s: trying again, as %s.", task.round, step, failure)
                if failures >= _FAILURES_BEFORE_SKIPPING:
                    if signed and not wanted.once:
                        raise Skipped(str(failure)) from None
                    self._conduct.activity.now(
                        "paused", f"every attempt at {step} fails: {failure}"
                    )
                time.sleep(min(0.05 * failures, 2))
                self._conduct.check_open()
        survivors = tuple(self._store.survivors(task.round, step) or ())
        if isinstance(ring, Scaled):
            mean, weight = ring.decode(words)
            return Summed(mean, survivors, weight)
        summed = Summed(ring.decode(words), survivors)
        if wanted.scores and self._study.evidence.by_site:
            own = _disclosed({site: sites[site] for site in survivors}, ring, words, gathering)
            summed = replace(summed, by_site=own)
        self._store.save_result(task.round, step, summed)
        return summed


def _keep(signed: list[str] | None, remaining: Iterable[str]) -> None:
    if signed and (lost := set(signed).difference(remaining)):
        raise AttemptFailed(f"the signed set lost {', '.join(sorted(lost))}")


def _disclosed(
    sites: Mapping[str, Connection], ring: Wide, total: np.ndarray, gathering: Gathering
) -> dict[str, Float64]:
    """Each site's own vector: for all of them, adding up to the sum, or else for none."""
    own = {site: np.zeros(ring.words, ring.word) for site in sites}

    def disclose(site: str, link: Link) -> None:
        link.send(Disclose())
        answer(link, Vector)
        link.expect_bytes(own[site].nbytes)
        link.read_into(own[site])

    with_each(sites, disclose, gathering.leave_out)
    if not np.array_equal(np.sum(list(own.values()), axis=0), total):
        return {}
    return {site: ring.decode(words) for site, words in own.items()}
