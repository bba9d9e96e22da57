"""`fed-client` with no subcommand: the daemon."""

from pathlib import Path
from typing import Annotated

import typer

from fed_client.commands.options import SITE, STATE
from fed_client.ranks import torchrun_rank
from fed_client.state import find_folder
from fed_common.command import JSON_LOGS, VERSION, run_daemon
from fed_common.errors import FedwardError

_INVITE_BYTES = 16_384


def start(
    context: typer.Context,
    site: SITE = None,
    invite: Annotated[
        str | None, typer.Option(metavar="CODE", help="The coordinator's code, at the first start.")
    ] = None,
    invite_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Read the code from this file instead.")
    ] = None,
    data: Annotated[
        Path | None, typer.Option(metavar="PATH", help="This site's folder or table.")
    ] = None,
    state: STATE = None,
    address: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="The server, if not as in the invite.")
    ] = None,
    policy: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A YAML file to become this site's policy.")
    ] = None,
    json_logs: JSON_LOGS = False,
    version: VERSION = False,
) -> None:
    """Take part in a federation with this hospital's own records, which never leave it.

    What you give is remembered: later, `fed-client --site NAME` is enough.

    Example: fed-client --site uto --invite CODE --data /mri
    """
    if context.invoked_subcommand:
        # `fed-client --site uto status` means the same as `fed-client status --site uto`.
        given = {"site": site, "state": state}
        context.default_map = {context.invoked_subcommand: {k: v for k, v in given.items() if v}}
        return
    if torchrun_rank():
        run_daemon(_follow, json_logs)
    from fed_client.daemon import serve
    from fed_client.policy import Policy
    from fed_common.study.yaml_file import read_yaml, validated
    from fed_common.wire.invite import parse_invite
    from fed_common.wire.names import site_name

    if invite_file:
        invite = _read_invite(invite_file, invite)
    name = site_name(site) if site else parse_invite(invite).site if invite else None
    rules = validated(Policy, read_yaml(policy), str(policy)) if policy else None
    folder = find_folder(state, name)

    def lead() -> None:
        if torchrun_rank() == 0:
            from fed_client.ranks.group import join

            join()
        serve(folder, name, invite, data, rules, address=address)

    run_daemon(lead, json_logs)


def _follow() -> None:
    from fed_client.preparation import listed_parts
    from fed_client.ranks.group import join
    from fed_client.ranks.orders import follow

    join()
    follow(listed_parts)


def _read_invite(path: Path, typed: str | None) -> str:
    if typed:
        raise FedwardError("There are two invites.", "Give either --invite or --invite-file.")
    with path.open("rb") as file:
        code = file.read(_INVITE_BYTES).decode(errors="replace")
    if not code.strip():
        raise FedwardError(f"{path} is empty.", "Put the coordinator's code in it.")
    return code
