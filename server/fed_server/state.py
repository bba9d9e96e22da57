"""The server's state folder: what its database holds, and where a study's files lie."""

import sqlite3
from pathlib import Path

from fed_common.database import Database, create_database
from fed_common.errors import FedwardError

FORMAT = 1
_DATABASE = "server.sqlite"
_TABLES = """
CREATE TABLE invites (
    token_digest BLOB PRIMARY KEY, site TEXT NOT NULL, expires REAL NOT NULL,
    used_by BLOB  -- the key that enrolled with it
);
CREATE TABLE sites (name TEXT PRIMARY KEY, key BLOB, revoked INTEGER NOT NULL DEFAULT 0);
CREATE TABLE studies (
    number INTEGER PRIMARY KEY AUTOINCREMENT, run TEXT NOT NULL UNIQUE, name TEXT NOT NULL,
    text TEXT NOT NULL, digest TEXT NOT NULL, rounds INTEGER NOT NULL, epsilon REAL,
    synthetic INTEGER NOT NULL,
    state TEXT NOT NULL,  -- preparing, queued, started, finished, cancelled or failed
    reason TEXT NOT NULL DEFAULT '', roster TEXT, fingerprint TEXT,
    started REAL, ended REAL, best_round INTEGER
);
CREATE TABLE members (study INTEGER, site TEXT, PRIMARY KEY (study, site));
CREATE TABLE rounds (
    study INTEGER, round INTEGER, record TEXT NOT NULL, PRIMARY KEY (study, round)
);
CREATE TABLE sums (
    study INTEGER, round INTEGER, step TEXT,
    sites TEXT NOT NULL,  -- the survivor set, saved before any site is asked to sign it
    result BLOB,  -- safetensors: the sum, and what sites disclosed
    PRIMARY KEY (study, round, step)
);
"""


def create_state(folder: Path) -> Database:
    create_database(folder / _DATABASE, _TABLES, FORMAT)
    return open_state(folder)


def open_state(folder: Path) -> Database:
    if not (folder / _DATABASE).exists():
        raise FedwardError(
            f"{folder} holds no server.",
            "Start one with `fed-server --study STUDY --address HOST:PORT`, "
            "or name its folder with --state.",
        )
    return Database(folder / _DATABASE, FORMAT)


def study_folder(state: Database, number: int) -> Path:
    return state.folder / "studies" / str(number)


def initial_model(state: Database, number: int) -> Path:
    return study_folder(state, number) / "initial.safetensors"


def final_model(state: Database, number: int) -> Path:
    return study_folder(state, number) / "model.safetensors"


def next_study(state: Database) -> sqlite3.Row | None:
    return state.row("SELECT * FROM studies WHERE state IN ('queued', 'started') ORDER BY number")


def enrolled_sites(state: Database) -> dict[str, bytes]:
    return dict(
        map(tuple, state.run("SELECT name, key FROM sites WHERE key NOTNULL AND NOT revoked"))
    )
