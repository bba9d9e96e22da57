"""What a survey of a site's data found: its records, and all that is wrong with them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from fed_client.data.records import Records
from fed_common.arrays import Int64
from fed_common.errors import FedwardError
from fed_common.logs import printable

NO_FIX = "None is needed, if that is what you expect."

SHOWN = 10
"""How many files, rows or names one problem lists."""
LISTED_ONE_BY_ONE = 50
"""How many faults of one kind get a problem each, before the rest share one."""
_LISTED_IN_AN_ERROR = 20


@dataclass(frozen=True)
class Problem:
    where: str
    """The file, folder or row."""
    cause: str
    fix: str
    blocking: bool = True
    """A blocking problem keeps the site out of the study. Any other is a warning."""


@dataclass(frozen=True)
class Survey:
    records: Records
    """The records that could be read. They are all of the data only if nothing is blocking."""
    problems: list[Problem] = field(default_factory=list)
    ignored: dict[str, int] = field(default_factory=dict)
    """For each label that the study or data.yaml says to ignore, the records left out."""

    def require_clean(self) -> Records:
        blocking = [problem for problem in self.problems if problem.blocking]
        if not blocking:
            return self.records
        count = "a problem" if len(blocking) == 1 else f"{len(blocking):,} problems"
        lines = [f"The data has {count}:", *problem_lines(blocking[:_LISTED_IN_AN_ERROR])]
        if len(blocking) > _LISTED_IN_AN_ERROR:
            lines.append(f"  and {len(blocking) - _LISTED_IN_AN_ERROR:,} more")
        raise FedwardError(
            "\n".join(lines),
            "Put that right and try again. `fed-client check STUDY --data PATH` lists everything.",
        )


def left_out_as_asked(where: str, cause: str) -> Problem:
    """The warning for what data.yaml itself leaves out."""
    return Problem(where, cause, "None, if that is meant.", blocking=False)


def some_names(names: Sequence[str], places: Int64) -> str:
    """The first few of `places`, as a problem's `where`."""
    shown = ", ".join(names[place] for place in places[:SHOWN])
    return f"{shown} and {len(places) - SHOWN:,} more" if len(places) > SHOWN else shown


def by_fix(problems: Iterable[Problem]) -> dict[str, list[Problem]]:
    alike: dict[str, list[Problem]] = {}
    for problem in problems:
        alike.setdefault(problem.fix, []).append(problem)
    return alike


def problem_lines(problems: Iterable[Problem]) -> Iterator[str]:
    """A line for each problem. Those that share a fix stand together, with the fix once."""
    for fix, alike in by_fix(problems).items():
        yield from (_line(f"  {problem.where}: {problem.cause}") for problem in alike)
        yield _line(f"    Fix: {fix}")


def _line(text: str) -> str:
    """No file name or cell may steer a terminal or forge a line."""
    return printable(text).replace("\n", "\\n")
