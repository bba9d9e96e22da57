"""`fed-client` with no subcommand: the daemon."""

from pathlib import Path
from typing import Annotated

import typer

from fed_client.commands.options import SITE, STATE
from fed_client.state import find_folder
from fed_common.command import JSON_LOGS, VERSION, run_daemon


def start(
    context: typer.Context,
    site: SITE = None,
    invite: Annotated[
        str | None, typer.Option(metavar="CODE", help="The coordinator's code, at the first start.")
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
    from fed_client.daemon import serve
    from fed_client.policy import Policy
    from fed_common.study.yaml_file import read_yaml, validated
    from fed_common.wire.invite import parse_invite
    from fed_common.wire.names import site_name

    name = site_name(site) if site else parse_invite(invite).site if invite else None
    rules = validated(Policy, read_yaml(policy), str(policy)) if policy else None
    folder = find_folder(state, name)
    run_daemon(lambda: serve(folder, name, invite, data, rules, address=address), json_logs)
