"""The commands that let sites in and shut them out."""

from typing import Annotated

import typer

from fed_server.commands.options import DEFAULT_STATE, STATE


def invite(
    sites: Annotated[list[str], typer.Argument(help="The sites' names.")],
    days: Annotated[float, typer.Option(min=0, max=365, help="Days until a code expires.")] = 14,
    state: STATE = DEFAULT_STATE,
) -> None:
    """Print one line per site: its name and a single-use code. Send each site its own, in private.

    Example: fed-server invite uto swa ktt kut huh
    """
    from fed_server import invites

    for site, code in invites.invite(state, sites, days).items():
        print(site, code)


def revoke(
    site: Annotated[str, typer.Argument(help="The site's name.")], state: STATE = DEFAULT_STATE
) -> None:
    """Shut a site out at once, and void its invite.

    Example: fed-server revoke huh
    """
    from fed_server import invites

    invites.revoke(state, site)
    print(f"Revoked {site}.")
