"""The model file, and the model that a study starts from."""

import json
import subprocess
import sys

import numpy as np
import pytest
import timm
import torch
import torchvision
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from fed_common.decision import Decision
from fed_common.errors import FedwardError
from fed_common.models.file import read_model, save_model
from fed_common.models.initial import write_initial_model
from fed_common.models.network import build_network, load_flat
from support.learning import small_study

DECISION = Decision(1.5, -0.25, 0.3)


@pytest.fixture
def start(tmp_path):
    def start(study):
        write_initial_model(study, tmp_path / "initial")
        return read_model(tmp_path / "initial")

    return start


@pytest.fixture
def trained(tmp_path, start):
    def trained(study):
        weights = start(study).weights
        weights.flat[:] = np.random.default_rng(0).random(len(weights.flat))
        save_model(tmp_path / "trained", study, weights, DECISION)
        return tmp_path / "trained", weights

    return trained


def test_a_model_comes_back_whole_and_its_counters_stay_integers(trained):
    study = small_study("images", "test_resnet")
    path, weights = trained(study)
    saved = read_model(path)
    assert (saved.study, saved.decision, saved.weights.layout) == (study, DECISION, weights.layout)
    assert np.array_equal(saved.weights.flat, weights.flat)
    assert saved.weights.counters["backbone.net.bn1.num_batches_tracked"].dtype == np.int64
    build_network(study).load_state_dict({k: torch.tensor(v) for k, v in load_file(path).items()})


def test_the_metadata_describes_the_model_to_other_tools(trained):
    with safe_open(trained(small_study("images", "test_resnet"))[0], "numpy") as file:
        metadata = file.metadata()
    assert metadata["architecture"] == "test_resnet"
    assert json.loads(metadata["classes"]) == ["class0", "class1"]
    assert json.loads(metadata["preprocessing"])["size"] == 32
    assert json.loads(metadata["threshold"]) == pytest.approx(0.3)


def test_a_model_file_is_read_without_torch(trained):
    code = (
        "import sys, pathlib; from fed_common.models.file import read_model;"
        "read_model(pathlib.Path(sys.argv[1])); assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, trained(small_study())[0]], check=True)


def test_the_seed_alone_decides_the_first_models_bytes(tmp_path):
    def written(seed):
        torch.rand(3)
        write_initial_model(small_study(model="gru", seed=seed), tmp_path / "model")
        return (tmp_path / "model").read_bytes()

    assert written(1) == written(1)
    assert written(1)[-500:] != written(2)[-500:]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.unlink(), "no model file"),
        (lambda path: path.write_bytes(b""), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:-3]), "damaged"),
        (lambda path: save_file(load_file(path), path), "not written by Fedward"),
        (lambda path: save_file({}, path, {"fedward_format": "2"}), "format '2'"),
        (lambda path: save_file({}, path, {"fedward_format": "1"}), "damaged"),
    ],
)
def test_a_file_that_is_no_model_is_explained(trained, damage, message):
    path, _ = trained(small_study())
    damage(path)
    with pytest.raises(FedwardError, match=message):
        read_model(path)


def test_a_warm_start_continues_from_every_tensor(trained, start):
    path, weights = trained(small_study(model="mlp"))
    warm = start(small_study(model={"name": "mlp", "weights": path}))
    assert np.array_equal(warm.weights.flat, weights.flat)
    assert warm.decision is None


def test_other_classes_keep_only_the_backbone_and_say_so(trained, start, caplog):
    path, weights = trained(small_study(model="mlp"))
    swapped = {"classes": ["class1", "class0"]}
    warm = start(small_study(model={"name": "mlp", "weights": path}, data=swapped)).weights
    old, new = weights.layout.views(weights.flat), warm.layout.views(warm.flat)
    kept = {name.split(".")[0] for name in new if np.array_equal(old[name], new[name])}
    assert kept == {"scaler", "backbone"}
    assert "only its backbone" in caplog.text


