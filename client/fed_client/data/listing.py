"""Which files under a data folder are data."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from fnmatch import translate
from itertools import accumulate
from pathlib import Path

from fed_client.data.problems import SHOWN, Problem, left_out_as_asked
from fed_client.data.site_file import SITE_FILE_NAMES, SiteFile, data_folder
from fed_common.errors import FedwardError
from fed_common.study.spelling import folded

MAX_FILES = 5_000_000

# What Finder, Explorer, archivers and file servers leave behind.
_LITTER = {"thumbs.db", "desktop.ini", "__macosx", "@eadir", "$recycle.bin", *SITE_FILE_NAMES}
_LITTER_STARTS = (".", "~$")


@dataclass(frozen=True)
class Listing:
    root: Path
    names: list[str]
    """Paths below `root`, with forward slashes, in order."""
    problems: list[Problem] = field(default_factory=list)


def list_files(path: Path, site: SiteFile) -> Listing:
    """The one file `path`, or those in the folder `path` that data.yaml does not leave out."""
    root = data_folder(path)
    if path != root:
        return Listing(root, [path.name])
    chosen, excluded = _Paths(site.files), _Paths(site.exclude)
    problems: list[Problem] = []
    names: list[str] = []
    left_out: Counter[str] = Counter()
    for name in _walk(root, excluded, problems):
        if name in excluded:
            left_out["listed under exclude"] += 1
        elif site.files and name not in chosen:
            left_out["not listed under files"] += 1
        else:
            names.append(name)
        if len(names) > MAX_FILES:
            raise FedwardError(
                f"{root} holds over {MAX_FILES:,} files.", "Point at the folder of this study."
            )
    site.exclusions.matched.update(e for e in site.exclude if path_key(e) in excluded.matched)
    problems += [
        left_out_as_asked("data.yaml", f"{count:,} file(s) left out: {why}")
        for why, count in left_out.items()
    ]
    return Listing(root, sorted(names), problems)


def with_suffix(
    names: list[str], suffixes: tuple[str, ...], problems: list[Problem] | None = None
) -> list[str]:
    """The files of these types. `problems` gains a warning about the others."""
    others = [name for name in names if not name.lower().endswith(suffixes)]
    if others and problems is not None:
        cause = f"{len(others):,} file(s) of another type are not read"
        fix = "If they are data, list them under `files` in data.yaml."
        problems.append(Problem(", ".join(others[:SHOWN]), cause, fix, blocking=False))
    return [name for name in names if name.lower().endswith(suffixes)]


class _Paths:
    """Files, or folders with all that is in them, by path or bare name, with * for any text."""

    def __init__(self, entries: Iterable[str]) -> None:
        self._exact = {path_key(entry) for entry in entries}
        self._patterns = {key: re.compile(translate(key)) for key in self._exact if "*" in key}
        self.matched: set[str] = set()
        """The `path_key` of each entry that some name has matched."""

    def __contains__(self, name: str) -> bool:
        if not self._exact:
            return False
        parts = path_key(name).split("/")
        paths = {*accumulate(parts, "{}/{}".format), parts[-1]}
        keys = paths & self._exact
        keys.update(key for key, like in self._patterns.items() if any(map(like.match, paths)))
        self.matched |= keys
        return bool(keys)


def path_key(path: str) -> str:
    """A path as typed on any system, for comparing."""
    return folded(path).replace("\\", "/").removeprefix("./").strip("/")


def _walk(root: Path, excluded: _Paths, problems: list[Problem]) -> Iterator[str]:
    waiting: list[tuple[str, tuple[Path, ...]]] = [("", ())]
    while waiting:
        prefix, above = waiting.pop()
        folder = (root / prefix).resolve()
        if folder in above:  # A link back up: its files are listed already.
            continue
        try:
            with os.scandir(folder) as entries:
                for entry in entries:
                    if entry.name.lower() in _LITTER or entry.name.startswith(_LITTER_STARTS):
                        continue
                    if entry.is_dir():
                        waiting.append((f"{prefix}{entry.name}/", (*above, folder)))
                    elif entry.is_file():
                        yield prefix + entry.name
                    elif prefix + entry.name not in excluded:
                        fix = "Restore it, or list it under exclude in data.yaml."
                        cause = "a broken link, or not a regular file"
                        problems.append(Problem(prefix + entry.name, cause, fix))
        except OSError as error:
            if prefix not in excluded:
                fix = "Let this user read it, or list it under exclude in data.yaml."
                problems.append(Problem(prefix or str(root), f"{error.strerror}", fix))
