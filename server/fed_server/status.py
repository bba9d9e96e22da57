"""What the server is doing, read from its state folder. Imports nothing heavy."""

import json
import shutil
import sqlite3
import time
from pathlib import Path
from typing import Any

from fed_common.database import Database
from fed_common.logs import iso_time
from fed_common.running import LiveNote
from fed_server.snapshot import RoundSnapshot, SiteSnapshot, Snapshot, StudySnapshot
from fed_server.state import next_study, open_state

_FULL_BELOW_BYTES = 64 * 1024


def read_snapshot(folder: Path) -> Snapshot:
    with open_state(folder) as state:
        live = LiveNote(folder).read()
        rows = state.run("SELECT * FROM studies ORDER BY number")
        return {
            "running": live is not None,
            "address": state.setting("address") or "",
            "dashboard": live["dashboard"] if live else None,
            "roster_fingerprint": next((r["fingerprint"] for r in rows[::-1] if r["roster"]), ""),
            "studies": [_study(state, row, live) for row in rows],
            "sites": _sites(state, live),
        }


def _study(state: Database, row: sqlite3.Row, live: dict[str, Any] | None) -> StudySnapshot:
    stored = state.run("SELECT record FROM rounds WHERE study = ? ORDER BY round", row["number"])
    history = [_round(json.loads(record)) for (record,) in stored]
    now = {"state": row["state"], "reason": row["reason"], "step": "", "round": len(history) - 1}
    if row["state"] == "preparing":
        now.update(state="queued", reason="its starting weights are being fetched")
    elif row["state"] in ("queued", "started"):
        if live and live["activity"]["study"] == row["number"]:
            now.update(live["activity"])
            if shutil.disk_usage(state.folder).free < _FULL_BELOW_BYTES:  # The note is stale.
                now.update(state="paused", reason="the server's disk is full")
        elif row["state"] == "started":
            now.update(
                state="waiting" if live else "paused",
                reason="" if live else "the server is not running",
            )
        elif (first := next_study(state)) and first["number"] != row["number"]:
            now.update(reason=f"it follows study {first['number']}")
        elif not live:
            now.update(reason="the server is not running")
    return {
        "number": row["number"],
        "name": row["name"],
        "digest": row["digest"],
        "state": now["state"],
        "reason": now["reason"],
        "step": now["step"],
        "round": min(max(now["round"], 0), row["rounds"]),
        "rounds": row["rounds"],
        "best_round": row["best_round"],
        "epsilon": row["epsilon"],
        "history": history,
    }


def _round(record: dict[str, Any]) -> RoundSnapshot:
    return {
        "round": record["round"],
        "seconds": record["seconds"],
        "sites": record["sites"],
        "skipped": record["skipped"],
        "metrics": record["metrics"],
    }


def _sites(state: Database, live: dict[str, Any] | None) -> list[SiteSnapshot]:
    study = next_study(state)
    terms = json.loads(study["text"]) if study else {}
    named = terms.get("sites") and {*terms["sites"], terms["test_site"]}
    roster = study and study["roster"] and json.loads(study["roster"])

    def why_outside(name: str, key: bytes) -> str:
        if study and named and name not in named:
            return f"study {study['number']} names other sites"
        if study and roster and roster.get(name) != key.hex():
            what = "got a new key" if name in roster else "enrolled"
            return f"it {what} after study {study['number']} started, and can join the next"
        return ""

    sites: list[SiteSnapshot] = []
    for row in state.run(
        "SELECT name, key, revoked, expires FROM sites LEFT JOIN invites ON site = name "
        "ORDER BY sites.rowid"
    ):
        site = SiteSnapshot(name=row["name"], state="offline", reason="", progress=None)
        if row["revoked"]:
            site["state"] = "revoked"
        elif row["key"] is None:
            site["state"], site["reason"] = "invited", _invite_stands(row["expires"])
        else:
            if now := live and live["sites"].get(row["name"]):
                site["state"], site["progress"] = now["state"], now["progress"]
                site["reason"] = now["reason"]
            site["reason"] = site["reason"] or why_outside(row["name"], row["key"])
        sites.append(site)
    return sites


def _invite_stands(expires: float) -> str:
    if expires < time.time():
        return "its invite has expired; invite it again"
    return f"its invite is unused, and good until {iso_time(expires)[:10]}"
