"""The end of a study at a site: keep the final model, and drop the working copies."""

import logging
import shutil
import sqlite3

from fed_client import ledger
from fed_client.gate import require_policy
from fed_client.refusal import Refuse
from fed_client.releases import forget_values
from fed_client.state import final_model, study_folder
from fed_common.database import Database
from fed_common.files import private_folder, replacing_path
from fed_common.models.file import read_model
from fed_common.study.schema import Study
from fed_common.wire.codes import SiteCode
from fed_common.wire.frames import PeerError
from fed_common.wire.link import Link
from fed_common.wire.messages import Ended

log = logging.getLogger(__name__)

MAX_MODEL_BYTES = 8 * 2**30


def close_study(state: Database, link: Link, ended: Ended) -> None:
    row = state.row("SELECT * FROM studies WHERE run = ? AND ended ISNULL", ended.run)
    if row is None or link.unread > MAX_MODEL_BYTES:
        raise PeerError("the end of an unknown study, or a model past the limit")
    if link.unread and not ledger.is_charged(state, row["number"]):
        raise PeerError("a model for a study that this site never joined")
    number, folder = row["number"], study_folder(state, row["number"])
    absence = _absence(state, row) if ended.state == "finished" else None
    outcome = f"closed (this site: {absence})" if absence else ended.state
    log.info("Study %d, %s, is %s.", number, row["name"], outcome)
    if link.unread:
        private_folder(folder)
        with replacing_path(final_model(state, number)) as draft:
            with draft.open("wb") as file:
                file.writelines(link.chunks())
            if read_model(draft).study != Study.model_validate_json(row["text"]):
                raise PeerError("the model of another study")
        log.info("Its model is %s", final_model(state, number))
    with state.transaction():
        state.run("UPDATE studies SET ended = ? WHERE number = ?", absence or ended.state, number)
        forget_values(state, number, 0, 2**62)
        if absence:
            state.audit("closed", study=number, state=absence)
        else:
            state.audit(ended.state, study=number)
    shutil.rmtree(folder / "learner", ignore_errors=True)
    for copy in folder.glob("manifest/*.bin"):  # The list of records stays, as evidence.
        copy.unlink()


def _absence(state: Database, row: sqlite3.Row) -> str | None:
    """Why the others finished the study without this site, if they did."""
    if row["answer"] in ("declined", "withdrawn"):
        return str(row["answer"])
    if ledger.is_charged(state, row["number"]):
        return None
    try:
        require_policy(state, row["number"], Study.model_validate_json(row["text"]))
    except Refuse as refusal:
        if refusal.code != SiteCode.BAD_POLICY:
            return "declined"
    return "missed"
