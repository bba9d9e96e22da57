"""A site's state folder: what its database holds, and where its files lie."""

import sqlite3
from pathlib import Path

from fed_common.database import Database, create_database
from fed_common.errors import FedwardError

FORMAT = 1
DEFAULT_FOLDER = Path("fed-client-state")
_DATABASE = "site.sqlite"
_TABLES = """
CREATE TABLE studies (
    number INTEGER PRIMARY KEY, run TEXT NOT NULL UNIQUE, name TEXT NOT NULL, text TEXT NOT NULL,
    digest TEXT NOT NULL,
    answer TEXT,  -- approved, declined or withdrawn
    approvals INTEGER NOT NULL DEFAULT 0,  -- each one has the data checked again
    data TEXT, roster TEXT, fingerprint TEXT,
    ended TEXT  -- finished, cancelled or failed; or declined, withdrawn or missed
);
CREATE TABLE ledger (
    study INTEGER PRIMARY KEY, time REAL NOT NULL, epsilon REAL NOT NULL, delta REAL NOT NULL
);
CREATE TABLE peers (name TEXT PRIMARY KEY, key BLOB NOT NULL, new_key BLOB);
CREATE TABLE releases (
    study INTEGER, round INTEGER, quantity TEXT,
    inputs BLOB NOT NULL, digest BLOB NOT NULL, weight REAL NOT NULL, scale BLOB, saved BLOB,
    PRIMARY KEY (study, round, quantity)
);
CREATE TABLE signed (
    study INTEGER, round INTEGER, step TEXT, survivors TEXT NOT NULL,
    PRIMARY KEY (study, round, step)
);
"""


def find_folder(state: Path | None, site: str | None) -> Path:
    """The folder that --state names; else the site's, or the only site's, in the default place."""
    if state is not None:
        return state
    if site is not None:
        return DEFAULT_FOLDER / site.strip().lower()
    found = sorted(path.parent for path in DEFAULT_FOLDER.glob(f"*/{_DATABASE}"))
    if len(found) > 1:
        names = ", ".join(folder.name for folder in found)
        raise FedwardError(f"Several sites run from here: {names}.", "Name one with --site.")
    return found[0] if found else DEFAULT_FOLDER


def create_state(folder: Path) -> Database:
    create_database(folder / _DATABASE, _TABLES, FORMAT)
    return open_state(folder)


def require_state(folder: Path) -> None:
    if not (folder / _DATABASE).exists():
        raise FedwardError(
            f"{folder} holds no site.",
            "Start one with `fed-client --site NAME --invite CODE --data PATH`, "
            "or name its folder with --state.",
        )


def open_state(folder: Path) -> Database:
    require_state(folder)
    return Database(folder / _DATABASE, FORMAT)


def open_studies(state: Database) -> list[sqlite3.Row]:
    return state.run("SELECT * FROM studies WHERE ended ISNULL ORDER BY number")


def find_study(
    state: Database,
    number: int | None,
    which: str = "ended ISNULL",
    stage: str = "is on offer or running",
) -> sqlite3.Row:
    """The study of that number, or else the latest, for which `which` holds (`stage`, in words)."""
    row = state.row(
        f"SELECT * FROM studies WHERE ({which}) AND number = coalesce(?, number) "
        "ORDER BY number DESC",
        number,
    )
    if row is None:
        raise FedwardError(
            f"Study {number} is not one that {stage}."
            if number
            else f"This site has no study that {stage}.",
            "`fed-client status` lists the studies and where each stands.",
        )
    return row


def study_folder(state: Database, number: int) -> Path:
    return state.folder / "studies" / str(number)


def final_model(state: Database, number: int) -> Path:
    return study_folder(state, number) / "model.safetensors"
