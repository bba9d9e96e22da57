"""The commands with which a site's staff say yes, no and not now."""

import sqlite3
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from fed_client import spending
from fed_client.commands.options import NUMBER, SITE, STATE
from fed_client.state import find_folder, find_study, open_state, open_studies, study_folder
from fed_common.database import Database
from fed_common.errors import FedwardError
from fed_common.logs import printable
from fed_common.running import is_running
from fed_common.study.naming import named

YES = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]


def _confirm(question: str) -> None:
    with suppress(typer.Abort):
        if typer.confirm(question):
            return
    raise FedwardError("Nothing was changed.", "To agree, answer y. In a script, add --yes.")


def approve(
    study: NUMBER = None,
    data: Annotated[
        Path | None, typer.Option(metavar="PATH", help="This study's data, if not the usual.")
    ] = None,
    yes: YES = False,
    site: SITE = None,
    state: STATE = None,
) -> None:
    """Read what a study would take from this site, and consent to it.

    Example: fed-client approve --data /chest-x-rays
    """
    from fed_client.gate import require_policy
    from fed_client.refusal import Refuse
    from fed_common.study.plan_page import plan_page
    from fed_common.study.schema import Study

    if data is not None and not data.exists():
        raise FedwardError(f"{data} does not exist.", "Point --data at a folder or table.")
    with open_state(find_folder(state, site)) as saved:
        row = _the_one_meant(saved, study)
        number, offered = row["number"], Study.model_validate_json(row["text"])
        print(printable(plan_page(offered)))
        try:
            require_policy(saved, number, offered)
        except Refuse as refusal:
            raise FedwardError(
                f"This site cannot join the study: {refusal}.",
                f"Ask the coordinator to change the study, or edit {saved.folder / 'policy.yaml'}.",
            ) from None
        if data is not None and (study_folder(saved, number) / "manifest").exists():
            raise FedwardError(
                "This study's records have already been listed, and cannot change.",
                "Leave out --data, or withdraw and wait for the next study.",
            )
        usual = row["data"] or saved.setting("data")
        print(printable(f"\nThis site would use the data in {data or usual or '(none is set)'}."))
        print(spending.in_words(spending.read_spending(saved)))
        if not yes:
            _confirm(printable(f"\nApprove study {number}, {named(row['name'], row['digest'])}?"))
        with saved.transaction():
            saved.run(
                "UPDATE studies SET answer = 'approved', approvals = approvals + 1, "
                "data = coalesce(?, data) WHERE number = ?",
                *(data and str(data.resolve()), number),
            )
            saved.audit("approved", study=number, by="staff")
        paused, running = saved.setting("paused"), is_running(saved.folder)
    print(f"Approved study {number}. The site checks its data, and then joins.")
    if paused:
        print("This site is paused. Go on with `fed-client resume`.")
    if not running:
        print("fed-client is not running. Nothing happens until you start it.")


def decline(study: NUMBER = None, site: SITE = None, state: STATE = None) -> None:
    """Say no to a study. The coordinator sees that this site declined.

    Example: fed-client decline
    """
    with open_state(find_folder(state, site)) as saved, saved.transaction():
        number = _the_one_meant(saved, study)["number"]
        _answer(saved, number, "declined")
    print(f"Declined study {number}. To change your mind, run `fed-client approve`.")


def withdraw(study: NUMBER = None, site: SITE = None, state: STATE = None) -> None:
    """Leave a study, or with no number every study. Nothing more is sent for it.

    Example: fed-client withdraw
    """
    with open_state(find_folder(state, site)) as saved, saved.transaction():
        asked = find_study(saved, study)
        # Every one, since the server decides which is the latest, and that may be a decoy.
        rows = [asked] if study else open_studies(saved)
        for row in rows:
            _answer(saved, row["number"], "withdrawn")
    for row in rows:
        print(printable(f"Withdrew from study {row['number']}, {row['name']}."))
    print("Nothing more is sent. What was already summed stays in the model.")


def _answer(saved: Database, number: int, answer: str) -> None:
    saved.run("UPDATE studies SET answer = ? WHERE number = ?", answer, number)
    saved.audit(answer, study=number)


def _the_one_meant(saved: Database, study: int | None) -> sqlite3.Row:
    if study is None and len(rows := open_studies(saved)) > 1:
        listed = "; ".join(f"{row['number']}, {row['name']}" for row in rows)
        raise FedwardError(f"Several studies are open: {listed}.", "Add the number of one.")
    return find_study(saved, study)


def pause(site: SITE = None, state: STATE = None) -> None:
    """Stop training and sending until `resume`. The others go on if they are enough.

    Example: fed-client pause
    """
    _set_paused(find_folder(state, site), True)
    print("Paused. Go on with `fed-client resume`.")


def resume(site: SITE = None, state: STATE = None) -> None:
    """Take part again after `pause`.

    Example: fed-client resume
    """
    _set_paused(find_folder(state, site), False)
    print("Resumed.")


def _set_paused(folder: Path, paused: bool) -> None:
    with open_state(folder) as saved, saved.transaction():
        saved.remember("paused", paused)
        saved.audit("paused" if paused else "resumed")


def trust(
    peer: Annotated[str, typer.Argument(help="The site whose key has changed.")],
    yes: YES = False,
    site: SITE = None,
    state: STATE = None,
) -> None:
    """Accept another site's new key, once its staff have confirmed it to you.

    Example: fed-client trust swa
    """
    from fed_common.wire.identity import fingerprint
    from fed_common.wire.names import site_name

    peer = site_name(peer)
    with open_state(find_folder(state, site)) as saved:
        key = saved.value("SELECT new_key FROM peers WHERE name = ?", peer)
        if key is None:
            raise FedwardError(
                f"{peer} has no new key.", "`fed-client status` names any that have."
            )
        print(f"The server says that the key of {peer} is now {fingerprint({peer: key})}.")
        if not yes:
            _confirm(f"Does `fed-client status` at {peer} show the same?")
        with saved.transaction():
            saved.run("UPDATE peers SET key = ?, new_key = NULL WHERE name = ?", key, peer)
            saved.audit("trusted", peer=peer, key=key.hex())
    print(f"This site now knows {peer} by that key.")
