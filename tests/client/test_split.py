import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fed_client.data.manifest import load_manifest, save_manifest
from fed_client.data.records import Records
from fed_client.data.split import fit_for_privacy, hold_out, split
from fed_common.errors import FedwardError
from fed_common.study.load import load_study

KEY = bytes(32)
PRIVATE = "privacy.epsilon=8"


def study(*changes):
    return load_study("brain-tumor", changes)


def records_of(labels, groups=None):
    places = np.arange(len(labels))
    groups = places if groups is None else np.array(groups)
    return Records(
        ids=[f"r{place}" for place in places],
        labels=np.array(labels),
        patients=[f"p{group}" for group in groups],
        groups=groups,
        subgroups=np.stack([places % 3, places % 2 - 1], axis=1),
        inputs=np.arange(4 * len(labels), dtype=np.float32).reshape(-1, 2),
        first_view=2 * places,
        view_counts=1 + places % 2,
        columns={"ward": [f"w{place}" for place in places]},
        twins=places,
    )


def ids_by_part(parts):
    return [part.ids for part in vars(parts).values()]


@pytest.mark.parametrize(
    ("changes", "sizes"),
    [((), [70, 15, 15]), (("test_site=lab",), [85, 15, 0])],
)
def test_every_class_is_split_in_the_same_shares(changes, sizes):
    parts = split(study(*changes), records_of([0] * 300 + [1] * 100), KEY)
    counts = [np.bincount(part.labels, minlength=2).tolist() for part in vars(parts).values()]
    assert counts == [[3 * size, size] for size in sizes]


@pytest.mark.parametrize("changes", [(), (PRIVATE,)])
def test_an_evaluation_tests_on_everything(changes):
    evaluation = study(*changes).model_copy(update={"goal": "evaluate"})
    assert len(split(evaluation, records_of([0, 1] * 20), KEY).test) == 40


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 15)), min_size=1, max_size=60))
def test_every_record_is_in_one_part_and_no_group_in_two(drawn):
    records = records_of(*zip(*drawn, strict=True))
    for parts in (list(vars(split(study(), records, KEY)).values()), hold_out(records, 0.2, 1)):
        assert sorted(name for part in parts for name in part.ids) == sorted(records.ids)
        assert sum(len(set(part.groups)) for part in parts) == len(set(records.groups))
        assert len(parts[0]) > 0


def test_the_seed_alone_decides_a_plain_split():
    records = records_of([0, 1] * 50)
    first = ids_by_part(split(study(), records, KEY))
    assert first == ids_by_part(split(study(), replace(records, groups=-records.groups), b"other"))
    assert first != ids_by_part(split(study("seed=1"), records, KEY))


def test_under_privacy_a_patients_part_depends_on_the_key_and_on_nobody_else():
    private, records = study(PRIVATE), records_of([0, 0, 1, 1] * 1000, np.arange(4000) // 2)
    whole = split(private, records, KEY)
    assert np.allclose([len(p) / 4000 for p in vars(whole).values()], [0.7, 0.15, 0.15], atol=0.03)
    assert not set(whole.training.patients) & {*whole.validation.patients, *whole.test.patients}
    fewer = replace(records, labels=1 - records.labels).take(np.arange(100, 4000))
    kept = [[name for name in part if int(name[1:]) >= 100] for part in ids_by_part(whole)]
    assert ids_by_part(split(study(PRIVATE, "seed=5"), fewer, KEY)) == kept
    assert ids_by_part(split(private, records, b"other")) != ids_by_part(whole)


@pytest.mark.parametrize(("unit", "left_out"), [("patient", ["r2"]), ("record", ["r1", "r2"])])
def test_under_privacy_an_image_stays_under_one_id(unit, left_out):
    records = replace(records_of([0] * 4, [0, 0, 1, 1]), twins=np.array([0, 0, 0, 3]))
    kept, problems = fit_for_privacy(study(PRIVATE, f"privacy.unit={unit}"), records)
    assert [problem.where for problem in problems] == left_out
    assert kept.ids == [name for name in records.ids if name not in left_out]
    assert fit_for_privacy(study(), records) == (records, [])


@pytest.mark.parametrize("chosen", [[7, 2, 3], []])
def test_a_manifest_gives_back_its_records_wherever_it_is_moved(tmp_path, chosen):
    saved = records_of([0, 1] * 5).take(np.array(chosen, np.int64))
    save_manifest(saved, tmp_path / "here")
    loaded = load_manifest((tmp_path / "here").rename(tmp_path / "there"))
    for name in ("ids", "labels", "patients", "groups", "subgroups", "view_counts", "twins"):
        assert np.array_equal(getattr(loaded, name), getattr(saved, name))
    assert loaded.columns == saved.columns
    assert np.array_equal(loaded.inputs[loaded.views()[0]], saved.inputs[saved.views()[0]])


def test_a_damaged_or_newer_manifest_is_refused(tmp_path):
    save_manifest(records_of([0, 1]), tmp_path)
    (tmp_path / "inputs.bin").write_bytes(b"1234")
    with pytest.raises(FedwardError, match="not as long"):
        load_manifest(tmp_path)
    (tmp_path / "manifest.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(FedwardError, match="format 2"):
        load_manifest(tmp_path)
