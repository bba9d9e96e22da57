"""Writing state so that a crash or a full disk leaves the old file or the new one, whole."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from fed_common.errors import FedwardError

_UNFINISHED = ".unfinished"


def private_folder(path: Path) -> Path:
    """Make a folder that only its owner can enter."""
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.chmod(0o700)
    return path


@contextmanager
def replacing_path(path: Path) -> Iterator[Path]:
    """Where to write what becomes `path`, for its owner's eyes only, once all of it is on disk."""
    with tempfile.TemporaryDirectory(dir=path.parent, suffix=_UNFINISHED) as folder:
        draft = Path(folder, path.name)
        yield draft
        draft.chmod(0o600)
        _sync(draft, os.O_RDWR)
        draft.replace(path)
    if os.name == "posix":  # Windows cannot open a folder, and journals the rename itself.
        _sync(path.parent, os.O_RDONLY)


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    with replacing_path(path) as draft, draft.open("wb") as file:
        yield file


def write_whole(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


def require_writable(folder: Path, hint: str) -> None:
    """Say so now, and not after hours of training. The folder need not exist, and is not made."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise FedwardError(f"Cannot write to {folder}: {error.strerror}.", hint) from None


def remove_unfinished(folder: Path) -> None:
    """Delete the drafts that a killed process left behind."""
    for path in list(folder.rglob(f"*{_UNFINISHED}")):
        shutil.rmtree(path, ignore_errors=True)


def _sync(path: Path, mode: int) -> None:
    descriptor = os.open(path, mode)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
