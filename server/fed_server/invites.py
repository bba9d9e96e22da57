"""How a site comes to be enrolled, and how it ceases to be."""

import secrets
import sqlite3
import time
from collections.abc import Sequence
from pathlib import Path

from cryptography.hazmat.primitives.serialization import Encoding

from fed_common.database import Database
from fed_common.errors import FedwardError
from fed_common.running import is_running
from fed_common.wire.codes import ServerCode
from fed_common.wire.identity import digest, enrolment_statement, is_signed
from fed_common.wire.invite import Invite
from fed_common.wire.messages import Enrol
from fed_common.wire.names import MAX_SITES, site_name
from fed_server.authority import Authority
from fed_server.state import open_state

DAYS_VALID = 14
_FIRST_START_SECONDS = 30


class NotAdmitted(Exception):
    def __init__(self, code: ServerCode) -> None:
        super().__init__(code.value)
        self.code = code


def invite(folder: Path, names: Sequence[str], days: float = DAYS_VALID) -> dict[str, str]:
    """A code for each site. It replaces any earlier invite for that site."""
    sites = list(dict.fromkeys(map(site_name, names)))
    address = _address(folder)
    authority = Authority(folder).certificate.public_bytes(Encoding.DER)
    codes = {}
    with open_state(folder) as state, state.transaction():
        study = study_on_invites(state)
        for site in sites:
            token = secrets.token_bytes(16)
            state.run("DELETE FROM invites WHERE site = ?", site)
            state.run(
                "INSERT INTO invites VALUES (?, ?, ?, NULL)",
                *(digest("token", token), site, time.time() + days * 86_400),
            )
            state.run(
                "INSERT INTO sites (name) VALUES (?) ON CONFLICT DO UPDATE SET revoked = 0", site
            )
            state.audit("invited", site=site)
            made = Invite(
                site=site,
                address=address,
                authority=authority,
                study=study["digest"] if study else None,
                token=token,
            )
            codes[site] = made.code()
        if state.value("SELECT count(*) FROM sites WHERE NOT revoked") > MAX_SITES:
            raise FedwardError(
                f"A federation has at most {MAX_SITES} sites.", "Revoke those that have left."
            )
    return codes


def study_on_invites(state: Database) -> sqlite3.Row | None:
    """The study that a new site approves by enrolling: the first whose roster is still open."""
    return state.row("SELECT * FROM studies WHERE state IN ('preparing', 'queued') ORDER BY number")


def _address(folder: Path) -> str:
    """The first start saves the address last, so an invite made at once still names its study."""
    deadline = time.monotonic() + _FIRST_START_SECONDS
    while True:
        starting = is_running(folder) and time.monotonic() < deadline
        try:
            with open_state(folder) as state:
                if address := state.setting("address"):
                    return str(address)
            raise FedwardError(f"The server in {folder} has never started.", "Start it first.")
        except FedwardError:
            if not starting:
                raise
        time.sleep(0.05)


def redeem(state: Database, request: Enrol) -> str:
    """The name under which the request's key is now enrolled.

    The key that first used an invite may use it again, in case the answer was lost on the way.
    """
    token_digest = digest("token", request.token)
    with state.transaction():
        row = state.row("SELECT * FROM invites WHERE token_digest = ?", token_digest)
        if not row or not is_signed(request.key, request.proof, enrolment_statement(request.token)):
            raise NotAdmitted(ServerCode.UNKNOWN_INVITE)
        if row["used_by"] not in (None, request.key):
            raise NotAdmitted(ServerCode.USED_INVITE)
        if row["expires"] < time.time():
            raise NotAdmitted(ServerCode.EXPIRED_INVITE)
        if state.row("SELECT 1 FROM settings WHERE name = ?", _revoked_key(request.key)):
            raise NotAdmitted(ServerCode.REVOKED)
        state.run("UPDATE invites SET used_by = ? WHERE site = ?", request.key, row["site"])
        state.run("UPDATE sites SET key = ? WHERE name = ?", request.key, row["site"])
        state.audit("enrolled", site=row["site"], key=request.key.hex())
    return str(row["site"])


def revoke(folder: Path, name: str) -> None:
    """Shut a site out. Its key never works again, even if the name is invited anew."""
    site = site_name(name)
    with open_state(folder) as state, state.transaction():
        row = state.row("SELECT key FROM sites WHERE name = ?", site)
        if row is None:
            raise FedwardError(f"No site is called {site}.", "`fed-server status` lists them.")
        if row["key"]:
            state.remember(_revoked_key(row["key"]), site)
        state.run("UPDATE sites SET revoked = 1, key = NULL WHERE name = ?", site)
        state.run("DELETE FROM invites WHERE site = ?", site)
        state.audit("revoked", site=site)


def _revoked_key(key: bytes) -> str:
    return f"revoked key {key.hex()}"
