"""Decoding each image once: a file of views, and an index of where each record's views are."""

import hashlib
import json
import os
import secrets
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
from filelock import FileLock

from fed_client.data.disk_rows import DiskRows, chunks
from fed_client.data.images.scan import Scan
from fed_client.data.images.sources import Source, decode
from fed_client.data.problems import Problem
from fed_common.errors import FedwardError
from fed_common.files import private_folder, replacing, write_whole
from fed_common.progress import Progress
from fed_common.study.data import Images

FORMAT = 1
"""Raised whenever a decoder's output changes, which retires every older cache."""

_THREADS = min(8, os.cpu_count() or 1)


class Entry(NamedTuple):
    files: Sequence[str]
    stamp: str
    first_view: int
    view_count: int
    traits: dict[str, str]
    notes: Sequence[str]


def cached_views(
    root: Path,
    sources: Sequence[Source],
    spec: Images,
    cache: Path,
    progress: Progress,
) -> tuple[DiskRows, list[Entry | Problem]]:
    """Each source's entry, or why it has none. Only new and changed files are decoded."""
    recipe = [FORMAT, str(root.resolve()), spec.input_shape, spec.slices, spec.slice_spacing]
    folder = cache.resolve() / f"images-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:16]}"
    try:
        with FileLock(private_folder(folder) / "lock"):
            return _refresh(_Store(folder, spec), root, sources, spec, progress)
    except OSError as error:
        raise FedwardError(
            f"Decoded images cannot be kept in {cache}: {error.strerror or error}.",
            f"Make room there, about {np.prod(spec.input_shape) // 1000 + 1} kB for each picture "
            "or slice, and make sure that this user may write to it.",
        ) from error


class _Store:
    """Views are only ever appended, so rows that were handed out keep their meaning."""

    def __init__(self, folder: Path, spec: Images) -> None:
        self._folder, self._shape = folder, spec.input_shape
        self.entries: dict[str, Entry] = {}
        try:
            index = json.loads((folder / "index.json").read_bytes())
            self.rows = DiskRows(folder / index["views"], self._shape, "uint8")
            self.entries = {name: Entry(*entry) for name, entry in index["entries"].items()}
            intact = self.rows.path.stat().st_size >= self.view_count() * self.rows.row_bytes
        except (FileNotFoundError, ValueError):
            intact = False
        if not intact:
            self.entries, self.rows = {}, self._new_rows()

    def view_count(self) -> int:
        return sum(entry.view_count for entry in self.entries.values())

    def keep_only(self, kept: dict[str, Entry]) -> None:
        """Move to a new file, so that no image outlives the file that it came from."""
        old, self.rows, self.entries = self.rows, self._new_rows(), {}
        rows: list[int] = []
        for name, entry in kept.items():
            self.entries[name] = entry._replace(first_view=len(rows))
            rows += range(entry.first_view, entry.first_view + entry.view_count)
        with replacing(self.rows.path) as file:
            for chunk in chunks(old, np.array(rows, np.int64)):
                file.write(chunk.data)
        self.commit()

    def commit(self) -> None:
        index = {"format": FORMAT, "views": self.rows.path.name, "entries": self.entries}
        write_whole(self._folder / "index.json", json.dumps(index).encode())
        for path in (*self._folder.glob("*.views"), *self._folder.glob("*.unfinished")):
            if path != self.rows.path:
                path.unlink()

    def _new_rows(self) -> DiskRows:
        return DiskRows(self._folder / f"{secrets.token_hex(8)}.views", self._shape, "uint8")


def _refresh(
    store: _Store,
    root: Path,
    sources: Sequence[Source],
    spec: Images,
    progress: Progress,
) -> tuple[DiskRows, list[Entry | Problem]]:
    wanted = {source.name: source.files for source in sources}
    current = {
        name: entry
        for name, entry in store.entries.items()
        if entry.stamp == _stamp(root, wanted.get(name, entry.files))
    }
    if len(current) < len(store.entries):
        store.keep_only(current)
    missing = [source for source in sources if source.name not in store.entries]
    failed: dict[str, Problem] = {}
    if missing:
        end = store.view_count()
        with store.rows.path.open("ab") as file:
            file.truncate(end * store.rows.row_bytes)  # An interrupted survey may have left more.
            for done, (source, stamp, scan) in enumerate(_decoded(root, missing, spec)):
                progress(done / len(missing))
                if isinstance(scan, Problem):
                    failed[source.name] = scan
                    continue
                file.write(scan.views.tobytes())
                blank = ("is blank",) if scan.views.min() == scan.views.max() else ()
                notes = scan.notes + blank
                entry = Entry(source.files, stamp, end, len(scan.views), scan.traits, notes)
                store.entries[source.name] = entry
                end += entry.view_count
            file.flush()
            os.fsync(file.fileno())
        store.commit()
    return store.rows, [failed.get(s.name) or store.entries[s.name] for s in sources]


def _decoded(
    root: Path, sources: Sequence[Source], spec: Images
) -> Iterator[tuple[Source, str, Scan | Problem]]:
    """In order, with only a few in memory. Decoders release the interpreter while they work."""

    def one(source: Source) -> tuple[Source, str, Scan | Problem]:
        stamp = _stamp(root, source.files)  # Taken first: a file that changes now is read again.
        try:
            return source, stamp, decode(root, source, spec)
        except FedwardError as error:
            return source, stamp, Problem(source.name, error.cause, error.hint)

    with ThreadPoolExecutor(_THREADS) as pool:
        waiting: deque[Future[tuple[Source, str, Scan | Problem]]] = deque()
        for source in sources:
            waiting.append(pool.submit(one, source))
            if len(waiting) >= 4 * _THREADS:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def _stamp(root: Path, files: Sequence[str]) -> str:
    """Changes with any of the files. Copying tools restore mtime, but cannot restore ctime."""
    try:
        stats = [(name, (root / name).stat()) for name in files]
    except OSError:
        return "gone"
    marks = [(name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for name, stat in stats]
    return hashlib.sha256(repr(marks).encode()).hexdigest()[:32]
