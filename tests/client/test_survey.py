import json
import os
from importlib.metadata import EntryPoint, EntryPoints

import numpy as np
import pytest

from fed_client.data.images import cache
from fed_client.data.images.reader import read_images
from fed_client.data.problems import Problem, Survey, problem_lines
from fed_client.data.shortcuts import trait_shortcuts
from fed_client.data.survey import survey
from fed_common.errors import FedwardError
from support.scans import (
    blocking,
    head,
    inputs_of,
    save_dicom,
    save_nifti,
    save_picture,
    save_series,
    spec,
    surveyed,
    warned,
)

ORIGINS = [(0, 0, 3 * k) for k in range(3)]


def save_heads(tmp_path, *names, side=64):
    for seed, name in enumerate(names):
        save_picture(tmp_path / "data" / name, head(seed, side))


@pytest.fixture
def decoded(monkeypatch):
    names, decode = [], cache.decode

    def counting(root, source, spec):
        names.append(source.name)
        return decode(root, source, spec)

    monkeypatch.setattr(cache, "decode", counting)
    return names


def test_class_folders_match_in_any_case_and_may_mix_formats(tmp_path):
    save_heads(tmp_path, "ILL/a.png", "Well/2020/b.JPG")
    save_dicom(tmp_path / "data/ILL/c", head(5))
    save_series(tmp_path / "data/Well/d", [head(seed) for seed in (6, 7, 8)], ORIGINS)
    save_nifti(tmp_path / "data/ILL/e.nii.gz", np.dstack([head(9), head(10)]), np.eye(4))
    records = surveyed(tmp_path).require_clean()
    assert records.ids == ["ILL/a.png", "ILL/c", "ILL/e.nii.gz", "Well/2020/b.JPG", "Well/d"]
    assert records.labels.tolist() == [1, 1, 1, 0, 0]
    assert records.view_counts.tolist() == [1, 1, 2, 1, 3]


def test_nothing_is_left_out_until_the_site_says_so(tmp_path):
    save_heads(tmp_path, "ill/a.png", "well/b.png", "unsure/c.png")
    (tmp_path / "data/ill/bad.png").write_bytes(b"\0")
    with pytest.raises(FedwardError, match=r"(?s)2 problems.*unsure.*ill/bad\.png"):
        surveyed(tmp_path).require_clean()
    (tmp_path / "data/data.yaml").write_text("exclude: [ill/bad.png]\nlabel: {ignore: [unsure]}")
    found = surveyed(tmp_path)
    assert found.require_clean().ids == ["ill/a.png", "well/b.png"]
    assert found.ignored == {"unsure": 1}


def test_ignored_classes_are_not_decoded(tmp_path, decoded):
    save_heads(tmp_path, "ill/a.png", "other/b.png")
    (tmp_path / "data/other/empty.png").touch()
    assert surveyed(tmp_path, label={"ignore": ["other"]}).require_clean().ids == decoded


def test_a_label_table_gives_labels_and_patients_and_copies_join_patients(tmp_path):
    save_heads(tmp_path, "a.png", "b.png", "c.png", "d.png")
    save_picture(tmp_path / "data/e.png", head(0, 64)[:, ::-1])
    rows = "file,label,patient\na.png,ill,1\nb.png,ill,1\nc.png,ill,2\nd.png,well,3\ne.png,ill,2\n"
    (tmp_path / "data/labels.csv").write_text(rows)
    found = surveyed(tmp_path)
    records = found.require_clean()
    assert records.labels.tolist() == [1, 1, 1, 0, 1]
    assert (records.groups == records.groups[0]).tolist() == [True, True, True, False, True]
    assert found.problems == []


@pytest.mark.parametrize("names", [["scan1"], ["IM0", "IM1", "IM2"]])
def test_a_label_table_may_name_a_series_by_its_folder_or_its_files(tmp_path, names):
    save_series(tmp_path / "data/scan1", [head(seed) for seed in range(3)], ORIGINS)
    (tmp_path / "data/labels.csv").write_text("file,label\n" + "".join(f"{n},ill\n" for n in names))
    found = surveyed(tmp_path)
    assert (found.records.ids, found.records.labels.tolist()) == (["scan1"], [1])
    assert [problem.where for problem in found.problems] == ["class well"]


def test_a_series_with_two_labels_is_not_given_one_of_them(tmp_path):
    save_series(tmp_path / "data", [head(seed) for seed in range(3)], ORIGINS)
    (tmp_path / "data/labels.csv").write_text("file,label\nIM0,well\nIM1,ill\nIM2,well\n")
    assert "do not all have the same label" in blocking(surveyed(tmp_path))["IM0"]


