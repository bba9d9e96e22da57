"""What the server says to a peer outside a task: enrolment, greeting, polls and final models."""

import logging
import sqlite3
import ssl
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from cryptography import x509

from fed_common.database import Database
from fed_common.wire import frames
from fed_common.wire.codes import ServerCode, SiteCode
from fed_common.wire.link import CHUNK_BYTES, Link
from fed_common.wire.messages import (
    PROTOCOL,
    Certificate,
    Done,
    Ended,
    Enrol,
    Hello,
    Poll,
    Standing,
    TurnedAway,
    Welcome,
)
from fed_server.authority import Authority, holder, is_half_spent
from fed_server.connection import Connection, Refused, answer
from fed_server.invites import NotAdmitted, redeem
from fed_server.listener import GREETING_SECONDS
from fed_server.sites import Sites
from fed_server.state import enrolled_sites, final_model

log = logging.getLogger(__name__)

FAILED_ENROLMENTS_PER_MINUTE = 10
_LEAST_SILENCE = 20.0
_RESEND_SECONDS = 30.0
_ENDINGS_AT_A_TIME = 64
_SAYING_NO = ("awaiting", "declined", "withdrawn", "paused", "failed")


class Reception:
    def __init__(self, state: Database, authority: Authority, sites: Sites) -> None:
        self._state, self._authority, self._sites = state, authority, sites
        self._failures: deque[tuple[float, str]] = deque(maxlen=10_000)
        self._enrolling = threading.Lock()

    def welcome(self, tls: ssl.SSLSocket, source: str, admitted: Callable[[], None]) -> None:
        der = tls.getpeercert(binary_form=True)
        link = Link(tls, frames.SITE_LIMIT if der else frames.STRANGER_LIMIT, GREETING_SECONDS)
        certificate = x509.load_der_x509_certificate(der) if der else None
        try:
            if certificate:
                self._serve_site(link, certificate, admitted)
            else:
                self._enrol(link, source)
        except NotAdmitted as refusal:
            if refusal.code != ServerCode.TOO_MANY_ATTEMPTS:
                who = f"{holder(certificate)[0]} at {source}" if certificate else source
                log.warning("Turned away %s: %s", who, refusal)
            link.send(TurnedAway(code=refusal.code.name))

    def _enrol(self, link: Link, source: str) -> None:
        request = link.receive(Enrol)
        with self._enrolling:
            recent = sum(
                at == source and when > time.monotonic() - 60 for when, at in self._failures
            )
            if recent >= FAILED_ENROLMENTS_PER_MINUTE:
                raise NotAdmitted(ServerCode.TOO_MANY_ATTEMPTS)
            try:
                _require_protocol(request.protocol)
                site = redeem(self._state, request)
            except NotAdmitted:
                self._failures.append((time.monotonic(), source))
                raise
        log.info("Enrolled %s.", site)
        link.send(Certificate(pem=self._authority.issue(site, request.key)))

    def _serve_site(
        self, link: Link, certificate: x509.Certificate, admitted: Callable[[], None]
    ) -> None:
        site, key = holder(certificate)
        hello = link.receive(Hello)
        _require_protocol(hello.protocol)
        if enrolled_sites(self._state).get(site) != key:
            raise NotAdmitted(ServerCode.REVOKED)
        connection = Connection(site, key, hello.process, link)
        if not self._sites.add(connection):
            raise NotAdmitted(ServerCode.ALREADY_CONNECTED)
        admitted()
        log.info("%s is connected.", site)
        silence = max(self._sites.grace, _LEAST_SILENCE)
        link.allow_silence(silence)
        resend_after: dict[str, float] = {}
        greeted = False

        def poll() -> None:
            nonlocal certificate, greeted
            if not greeted:
                link.send(Welcome(silence=silence))
                greeted = True
            if is_half_spent(certificate):
                certificate = self._renew(connection) or certificate
            self._poll(connection, resend_after)

        try:
            connection.serve(poll)
        finally:
            self._sites.remove(connection)

    def _renew(self, connection: Connection) -> x509.Certificate | None:
        pem = self._authority.issue(connection.site, connection.key)
        connection.link.send(Certificate(pem=pem))
        with suppress(Refused):
            answer(connection.link, Done)
            log.info("Renewed the certificate of %s.", connection.site)
            return x509.load_pem_x509_certificate(pem)
        return None

    def _poll(self, connection: Connection, resend_after: dict[str, float]) -> None:
        offer = self._sites.offer_for(connection)
        connection.link.send(Poll(offer=offer))
        try:
            standing = answer(connection.link, Standing)
        except Refused as refused:
            standing = Standing(state="failed", code=refused.code.name)
        connection.heard = time.monotonic()
        run = offer.run if offer else None
        said = connection.run == run and (connection.standing.state, connection.standing.code)
        if (run, standing) != (connection.run, connection.standing):
            connection.run = None  # No reader may pair the new standing with the old study.
            connection.standing, connection.run = standing, run
            self._sites.changed.set()
            if offer and said != (standing.state, standing.code) and standing.state in _SAYING_NO:
                why = f": {SiteCode[standing.code].value}" if standing.code else ""
                log.info("%s is not taking part (%s)%s.", connection.site, standing.state, why)
        self._tell_one_ending(
            connection, [r for r in standing.unfinished if r != run], resend_after
        )

    def _tell_one_ending(
        self, connection: Connection, runs: list[str], resend_after: dict[str, float]
    ) -> None:
        """One a poll, and none twice in a while, so that asking cannot keep the server busy."""
        for told in [run for run, due in resend_after.items() if due < time.monotonic()]:
            del resend_after[told]
        for run in runs:
            if run not in resend_after and len(resend_after) < _ENDINGS_AT_A_TIME:
                study = self._state.row("SELECT number, state FROM studies WHERE run = ?", run)
                if not study or study["state"] not in ("queued", "started"):
                    resend_after[run] = time.monotonic() + _RESEND_SECONDS
                    with suppress(Refused):
                        self._tell_ending(connection, run, study)
                    return

    def _tell_ending(self, connection: Connection, run: str, study: sqlite3.Row | None) -> None:
        """A site that was away when a study ended hears of it, and gets its model, now."""
        ended = Ended(run=run, state=study["state"] if study else "cancelled")
        took_part = (
            ended.state == "finished"
            and study
            and self._state.row(
                "SELECT 1 FROM members WHERE study = ? AND site = ?",
                study["number"],
                connection.site,
            )
        )
        if study and took_part and (path := final_model(self._state, study["number"])).exists():
            with path.open("rb") as file:
                chunks = iter(partial(file.read, CHUNK_BYTES), b"")
                connection.link.send(ended, path.stat().st_size, chunks)
        else:
            connection.link.send(ended)
        answer(connection.link, Done)


def _require_protocol(version: int) -> None:
    if version != PROTOCOL:
        raise NotAdmitted(ServerCode.PROTOCOL)
