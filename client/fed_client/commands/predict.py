"""`fed-client predict`: a model's class and probabilities for each new record."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from fed_client import load_model
from fed_common.errors import FedwardError
from fed_common.logs import printable

_HEADER = b"record,prediction,"


def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A study's model.safetensors.")],
    data: Annotated[Path, typer.Argument(metavar="FILE_OR_DIR", help="Records; no labels needed.")],
    out: Annotated[Path, typer.Option(help="The CSV file to write.")] = Path("predictions.csv"),
) -> None:
    """Predict each record's class. Works offline.

    Example: fed-client predict model.safetensors scans/ --out predictions.csv
    """
    from rich.console import Console
    from rich.progress import Progress

    _refuse_to_overwrite(out)
    loaded, console = load_model(model), Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Predicting", total=1)
        found = loaded.predict(data, lambda done: bar.update(task, completed=done))
    out.parent.mkdir(parents=True, exist_ok=True)
    found.to_csv(out)
    counts = Counter(found.predictions)
    by_class = ", ".join(f"{counts[name]:,} {name}" for name in found.classes)
    print(printable(f"Wrote {len(found):,} predictions to {out}: {by_class}."))


def _refuse_to_overwrite(out: Path) -> None:
    """Earlier predictions may be replaced. Anything else, such as the input, may not."""
    if out.is_dir():
        raise FedwardError(f"{out} is a folder.", f"Name a file: --out {out / 'predictions.csv'}")
    if out.is_file():
        with out.open("rb") as file:
            start = file.read(len(_HEADER))
        if start not in (_HEADER, b""):
            raise FedwardError(
                f"{out} exists and does not hold predictions.", "Give another name to --out."
            )
