"""On public data, where FEDWARD_DATA names a folder that holds it."""

import os
from pathlib import Path

import numpy as np
import pytest

from fed_client.data.survey import survey
from support.scans import spec, warned

pytestmark = pytest.mark.skipif("FEDWARD_DATA" not in os.environ, reason="needs FEDWARD_DATA")
DATA = Path(os.environ.get("FEDWARD_DATA", ""))


def test_every_format_reads_and_the_same_pixels_give_the_same_input(tmp_path):
    records = survey(spec(), DATA / "formats", tmp_path, labelled=False).require_clean()
    assert len(records) == 17
    rows, owners = records.views()
    inputs = {name: records.inputs[rows[owners == i]] for i, name in enumerate(records.ids)}
    for prefix, count in (("693_", 2), ("MR2_", 2), ("emri_small", 4)):
        alike = [views for name, views in inputs.items() if name.startswith(f"dicom/{prefix}")]
        assert len(alike) == count
        assert all(np.array_equal(views, alike[0]) for views in alike)
    # One test pattern, which each file scrambles with another kind of table.
    patterns = [inputs[f"dicom/{name}.dcm"].astype(int) for name in ("mlut_18", "vlut_04")]
    assert np.abs(patterns[0] - patterns[1]).mean() < 3


def test_neighbouring_mri_slices_are_not_copies_and_the_size_shortcut_is_found(tmp_path):
    classes = ["glioma", "meningioma", "pituitary", "notumor"]
    found = survey(spec(classes=classes), DATA / "brain/train", tmp_path)
    records = found.require_clean()
    copies = records.twins != np.arange(len(records))
    assert not copies[np.isin(records.labels, [0, 2])].any()
    assert copies[records.labels == 3].sum() > 100
    assert "512 × 512" in warned(found)["image size"]
