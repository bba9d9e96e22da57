"""Which sites are connected now, and where each stands on the study in hand."""

import threading
import time
from collections.abc import Iterable
from typing import Any

from fed_common.wire.codes import SiteCode
from fed_common.wire.messages import Offer, Standing
from fed_server.connection import Connection

_PROBE_SECONDS = 5.0
_ON_ITS_WAY = ("connected", "preparing", "consented")


class Sites:
    def __init__(self, grace: float) -> None:
        self.grace = grace
        """How long a site that was taking part is waited for once its link is lost."""
        self.changed = threading.Event()
        """Set whenever the round loop has reason to look again."""
        self.left_out: dict[str, str] = {}
        """Why a site missed its last task."""
        self._lock = threading.Lock()
        self._connections: dict[str, Connection] = {}
        self._offer: Offer | None = None
        self._named: frozenset[str] | None = None
        self._lost: dict[str, float] = {}

    def wait(self, seconds: float = 0.25) -> None:
        self.changed.wait(seconds)
        self.changed.clear()

    def connections(self) -> dict[str, Connection]:
        with self._lock:
            return dict(self._connections)

    def lost(self) -> set[str]:
        with self._lock:
            return set(self._lost)

    def add(self, new: Connection) -> bool:
        """False if another process under the site's name still answers."""
        old = self.connections().get(new.site)
        if old and old.process != new.process and old.key == new.key and _still_answers(old):
            return False
        with self._lock:
            if replaced := self._connections.get(new.site):
                self._note_loss(replaced)
                replaced.link.cut()
            self._connections[new.site] = new
        return True

    def remove(self, connection: Connection) -> None:
        with self._lock:
            if self._connections.get(connection.site) is connection:
                self._note_loss(connection)
                del self._connections[connection.site]
        self.changed.set()

    def _note_loss(self, connection: Connection) -> None:
        if connection.standing.state == "ready":
            self._lost[connection.site] = time.monotonic()

    def announce(
        self, offer: Offer | None, named: Iterable[str] | None = None, expected: Iterable[str] = ()
    ) -> None:
        """Offer a study to the `named` sites, or to all, and wait for the `expected` ones."""
        with self._lock:
            self._offer = offer
            self._named = None if named is None else frozenset(named)
            self._lost = dict.fromkeys(expected, time.monotonic())
            self.left_out.clear()
        for connection in self.connections().values():
            connection.poll_soon()

    def offer_for(self, connection: Connection) -> Offer | None:
        with self._lock:
            offer, named = self._offer, self._named
        if offer is not None and offer.roster is not None:
            return offer if offer.roster.get(connection.site) == connection.key else None
        return offer if named is None or connection.site in named else None

    def standing(self, site: str) -> Standing | None:
        """What a connected site says of the study on offer."""
        connection, offer = self._connections.get(site), self._offer
        if connection and not connection.closed and offer and connection.run == offer.run:
            return connection.standing
        return None

    def ready(self, site: str) -> Connection | None:
        connection, standing = self._connections.get(site), self.standing(site)
        if connection and standing is connection.standing and standing.state == "ready":
            return connection
        return None

    def is_awaited(self, site: str) -> bool:
        """Whether the site is missing, but so recently that it may be about to return."""
        with self._lock:
            connection, lost = self._connections.get(site), self._lost.get(site)
        if connection and connection.closed and connection.standing.state == "ready":
            return True  # Its thread is about to note the loss.
        standing = self.standing(site)
        if standing and standing.state not in (*_ON_ITS_WAY, "ready"):
            return False
        return lost is not None and time.monotonic() - lost < self.grace

    def forget(self, site: str) -> None:
        """Stop waiting for a site that may not come back, and cut its link."""
        with self._lock:
            self._lost.pop(site, None)
            connection = self._connections.pop(site, None)
        if connection:
            connection.link.cut()
            connection.poll_soon()

    def why_absent(self, site: str) -> str:
        standing = self.standing(site)
        if standing is None:
            return "it is not connected"
        if standing.code:
            return SiteCode[standing.code].value
        return self.left_out.get(site) or f"it is {standing.state}"

    def describe(self) -> dict[str, dict[str, Any]]:
        described = {}
        for site, connection in self.connections().items():
            standing = self.standing(site) or Standing(state="connected")
            state = {"consented": "ready"}.get(standing.state, standing.state)
            reason = SiteCode[standing.code].value if standing.code else ""
            if not reason and (missed := self.left_out.get(site)):
                reason = f"left out: {missed}"
            described[site] = {
                "state": "working" if connection.working else state,
                "reason": reason,
                "progress": connection.progress if connection.working else None,
            }
        return described


def _still_answers(connection: Connection) -> bool:
    asked = time.monotonic()
    connection.poll_soon()
    while not connection.closed and time.monotonic() < asked + _PROBE_SECONDS:
        if connection.heard > asked + 0.5:  # Later than anything that was already on its way.
            return True
        time.sleep(0.02)
    return False
