"""A hospital's daemon: it enrols once, then stays connected and answers the server."""

import logging
import random
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import NoReturn

from fed_client.consent import Consent, OpenLearner
from fed_client.dial import Unreachable
from fed_client.enrolment import Identity
from fed_client.policy import FILE, Policy, read_policy, write_policy
from fed_client.session import Session, Show
from fed_client.state import create_state, require_state
from fed_client.worker import STOP_SECONDS, Worker
from fed_common.database import Database
from fed_common.errors import FedwardError
from fed_common.running import LiveNote, holding
from fed_common.wire.address import parse_address
from fed_common.wire.frames import PeerError
from fed_common.wire.identity import public_bytes
from fed_common.wire.invite import parse_invite
from fed_common.wire.link import LinkLost
from fed_common.wire.names import site_name

log = logging.getLogger(__name__)

_FIRST_BACKOFF, _LONGEST_BACKOFF = 0.2, 15.0
_STEADY_SECONDS = 2.0


def serve(
    folder: Path,
    site: str | None,
    invite: str | None = None,
    data: Path | None = None,
    policy: Policy | None = None,
    open_learner: OpenLearner | None = None,
    address: str | None = None,
) -> None:
    """Run until SIGTERM or Ctrl-C. What is given here is remembered for the next start."""
    invited = parse_invite(invite) if invite else None
    if invited is None:
        require_state(folder)
    if data is not None and not data.exists():
        raise FedwardError(
            f"{data} does not exist.", "Point --data at this site's folder or table."
        )
    if address is not None:
        parse_address(address)
    with holding(folder):
        state = create_state(folder)
        first_start = state.setting("site") is None
        _settle_name(state, site and site_name(site), invited.site if invited else None)
        if policy or (first_start and not (folder / FILE).exists()):
            write_policy(folder, policy or Policy())
        read_policy(folder)
        if data is not None:
            state.remember("data", str(data.resolve()))
        identity, worker, note = Identity(state), Worker(), LiveNote(folder)
        if invited:
            identity.take_invite(invited)

        def show(standing: str, detail: str) -> None:
            note.write({"state": standing, "detail": detail})

        _persist(lambda: identity.enrol_if_invited(address), show)
        if address is not None:
            state.remember("address", address)
        consent = Consent(state, public_bytes(identity.key), worker, open_learner)

        def take_part() -> NoReturn:
            with closing(identity.connect()) as link:
                log.info("Connected to %s as %s.", state.setting("address"), identity.site)
                Session(link, state, identity, consent, worker, show).run()

        try:
            _persist(take_part, show)
        finally:
            worker.stop(STOP_SECONDS)


def _settle_name(state: Database, typed: str | None, invited: str | None) -> None:
    remembered = state.setting("site")
    name = typed or remembered or invited
    if invited not in (None, name):
        raise FedwardError(
            f"This invite is for {invited}, not {name}.", f"Use the line that starts with {name}."
        )
    if remembered not in (None, name):
        raise FedwardError(
            f"{state.folder} belongs to {remembered}, not {name}.",
            "Give each site its own folder with --state.",
        )
    state.remember("site", name)


def _persist(attempt: Callable[[], None], show: Show) -> None:
    """Try until it returns, with growing pauses, and log each new reason once."""
    pause, logged = _FIRST_BACKOFF, ""
    while True:
        began = time.monotonic()
        try:
            return attempt()
        except Unreachable as error:
            reason = str(error)
        except (LinkLost, PeerError) as error:
            sent = "the server sent " if isinstance(error, PeerError) else ""
            reason = f"The link to the server ended: {sent}{error}."
            if time.monotonic() - began > _STEADY_SECONDS:
                pause, logged = _FIRST_BACKOFF, ""
        show("offline", reason.replace("\n", " "))
        if reason != logged:
            log.warning("%s\nThis site keeps trying.", logged := reason)
        time.sleep(pause * random.uniform(0.5, 1))
        pause = min(2 * pause, _LONGEST_BACKOFF)
