import json

import numpy as np
import pytest
from PIL import Image

from fed_client.commands.check import check
from fed_common.errors import FedwardError
from support.scans import head, save_picture

TABLE_STUDY = """
name: ward
model: {name: linear}
data:
  kind: table
  classes: [home, died]
  label: {column: outcome}
  features: {age: {range: [0, 100]}, stay: {range: [0, 100]}, autopsy: {range: [0, 1]}}
"""


@pytest.fixture
def mri(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed in range(40):
        label = "glioma" if seed % 2 else "notumor"
        save_picture(tmp_path / f"mri/{label}/{seed}.png", head(seed, 48))
    return tmp_path / "mri"


def checked(capsys, study, data, *settings, **options):
    check(study, data, list(settings), json=True, **options)
    return json.loads(capsys.readouterr().out)


def test_check_counts_each_part_and_draws_what_the_model_sees(mri, capsys):
    save_picture(mri / "glioma/copy.jpg", head(1, 48))
    report = checked(capsys, "brain-tumor", mri, "data.size=48")
    assert report["fit"]
    assert report["duplicates"] == 1
    *parts, whole = [part["records"] for part in report["parts"].values()]
    assert sum(parts) == whole == 41
    assert np.allclose(parts, [29, 6, 6], atol=1)
    first_tile = np.asarray(Image.open(report["sheet"]))[:192:4, :192:4, 0]
    assert any(np.array_equal(first_tile, head(seed, 48)) for seed in range(40))


def test_check_lists_all_problems_with_their_fixes_and_fails(mri, capsys):
    (mri / "glioma/broken.jpg").write_bytes(b"\xff\xd8\xff")
    save_picture(mri / "unsure/a.png", head(50))
    save_picture(mri / "notumor/copy.png", head(1, 48))
    with pytest.raises(FedwardError, match="not yet fit"):
        check("brain-tumor", mri, ["data.size=48"])
    printed = capsys.readouterr().out.partition("Problems (3):")[2]
    assert all(name in printed for name in ("broken.jpg", "unsure", "notumor/copy.png"))
    assert printed.count("Fix:") == 3


def test_under_privacy_check_names_the_copies_that_are_left_out(mri, capsys):
    save_picture(mri / "glioma/copy.png", head(1, 48))
    report = checked(capsys, "brain-tumor", mri, "data.size=48", "privacy.epsilon=8")
    assert report["parts"]["all"]["records"] == 40
    assert [problem["where"] for problem in report["problems"]] == ["glioma/copy.png"]


def test_the_sheet_is_never_put_among_the_data(mri, capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(mri)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    for _ in range(2):
        assert checked(capsys, "brain-tumor", mri, "data.size=48")["fit"]


def test_check_warns_of_features_that_are_the_label_in_disguise(tmp_path, capsys):
    random = np.random.default_rng(0)
    rows = [
        f"{random.integers(40, 80) + 15 * died},{i % 9 + 50 * died},{'1' * died},{outcome}"
        for i in range(50)
        for died, outcome in enumerate(["home", "died"])
    ]
    (tmp_path / "ward.csv").write_text("\n".join(["age,stay,autopsy,outcome", *rows]))
    (tmp_path / "study.yaml").write_text(TABLE_STUDY)
    report = checked(capsys, str(tmp_path / "study.yaml"), tmp_path / "ward.csv")
    assert report["fit"]
    assert report["sheet"] is None
    assert report["parts"]["test"]["classes"].keys() == {"home", "died"}
    assert [p["where"] for p in report["problems"] if "away" in p["cause"]] == ["stay", "autopsy"]
