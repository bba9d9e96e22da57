"""The shape of `status --json`, which the dashboard and the lab also read."""

from typing import Literal, TypedDict

StudyState = Literal["queued", "waiting", "running", "paused", "finished", "cancelled", "failed"]


class RoundSnapshot(TypedDict):
    round: int
    seconds: float
    sites: list[str]
    skipped: str | None
    metrics: dict[str, float | None]


class StudySnapshot(TypedDict):
    number: int
    name: str
    digest: str
    state: StudyState
    reason: str
    """Why it waits, is paused or failed."""
    step: str
    """The quantity that is being summed."""
    round: int
    rounds: int
    best_round: int | None
    epsilon: float | None
    history: list[RoundSnapshot]


class SiteSnapshot(TypedDict):
    name: str
    state: str
    """invited, offline, connected, preparing, awaiting, ready, working, late, declined,
    paused, withdrawn, failed or revoked."""
    reason: str
    progress: float | None


class Snapshot(TypedDict):
    running: bool
    address: str
    dashboard: str | None
    roster_fingerprint: str
    studies: list[StudySnapshot]
    sites: list[SiteSnapshot]