def test_an_empty_or_missing_folder_is_named(tmp_path):
    with pytest.raises(FedwardError, match="data"):
        surveyed(tmp_path)
    (tmp_path / "data/ill").mkdir(parents=True)
    assert blocking(surveyed(tmp_path)) == {str(tmp_path / "data"): "holds no images"}


def test_one_file_is_a_record_named_as_the_file(tmp_path):
    save_heads(tmp_path, "a.png", "b.png")
    found = survey(spec(), tmp_path / "data/b.png", tmp_path / "c", labelled=False)
    assert (found.records.ids, found.records.labels.tolist()) == (["b.png"], [-1])


def test_only_new_and_changed_files_are_decoded_again(tmp_path, decoded):
    save_heads(tmp_path, "a.bmp", "b.bmp", "c.bmp")
    before = inputs_of(tmp_path)
    decoded.clear()
    changed = tmp_path / "data/a.bmp"
    save_picture(changed, head(8, 64))
    os.utime(changed, (1, 1))
    save_picture(tmp_path / "data/d.bmp", head(9, 64))
    (tmp_path / "data/b.bmp").unlink()
    after = inputs_of(tmp_path)
    assert sorted(decoded) == ["a.bmp", "d.bmp"]
    assert np.array_equal(after["c.bmp"], before["c.bmp"])
    assert np.array_equal(after["a.bmp"][0, 0], head(8, 64))
    # Nothing of the removed or the replaced image stays behind.
    assert sum(p.stat().st_size for p in tmp_path.glob("cache/*/*.views")) == 3 * 64 * 64


@pytest.mark.parametrize("length", [100, 100_000])
def test_a_cache_that_was_cut_or_interrupted_gives_the_right_images(tmp_path, length):
    save_heads(tmp_path, "a.png", "b.png")
    inputs_of(tmp_path)
    os.truncate(next(tmp_path.glob("cache/*/*.views")), length)
    save_picture(tmp_path / "data/c.png", head(2, 64))
    views = np.concatenate(list(inputs_of(tmp_path).values()))[:, 0]
    assert np.array_equal(views, [head(seed, 64) for seed in range(3)])


def test_a_size_that_gives_the_label_away_warns_and_does_not_block(tmp_path):
    for seed in range(24):
        label, side = ("ill", 64) if seed % 2 else ("well", 70 + seed)
        save_picture(tmp_path / f"data/{label}/{seed}.png", head(seed, side))
    found = surveyed(tmp_path)
    assert blocking(found) == {}
    assert list(warned(found)) == ["image size"]
    assert "64 × 64 in 100% of ill and 0%" in warned(found)["image size"]


@pytest.mark.parametrize("kinds", [1, 2, 30, 10_000])
def test_sizes_that_are_unrelated_to_the_label_do_not_warn(kinds):
    random = np.random.default_rng(0)
    traits = [{"image size": str(size)} for size in random.integers(kinds, size=100)]
    assert list(trait_shortcuts(traits, random.integers(2, size=100), "ab")) == []


def test_a_file_name_cannot_forge_a_line_or_steer_the_terminal():
    line, _ = problem_lines([Problem("a\n\x1b[2Jb", "is bad", "Fix it.")])
    assert line == "  a\\n\\x1b[2Jb: is bad"


def plug_in(spec, path, site, **options):
    smaller = spec.model_copy(update={"size": json.loads((path / "size.json").read_text())})
    return Survey(read_images(smaller, path, site, **options).records, ignored={"plugged": 1})


def test_a_site_may_name_a_reader_that_it_installed(tmp_path, monkeypatch):
    installed = EntryPoints([EntryPoint("ours", "any:thing", "fedward.readers")])
    monkeypatch.setattr("fed_common.plugins.entry_points", installed.select)
    monkeypatch.setattr(EntryPoint, "load", lambda self: plug_in)
    save_heads(tmp_path, "ill/a.png")
    (tmp_path / "data/data.yaml").write_text("reader: ours")
    (tmp_path / "data/size.json").write_text("64")
    assert surveyed(tmp_path).ignored == {"plugged": 1}
    (tmp_path / "data/size.json").write_text("32")
    with pytest.raises(FedwardError, match=r"the study needs uint8 of shape \(1, 64, 64\)"):
        surveyed(tmp_path)
    (tmp_path / "data/data.yaml").write_text("reader: theirs")
    with pytest.raises(FedwardError, match="'theirs', which is not installed"):
        surveyed(tmp_path)
