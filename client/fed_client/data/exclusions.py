"""The entries of `exclude` in data.yaml, and which of them have left something out."""

import re
from collections.abc import Iterable, Iterator

from fed_client.data.problems import Problem
from fed_common.study.spelling import folded

_ROW = re.compile(r"(?:(.+) )?row (\d{1,12})")


class Exclusions:
    """Whatever leaves out a file, row or record adds the entry that asked for it to `matched`."""

    def __init__(self, entries: Iterable[str] = ()) -> None:
        self.entries = tuple(dict.fromkeys(entries))
        self.matched: set[str] = set()
        self._rows = {
            entry: row for entry in self.entries if (row := _ROW.fullmatch(folded(entry)))
        }

    def rows_of(self, file: str) -> dict[int, list[str]]:
        """The rows to leave out of `file`, each with the entries that name it."""
        rows: dict[int, list[str]] = {}
        for entry, row in self._rows.items():
            if row[1] in (None, folded(file)):
                rows.setdefault(int(row[2]), []).append(entry)
        return rows

    def unmatched(self) -> Iterator[Problem]:
        """Warnings, since a patient who withdrew may rightly be gone from a later export."""
        fix = (
            "Check its spelling: if it is mistyped, what it stands for is still in the data. "
            "A patient's id needs the word `patient` before it."
        )
        for entry in self.entries:
            if entry not in self.matched:
                cause = f"'{entry}' under exclude matches nothing"
                yield Problem("data.yaml", cause, fix, blocking=False)
