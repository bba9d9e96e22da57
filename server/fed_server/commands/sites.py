"""The commands that let sites in and shut them out."""

import sys
from typing import Annotated

import typer

from fed_common.logs import printable
from fed_common.study.naming import named
from fed_server.commands.options import DEFAULT_STATE, STATE
from fed_server.state import open_state


def invite(
    sites: Annotated[list[str], typer.Argument(help="The sites' names.")],
    days: Annotated[float, typer.Option(min=0, max=365, help="Days until a code expires.")] = 14,
    state: STATE = DEFAULT_STATE,
) -> None:
    """Print one line per site: its name and a single-use code. Send each site its own, in private.

    Example: fed-server invite uto swa ktt kut huh
    """
    from fed_common.wire.address import parse_address
    from fed_server import invites

    for site, code in invites.invite(state, sites, days).items():
        print(site, code)
    with open_state(state) as saved:
        study, address = invites.study_on_invites(saved), parse_address(saved.setting("address"))
    notes = [f"Each code works once, for {days:g} days."]
    if study:
        notes.append(
            f"A new site that uses its code approves {named(study['name'], study['digest'])}. "
            "Send it the page from `fed-server plan` too."
        )
    if address.is_loopback:
        notes.append(
            f"The codes say to dial {address}, which only this machine can. "
            "For other machines, start the server with --address HOST:PORT and invite again."
        )
    print(printable("\n".join(notes)), file=sys.stderr)


def revoke(
    site: Annotated[str, typer.Argument(help="The site's name.")], state: STATE = DEFAULT_STATE
) -> None:
    """Shut a site out at once, and void its invite.

    Example: fed-server revoke huh
    """
    from fed_server import invites

    invites.revoke(state, site)
    print(f"Revoked {site}. It can come back only with a new invite.")
