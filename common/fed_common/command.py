"""What the three commands share: options, environment variables, errors and exit codes."""

import atexit
import gc
import io
import logging
import os
import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.models import Default

from fed_common.errors import FedwardError, disk_is_full
from fed_common.logs import printable, start_logging

STUDY = Annotated[str, typer.Argument(help="A preset's name or a study's YAML file.")]
SET = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change one key of the study. Repeatable."),
]
JSON = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]
JSON_LOGS = Annotated[bool, typer.Option("--json-logs", help="Log one JSON object per line.")]


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"fedward {version('fedward')}")
        raise typer.Exit


VERSION = Annotated[
    bool,
    typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version."),
]


def new_app(summary: str | None = None) -> typer.Typer:
    # Plain help, because importing rich would take longer than all the rest.
    return typer.Typer(
        help=summary or Default(None), rich_markup_mode=None, pretty_exceptions_enable=False
    )


def run(app: typer.Typer, prefix: str) -> None:
    """Exit with 0 on success, 1 for an error with a next step, 2 for misuse, 130 on Ctrl-C."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # Redirected on Windows, it could not hold an ε.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    atexit.register(gc.freeze)  # Collecting torch's modules at exit takes a second.
    command = typer.main.get_command(app)
    _read_options_from_environment(command, prefix)
    try:
        command()
    except Exception as error:
        explained = _explained(error)
        if explained is None:
            raise
        print(f"Error: {printable(str(explained))}", file=sys.stderr)
        sys.exit(1)


def _explained(error: Exception) -> FedwardError | None:
    if isinstance(error, FedwardError):
        return error
    if disk_is_full(error):
        return FedwardError("The disk is full.", "Make room and run the command again.")
    if isinstance(error, OSError) and error.filename:
        return FedwardError(
            f"Cannot use {error.filename}: {error.strerror}.", "Check the path and its permissions."
        )
    return None


def _read_options_from_environment(command: Any, prefix: str) -> None:
    for option in command.params:
        flag = option.opts[0]
        if flag.startswith("--") and not flag.endswith(("version", "completion")):
            option.envvar = f"{prefix}_{flag[2:].replace('-', '_').upper()}"
    for subcommand in getattr(command, "commands", {}).values():
        _read_options_from_environment(subcommand, prefix)


def print_table(rows: list[tuple[str, ...]]) -> None:
    """Left-aligned columns; the first row is the heading."""
    cells = [[printable(cell).replace("\n", " ") for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def run_daemon(serve: Callable[[], None], json_logs: bool) -> None:
    """Serve until SIGTERM (exit code 0), Ctrl-C (130) or an error with a next step (1)."""
    start_logging(json_logs)
    log, code = logging.getLogger(__name__), 0
    try:
        serve()
    except (KeyboardInterrupt, SystemExit) as signalled:
        code = 130 if isinstance(signalled, KeyboardInterrupt) else 0
        log.info("Stopped. Start again to carry on.")
    except Exception as error:
        explained, code = _explained(error), 1
        log.error("%s", explained or "Stopped by an error.", exc_info=None if explained else error)
    logging.shutdown()
    # All state is on disk, and a normal exit can abort while a thread is still inside torch.
    os._exit(code)
