"""The presets on the public data sets, as their publishers lay them out."""

import os
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from fed_common.study.load import load_study
from support.site_data import inputs_of, read, told

HEART_SITE = """
header: [age, sex, cp, trestbps, chol, fbs, restecg, thalach, exang, oldpeak, slope, ca, thal, num]
"""


def public(name):
    if "FEDWARD_DATA" not in os.environ:
        pytest.skip("FEDWARD_DATA is not set")
    return Path(os.environ["FEDWARD_DATA"]) / name


def test_a_headerless_heart_file_needs_only_its_header(tmp_path):
    rows = "50.0,1.0,4.0,140.0,0.0,0.0,2.0,150.0,0.0,.7,3.0,0.0,6.0,0\n"
    rows += "61,0,2,?,210,?,0,130,1,-1,?,?,?,3\n"
    found = read(load_study("heart").data, tmp_path, {"own.data": rows, "data.yaml": HEART_SITE})
    assert np.isnan(inputs_of(found)).sum(axis=1).tolist() == [1, 3]
    assert found.records.labels.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("site", "records"), [("cleveland", 303), ("hungarian", 294), ("switzerland", 123), ("va", 200)]
)
def test_each_original_heart_file_is_a_site_that_holds_its_training_rows(tmp_path, site, records):
    spec = load_study("heart").data
    shutil.copy(public(f"heart/processed.{site}.data"), tmp_path)
    own = inputs_of(read(spec, tmp_path, {"data.yaml": HEART_SITE}))
    pooled = read(spec, public("heart/train.csv"), columns=["site"])
    rows = inputs_of(pooled)[np.array(pooled.records.columns["site"]) == site]
    assert len(own) == records
    assert len(rows) >= 30
    assert set(map(bytes, rows)) <= set(map(bytes, own))


def test_icu_stays_read_with_their_outliers_counted(tmp_path):
    (tmp_path / "set-a").mkdir()
    for stay in sorted(public("icu/set-a").iterdir())[:400]:
        shutil.copy(stay, tmp_path / "set-a")
    shutil.copy(public("icu/Outcomes-a.txt"), tmp_path)
    spec = load_study("icu").data
    found = read(spec, tmp_path, columns=["ICUType"])
    assert len(found.require_clean()) == 400
    assert set(found.records.columns["ICUType"]) == {"1", "2", "3", "4"}
    assert "read as missing" in told(found, blocking=False)
    unlabelled = read(spec, tmp_path / "set-a", labelled=False)
    np.testing.assert_array_equal(inputs_of(unlabelled), inputs_of(found))
    assert unlabelled.records.ids[0] == "132539.txt"


def test_abide_reads_with_and_without_labels():
    spec = load_study("autism").data
    found = read(spec, public("abide"), columns=["SITE"])
    assert Counter(found.require_clean().labels.tolist()) == {0: 232, 1: 212}
    assert set(found.records.columns["SITE"]) == {"NYU", "UCLA", "UM", "USM"}
    assert np.isfinite(inputs_of(found)).all()
    unlabelled = read(spec, public("abide/rois_ho"), labelled=False)
    np.testing.assert_array_equal(inputs_of(unlabelled), inputs_of(found))
