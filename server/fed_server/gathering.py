"""Handing a task to the sites, and waiting until those that can do it have their values."""

import logging
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from functools import partial

from fed_common.arrays import Float32
from fed_common.study.exchange import Skipped
from fed_common.wire.codes import SiteCode
from fed_common.wire.frames import PeerError
from fed_common.wire.link import LinkLost
from fed_common.wire.messages import Done, Need, Pieces, Proceed, Task, Working
from fed_server.conduct import Conduct
from fed_server.connection import Connection, Refused, answer

log = logging.getLogger(__name__)

_FOR_GOOD = (SiteCode.VALUES_LOST, SiteCode.SIGNED_OTHERS)
_MAX_LOST_LINKS = 5
_LONGEST_BACKOFF = 30.0


class Gathering:
    """One task, over all attempts at its sums."""

    def __init__(
        self,
        conduct: Conduct,
        task: Task,
        pieces: Mapping[str, Sequence[Float32]],
        last_included: Mapping[str, int],
        may_skip: bool,
    ) -> None:
        self._conduct, self._sites = conduct, conduct.sites
        self.task, self._pieces, self._last_included = task, pieces, last_included
        self._may_skip = may_skip
        self._holding: dict[str, Connection] = {}
        self._working: dict[str, tuple[Connection, Future[None]]] = {}
        self._left_out: set[str] = set()
        self._without_values: set[str] = set()
        self._lost_links: dict[str, int] = {}
        self._backoff = 0.25
        self._retry_at: float | None = None
        self._abandoned = False

    def abandon(self) -> None:
        self._abandoned = True

    def leave_out(self, site: str, error: BaseException) -> None:
        """Go on without the site, unless the sum turns out to need it."""
        self._holding.pop(site, None)
        self._left_out.add(site)
        if isinstance(error, Refused) and error.code in _FOR_GOOD:
            self._without_values.add(site)
        if self._sites.left_out.get(site) != str(error):
            log.warning(
                "Round %d, %s: left out %s: %s.", self.task.round, self.task.quantity, site, error
            )
        self._sites.left_out[site] = str(error)

    def gather(self, among: Sequence[str], least: int, signed: bool) -> dict[str, Connection]:
        """At least `least` of `among`, holding their values. A signed set needs all of it."""
        needed = len(among) if signed else least
        short_since = None
        while True:
            self._hand_out(among)
            holding = {site: self._holding[site] for site in among if site in self._holding}
            missing = [site for site in among if site not in holding]
            busy = any(site in self._working for site in missing)
            awaited = any(s not in self._left_out and self._sites.is_awaited(s) for s in missing)
            if len(holding) >= needed and not busy and not awaited:
                self._conduct.activity.now("running")
                return holding
            if busy:
                short_since = None
            elif len(holding) < needed:
                short_since = short_since or time.monotonic()
                self._skip_if_hopeless(among, needed, signed, time.monotonic() - short_since)
                if not awaited:
                    self._pause(missing, len(holding), needed)
                self._forgive_after_backoff()
            self._conduct.wait()

    def _hand_out(self, among: Sequence[str]) -> None:
        for site, (busy, future) in list(self._working.items()):
            if future.done():
                del self._working[site]
                self._note_result(busy, future.exception())
        for site in among:
            connection = self._sites.ready(site)
            if self._holding.get(site) is not connection:
                self._holding.pop(site, None)
            taken = site in self._holding or site in self._working or site in self._left_out
            if connection and not taken and site not in self._without_values:
                future = connection.call(partial(self._see_through, connection))
                future.add_done_callback(lambda _: self._sites.changed.set())
                self._working[site] = connection, future
                if self._conduct.activity.state != "paused":
                    self._conduct.activity.now("running")

    def _note_result(self, connection: Connection, error: BaseException | None) -> None:
        site = connection.site
        if error is None:
            self._holding[site] = connection
            self._sites.left_out.pop(site, None)
            return
        if isinstance(error, LinkLost):  # It keeps working, and is asked again when it is back.
            self._lost_links[site] = self._lost_links.get(site, 0) + 1
            if self._lost_links[site] < _MAX_LOST_LINKS:
                return
        self.leave_out(site, error)

    def _skip_if_hopeless(
        self, among: Sequence[str], needed: int, signed: bool, waited: float
    ) -> None:
        if not self._may_skip:
            return
        lost = sorted(self._without_values.intersection(among))
        if lost and len(self._holding.keys() & set(among)) + len(lost) >= needed:
            raise Skipped(f"{', '.join(lost)} could no longer give the same values to the same sum")
        hospitals = self._conduct.roster.keys() - {self._conduct.store.study.test_site}
        able = {site for site in hospitals - self._left_out if self._sites.ready(site)}
        others_could = bool(able - set(among)) and len(able) >= needed
        if (signed or others_could) and waited > self._sites.grace:
            raise Skipped("the sites that it began with did not all return")

    def _pause(self, missing: Sequence[str], have: int, needed: int) -> None:
        why = "; ".join(f"{site}: {self._sites.why_absent(site)}" for site in missing)
        step = f"the {self.task.quantity} of round {self.task.round}"
        self._conduct.activity.now("paused", f"{step} needs {needed} sites and has {have} ({why})")

    def _forgive_after_backoff(self) -> None:
        self._retry_at = self._retry_at or time.monotonic() + self._backoff
        if time.monotonic() >= self._retry_at:
            self._left_out.clear()
            self._retry_at, self._backoff = None, min(2 * self._backoff, _LONGEST_BACKOFF)

    def _see_through(self, connection: Connection) -> None:
        """On the site's thread: send the task and its inputs, then answer heartbeats."""
        link = connection.link
        connection.working, connection.progress = True, None
        try:
            included = self._last_included.get(connection.site, 0)
            link.send(self.task.model_copy(update={"last_included": included}))
            reply = answer(link, Need, Working, Done)
            if isinstance(reply, Need):
                wanted = self._wanted(reply)
                link.send(Pieces(), sum(piece.nbytes for piece in wanted), wanted)
                reply = answer(link, Working, Done)
            advanced = time.monotonic()
            while isinstance(reply, Working):
                connection.heard, connection.progress = time.monotonic(), reply.done
                advanced = connection.heard if reply.advanced else advanced
                late = connection.heard - advanced > self._conduct.patience
                link.send(Proceed(stop=late or self._abandoned))
                if late or self._abandoned:
                    answer(link, Done)
                    connection.poll_soon()
                    raise Refused(SiteCode.NO_PROGRESS)
                reply = answer(link, Working, Done)
        finally:
            connection.working = False

    def _wanted(self, need: Need) -> list[Float32]:
        if any(len(set(indices)) < len(indices) for indices in need.pieces.values()):
            raise PeerError("a request for one tensor twice")
        try:
            return [self._pieces[name][i] for name, each in need.pieces.items() for i in each]
        except LookupError:
            raise PeerError("a request for a tensor that the task lacks") from None
