"""The options that say which server, and which of its studies, a command is about."""

from pathlib import Path
from typing import Annotated

import typer

DEFAULT_STATE = Path("fed-server-state")
STATE = Annotated[Path, typer.Option(metavar="DIR", help="The server's state folder.")]
NUMBER = Annotated[
    int | None,
    typer.Argument(metavar="[STUDY]", min=1, max=2**31, help="A number from `fed-server status`."),
]
