"""Putting a study in the queue, and taking it out."""

import multiprocessing
import secrets
import shutil
import sqlite3
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from fed_common.database import Database
from fed_common.errors import FedwardError
from fed_common.files import private_folder
from fed_common.running import is_running
from fed_common.study.schema import Study, digest_of
from fed_common.wire.frames import SERVER_LIMIT
from fed_server.state import initial_model, next_study, study_folder


def reserve(state: Database, study: Study, synthetic: bool = False) -> int:
    """Give the study its place in the queue. It does not run until `prepare` has finished."""
    text = study.model_dump_json()
    if len(text.encode()) > SERVER_LIMIT // 2:
        raise FedwardError("The study is larger than 1 MiB.", "Declare fewer features.")
    with state.transaction():
        state.run("DELETE FROM studies WHERE state = 'preparing' AND digest = ?", digest_of(text))
        number: int = state.value(
            "INSERT INTO studies (run, name, text, digest, rounds, epsilon, synthetic, state) "
            "VALUES (?, ?, ?, ?, ?, ?, ?, 'preparing') RETURNING number",
            *(secrets.token_hex(16), study.name, text, digest_of(text)),
            *(study.rounds if study.goal == "train" else 0, study.privacy.epsilon, synthetic),
        )
    return number


def prepare(state: Database, number: int, study: Study) -> None:
    """Fetch the starting weights now, so that the coordinator hears at once if that fails."""
    private_folder(state.folder / "studies")
    folder = private_folder(study_folder(state, number))
    try:
        if "torch" in sys.modules:
            _write_initial_model(study, initial_model(state, number))
        else:  # In a process of its own, which takes torch's memory with it when it ends.
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as builder:
                builder.submit(_write_initial_model, study, initial_model(state, number)).result()
        with state.transaction():
            if not state.run(
                "UPDATE studies SET state = 'queued' WHERE number = ? AND state = 'preparing' "
                "RETURNING 1",
                number,
            ):
                shutil.rmtree(folder, ignore_errors=True)  # It was cancelled meanwhile.
                return
            digest = digest_of(study.model_dump_json())
            state.audit("submitted", study=number, name=study.name, digest=digest)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        state.run("DELETE FROM studies WHERE number = ?", number)
        raise


def _write_initial_model(study: Study, path: Path) -> None:
    from fed_common.models.initial import write_initial_model

    write_initial_model(study, path)


def was_submitted(state: Database, study: Study) -> bool:
    digest = digest_of(study.model_dump_json())
    return bool(
        state.row("SELECT 1 FROM studies WHERE state != 'preparing' AND digest = ?", digest)
    )


def cancel(state: Database, number: int | None) -> int:
    """End the study of that number, or else the first in the queue, and return its number."""
    number = number or state.value("SELECT min(number) FROM studies WHERE ended ISNULL")
    if number is None:
        raise FedwardError("No study is queued or running.", "There is nothing to cancel.")
    row, in_hand = find_study(state, number), next_study(state)
    if not end_study(state, number, "cancelled"):
        raise FedwardError(
            f"Study {number} is already {find_study(state, number)['state']}.",
            "There is nothing to cancel.",
        )
    in_use = in_hand and in_hand["number"] == number and is_running(state.folder)
    if not in_use and row["state"] != "preparing":  # Or else whoever has the files removes them.
        shutil.rmtree(study_folder(state, number), ignore_errors=True)
    return number


def find_study(state: Database, number: int) -> sqlite3.Row:
    row = state.row("SELECT * FROM studies WHERE number = ?", number)
    if row is None:
        raise FedwardError(f"There is no study {number}.", "`fed-server status` lists the studies.")
    return row


def end_study(state: Database, number: int, how: str, reason: str = "") -> bool:
    """Close a study for good. False if it was already over."""
    with state.transaction():
        ended = state.run(
            "UPDATE studies SET state = ?, reason = ?, ended = ? "
            "WHERE number = ? AND ended ISNULL RETURNING 1",
            *(how, reason, time.time(), number),
        )
        if ended:
            state.audit(how, study=number)
    return bool(ended)
