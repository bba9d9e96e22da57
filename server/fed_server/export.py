"""A study's results, read from the state folder."""

import time
from pathlib import Path

from fed_common.errors import FedwardError
from fed_common.outcome import Outcome
from fed_server.state import final_model, open_state
from fed_server.store import StudyStore
from fed_server.submission import find_study


def read_outcome(
    folder: Path, number: int | None = None, *, finished: bool = True
) -> tuple[Outcome, Path | None]:
    """The study of that number, or else the last one, and its model file if it has one."""
    with open_state(folder) as state:
        asked = None if number is None else find_study(state, number)
        row = state.row(
            "SELECT * FROM studies WHERE (state = 'finished' OR NOT ? AND started NOTNULL) "
            "AND number = coalesce(?, number) ORDER BY number DESC",
            *(finished, number),
        )
        if row is None:
            stage = "finished" if finished else "started"
            cause = f"No study has {stage}."
            if asked:
                over = f": it ended as {asked['state']}" if asked["ended"] else ""
                cause = f"Study {number} has not {stage}{over}."
            hint = "`fed-server status` shows how far each study is."
            if finished:
                hint += " `fed-server report` writes the results so far."
            raise FedwardError(cause, hint)
        store = StudyStore(state, row)
        study = store.study
        best = row["best_round"] if study.goal == "train" else None
        outcome = Outcome(
            study=study,
            digest=store.digest,
            started=row["started"],
            seconds=(row["ended"] or time.time()) - row["started"],
            roster_fingerprint=row["fingerprint"],
            rounds=store.rounds(),
            statistics=store.sheet(0, "statistics"),
            best_round=best,
            validation=store.sheet(best, "validation"),
            test=store.sheet(study.test_round, "external_test" if study.test_site else "test"),
            synthetic=bool(row["synthetic"]),
        )
        model = final_model(state, store.number)
        return outcome, model if row["state"] == "finished" and model.exists() else None
