"""The example of docs/extending.md, taken from the page and installed as entry points."""

import re
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file

from fed_client import load_model
from fed_client.data.records import Parts
from fed_client.data.survey import survey
from fed_client.training.learner import make_learner
from fed_common.errors import FedwardError
from fed_common.models.file import Weights, read_model, save_model
from fed_common.models.initial import write_initial_model
from fed_common.models.network import build_network
from fed_common.study.load import load_study
from support.in_memory import federate
from support.learning import random_parts, small_study

PAGE = (Path(__file__).parents[2] / "docs" / "extending.md").read_text(encoding="utf-8")


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


@pytest.fixture
def installed(tmp_path, monkeypatch):
    folder = tmp_path / "packages"
    (info := folder / "ward_extras-1.0.dist-info").mkdir(parents=True)
    (folder / "ward_extras.py").write_text("\n".join(blocks("python")), encoding="utf-8")
    groups = tomllib.loads(blocks("toml")[0])["project"]["entry-points"]
    lines = [f"[{g}]\n{name} = {value}" for g in groups for name, value in groups[g].items()]
    (info / "entry_points.txt").write_text("\n".join(lines))
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: ward-extras\nVersion: 1.0\n")
    monkeypatch.syspath_prepend(folder)
    yield folder
    sys.modules.pop("ward_extras", None)


def save_scans(folder, seed):
    random = np.random.default_rng(seed)
    for name in ("normal", "lesion"):
        (folder / name).mkdir(parents=True)
        for number in range(12):
            pixels = random.integers(0, 100, (40, 40), dtype=np.uint8)
            if name == "lesion":
                top, left = random.integers(0, 24, 2)
                pixels[top : top + 16, left : left + 16] += 150
            np.save(folder / name / f"{number}.npy", pixels)
    (folder / "data.yaml").write_text(blocks("yaml")[1])
    return folder


def documented_study(tmp_path):
    (tmp_path / "study.yaml").write_text(blocks("yaml")[0])
    return load_study(tmp_path / "study.yaml")


def test_the_documented_plugins_train_and_predict(installed, tmp_path):
    study, parts = documented_study(tmp_path), {}
    for seed, site in enumerate("abc"):
        found = survey(study.data, save_scans(tmp_path / f"data-{site}", seed), tmp_path / "cache")
        records, held = found.require_clean(), np.arange(24) % 4 == 0
        validation = records.take(np.flatnonzero(held))
        parts[site] = Parts(records.take(np.flatnonzero(~held)), validation, validation)
    federation = federate(study, parts, tmp_path).run()
    _, flat, decision = federation.best()
    save_model(tmp_path / "model", study, Weights(federation.layout, flat), decision)

    found = load_model(tmp_path / "model").predict(save_scans(tmp_path / "new", 9))
    truths = [record.split("/")[0] for record in found.records]
    assert np.mean(np.array(found.predictions) == truths) > 0.9


def test_the_documented_reader_names_a_damaged_file(installed, tmp_path):
    folder = save_scans(tmp_path / "data", 0)
    (folder / "lesion" / "3.npy").write_bytes(b"not an array")
    with pytest.raises(FedwardError, match=r"lesion/3\.npy: is not an 8-bit image"):
        survey(documented_study(tmp_path).data, folder, tmp_path / "cache").require_clean()


def test_a_plugin_starts_from_its_own_state_dict(installed, tmp_path):
    backbone = build_network(small_study("images", "small-cnn", seed=5)).backbone
    save_file(backbone.state_dict(), tmp_path / "own.safetensors")
    study = small_study("images", {"name": "small-cnn", "weights": tmp_path / "own.safetensors"})
    write_initial_model(study, tmp_path / "model")
    weights = read_model(tmp_path / "model").weights
    first = weights.layout.views(weights.flat)["backbone.0.weight"]
    assert torch.equal(torch.from_numpy(first), backbone[0].weight)


def test_a_plugin_that_cannot_be_imported_is_named(installed):
    (installed / "ward_extras.py").write_text("import a_package_that_is_missing")
    with pytest.raises(FedwardError, match=r"small-cnn.*a_package_that_is_missing"):
        build_network(small_study("images", "small-cnn"))


@pytest.mark.parametrize(
    "keys", [{"model": "small-cnn"}, {"training": {"loss": "noisy-labels"}}], ids=["model", "loss"]
)
def test_a_site_without_the_plugin_says_so_before_training(keys, tmp_path):
    study = small_study(**keys)
    with pytest.raises(FedwardError, match="install the plug-in"):
        make_learner(study, random_parts(study, 4), tmp_path)
