import numpy as np
import pytest
from PIL import Image

from fed_client.data.manifest import load_manifest
from fed_client.policy import Policy, write_policy
from fed_client.preparation import learner_from_files
from support.learning import small_study


@pytest.mark.parametrize(("evaluation_only", "listed"), [(False, 4), (True, 5)])
def test_copies_are_left_out_before_the_records_are_listed(evaluation_only, listed, tmp_path):
    for number, seed in enumerate([0, 1, 0, 3, 4]):
        folder = tmp_path / "data" / f"class{number % 2}"
        folder.mkdir(parents=True, exist_ok=True)
        pixels = np.random.default_rng(seed).integers(256, size=(8, 8), dtype=np.uint8)
        Image.fromarray(pixels).resize((64, 64)).save(folder / f"{number}.png")
    own = tmp_path / "state" / "studies" / "1"
    own.mkdir(parents=True)
    write_policy(tmp_path / "state", Policy(evaluation_only=evaluation_only))
    study = small_study("images", "test_vit", privacy={"epsilon": 8})
    learner_from_files(study, str(tmp_path / "data"), own, lambda done: None)
    assert len(load_manifest(own / "manifest")) == listed
