"""`fed-client explain`: what a model relied on in each record."""

import re
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from fed_client import load_model
from fed_client.commands.options import MODEL, RECORDS
from fed_client.commands.progress_bar import progress_bar
from fed_common.errors import FedwardError
from fed_common.logs import printable

_WRITTEN = re.compile(
    r"index\.html|(explanations|attributions)\.csv|pictures(/\d{5,}-[\w-]*\.png)?"
)


def explain(
    model: MODEL,
    data: RECORDS,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write.")] = Path(
        "explanations"
    ),
    limit: Annotated[
        int | None, typer.Option(min=1, help="Only the first so many records.")
    ] = None,
) -> None:
    """Draw what the model relied on in each record, with a gallery page. Works offline.

    Example: fed-client explain model.safetensors scans/ --out explanations
    """
    earlier = _earlier_explanations(out, data)

    import numpy as np

    from fed_client.explain.folder import write_explanations

    loaded = load_model(model)
    with TemporaryDirectory(prefix="fedward-") as cache:
        with progress_bar("Reading") as progress:
            records = loaded.read(data, Path(cache), progress)
        chosen = records.take(np.arange(len(records))[:limit])
        for path in sorted(earlier, reverse=True):
            path.rmdir() if path.is_dir() else path.unlink()
        out.mkdir(mode=0o700, parents=True, exist_ok=True)
        with progress_bar("Explaining") as progress:
            write_explanations(loaded, chosen, out, progress)
    print(printable(f"Explained {len(chosen):,} of {len(records):,} records: {out / 'index.html'}"))


def _earlier_explanations(out: Path, data: Path) -> list[Path]:
    """What an earlier call wrote to `out`, which must not pass for this model's."""
    if out.resolve().is_relative_to(data.resolve()):
        raise FedwardError(
            f"{out} is inside the data, where its pictures would later be read as records.",
            "Give a folder elsewhere to --out.",
        )
    found = [*out.glob("*"), *out.glob("pictures/*")]
    ours = [path for path in found if _WRITTEN.fullmatch(path.relative_to(out).as_posix())]
    foreign = set(out.glob("pictures/*")) - set(ours)
    if out.is_file() or foreign or (ours and not (out / "explanations.csv").is_file()):
        raise FedwardError(
            f"{out} holds other files, which explanations would replace.",
            "Give a new folder to --out.",
        )
    return ours
