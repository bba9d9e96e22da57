"""`fed-client predict`: a model's class and probabilities for each new record."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from fed_client import load_model
from fed_client.commands.options import MODEL, RECORDS
from fed_client.commands.progress_bar import progress_bar
from fed_common.errors import FedwardError
from fed_common.logs import printable

_HEADER = b"record,prediction,"


def predict(
    model: MODEL,
    data: RECORDS,
    out: Annotated[Path, typer.Option(help="The CSV file to write.")] = Path("predictions.csv"),
) -> None:
    """Predict each record's class. Works offline.

    Example: fed-client predict model.safetensors scans/ --out predictions.csv
    """

    _refuse_to_overwrite(out)
    loaded = load_model(model)
    with progress_bar("Predicting") as progress:
        found = loaded.predict(data, progress)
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
