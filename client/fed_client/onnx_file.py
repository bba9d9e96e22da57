"""A finished model as ONNX, checked against `predict` before it is written."""

import copy
import json
import logging
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from fed_client.onnx_operations import Exportable
from fed_client.predict import Model
from fed_common.decision import Decision
from fed_common.errors import FedwardError
from fed_common.study.data import Data, Events, Images, Table

_TOLERANCE = 1e-3
_INSTEAD = "Use `fed-client predict` or fed_client.load_model."


class _Deployed(nn.Module):
    """The network and its decision. It takes one view of each record."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.network = copy.deepcopy(model.runner.network).cpu()
        self.decision = model.decision
        self.shift = torch.zeros(len(model.classes))
        self.shift[-1] = model.decision.shift

    def forward(self, records: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        with Exportable():
            logits = self.network(records)
        calibrated = logits * self.decision.scale + self.shift
        cut = self.decision.cut
        prediction = calibrated.argmax(1) if cut is None else logits[:, 1] - logits[:, 0] > cut
        return calibrated.softmax(1), prediction.long(), calibrated


def write_onnx(model: Model, path: Path) -> None:
    spec, deployed = model.study.data, _Deployed(model).eval()
    content = _converted(deployed, torch.tensor(_made_up(spec, 2)), model)
    records = _made_up(spec, 5)  # Another number, which a graph with a fixed batch would fail on.
    with torch.no_grad():
        logits = deployed.network(torch.tensor(records)).numpy()
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    (found,) = session.run(["logits"], {"records": records})
    # On made-up records a model may be so sure that any two probabilities would agree.
    ours, theirs = model.decision.log_probabilities(logits), Decision().log_probabilities(found)
    if not np.allclose(theirs, ours, rtol=0, atol=_TOLERANCE * max(1, np.abs(ours).max())):
        raise FedwardError(
            "As ONNX, this model gives other answers than `predict`, so nothing was written.",
            _INSTEAD,
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def _converted(deployed: _Deployed, example: Tensor, model: Model) -> bytes:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        # The exporter talks about its own internals, none of which a user can act on.
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                deployed,
                (example,),
                input_names=["records"],
                output_names=["probabilities", "prediction", "logits"],
                dynamic_shapes=({0: "batch"},),
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise FedwardError(
            f"torch cannot express the model {model.study.model.name} in ONNX.",
            _INSTEAD,
        ) from error
    assert program
    spec = model.study.data
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # Stack traces, with this machine's paths.
    program.model.metadata_props.update(
        classes=json.dumps(spec.classes),
        columns=json.dumps(spec.columns if isinstance(spec, Table | Events) else None),
        data=spec.model_dump_json(),
        threshold=json.dumps(model.decision.threshold),
    )
    return bytes(program.model_proto.SerializeToString())


def _made_up(spec: Data, count: int) -> NDArray[Any]:
    random, shape = np.random.default_rng(count), (count, *spec.input_shape)
    if isinstance(spec, Images):
        return random.integers(256, size=shape, dtype=np.uint8)
    values = random.uniform(-0.5, 0.5, shape).astype(np.float32)
    values[random.random(shape) < 0.2] = np.nan
    if isinstance(spec, Events):
        values[0, spec.steps // 2 :] = np.nan
    return values
