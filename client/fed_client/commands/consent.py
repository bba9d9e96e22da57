"""The commands with which a site's staff say yes, no and not now."""

from pathlib import Path
from typing import Annotated

import typer

from fed_client.commands.options import NUMBER, SITE, STATE
from fed_client.state import find_folder, find_study, open_state, study_folder
from fed_common.errors import FedwardError
from fed_common.logs import printable

YES = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]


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
        row = find_study(saved, study)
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
        if not yes:
            typer.confirm(f"\nApprove study {number}?", abort=True)
        with saved.transaction():
            saved.run(
                "UPDATE studies SET answer = 'approved', approvals = approvals + 1, "
                "data = coalesce(?, data) WHERE number = ?",
                *(data and str(data.resolve()), number),
            )
            saved.audit("approved", study=number, by="staff")
    print(f"Approved study {number}. The site checks its data, and then joins.")


def decline(study: NUMBER = None, site: SITE = None, state: STATE = None) -> None:
    """Say no to a study. The coordinator sees that this site declined.

    Example: fed-client decline
    """
    _answer(find_folder(state, site), study, "declined")


def withdraw(study: NUMBER = None, site: SITE = None, state: STATE = None) -> None:
    """Leave a study. Nothing more is sent; what was summed stays in the model.

    Example: fed-client withdraw
    """
    _answer(find_folder(state, site), study, "withdrawn")


def _answer(folder: Path, study: int | None, answer: str) -> None:
    with open_state(folder) as saved, saved.transaction():
        number = find_study(saved, study)["number"]
        saved.run("UPDATE studies SET answer = ? WHERE number = ?", answer, number)
        saved.audit(answer, study=number)
    print(f"Study {number}: {answer}.")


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
            typer.confirm(f"Does `fed-client status` at {peer} show the same?", abort=True)
        with saved.transaction():
            saved.run("UPDATE peers SET key = ?, new_key = NULL WHERE name = ?", key, peer)
            saved.audit("trusted", peer=peer, key=key.hex())
    print(f"This site now knows {peer} by that key.")
