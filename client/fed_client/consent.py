"""Where a site stands on the study that is on offer: approval, policy, data, ledger, roster."""

import logging
import sqlite3
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from pydantic import ValidationError

from fed_client import ledger
from fed_client.gate import Gate, require_policy
from fed_client.inputs import Inputs
from fed_client.peers import accept_roster
from fed_client.policy import read_policy
from fed_client.refusal import Refuse, code_for
from fed_client.state import study_folder
from fed_client.worker import Job, Worker
from fed_common.database import Database
from fed_common.errors import FedwardError
from fed_common.files import private_folder
from fed_common.progress import Progress
from fed_common.study.exchange import Learner
from fed_common.study.schema import Study, digest_of
from fed_common.wire.codes import SiteCode
from fed_common.wire.messages import Offer, SiteState

log = logging.getLogger(__name__)

OpenLearner = Callable[[Study, Path], Learner]
"""Makes the learner for a study, given the study's folder at this site."""

_DISK_RETRY_SECONDS = 3.0
_UNANSWERED_KEPT = 50  # So that offers alone cannot fill the disk.
_STATE_AFTER: dict[SiteCode, SiteState] = {
    SiteCode.NEEDS_APPROVAL: "awaiting",
    SiteCode.NEW_PEER_KEY: "awaiting",
    **dict.fromkeys(
        (SiteCode.DATA_UNFIT, SiteCode.BAD_POLICY, SiteCode.DISK_FULL, SiteCode.FAULT), "failed"
    ),
}


@dataclass
class Part:
    """A study that the site has consented to, and whose roster it has accepted."""

    run: str
    number: int
    digest: str
    study: Study
    roster: Mapping[str, bytes]
    learner: Learner
    gate: Gate
    inputs: Inputs = field(default_factory=Inputs)


class Consent:
    def __init__(
        self, state: Database, own_key: bytes, worker: Worker, open_learner: OpenLearner | None
    ) -> None:
        self._state, self._own_key, self._worker = state, own_key, worker
        self._open_learner = open_learner
        self.part: Part | None = None
        self._preparing: Job[Learner] | None = None
        self._prepared_at = 0.0
        self.run: str | None = None
        self._logged = ""

    def consider(self, offer: Offer | None) -> tuple[SiteState, SiteCode | None]:
        if offer is None:  # A server that has just restarted offers nothing for a moment.
            return "paused" if self._state.setting("paused") else "connected", None
        if offer.run != self.run:
            self.put_aside()
            self.run = offer.run
        try:
            state = self._advance(offer)
        except (Refuse, OSError, sqlite3.Error) as error:
            code = code_for(error)
            if str(error) != self._logged:
                log.warning("This site is not in the study on offer: %s", error)
            self._logged = str(error)
            return _STATE_AFTER.get(code, "declined"), code
        self._logged = ""
        return state, None

    def put_aside(self) -> None:
        """Stop work on the study, and let go of its model and records."""
        self._worker.stop(0)
        self._worker.job = self.part = self._preparing = None

    def _advance(self, offer: Offer) -> SiteState:
        state = self._state
        study = _parsed(offer.study)
        row = self._row_for(offer, study)
        number = row["number"]
        if row["answer"] == "withdrawn":
            self.put_aside()
            return "withdrawn"
        if row["answer"] == "declined" or row["ended"]:
            raise Refuse(SiteCode.NOT_TAKING_PART if row["ended"] else SiteCode.DECLINED)
        require_policy(state, number, study)
        if row["answer"] is None:
            self._approve_if_agreed(row)
            return self._advance(offer)
        if state.setting("paused"):
            return "paused"
        learner = self._learner(row, study)
        if learner is None:
            return "preparing"
        if not ledger.is_charged(state, number):
            ledger.charge(state, number, study, read_policy(state.folder))
            log.info("Consented to study %d, %s.", number, study.name)
        if offer.roster is None:
            return "consented"
        if study.sites and not offer.roster.keys() <= {*study.sites, study.test_site}:
            raise Refuse(
                SiteCode.STUDY_CHANGED, "the roster has sites that the study does not name"
            )
        accept_roster(state, number, offer.roster, self._own_key)
        if self.part is None:
            gate = Gate(state, number, study, learner.layout)
            self.part = Part(offer.run, number, row["digest"], study, offer.roster, learner, gate)
        return "late" if self._worker.is_stuck() else "ready"

    def _row_for(self, offer: Offer, study: Study) -> sqlite3.Row:
        row = self._state.row("SELECT * FROM studies WHERE run = ?", offer.run)
        if row is None:
            (row,) = self._state.run(
                "INSERT INTO studies (run, name, text, digest) VALUES (?, ?, ?, ?) RETURNING *",
                *(offer.run, study.name, offer.study, digest_of(offer.study)),
            )
            oldest = row["number"] - _UNANSWERED_KEPT
            self._state.run("DELETE FROM studies WHERE answer ISNULL AND number <= ?", oldest)
        if row["text"] != offer.study:
            raise Refuse(SiteCode.STUDY_CHANGED)
        return row

    def _approve_if_agreed(self, row: sqlite3.Row) -> None:
        """The invite's approval serves once: the same study, submitted again, needs a new one."""
        state = self._state
        invited = row["digest"] == state.setting("invited to")
        if not invited and read_policy(state.folder).approve != "always":
            raise Refuse(SiteCode.NEEDS_APPROVAL, f"study {row['number']}, {row['name']}")
        with state.transaction():
            state.run(
                "UPDATE studies SET answer = 'approved' WHERE number = ? AND answer ISNULL",
                row["number"],
            )
            if invited:
                state.remember("invited to", None)
            state.audit("approved", study=row["number"], by="invite" if invited else "policy")

    def _learner(self, row: sqlite3.Row, study: Study) -> Learner | None:
        """None while the data is being read."""
        job, key = self._preparing, (row["run"], row["approvals"])
        error = job.future.exception() if job and job.future.done() else None
        again = error and code_for(error) == SiteCode.DISK_FULL
        if again and time.monotonic() > self._prepared_at + _DISK_RETRY_SECONDS:
            job = None
        if job is None or (error and job.key != key):
            private_folder(self._state.folder / "studies")
            folder = private_folder(study_folder(self._state, row["number"]))
            data = row["data"] or self._state.setting("data")
            log.info("Reading this site's data for study %d, %s.", row["number"], study.name)
            job = self._worker.start(
                key, lambda progress: self._open(study, data, folder, progress)
            )
            self._preparing, self._prepared_at = job, time.monotonic()
        if not job.ends_within(0.05):
            return None
        error = job.future.exception()
        if isinstance(error, FedwardError):
            again_hint = "Then run `fed-client approve`, or restart, to check again."
            raise Refuse(SiteCode.DATA_UNFIT, f"\n{error}\n{again_hint}")
        if error:
            raise Refuse(code_for(error), repr(error))
        return job.future.result()

    def _open(self, study: Study, data: str | None, folder: Path, progress: Progress) -> Learner:
        if self._open_learner:
            return self._open_learner(study, folder)
        from fed_client.preparation import learner_from_files  # It brings torch with it.

        return learner_from_files(study, data, folder, progress)


@lru_cache(maxsize=1)
def _parsed(text: str) -> Study:
    try:
        study = Study.model_validate_json(text)
    except ValidationError as error:
        fault = error.errors()[0]
        raise Refuse(SiteCode.BAD_STUDY, f"{fault['loc']}: {fault['msg']}") from None
    if study.model.weights is not None:
        raise Refuse(SiteCode.BAD_STUDY, "it names a file")
    return study
