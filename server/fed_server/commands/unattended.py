"""The commands with which scripts and containers stand in for a coordinator. Each can run again."""

import time
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer

from fed_common.errors import FedwardError
from fed_common.files import require_writable, write_whole
from fed_common.running import LiveNote
from fed_server.commands.options import DEFAULT_STATE, STATE
from fed_server.status import read_snapshot

_POLL_SECONDS = 1.0
_OVER = ("finished", "cancelled", "failed")


def deliver(
    sites: Annotated[list[str], typer.Argument(help="The sites' names.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Holds a folder for each site.")],
    state: STATE = DEFAULT_STATE,
) -> None:
    """Write each site's invite to DIR/NAME/invite, unless it has enrolled or been revoked.

    Example: fed-server deliver uto swa ktt --out invites
    """
    from fed_common.wire.names import site_name
    from fed_server.invites import invite

    settled = {site["name"] for site in read_snapshot(state)["sites"] if site["state"] != "invited"}
    waiting = [name for name in map(site_name, sites) if name not in settled]
    for site, code in invite(state, waiting).items():
        (out / site).mkdir(parents=True, exist_ok=True)
        write_whole(out / site / "invite", f"{code}\n".encode())
        print(f"Wrote {out / site / 'invite'}")


def collect(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Gets a folder for each study.")],
    state: STATE = DEFAULT_STATE,
) -> None:
    """Export each study as it finishes, until the queue is empty. Fails if the last study did.

    Example: fed-server collect --out results
    """
    out.mkdir(parents=True, exist_ok=True)
    require_writable(
        out, "Run this as its owner. With Docker Compose, set FEDWARD_USER to your UID:GID."
    )
    saved: set[int] = set()
    while True:
        studies = read_snapshot(state)["studies"]
        for number in sorted({s["number"] for s in studies if s["state"] == "finished"} - saved):
            print(f"The report of study {number} is {_export(state, number, out)}", flush=True)
            saved.add(number)
        if studies and all(study["state"] in _OVER for study in studies):
            break
        time.sleep(_POLL_SECONDS)
    if (last := studies[-1])["state"] != "finished":
        raise FedwardError(
            f"Study {last['number']} ended as {last['state']}. {last['reason']}".strip(),
            "`fed-server report` shows how far it came.",
        )


def _export(state: Path, number: int, out: Path) -> Path:
    from fed_common.report.run_folder import write_run
    from fed_server.export import read_outcome

    outcome, model = read_outcome(state, number)
    # Numbers start again with a new state folder, and its studies must not replace earlier ones.
    folder = out / f"{datetime.fromtimestamp(outcome.started, UTC):%Y%m%d-%H%M%S}-study-{number}"
    if not (folder / "summary.json").exists():
        write_run(outcome, model, folder)
    return folder / "report.html"


def health(state: STATE = DEFAULT_STATE) -> None:
    """Exit with 0 if the server is listening for sites, and with 1 if not.

    Example: fed-server health
    """
    if LiveNote(state).read() is None:
        raise FedwardError(f"No server is running on {state}.", "Start it, or read its log.")
    print("The server is listening.")
