"""The commands that queue studies, cancel them and save their results."""

from pathlib import Path
from typing import Annotated

import typer

from fed_common.command import SET, STUDY
from fed_common.logs import printable
from fed_common.running import is_running
from fed_common.study.naming import named
from fed_server.commands.options import DEFAULT_STATE, NUMBER, STATE
from fed_server.state import open_state

OUT = Annotated[Path, typer.Option(metavar="DIR", help="The folder to write.")]


def submit(
    study: STUDY,
    settings: SET = None,
    state: STATE = DEFAULT_STATE,
) -> None:
    """Add a study to the queue. Each site must approve it.

    Example: fed-server submit my-study.yaml --set rounds=10
    """
    from fed_common.study.load import load_study
    from fed_server import submission

    loaded = load_study(study, settings or ())
    with open_state(state) as saved:
        number = submission.reserve(saved, loaded)
        submission.prepare(saved, number, loaded)
        digest = submission.find_study(saved, number)["digest"]
    print(printable(f"Queued as study {number}. Sites know it as {named(loaded.name, digest)}."))
    print("They consent with `fed-client approve`.")
    if not is_running(state):
        print("The server is not running. The study waits until you start it.")


def cancel(study: NUMBER = None, state: STATE = DEFAULT_STATE) -> None:
    """End a study for good: by default, the one in hand. Sites stop within seconds.

    Example: fed-server cancel 2
    """
    from fed_server import submission

    with open_state(state) as saved:
        print(f"Cancelled study {submission.cancel(saved, study)}.")


def export(out: OUT, study: NUMBER = None, state: STATE = DEFAULT_STATE) -> None:
    """Save a finished study's model, report and figures: by default, the last one's.

    Example: fed-server export --out run
    """
    _write(state, study, out, finished=True)


def report(study: NUMBER = None, out: OUT = Path("report"), state: STATE = DEFAULT_STATE) -> None:
    """Write the report of a study as it stands, finished or not.

    Example: fed-server report --out so-far
    """
    _write(state, study, out, finished=False)


def _write(state: Path, study: int | None, out: Path, finished: bool) -> None:
    from fed_common.report.run_folder import write_run
    from fed_server.export import read_outcome

    outcome, model = read_outcome(state, study, finished=finished)
    write_run(outcome, model, out)
    print(f"Wrote {out / 'report.html'}")
