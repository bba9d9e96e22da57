"""The model file: safetensors, with all that `predict` needs in its metadata. No torch."""

import json
from dataclasses import astuple, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from fed_common.arrays import Float32
from fed_common.decision import Decision
from fed_common.errors import FedwardError
from fed_common.files import replacing
from fed_common.models.layout import Layout, Tensor
from fed_common.study.schema import Study

FORMAT = "1"
_FORMAT_KEY = "fedward_format"


@dataclass(frozen=True)
class Weights:
    layout: Layout
    flat: Float32
    counters: dict[str, NDArray[Any]] = field(default_factory=dict)
    """Integer buffers, which are never averaged."""


@dataclass(frozen=True)
class ModelFile:
    study: Study
    weights: Weights
    decision: Decision | None
    """None until validation has chosen one."""


def save_model(path: Path, study: Study, weights: Weights, decision: Decision | None) -> None:
    """Write the file whole or not at all. The same model always gives the same bytes.

    The safetensors library would copy the model in memory, and order the metadata at random.
    """
    flat = np.ascontiguousarray(weights.flat, dtype="<f4")
    counters = {name: np.asarray(count, dtype="<i8") for name, count in weights.counters.items()}
    header: dict[str, object] = {"__metadata__": _metadata(study, weights.layout, decision)}
    end = 0
    for name, values in (counters | weights.layout.views(flat)).items():
        start, end = end, end + values.nbytes
        dtype = "I64" if name in counters else "F32"
        header[name] = {"dtype": dtype, "shape": values.shape, "data_offsets": (start, end)}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with replacing(path) as file:
        file.write(len(text).to_bytes(8, "little") + text)
        file.write(b"".join(count.tobytes() for count in counters.values()))
        file.write(flat.data)


def _metadata(study: Study, layout: Layout, decision: Decision | None) -> dict[str, str]:
    """Fedward reads the first four. The others repeat parts of them, for people and other tools."""
    return {
        _FORMAT_KEY: FORMAT,
        "study": study.model_dump_json(),
        "layout": json.dumps([astuple(tensor) for tensor in layout.tensors]),
        "decision": decision.to_json() if decision else "null",
        "architecture": study.model.name,
        "classes": json.dumps(study.data.classes),
        "preprocessing": study.data.model_dump_json(exclude={"classes", "label", "subgroups"}),
        "threshold": json.dumps((decision or Decision.plain(study)).threshold),
    }


def is_model_file(path: Path) -> bool:
    """Whether Fedward wrote it."""
    try:
        with safe_open(path, framework="numpy") as file:
            return _FORMAT_KEY in (file.metadata() or {})
    except (OSError, SafetensorError):
        return False


def read_model(path: Path) -> ModelFile:
    if not path.is_file():
        raise FedwardError(
            f"{path} is a folder." if path.is_dir() else f"There is no model file at {path}.",
            "Give the path of a study's model.safetensors.",
        )
    try:
        with safe_open(path, framework="numpy") as file:
            _require_format(path, (file.metadata() or {}).get(_FORMAT_KEY))
            return _read(file)
    except OSError as error:
        raise FedwardError(f"Cannot read {path}: {error}.", "Check its permissions.") from None
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise FedwardError(
            f"{path} is damaged, or is not a model file.",
            "Copy the study's model.safetensors again.",
        ) from error


def _require_format(path: Path, version: str | None) -> None:
    if version is None:
        raise FedwardError(
            f"{path} was not written by Fedward, so it does not say how to read records.",
            "Give a study's model.safetensors. Other weights can start a study, as model.weights.",
        )
    if version != FORMAT:
        raise FedwardError(
            f"{path} has model format {version!r}, and this Fedward reads format {FORMAT}.",
            "Install the version of Fedward that wrote it.",
        )


def _read(file: Any) -> ModelFile:
    metadata = file.metadata()
    listed = json.loads(metadata["layout"])
    layout = Layout(tuple(Tensor(name, tuple(shape), *rest) for name, shape, *rest in listed))
    if any(tuple(file.get_slice(t.name).get_shape()) != t.shape for t in layout.tensors):
        raise ValueError("the layout does not describe the tensors")
    flat = np.empty(layout.size, np.float32)
    for name, values in layout.views(flat).items():
        values[...] = file.get_tensor(name)
    counters = {
        name: file.get_tensor(name) for name in file.offset_keys() if name not in layout.spans
    }
    decision = None if metadata["decision"] == "null" else Decision.from_json(metadata["decision"])
    study = Study.model_validate_json(metadata["study"])
    return ModelFile(study, Weights(layout, flat, counters), decision)
