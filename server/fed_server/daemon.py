"""The server: it listens, and runs the studies of its queue one after another."""

import logging
import sqlite3
import threading
import time
from contextlib import ExitStack, suppress
from dataclasses import asdict, dataclass
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

from fed_common.database import Database
from fed_common.errors import FedwardError, disk_is_full
from fed_common.running import LiveNote, holding
from fed_common.study.schema import Study
from fed_common.wire.address import DEFAULT_PORT, parse_address
from fed_server import submission
from fed_server.authority import YEAR, Authority
from fed_server.conduct import Activity, Cancelled, Conduct
from fed_server.dashboard import serve_dashboard
from fed_server.listener import Listener, bind
from fed_server.reception import Reception
from fed_server.rounds import Rounds
from fed_server.sites import Sites
from fed_server.state import create_state, enrolled_sites, final_model, next_study, study_folder
from fed_server.status import read_snapshot
from fed_server.store import StudyStore

log = logging.getLogger(__name__)

_DASHBOARD_PORT = 7434
_DISK_RETRY_SECONDS = 2.0


@dataclass(frozen=True)
class Settings:
    """What is None stays as it was at the last start."""

    address: str | None = None
    """Where sites dial. Port 0 takes any free port."""
    listen: str | None = None
    dashboard: str | None = None
    """HOST:PORT, or 'off'. At first it is any free port on loopback."""
    dashboard_token: str | None = None
    grace: float | None = None
    patience: float | None = None
    certificate_life: timedelta = YEAR


_FIRST_SETTINGS = {
    "address": f"localhost:{DEFAULT_PORT}",
    "listen": None,
    "dashboard": "127.0.0.1:0",
    "dashboard_token": None,
    "grace": 60.0,
    "patience": 600.0,
}


def serve(
    folder: Path, settings: Settings, study: Study | None = None, synthetic: bool = False
) -> None:
    """Run until SIGTERM or Ctrl-C. `study` is queued unless an earlier start already did that."""
    with holding(folder), ExitStack() as stack:
        state = create_state(folder)
        chosen: dict[str, Any] = {
            name: next((v for v in (getattr(settings, name), state.setting(name)) if v), first)
            for name, first in _FIRST_SETTINGS.items()
        }
        chosen = asdict(settings) | chosen
        settings = Settings(**chosen)
        authority = Authority(folder, settings.certificate_life)
        address = parse_address(chosen["address"])
        port = stack.enter_context(bind(address, settings.listen))
        chosen["address"] = str(address._replace(port=port.getsockname()[1]))
        dashboard = _open_dashboard(folder, settings, stack)
        new = study if study and not submission.was_submitted(state, study) else None
        number = submission.reserve(state, new, synthetic) if new else 0
        with state.transaction():
            for name in _FIRST_SETTINGS:
                state.remember(name, chosen[name])
        sites, activity = Sites(chosen["grace"]), Activity()
        authority.tls_context()
        Listener(port, authority.tls_context, Reception(state, authority, sites).welcome)
        log.info("Listening for sites on %s.", chosen["address"])
        watch = partial(_watch, state, sites, activity, dashboard)
        threading.Thread(target=watch, name="watch", daemon=True).start()
        if new:
            submission.prepare(state, number, new)
        in_hand = None
        while True:
            row = next_study(state)
            if in_hand != (in_hand := row["number"] if row else 0):
                _clear_away(state, sites)
            if row:
                _conduct(state, row, sites, chosen["patience"], activity)
            else:
                sites.wait()


def _open_dashboard(folder: Path, settings: Settings, stack: ExitStack) -> str | None:
    if settings.dashboard in (None, "off"):
        return None
    host, port = parse_address(str(settings.dashboard), _DASHBOARD_PORT)
    page = serve_dashboard(host, port, settings.dashboard_token, partial(read_snapshot, folder))
    stack.callback(page.close)
    log.info("The dashboard is at %s", page.url.partition("?")[0])
    return page.url


def _conduct(
    state: Database, row: sqlite3.Row, sites: Sites, patience: float, activity: Activity
) -> None:
    """Take a study to its end, or to a full disk, from which it resumes as after a crash."""
    if activity.study != row["number"]:
        activity.study, activity.round, activity.step = row["number"], 0, ""
        activity.now("waiting")
    store = StudyStore(state, row)
    try:
        try:
            Rounds(Conduct(store, sites, patience, activity)).run()
            if submission.end_study(state, store.number, "finished"):
                log.info(
                    "Study %d is finished. Save it with `fed-server export --out RUN`.",
                    store.number,
                )
        except Cancelled:
            log.info("Study %d was cancelled.", store.number)
        except FedwardError as error:
            log.error("Study %d failed. %s", store.number, error)
            submission.end_study(state, store.number, "failed", f"{error.cause} {error.hint}")
    except Exception as error:
        if disk_is_full(error):
            activity.now("paused", "the server's disk is full; it goes on when there is room")
            time.sleep(_DISK_RETRY_SECONDS)
        else:  # Nothing is given up: a restart or an upgrade can still finish the study.
            log.exception("Study %d met an error.", store.number)
            activity.now("paused", "the server met an error; see its log, then restart or cancel")
            while store.is_open():
                sites.wait()


def _clear_away(state: Database, sites: Sites) -> None:
    """Withdraw the offer of a study that is over, and delete what only resuming needed."""
    sites.announce(None)
    for row in state.run("SELECT number FROM studies WHERE ended NOTNULL"):
        for path in study_folder(state, row["number"]).glob("*"):
            if path.is_file() and path != final_model(state, row["number"]):
                path.unlink()


def _watch(state: Database, sites: Sites, activity: Activity, dashboard: str | None) -> None:
    """Keep `status` current, and cut off sites as they are revoked."""
    note = LiveNote(state.folder)
    while True:
        with suppress(sqlite3.Error):
            connections, enrolled = sites.connections(), enrolled_sites(state)
            for site in sites.lost() - enrolled.keys():
                sites.forget(site)
            for site, connection in connections.items():
                if enrolled.get(site) != connection.key:
                    sites.forget(site)
        note.write(
            {"activity": asdict(activity), "sites": sites.describe(), "dashboard": dashboard}
        )
        time.sleep(0.1)
