"""`fed-server` with no subcommand: the daemon."""

from typing import Annotated, Any

import typer

from fed_common.command import JSON_LOGS, SET, VERSION, run_daemon
from fed_common.errors import FedwardError
from fed_server.commands.options import DEFAULT_STATE, STATE


def _option(metavar: str, words: str, **limits: Any) -> Any:
    return typer.Option(metavar=f"<{metavar}>", help=words, **limits)


def start(
    context: typer.Context,
    study: Annotated[str | None, _option("study", "A preset or YAML file, queued once.")] = None,
    settings: SET = None,
    synthetic: Annotated[
        bool, typer.Option("--synthetic", help="Mark the study's report: its records are made up.")
    ] = False,
    address: Annotated[
        str | None, _option("host:port", "What sites dial. [default: localhost:7433]")
    ] = None,
    listen: Annotated[
        str | None,
        _option("host", "The interface. [default: all, or loopback for a loopback address]"),
    ] = None,
    dashboard: Annotated[
        str | None, _option("host:port", "The live page, or 'off'. [default: a port on loopback]")
    ] = None,
    dashboard_token: Annotated[
        str | None, _option("token", "Guards the page beyond loopback. [default: a random one]")
    ] = None,
    grace: Annotated[
        float | None,
        _option("seconds", "How long to wait for a lost site. [default: 60]", min=0.1, max=86_400),
    ] = None,
    patience: Annotated[
        float | None,
        _option("seconds", "How long a site may make no progress. [default: 600]", min=1),
    ] = None,
    state: STATE = DEFAULT_STATE,
    json_logs: JSON_LOGS = False,
    version: VERSION = False,
) -> None:
    """Coordinate a federation. The server sees only sums over the sites.

    What you give is remembered: started again with no options, it carries on.

    Example: fed-server --study brain-tumor --address fl.example.org:7433
    """
    if context.invoked_subcommand:
        # `fed-server --state DIR status` means the same as `fed-server status --state DIR`.
        context.default_map = {context.invoked_subcommand: {"state": state}}
        return
    if settings and not study:
        raise FedwardError("--set changes a study, and none is named.", "Add --study STUDY.")
    from fed_common.study.load import load_study
    from fed_server.daemon import Settings, serve

    chosen = Settings(address, listen, dashboard, dashboard_token, grace, patience)
    first = load_study(study, settings or ()) if study else None
    run_daemon(lambda: serve(state, chosen, first, synthetic), json_logs)
