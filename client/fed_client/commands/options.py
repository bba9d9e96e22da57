"""The options and arguments that several subcommands take."""

from pathlib import Path
from typing import Annotated

import typer

SITE = Annotated[str | None, typer.Option(metavar="NAME", help="This site's name.")]
STATE = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="The site's state folder. [default: fed-client-state/NAME]"),
]
NUMBER = Annotated[
    int | None,
    typer.Argument(
        metavar="[STUDY]",
        min=1,
        max=2**31,
        help="A number from `fed-client status`.",
    ),
]
MODEL = Annotated[Path, typer.Argument(metavar="MODEL", help="A study's model.safetensors.")]
RECORDS = Annotated[Path, typer.Argument(metavar="FILE_OR_DIR", help="Records; no labels needed.")]
