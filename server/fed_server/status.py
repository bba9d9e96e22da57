"""What the server is doing, read from its state folder. Imports nothing heavy."""

import json
import shutil
import sqlite3
from pathlib import Path
from typing import Any

from fed_common.database import Database
from fed_common.running import LiveNote
from fed_server.snapshot import RoundSnapshot, SiteSnapshot, Snapshot, StudySnapshot
from fed_server.state import open_state

_FULL_BELOW_BYTES = 64 * 1024


def read_snapshot(folder: Path) -> Snapshot:
    with open_state(folder) as state:
        live = LiveNote(folder).read()
        rows = state.run("SELECT * FROM studies ORDER BY number")
        return {
            "running": live is not None,
            "address": state.setting("address") or "",
            "dashboard": live and live["dashboard"],
            "roster_fingerprint": next((r["fingerprint"] for r in rows[::-1] if r["roster"]), ""),
            "studies": [_study(state, row, live) for row in rows],
            "sites": [_site(row, live) for row in state.run("SELECT * FROM sites ORDER BY rowid")],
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


def _site(row: sqlite3.Row, live: dict[str, Any] | None) -> SiteSnapshot:
    if now := live and not row["revoked"] and live["sites"].get(row["name"]):
        return {
            "name": row["name"],
            "state": now["state"],
            "reason": now["reason"],
            "progress": now["progress"],
        }
    state = "revoked" if row["revoked"] else "offline" if row["key"] else "invited"
    return {"name": row["name"], "state": state, "reason": "", "progress": None}
