"""From a federated round to predictions, for every architecture and through both front ends."""

import csv

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from fed_client import load_model
from fed_client.commands.predict import predict
from fed_common.decision import Decision
from fed_common.errors import FedwardError
from fed_common.models.file import Weights, read_model, save_model
from fed_common.models.initial import write_initial_model
from fed_common.models.tabular import BACKBONES
from fed_common.models.vision import FRIENDLY_NAMES, GOOGLENET
from support.in_memory import federate
from support.learning import random_parts, small_study

IMAGE_MODELS = [*FRIENDLY_NAMES, GOOGLENET, "vit_tiny_patch16_224"]
MODELS = [("images", name) for name in IMAGE_MODELS] + [
    (kind, name) for kind in ("table", "events", "connectome") for name in BACKBONES
]


@pytest.mark.parametrize(("kind", "name"), MODELS)
def test_every_architecture_completes_a_round_and_predicts(kind, name, tmp_path):
    # A head start's pooling cuts off VGG's dense layers, which alone would take 500 MB a copy.
    model = {"name": name, "pooling": {}} if name == "vgg16" else name
    study = small_study(kind, model, rounds=1, min_sites=1, training={"precision": "float32"})
    parts = random_parts(study, 4)
    federation = federate(study, {"uto": parts}, tmp_path)
    before = federation.open().model
    federation.step()
    federation.validate()
    _, flat, decision = federation.best()
    assert not np.array_equal(flat, before)

    save_model(tmp_path / "model", study, Weights(federation.layout, flat), decision)
    found = load_model(tmp_path / "model").predict_records(parts.test)
    assert found.probabilities.sum(axis=1) == pytest.approx(1)
    right = np.array(found.predictions) == np.array(study.data.classes)[parts.test.labels]
    assert federation.test()["accuracy"] == right.mean()


@pytest.fixture
def table_model(tmp_path):
    """Its logit for the second class is the column `a`, and its threshold is 0.6."""
    study = small_study(data={"classes": ["well", "=ill"]})
    write_initial_model(study, tmp_path / "model")
    weights = read_model(tmp_path / "model").weights
    weights.layout.views(weights.flat)["classifier.weight"][1, 0] = 1
    save_model(tmp_path / "model", study, weights, Decision(threshold=0.6))
    (tmp_path / "new.csv").write_text("d,c,b,a\n0,0,0,1\n0,0,0,0.2\n0,0,0,-1\n")
    return tmp_path / "model"


def test_the_command_writes_rows_in_order_at_the_models_threshold(table_model, tmp_path, capsys):
    predict(table_model, tmp_path / "new.csv", tmp_path / "out" / "p.csv")
    header, *rows = csv.reader((tmp_path / "out" / "p.csv").read_text().splitlines())
    assert header == ["record", "prediction", "p_well", "p_=ill"]
    assert [row[:2] for row in rows] == [["1", "'=ill"], ["2", "well"], ["3", "well"]]
    assert [row[3] for row in rows] == ["0.731059", "0.549834", "0.268941"]
    assert "3 predictions" in capsys.readouterr().out


def test_a_pandas_table_predicts_as_its_file_does(table_model, tmp_path):
    model = load_model(str(table_model))
    from_frame = model.predict(pd.read_csv(tmp_path / "new.csv")).to_frame()
    assert from_frame.equals(model.predict(str(tmp_path / "new.csv")).to_frame())
    assert from_frame["prediction"].tolist() == ["=ill", "well", "well"]


def test_an_empty_row_of_a_pandas_table_is_named_and_shifts_nothing(table_model, tmp_path):
    with pytest.raises(FedwardError, match="Row 7 of the table holds no values"):
        load_model(table_model).predict(pd.read_csv(tmp_path / "new.csv").reindex([0, 7, 1]))


def test_only_earlier_predictions_are_overwritten(table_model, tmp_path):
    data = tmp_path / "new.csv"
    predict(table_model, data, tmp_path / "p.csv")
    predict(table_model, data, tmp_path / "p.csv")
    for precious in (data, table_model):
        before = precious.read_bytes()
        with pytest.raises(FedwardError, match="does not hold predictions"):
            predict(table_model, data, precious)
        assert precious.read_bytes() == before


def test_an_unreadable_image_stops_all_predictions_and_is_named(tmp_path):
    write_initial_model(small_study("images", "test_resnet"), tmp_path / "model")
    (scans := tmp_path / "scans" / "may").mkdir(parents=True)
    for name in ("a.png", "b.png"):
        Image.effect_noise((40, 40), 50).save(scans / name)
    model = load_model(tmp_path / "model")
    assert model.predict(scans.parent).records == ["may/a.png", "may/b.png"]
    assert model.predict(scans / "b.png").records == ["b.png"]
    (scans / "b.png").write_bytes((scans / "b.png").read_bytes()[:200])
    with pytest.raises(FedwardError, match=r"may/b\.png"):
        model.predict(scans.parent)


def test_tensors_that_do_not_fit_the_architecture_are_refused(table_model):
    save_model(table_model, small_study(model="mlp"), read_model(table_model).weights, None)
    with pytest.raises(FedwardError, match="do not fit"):
        load_model(table_model)
