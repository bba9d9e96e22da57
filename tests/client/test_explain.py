import csv

import numpy as np
import pytest
import torch
from PIL import Image

from fed_client import load_model
from fed_client.commands.explain import explain
from fed_client.explain import pictures, reasons
from fed_client.explain.attributions import attribute, margin
from fed_client.explain.grad_cam import GradCam
from fed_client.explain.stage_maps import stage_maps
from fed_common.errors import FedwardError
from fed_lab.sample.folder import write_sample
from support.learning import random_records, small_study
from support.saved_models import random_network, save_random_model


def rows_of(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def noise_image(size):
    return torch.randint(256, (1, size, size), generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize(
    ("kind", "model"),
    [("table", "mlp"), ("table", "lstm"), ("events", "gru"), ("connectome", "linear")],
)
def test_shares_add_up_to_the_change_from_an_average_record(kind, model):
    study = small_study(kind, {"name": model, "squash": 5}, classes=3)
    network, views = random_network(study), torch.tensor(random_records(study, 1).inputs)
    shares = attribute(network, views, 2)
    average = network.scaler.mean.expand_as(views).masked_fill(views.isnan(), torch.nan)
    change = (margin(network(views), 2) - margin(network(average), 2)).item()
    assert abs(change) > 1e-3
    assert shares.sum() == pytest.approx(change, abs=0.03 * float(np.abs(shares).sum()))
    assert not shares[views[0].isnan().numpy()].any()


def test_grad_cam_is_the_class_activation_map_where_the_last_layer_is_averaged():
    study = small_study("images", "resnet10t", data={"size": 96})
    network, image = random_network(study), noise_image(96)
    with torch.no_grad():
        maps = network.backbone.net.forward_features(network.prepare(image[None]))
        weights = network.classifier.weight.diff(dim=0)[0] / 9
        by_hand = torch.einsum("c,nchw->nhw", weights, maps)[None]
        by_hand = torch.nn.functional.interpolate(by_hand, 96, mode="bicubic")[0, 0].numpy()
    cam = GradCam(network, (1, 96, 96))
    assert np.allclose(cam.heat(image, 1) - cam.heat(image, 0), by_hand, atol=1e-5)
    assert np.abs(by_hand).max() > 1e-3


@pytest.mark.parametrize(
    ("model", "head_start"),
    [
        ("googlenet", False),
        ("test_efficientnet", False),
        ("test_vit", False),
        ("test_vit", True),
        ("test_mambaout", False),
        ({"name": "test_resnet", "pooling": {"mean": [0, 2, 1, 0], "max": [0, 1, 0, 0]}}, True),
    ],
)
def test_every_family_of_image_model_has_a_map_that_follows_the_image(model, head_start):
    study = small_study("images", model, data={"size": 64}, head_start=head_start)
    cam, image = GradCam(random_network(study), (1, 64, 64)), noise_image(64)
    signed = [cam.heat(each, 1) - cam.heat(each, 0) for each in (image, image.flip(2))]
    assert signed[0].shape == (64, 64) and np.isfinite(signed).all()
    assert signed[0].std() > 0 and not np.array_equal(*signed)


def test_stage_maps_add_up_to_the_change_from_average_features():
    pooling = {"mean": [3, 0, 1, 0], "max": [2, 3, 0, 0], "std": [1, 3, 0, 0]}
    study = small_study("images", {"name": "test_resnet", "pooling": pooling}, data={"size": 64})
    network, image = random_network(study), noise_image(64)[None]
    usual = network.feature_scaler.mean.copy_(network.features(image.flip(2) // 2).detach()[0])
    change = (margin(network(image), 0) - margin(network.classify(usual[None]), 0)).item()
    total = sum(each.sum().item() for each in stage_maps(network, study.model.pooling, image, 0))
    assert abs(change) > 0.01 and total == pytest.approx(change, rel=0.01)


def test_reasons_give_values_in_the_studys_units():
    features = {
        "sex": {"categories": ["f", "m"]},
        "chol": {"unit": "mg/dL", "range": [80, 700]},
        "age": {"range": [0, 100]},
    }
    spec = small_study(data={"features": features}).data
    record = np.float32([0, 1, (233 - 80) / 310 - 1, np.nan])
    assert reasons.of_table(spec, record, np.float32([1, 2, -4, 0])) == [
        reasons.Reason("sex", "m", 3),
        reasons.Reason("chol", "233 mg/dL", -4),
        reasons.Reason("age", "missing", 0),
    ]


def test_a_connection_is_named_by_its_regions():
    shares = np.zeros(10, np.float32)
    shares[5] = -2
    (first, *_) = reasons.of_connectome(small_study("connectome").data, shares / 4, shares)
    assert first == reasons.Reason("regions 2–4", "-0.500", -2)


def test_a_volume_shows_every_slice_with_and_without_heat(tmp_path):
    heat = np.zeros((7, 16, 16), np.float32)
    heat[6] = 1
    (tmp_path / "v.png").write_bytes(pictures.overlay(np.full((7, 1, 16, 16), 90, np.uint8), heat))
    tiles = np.asarray(Image.open(tmp_path / "v.png"))[128::256, 128::256]
    assert (tiles == 90).all(axis=2).sum() == 13
    assert tiles[3, 1, 0] > tiles[3, 1, 2]


@pytest.mark.parametrize(
    ("kind", "model"),
    [("images", "test_resnet"), ("table", "mlp"), ("events", "lstm"), ("connectome", "linear")],
)
def test_explain_writes_a_picture_for_each_record_and_agrees_with_predict(kind, model, tmp_path):
    study = small_study(kind, model, data={"classes": ["<script>", "=$x_{$"], "id": "record"})
    write_sample(study.data, tmp_path / "data", records=4)
    saved, out = save_random_model(study, tmp_path / "model.safetensors"), tmp_path / "out"
    explain(saved, tmp_path / "data", out, limit=3)
    explain(saved, tmp_path / "data", out, limit=2)
    predicted, listed = (
        load_model(saved).predict(tmp_path / "data"),
        rows_of(out / "explanations.csv"),
    )
    assert [row["record"] for row in listed] == predicted.records[:2]
    assert [row["prediction"].lstrip("'") for row in listed] == predicted.predictions[:2]
    assert sorted((out / "pictures").iterdir()) == [out / row["picture"] for row in listed]
    page = (out / "index.html").read_text(encoding="utf-8")
    assert page.count("<img") == 2 and "<script>" not in page
    assert kind == "images" or len(rows_of(out / "attributions.csv")) >= 8


@pytest.mark.parametrize("theirs", ["out/index.html", "out/pictures/holiday.png", "out"])
def test_explain_replaces_no_file_of_the_users(theirs, tmp_path):
    (tmp_path / theirs).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / theirs).write_text("mine")
    with pytest.raises(FedwardError, match="holds other files"):
        explain(tmp_path / "model", tmp_path / "data", tmp_path / "out")


def test_explain_keeps_its_pictures_out_of_the_data(tmp_path):
    with pytest.raises(FedwardError, match="inside the data"):
        explain(tmp_path / "model", tmp_path, tmp_path / "out")
