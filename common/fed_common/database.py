"""A daemon's SQLite file: versioned, durable, and shared by its threads and subcommands."""

import json
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Self

from fed_common.errors import FedwardError, disk_is_full
from fed_common.files import write_whole
from fed_common.logs import iso_time

_SHARED_TABLES = """
CREATE TABLE settings (name TEXT PRIMARY KEY, value);
CREATE TABLE audit (time REAL NOT NULL, event TEXT NOT NULL, details TEXT NOT NULL);
CREATE TRIGGER audit_is_never_changed BEFORE UPDATE ON audit
    BEGIN SELECT RAISE(ABORT, 'the audit log is append-only'); END;
CREATE TRIGGER audit_is_never_cut BEFORE DELETE ON audit
    BEGIN SELECT RAISE(ABORT, 'the audit log is append-only'); END;
"""


def create_database(path: Path, tables: str, version: int) -> None:
    """Make the file if it is missing. It appears whole, so no subcommand sees half of it."""
    if path.exists():
        return
    with closing(sqlite3.connect(":memory:")) as draft:
        draft.executescript(f"{_SHARED_TABLES} {tables} PRAGMA user_version = {version};")
        write_whole(path, draft.serialize())


class Database:
    def __init__(self, path: Path, version: int) -> None:
        self.folder = path.parent
        self._lock = threading.RLock()
        self._sqlite = sqlite3.connect(
            path, timeout=30, isolation_level=None, check_same_thread=False
        )
        self._sqlite.row_factory = sqlite3.Row
        try:
            found = self.value("PRAGMA user_version")
        except sqlite3.DatabaseError as error:
            if disk_is_full(error):
                raise
            raise FedwardError(
                f"{path} cannot be opened: {error}.", "Restore the state folder from a backup."
            ) from None
        if found != version:
            raise FedwardError(
                f"{path} has format {found}, and this release reads format {version}.",
                "Upgrade Fedward on this machine.",
            )
        self._sqlite.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
            "PRAGMA fullfsync = ON; PRAGMA journal_size_limit = 4194304;"
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._sqlite.close()

    def run(self, sql: str, *values: object) -> list[sqlite3.Row]:
        """One statement. Outside a transaction, what it writes is on disk when it returns."""
        with self._lock:
            return self._sqlite.execute(sql, values).fetchall()

    def row(self, sql: str, *values: object) -> sqlite3.Row | None:
        return next(iter(self.run(sql, *values)), None)

    def value(self, sql: str, *values: object) -> Any:
        row = self.row(sql, *values)
        return row[0] if row else None

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._lock:
            try:
                self.run("BEGIN IMMEDIATE")
                yield
                self.run("COMMIT")
            finally:
                if self._sqlite.in_transaction:
                    self.run("ROLLBACK")

    def setting(self, name: str) -> Any:
        return self.value("SELECT value FROM settings WHERE name = ?", name)

    def remember(self, name: str, value: object) -> None:
        self.run("INSERT OR REPLACE INTO settings VALUES (?, ?)", name, value)

    def audit(self, event: str, **details: object) -> None:
        self.run("INSERT INTO audit VALUES (?, ?, ?)", time.time(), event, json.dumps(details))

    def audit_log(self) -> Iterator[dict[str, Any]]:
        for when, event, details in self.run("SELECT * FROM audit ORDER BY rowid"):
            yield {"time": iso_time(when), "event": event, **json.loads(details)}
