import json

import numpy as np
import pytest
import torch

from fed_client import load_model, onnx_operations
from fed_client.commands.export import export
from fed_common.decision import Decision
from fed_common.errors import FedwardError
from support.learning import random_records, small_study
from support.saved_models import save_random_model

onnxruntime = pytest.importorskip("onnxruntime")


@pytest.mark.parametrize(
    ("kind", "model", "classes"),
    [
        ("table", {"name": "mlp", "output": "sigmoid", "masks": True}, 2),
        ("events", {"name": "gru", "summaries": ["last", "min", "mean"]}, 3),
        (
            "images",
            {"name": "test_resnet", "pooling": {"max": [0, 1, 3, 0], "std": [3, 0, 0, 0]}},
            2,
        ),
    ],
)
def test_onnx_gives_what_predict_gives(kind, model, classes, tmp_path):
    study = small_study(kind, model, classes)
    decision = Decision(1.7, 0.2, 0.53 if classes == 2 else None)
    saved = save_random_model(study, tmp_path / "model.safetensors", decision)
    export(saved)
    records = random_records(study, 21)
    expected = load_model(saved).predict_records(records)
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    chances, predicted, _ = session.run(None, {"records": records.inputs})
    names = json.loads(session.get_modelmeta().custom_metadata_map["classes"])
    assert np.allclose(chances, expected.probabilities, atol=1e-5)
    assert [names[place] for place in predicted] == expected.predictions
    assert b"site-packages" not in (tmp_path / "model.onnx").read_bytes()


def test_a_graph_that_answers_differently_is_not_written(tmp_path, monkeypatch):
    monkeypatch.setitem(onnx_operations._REWRITTEN, torch.nn.functional.relu, lambda x, **_: -x)
    with pytest.raises(FedwardError, match="other answers"):
        export(save_random_model(small_study(model="mlp"), tmp_path / "model.safetensors"))
    assert not (tmp_path / "model.onnx").exists()


def test_export_never_overwrites_the_model(tmp_path):
    saved = save_random_model(small_study(), tmp_path / "model.safetensors")
    with pytest.raises(FedwardError, match="no ONNX file"):
        export(saved, out=saved)