@pytest.mark.parametrize(
    ("model", "data", "message"),
    [
        ({"name": "gru"}, {}, "another model"),
        ({"name": "mlp"}, {"features": {n: {"range": [-1, 1]} for n in "bacd"}}, "data.features"),
        ({"name": "mlp"}, {"features": {n: {"range": [0, 9]} for n in "abcd"}}, "data.features"),
    ],
)
def test_weights_that_would_change_their_meaning_are_refused(trained, start, model, data, message):
    path, _ = trained(small_study(model="mlp"))
    with pytest.raises(FedwardError, match=message):
        start(small_study(model={**model, "weights": path}, data=data))


def test_a_model_is_evaluated_exactly_as_it_is_or_not_at_all(trained, start):
    path, weights = trained(small_study(model="mlp"))
    keys = {"model": {"name": "mlp", "weights": path}, "goal": "evaluate"}
    evaluated = start(small_study(**keys))
    assert evaluated.decision == DECISION
    assert np.array_equal(evaluated.weights.flat, weights.flat)
    with pytest.raises(FedwardError, match=r"data\.classes"):
        start(small_study(**keys, data={"classes": ["class1", "class0"]}))
    with pytest.raises(FedwardError, match="needs a model that Fedward trained"):
        start(small_study(goal="evaluate"))


@pytest.mark.parametrize("classes", [0, 7, 1000])
def test_a_checkpoint_loads_whatever_its_classifier(tmp_path, start, classes):
    source = timm.create_model("test_resnet", num_classes=classes)
    torch.save(source.state_dict(), tmp_path / "own.pth")
    model = {"name": "test_resnet", "weights": tmp_path / "own.pth"}
    weights = start(small_study("images", model, head_start=True)).weights
    found = weights.layout.views(weights.flat)["backbone.net.layer2.0.conv1.weight"]
    assert np.array_equal(found, source.layer2[0].conv1.weight.detach())


def test_a_transformers_checkpoint_is_resized_to_the_studys_images(tmp_path, start):
    source = timm.create_model("test_vit")
    save_file({k: v.numpy() for k, v in source.state_dict().items()}, tmp_path / "v.safetensors")
    model = {"name": "test_vit", "weights": tmp_path / "v.safetensors"}
    weights = start(small_study("images", model)).weights
    tensors = weights.layout.views(weights.flat)
    assert tensors["backbone.net.pos_embed"].shape[1] == 1 + 2 * 2
    assert np.array_equal(tensors["backbone.net.cls_token"], source.cls_token.detach())


def test_googlenet_gives_torchvisions_features(tmp_path, start):
    source = torchvision.models.GoogLeNet(transform_input=True, init_weights=False)
    for module in source.modules():
        if isinstance(module, torch.nn.Conv2d):  # So that the image is not lost on the way.
            torch.nn.init.kaiming_normal_(module.weight)
    torch.save(source.state_dict(), tmp_path / "own.pth")
    study = small_study("images", {"name": "googlenet", "weights": tmp_path / "own.pth"})
    network, weights = build_network(study), start(study).weights
    load_flat(network, weights.layout, weights.flat)
    images, source.fc = torch.rand(1, 3, 32, 32), torch.nn.Identity()
    normalise = torchvision.transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    expected = source.eval()(normalise(images))
    assert torch.allclose(network.features(images * 255), expected, atol=1e-3)


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path: None, "no file"),
        (lambda path: path.write_text("<html>"), "cannot be read as weights"),
        (lambda path: torch.save(torch.nn.Linear(1, 1), path), "cannot be read as weights"),
        (lambda path: torch.save({"a": torch.ones(1)}, path), "not those of test_resnet"),
    ],
)
def test_a_wrong_weights_file_is_explained(tmp_path, start, write, message):
    write(tmp_path / "own.pth")
    with pytest.raises(FedwardError, match=message):
        start(small_study("images", {"name": "test_resnet", "weights": tmp_path / "own.pth"}))


def test_an_unreachable_hub_is_explained(start, monkeypatch):
    def unreachable(*arguments, **keywords):
        raise ConnectionError

    monkeypatch.setattr("timm.models._builder.load_state_dict_from_hf", unreachable)
    with pytest.raises(FedwardError, match=r"(?s)model hub.*model\.weights=FILE"):
        start(small_study("images", {"name": "test_resnet", "pretrained": True}))
