"""What one study has on disk: survivor sets, finished sums, rounds and checkpoints."""

import errno
import json
import os
import sqlite3
import time
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.numpy import load, save, save_file

from fed_common.arrays import Float32
from fed_common.database import Database
from fed_common.files import replacing_path
from fed_common.outcome import RoundRecord, Sheet
from fed_common.study.exchange import Summed
from fed_common.study.plan import noise_of
from fed_common.study.schema import Study
from fed_common.wire.identity import fingerprint
from fed_server.state import FORMAT, study_folder

_KEPT_SUMS = ("statistics", "test", "external_test")
_SUM, _SITE, _STATE = "sum", "site/", "strategy/"


class StudyStore:
    def __init__(self, state: Database, row: sqlite3.Row) -> None:
        self.state = state
        self.number: int = row["number"]
        self.run: str = row["run"]
        self.text: str = row["text"]
        self.digest: str = row["digest"]
        self.study = Study.model_validate_json(self.text)
        self._folder = study_folder(state, self.number)

    def is_open(self) -> bool:
        now = self.state.value("SELECT state FROM studies WHERE number = ?", self.number)
        return now in ("queued", "started")

    def roster(self) -> dict[str, bytes] | None:
        text = self.state.value("SELECT roster FROM studies WHERE number = ?", self.number)
        return text and {site: bytes.fromhex(key) for site, key in json.loads(text).items()}

    def start(self, roster: Mapping[str, bytes], members: Iterable[str]) -> None:
        with self.state.transaction():
            self.state.run(
                "UPDATE studies SET state = 'started', roster = ?, fingerprint = ?, started = ? "
                "WHERE number = ? AND state = 'queued'",
                json.dumps({site: key.hex() for site, key in roster.items()}),
                *(fingerprint(roster), time.time(), self.number),
            )
            self._add_members(members)
            self.state.audit("started", study=self.number, roster=sorted(roster))

    def members(self) -> list[str]:
        """The sites that consented by the start, or have been in a sum since."""
        return [
            row[0]
            for row in self.state.run("SELECT site FROM members WHERE study = ?", self.number)
        ]

    def _add_members(self, sites: Iterable[str]) -> None:
        for site in sites:
            self.state.run("INSERT OR IGNORE INTO members VALUES (?, ?)", self.number, site)

    def survivors(self, round_: int, step: str) -> list[str] | None:
        row = self._sum(round_, step)
        return json.loads(row["sites"]) if row else None

    def save_survivors(self, round_: int, step: str, sites: list[str]) -> None:
        with self.state.transaction():
            self.state.run(
                "INSERT OR IGNORE INTO sums VALUES (?, ?, ?, ?, NULL)",
                *(self.number, round_, step, json.dumps(sites)),
            )
            self._add_members(sites)

    def result(self, round_: int, step: str) -> Summed | None:
        row = self._sum(round_, step)
        if row is None or row["result"] is None:
            return None
        arrays = load(row["result"])
        sites = tuple(json.loads(row["sites"]))
        by_site = {site: arrays[_SITE + site] for site in sites if _SITE + site in arrays}
        return Summed(arrays[_SUM], sites, by_site=by_site)

    def save_result(self, round_: int, step: str, summed: Summed) -> None:
        arrays = {_SITE + site: values for site, values in summed.by_site.items()}
        self.state.run(
            "UPDATE sums SET result = ? WHERE study = ? AND round = ? AND step = ?",
            *(save({_SUM: summed.values, **arrays}), self.number, round_, step),
        )

    def sheet(self, round_: int | None, quantity: str) -> Sheet | None:
        summed = None if round_ is None else self.result(round_, quantity)
        if summed is None:
            return None
        noise = noise_of(self.study, quantity)
        return Sheet(summed.values, summed.sites, noise, dict(summed.by_site))

    def _sum(self, round_: int, step: str) -> sqlite3.Row | None:
        return self.state.row(
            "SELECT * FROM sums WHERE study = ? AND round = ? AND step = ?",
            self.number,
            round_,
            step,
        )

    def rounds(self) -> list[RoundRecord]:
        rows = self.state.run(
            "SELECT record FROM rounds WHERE study = ? ORDER BY round", self.number
        )
        return [RoundRecord(**json.loads(row[0])) for row in rows]

    def save_checkpoint(
        self, record: RoundRecord, model: Float32, strategy: Mapping[str, Float32]
    ) -> None:
        metadata = {"format": str(FORMAT), "record": json.dumps(asdict(record))}
        arrays = {"model": model, **{_STATE + name: values for name, values in strategy.items()}}
        with replacing_path(self._checkpoint(record.round)) as draft:
            try:
                save_file(arrays, draft, metadata)
            except SafetensorError as error:
                if os.strerror(errno.ENOSPC) in str(error):
                    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)) from None
                raise

    def stepped(self, round_: int) -> RoundRecord | None:
        """The record of a round whose model is on disk, committed or not."""
        if not self._checkpoint(round_).exists():
            return None
        with safe_open(self._checkpoint(round_), "numpy") as file:
            return RoundRecord(**json.loads(file.metadata()["record"]))

    def checkpoint(self, round_: int) -> tuple[Float32, dict[str, Float32]]:
        with safe_open(self._checkpoint(round_), "numpy") as file:
            arrays = {name.removeprefix(_STATE): file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        return arrays.pop("model"), arrays

    def commit(self, record: RoundRecord, best: int | None, keep: set[int]) -> None:
        """Make a round final. Its checkpoint must already be saved."""
        with self.state.transaction():
            self.state.run(
                "INSERT INTO rounds VALUES (?, ?, ?)",
                *(self.number, record.round, json.dumps(asdict(record))),
            )
            self.state.run("UPDATE studies SET best_round = ? WHERE number = ?", best, self.number)
            self._prune_sums(keep)
        for path in set(self._folder.glob("round-*")) - set(map(self._checkpoint, keep)):
            path.unlink()

    def _prune_sums(self, keep: set[int]) -> None:
        self.state.run(
            "DELETE FROM sums WHERE study = ? AND step NOT IN (SELECT value FROM json_each(?)) "
            "AND NOT (step = 'validation' AND round IN (SELECT value FROM json_each(?)))",
            *(self.number, json.dumps(_KEPT_SUMS), json.dumps(sorted(keep))),
        )

    def _checkpoint(self, round_: int) -> Path:
        return self._folder / f"round-{round_}.safetensors"
