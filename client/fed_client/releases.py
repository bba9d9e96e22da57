"""What a site has given and signed. A retry gets the same values and the same sites, or none."""

import json
import secrets
import sqlite3
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.typing import NDArray

from fed_client.refusal import Refuse
from fed_common.arrays import Float64
from fed_common.database import Database
from fed_common.secure_sum.fixed_point import OutOfRange, Wide, bounds_of
from fed_common.secure_sum.terms import UnsafeSum, inputs_digest
from fed_common.study.exchange import Contribution
from fed_common.study.quantities import QUANTITIES, Quantity
from fed_common.wire.codes import SiteCode
from fed_common.wire.identity import digest
from fed_common.wire.messages import Task

FOR_THE_REPORT = ("statistics", "validation", "test", "external_test")
"""These stay on disk after their round, for the site's own page."""


@dataclass(frozen=True)
class Release:
    """Values that have passed the gate's checks, and are the only ones for their task."""

    task: Task
    quantity: Quantity
    contribution: Contribution
    digest: bytes
    bounds: Float64 | None


class Releases:
    def __init__(self, state: Database, number: int, noised: bool) -> None:
        self._state, self._number, self._noised = state, number, noised
        self._held: dict[tuple[int, str], Release] = {}
        self._round = -1
        state.run(
            "INSERT OR IGNORE INTO settings VALUES ('digest key', ?)", secrets.token_bytes(32)
        )
        self._digest_key: bytes = state.setting("digest key")

    def recall(self, task: Task, wanted: Quantity) -> Release | None:
        """The values that this task was answered with before. None if they must be computed."""
        row = self._row(task.round, task.quantity)
        if row and row["inputs"] != inputs_digest(task):
            raise Refuse(SiteCode.VALUES_LOST, "it gave them for another model")
        held = self._held.get((task.round, task.quantity))
        if held and inputs_digest(held.task) == inputs_digest(task):
            return held
        if row and row["saved"] is not None:
            return self._checked(task, wanted, _unpacked(row))
        if row and self._noised:
            raise Refuse(SiteCode.VALUES_LOST, "noise is never drawn twice")
        return None

    def earlier(self, round_: int, name: str) -> Contribution | None:
        if held := self._held.get((round_, name)):
            return held.contribution
        row = self._row(round_, name)
        if row is None or row["saved"] is None:
            return None
        return _unpacked(row)

    def release(self, task: Task, wanted: Quantity, compute: Callable[[], Contribution]) -> Release:
        """Compute the task's values, and save them unless they can be computed again."""
        if before := self.recall(task, wanted):  # A job that was called off may have finished.
            return before
        if task.round > self._round:
            forget_values(self._state, self._number, self._round, task.round)
            self._round, self._held = task.round, {}
        if wanted.name == "distance" and self.earlier(task.round, "update") is None:
            raise Refuse(SiteCode.VALUES_LOST, "the round's update is gone")
        try:
            release = self._checked(task, wanted, compute())
        except OutOfRange:
            if self._noised:  # The refusal says something of this draw, so the draw is spent.
                self._insert(task, b"", 0, None)
            raise
        row = self._row(task.round, task.quantity)
        if row and row["digest"] != release.digest:
            raise Refuse(SiteCode.VALUES_LOST, "they came out differently the second time")
        if self._noised or not wanted.averaged:
            self.record(release, _packed(release.contribution.values, wanted))
        self._held[task.round, task.quantity] = release
        return release

    def _checked(self, task: Task, wanted: Quantity, given: Contribution) -> Release:
        values = np.ascontiguousarray(given.values, _dtype(wanted))
        if values.shape != (wanted.size,):
            raise ValueError(f"{wanted.name} has shape {values.shape}, not ({wanted.size},)")
        bounds = None
        if wanted.averaged:
            bounds = bounds_of(values, given.weight, wanted.segments)
        else:
            Wide(wanted.size, wanted.fraction_bits).check(values)
        own = Contribution(values, given.weight)
        return Release(task, wanted, own, _digest(self._digest_key, own), bounds)

    def signed(self, round_: int, step: str) -> list[str] | None:
        saved = self._state.value(
            "SELECT survivors FROM signed WHERE study = ? AND round = ? AND step = ?",
            *(self._number, round_, step),
        )
        return json.loads(saved) if saved else None

    def save_signed(self, round_: int, step: str, survivors: list[str]) -> None:
        self._state.run(
            "INSERT OR IGNORE INTO signed VALUES (?, ?, ?, ?)",
            *(self._number, round_, step, json.dumps(survivors)),
        )

    def last_included(self, task: Task) -> int:
        """The server's word, if it names an earlier update that really passed the gate."""
        claimed = task.last_included
        return claimed if claimed < task.round and self._row(claimed, "update") else 0

    def record(self, release: Release, saved: bytes | None = None) -> None:
        self._insert(release.task, release.digest, release.contribution.weight, saved)

    def keep_scale(self, task: Task, scale: list[int]) -> None:
        """One set of sites, summed at several scales, would show each site's rounding."""
        wanted = digest("scale", scale)
        kept = self._state.value(
            "UPDATE releases SET scale = coalesce(scale, ?) "
            "WHERE study = ? AND round = ? AND quantity = ? RETURNING scale",
            *(wanted, self._number, task.round, task.quantity),
        )
        if kept != wanted:
            raise UnsafeSum("a second scale for the same values")

    def _insert(self, task: Task, values: bytes, weight: float, saved: bytes | None) -> None:
        self._state.run(
            "INSERT OR IGNORE INTO releases VALUES (?, ?, ?, ?, ?, ?, NULL, ?)",
            *(self._number, task.round, task.quantity, inputs_digest(task), values, weight, saved),
        )

    def _row(self, round_: int, name: str) -> sqlite3.Row | None:
        return self._state.row(
            "SELECT * FROM releases WHERE study = ? AND round = ? AND quantity = ?",
            *(self._number, round_, name),
        )


