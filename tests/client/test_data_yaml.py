"""What data.yaml excludes or misspells, and the lines that problems offer for it."""

import re

import numpy as np
import pytest
from PIL import Image

from support.site_data import inputs_of, read, spec_of, told

FEATURES = {"hb": {"unit": "g/dL", "range": [0, 20]}, "ferritin": {"range": [0, 100]}}
TABLE = spec_of("table", features=FEATURES, label={"ignore": ["unsure"]})
EVENTS = spec_of("events", features=FEATURES)
HEADER = "hb,ferritin,label,patient\n"
ROWS = HEADER + "2,1,ill,a\n4,2,well,b\n\n6,3,unsure,c\n8,4,ill,d\n10,5,well,e\n12,6,ill,f\n"
LOG = "id,time,variable,value,label,patient\n" + "".join(
    f"r{n},1,{name},{n},{label},p{n}\n"
    for n, label in enumerate(["ill", "well", "ill", "well"])
    for name in FEATURES
)


def unmatched(found):
    return re.findall("'(.*)' under exclude matches nothing", told(found, blocking=False))


def lines_offered(found):
    return re.findall("`((?:columns|exclude): .*?)`", told(found))


@pytest.mark.parametrize(("labelled", "numbers"), [(False, [1, 3, 6]), (True, [1, 6])])
def test_a_record_keeps_its_number_whatever_is_left_out(tmp_path, labelled, numbers):
    files = {"t.csv": "Title\n" + ROWS, "data.yaml": "exclude: [row 1, row 4, patient d, row 8]"}
    found = read(TABLE, tmp_path, files, labelled=labelled)
    assert found.records.ids == list(map(str, numbers))
    np.testing.assert_allclose((inputs_of(found)[:, 1] + 1) * 50, numbers, atol=1e-4)
    assert unmatched(found) == []


def test_excluding_a_row_spares_the_nameless_record_of_that_number(tmp_path):
    files = {"t.csv": "id,hb,ferritin\na,1,1\n,2,2\nc,3,3\n", "data.yaml": "exclude: [row 2]"}
    assert read(TABLE, tmp_path, files, labelled=False).records.ids == ["number 2", "c"]


@pytest.mark.parametrize(
    ("spec", "text", "matching"),
    [(TABLE, ROWS, "patient A, 2, T.csv row 6"), (EVENTS, LOG, "patient P0, R1, T.csv row 6")],
)
def test_each_exclusion_that_matches_no_row_is_reported(tmp_path, spec, text, matching):
    idle = ["patient zz", "r9", "row 99", "other.csv row 2", "*.bak"]
    site = f"exclude: [{matching}, 'old*', {str(idle)[1:-1]}]"
    assert (
        unmatched(read(spec, tmp_path, {"t.csv": text, "old.csv": "", "data.yaml": site})) == idle
    )


@pytest.mark.parametrize("kind", ["images", "connectome"])
def test_each_exclusion_that_matches_no_file_is_reported(tmp_path, kind):
    noise = np.random.default_rng(0).integers(0, 255, (4, 32, 32), np.uint8)
    for values, name in zip(noise, ["ill/p1_a", "ill/p2_a", "well/p3_a", "well/p4_a"], strict=True):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        if kind == "images":
            Image.fromarray(values).save(tmp_path / f"{name}.png")
        else:
            np.savetxt(tmp_path / f"{name}.1D", values[:, :3])
    spec = spec_of(kind, **({"size": 16} if kind == "images" else {"regions": 3}))
    site = "patient: {pattern: '^p\\d'}\nexclude: [patient p1, patient p7, 'p3*', '*/p3_*', old]"
    found = read(spec, tmp_path, {"data.yaml": site})
    assert (len(found.records), unmatched(found)) == (2, ["patient p7", "old"])


@pytest.mark.parametrize(("spec", "text"), [(TABLE, ROWS), (EVENTS, LOG)])
def test_a_misspelt_column_blocks_and_another_studys_only_warns(tmp_path, spec, text):
    found = read(spec, tmp_path, {"t.csv": text, "data.yaml": "columns: {feritin: {factor: 2}}"})
    assert "'feritin' under columns is not in the study: did you mean 'ferritin'?" in told(found)
    site = "columns: {feritin: {factor: 2}, Ferritin: {}, sodium: Na}"
    found = read(spec, tmp_path, {"data.yaml": site})
    assert told(found) == ""
    assert "unused under columns: feritin, sodium." in told(found, blocking=False)


@pytest.mark.parametrize(
    ("spec", "text", "offered"),
    [
        (TABLE, "hb,label\n1,ill\n", ["{ferritin: NAME}", "{ferritin: {absent: true}}"]),
        (TABLE, HEADER + "120,1,ill,a\n", ["{hb: {unit: UNIT}}"]),
        (TABLE, HEADER + "1,900,ill,a\n", ["{ferritin: {factor: NUMBER}}"]),
        (EVENTS, "id,when,variable,value\nr1,1,hb,1\n", ["{time: NAME}"]),
        (EVENTS, LOG.replace("hb", "hgb"), ["{hb: NAME}", "{hb: {absent: true}}"]),
        (
            spec_of("table", features={"drug, oral": {"categories": ["a", "b"]}}),
            '"drug, oral",label\nc,ill\n',
            ['{"drug, oral": {map: {SPELLING: CATEGORY}}}'],
        ),
    ],
)
def test_a_fix_names_the_column_at_fault(tmp_path, spec, text, offered):
    found = read(spec, tmp_path, {"t.csv": text})
    assert lines_offered(found) == [f"columns: {entry}" for entry in offered]


@pytest.mark.parametrize("row", ["a note\n", ",,ill,g\n"])
def test_pasting_a_fix_leaves_out_just_the_row_at_fault(tmp_path, row):
    (line,) = lines_offered(read(TABLE, tmp_path, {"t, 2.csv": ROWS + row}))
    assert read(TABLE, tmp_path, {"data.yaml": line}).require_clean().patients == list("abdef")
