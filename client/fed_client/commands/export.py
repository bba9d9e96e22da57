"""`fed-client export`: a model in a format that runs without Fedward."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from fed_client import load_model
from fed_client.commands.options import MODEL
from fed_common.errors import FedwardError
from fed_common.logs import printable


def export(
    model: MODEL,
    onnx: Annotated[bool, typer.Option("--onnx", help="Write ONNX, the one format so far.")] = True,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Default: MODEL with the ending .onnx.")
    ] = None,
) -> None:
    """Write a model as ONNX, with its scaling, calibration and threshold inside.

    Example: fed-client export model.safetensors --onnx --out model.onnx
    """
    if not all(map(find_spec, ("onnx", "onnxscript", "onnxruntime"))):
        raise FedwardError(
            "Exporting to ONNX needs packages that are not installed.",
            "In Fedward's folder, run: pip install '.[onnx]'",
        )
    out = out or model.with_name(f"{model.stem}.onnx")
    if out.is_dir() or (out.exists() and out.suffix.lower() != ".onnx"):
        raise FedwardError(f"{out} exists and is no ONNX file.", "Give another name to --out.")
    loaded = load_model(model)

    from fed_client.onnx_file import write_onnx

    write_onnx(loaded, out)
    print(printable(f"Wrote {out}. On made-up records, it agrees with `predict`."))