def forget_values(state: Database, number: int, start: int, stop: int) -> None:
    """Drop the saved values of a range of rounds. Their digests stay, and bar any others."""
    state.run(
        "UPDATE releases SET saved = NULL WHERE study = ? AND round BETWEEN ? AND ? "
        "AND saved NOTNULL AND quantity NOT IN (SELECT value FROM json_each(?))",
        *(number, start, stop - 1, json.dumps(FOR_THE_REPORT)),
    )


def own_results(state: Database, number: int) -> list[tuple[int, str, Float64]]:
    rows = state.run("SELECT * FROM releases WHERE study = ? AND saved NOTNULL", number)
    return [
        (row["round"], row["quantity"], _unpacked(row).values)
        for row in rows
        if row["quantity"] in FOR_THE_REPORT
    ]


def _digest(key: bytes, own: Contribution) -> bytes:
    """Keyed, or a reader of the audit log could find small counts by trying them all.

    GMAC is ten times as fast as SHA-256. With one nonce its tags must stay secret, so only a hash
    of the tag is kept.
    """
    gmac = Cipher(algorithms.AES256(key), modes.GCM(bytes(12))).encryptor()
    gmac.authenticate_additional_data(own.values.data.cast("B"))
    gmac.finalize()
    return digest("values", gmac.tag, float(own.weight))


def _dtype(wanted: Quantity) -> str:
    return "<f4" if wanted.averaged else "<f8"


def _packed(values: NDArray[Any], wanted: Quantity) -> bytes:
    # Histograms are nearly all zeros; the rest would not shrink.
    return zlib.compress(values.data, 1) if wanted.scores else values.tobytes()


def _unpacked(row: sqlite3.Row) -> Contribution:
    wanted = QUANTITIES[row["quantity"]]
    saved = zlib.decompress(row["saved"]) if wanted.scores else row["saved"]
    return Contribution(np.frombuffer(saved, _dtype(wanted)).copy(), row["weight"])
