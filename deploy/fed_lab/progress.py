"""What the lab shows while it works: a line for each round, and one live line below them."""

import time
from collections.abc import Callable, Mapping
from datetime import timedelta
from statistics import fmean
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn

from fed_common.logs import printable
from fed_server.snapshot import RoundSnapshot, Snapshot, StudySnapshot

_RECENT_ROUNDS = 3
_STEPS = {
    "": "starting",
    "statistics": "counting records",
    "feature_means": "head start",
    "feature_spreads": "head start",
    "head_start": "head start",
    "head_choice": "head start",
    "update": "training",
    "validation": "validating",
    "test": "testing the best model",
    "external_test": "testing the best model",
}


class Display:
    """Writes to standard error. In a pipe or a log file, it leaves out the live line."""

    def __init__(self, quiet: bool) -> None:
        self._console = Console(
            stderr=True, quiet=quiet, markup=False, emoji=False, highlight=False
        )
        self._live = Progress(
            SpinnerColumn(),
            TextColumn("{task.description}", markup=False),
            BarColumn(20),
            TextColumn("{task.fields[left]}"),
            console=self._console,
            transient=True,
            refresh_per_second=4,
            disable=quiet or not self._console.is_terminal,
        )
        self._task = self._live.add_task("", total=1, left="")

    def __enter__(self) -> Self:
        self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._live.disable:
            self._live.stop()

    def say(self, line: str) -> None:
        self._console.print(printable(line), soft_wrap=True)

    def show(self, activity: str, done: float, seconds_left: float | None = None) -> None:
        left = "" if seconds_left is None else eta(seconds_left)
        self._live.update(self._task, description=printable(activity), completed=done, left=left)

    def begin(self, activity: str) -> Callable[[float], None]:
        """Show one job. The function that comes back takes the share done."""
        began = time.monotonic()
        self.show(activity, 0)
        return lambda done: self.show(activity, done, _projected(time.monotonic() - began, done))


class StudyProgress:
    """Turns the server's snapshots into the display's lines."""

    def __init__(self, display: Display, work: Mapping[str, int]) -> None:
        self._display = display
        self._work = work
        self._dashboard: str | None = None
        self._rounds_shown = 0
        self._step: tuple[int, str] | None = None
        self._step_began = 0.0
        self._done: dict[str, float] = {}

    def __call__(self, snapshot: Snapshot) -> None:
        if snapshot["dashboard"] and not self._dashboard:
            self._dashboard = snapshot["dashboard"]
            self._display.say(f"Dashboard: {self._dashboard}")
        study = snapshot["studies"][-1]
        for record in study["history"][self._rounds_shown :]:
            self._display.say(_round_line(record, study))
        self._rounds_shown = len(study["history"])
        if self._step != (study["round"], study["step"]):
            self._step, self._step_began = (study["round"], study["step"]), time.monotonic()
            self._done.clear()
        for site in snapshot["sites"]:
            if site["name"] in self._work and site["progress"] is not None:
                self._done[site["name"]] = site["progress"]
            elif site["name"] in self._done:
                self._done[site["name"]] = 1
        done = sum(self._work[site] * share for site, share in self._done.items())
        self._show_step(study, done / sum(self._work.values()))

    def _show_step(self, study: StudySnapshot, done: float) -> None:
        activity = _STEPS.get(study["step"], study["step"].replace("_", " "))
        spent = time.monotonic() - self._step_began
        if not 1 <= study["round"] <= study["rounds"]:
            self._display.show(activity.capitalize(), done, _projected(spent, done))
            return
        share = done if study["step"] == "update" else float(study["step"] == "validation")
        pace = _pace(study["history"]) or (spent / share if 0.05 < share < 1 else None)
        rounds_left = study["rounds"] - study["round"] + 1 - share
        self._display.show(
            f"Round {study['round']} of {study['rounds']}: {activity}",
            1 - rounds_left / study["rounds"],
            None if pace is None else pace * rounds_left,
        )


def eta(seconds: float) -> str:
    return f"ETA {timedelta(seconds=round(seconds))}"


def _projected(spent: float, done: float) -> float | None:
    return spent * (1 - done) / done if done > 0.05 else None


def _pace(history: list[RoundSnapshot]) -> float | None:
    """Seconds a round, from the latest ones: rounds slow down when more layers thaw."""
    recent = [record["seconds"] for record in history[-_RECENT_ROUNDS:] if record["round"]]
    return fmean(recent) if recent else None


def _round_line(record: RoundSnapshot, study: StudySnapshot) -> str:
    number, rounds = record["round"], study["rounds"]
    cells = [f"Round {number:>{len(str(rounds))}}/{rounds}", f"{record['seconds']:5.1f} s"]
    if record["skipped"]:
        cells.append(f"skipped: {record['skipped']}")
    noised = "" if study["epsilon"] is None else " (noised)"
    cells += [
        f"{label} {value:.3f}{noised}"
        for name, label in (("loss", "validation loss"), ("accuracy", "accuracy"), ("f1", "F1"))
        if (value := record["metrics"].get(name)) is not None
    ]
    if number < rounds and (pace := _pace([r for r in study["history"] if r["round"] <= number])):
        cells.append(eta(pace * (rounds - number)))
    return "  ".join(cells)
