"""A daemon's hold on its state folder, and the note in which it says what it is doing."""

import json
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from fed_common.errors import FedwardError
from fed_common.files import private_folder, remove_unfinished

_LOCK = "daemon.lock"
_NOTE = "live.json"


@contextmanager
def holding(folder: Path) -> Iterator[None]:
    """Be the folder's only daemon. SIGTERM unwinds the block, and the process exits with 0."""
    lock = FileLock(private_folder(folder) / _LOCK, mode=0o600)
    try:
        lock.acquire(timeout=1)  # `status` takes it for a moment, to see whether it is free.
    except Timeout:
        raise FedwardError(
            f"Another daemon is already running on {folder}.",
            "Stop that one first, or give this one its own folder with --state.",
        ) from None
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    try:
        (folder / _NOTE).unlink(missing_ok=True)
        remove_unfinished(folder)
        yield
    finally:
        lock.release()


def is_running(folder: Path) -> bool:
    if not folder.is_dir():
        return False
    try:
        with FileLock(folder / _LOCK, timeout=0, mode=0o600):
            return False
    except Timeout:
        return True


class LiveNote:
    """Nothing rests on the note, so it is not synced, and a full disk only leaves it stale."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / _NOTE
        self._written = ""

    def write(self, note: dict[str, Any]) -> None:
        text = json.dumps(note)
        if text != self._written:
            with suppress(OSError):
                draft = self._path.with_suffix(".draft")
                draft.touch(mode=0o600)
                draft.write_text(text, encoding="utf-8")
                draft.replace(self._path)
                self._written = text

    def read(self) -> dict[str, Any] | None:
        """The note of the daemon that runs now, if there is one."""
        with suppress(FileNotFoundError, PermissionError):  # Windows, while it is replaced.
            note: dict[str, Any] = json.loads(self._path.read_bytes())
            return note if is_running(self._path.parent) else None
        return None
