"""A study while it runs: what all of its steps share."""

import logging
from dataclasses import dataclass, field

from fed_server.sites import Sites
from fed_server.store import StudyStore

log = logging.getLogger(__name__)


class Cancelled(Exception):
    pass


@dataclass
class Activity:
    """What `status` shows of the study in hand."""

    study: int | None = None
    state: str = "waiting"
    reason: str = ""
    round: int = 0
    step: str = ""

    def now(self, state: str, reason: str = "") -> None:
        if reason and (state, reason) != (self.state, self.reason):
            level = logging.WARNING if state == "paused" else logging.INFO
            log.log(level, "The study is %s: %s.", state, reason)
        elif state == "running" and self.state == "paused":
            log.info("The study goes on.")
        self.state, self.reason = state, reason


@dataclass
class Conduct:
    store: StudyStore
    sites: Sites
    patience: float
    """How long a site may make no progress, or keep the start waiting, before it is left out."""
    activity: Activity
    roster: dict[str, bytes] = field(default_factory=dict)

    def wait(self) -> None:
        self.sites.wait()
        self.check_open()

    def check_open(self) -> None:
        if not self.store.is_open():
            raise Cancelled
