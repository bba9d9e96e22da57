import numpy as np
import pytest

from support.site_data import assert_same, inputs_of, read, spec_of, told

KEYS = {
    "steps": 3,
    "features": {
        "HR": {"range": [0, 200]},
        "Na": {"range": [0, 200]},
        "unit": {"categories": ["a", "b"]},
    },
    "missing": [-1],
}
SPEC = spec_of("events", **KEYS)
HEADER = "time,variable,value\n"
FILES = {
    "stays/1.txt": HEADER + "0:00,unit,b\n0:10,HR,40\n0:59,HR,60\n1:30,HR,-1\n3:00,Na,150\n",
    "stays/2.txt": HEADER + "1:00,HR,100\n0:00,unit,a\n",
    "outcomes.txt": "id,label\n2,well\n1,ill\n",
}
EVENTS = [
    (1, 0, "unit", "b"),
    (2, 60, "HR", 100),
    (1, 10, "HR", 40),
    (1, 59, "hr", 60),
    (2, 0, "unit", "a"),
    (1, 180, "Na", 150),
]


def one_table(time, header="id,time,variable,value\n"):
    rows = (f"{stay},{time(minute)},{name},{value}\n" for stay, minute, name, value in EVENTS)
    return {"events.csv": header + "".join(rows), "outcomes.txt": FILES["outcomes.txt"]}


def test_events_are_binned_into_sequences_of_unequal_length(tmp_path):
    found = read(SPEC, tmp_path, FILES, columns=["unit"])
    _ = np.nan
    expected = [
        [[-0.5, _, 0, 1], [_, _, _, _], [_, 0.5, _, _]],
        [[_, _, 1, 0], [0, _, _, _], [_, _, _, _]],
    ]
    np.testing.assert_allclose(inputs_of(found), expected, atol=1e-7)
    np.testing.assert_allclose(
        found.records.inputs[np.array([1, 1, 0])][1:], expected[::-1], atol=1e-7
    )
    assert found.records.ids == ["stays/1.txt", "stays/2.txt"]
    assert found.records.labels.tolist() == [1, 0]
    assert found.records.columns == {"unit": ["b", "a"]}


@pytest.mark.parametrize(
    ("time", "site"),
    [
        (lambda m: f"{m // 60:02}:{m % 60:02}:00", ""),
        (lambda m: m / 60, ""),
        (lambda m: m, "time_unit: minutes"),
        (lambda m: f"2024-03-31 {m // 60 + 1:02}:{m % 60:02}", ""),
        (lambda m: f"01/02/2024 {m // 60 + 9}.{m % 60:02}", "time_format: '%d/%m/%Y %H.%M'"),
    ],
)
def test_one_table_in_any_order_gives_what_a_file_for_each_patient_gives(tmp_path, time, site):
    found = read(SPEC, tmp_path / "table", one_table(time) | {"data.yaml": site})
    assert_same(found, read(SPEC, tmp_path / "files", FILES))
    assert found.records.ids == ["1", "2"]


def test_a_table_named_directly_finds_the_labels_beside_it(tmp_path):
    whole = read(SPEC, tmp_path, one_table(lambda m: m / 60))
    assert_same(read(SPEC, tmp_path / "events.csv"), whole)


@pytest.mark.parametrize(
    ("time", "cause"),
    [
        (lambda m: m, "Give your `time_unit`"),
        (lambda m: f"01/02/2024 9:{m % 60:02}", "time_format"),
        (lambda m: "1.30" if m == 59 else "0:30", "row 5: time is not a time, or not written like"),
    ],
)
def test_times_that_could_be_misread_are_refused(tmp_path, time, cause):
    assert cause in told(read(SPEC, tmp_path, one_table(time)))


def test_labels_and_patients_may_stand_in_the_events_themselves(tmp_path):
    table = "id,patient,time,variable,value,label\n1,p,0,HR,50,\n1,p,1,HR,60,ill\n2,p,0,HR,70,ill\n"
    records = read(SPEC, tmp_path, {"e.csv": table}).require_clean()
    assert (records.labels.tolist(), records.patients) == ([1, 1], ["p", "p"])
    found = read(SPEC, tmp_path, {"e.csv": table + "1,p,2,HR,60,well\n"})
    assert "row 5: the label differs" in told(found)


def test_a_column_that_numbers_the_events_is_not_taken_for_the_record(tmp_path):
    table = "id,patient_id,time,variable,value\n1,p,0,HR,50\n2,p,1,HR,60\n3,q,0,HR,70\n"
    assert read(SPEC, tmp_path, {"e.csv": table}, labelled=False).require_clean().ids == ["p", "q"]


def test_patients_under_an_unknown_column_are_not_merged_into_one_record(tmp_path):
    files = {"e.csv": one_table(lambda m: m / 60, "case,time,variable,value\n")["events.csv"]}
    assert "`id: COLUMN`" in told(read(SPEC, tmp_path, files, labelled=False))
    found = read(SPEC, tmp_path, {"data.yaml": "id: case"}, labelled=False)
    assert found.require_clean().ids == ["1", "2"]


def test_events_that_are_left_out_are_counted(tmp_path):
    more = "3:01,HR,50\n-0:30,HR,50\n0:00,shoe size,44\n0:00,,1\n"
    found = read(SPEC, tmp_path / "more", FILES | {"stays/2.txt": FILES["stays/2.txt"] + more})
    assert_same(found, read(SPEC, tmp_path / "plain", FILES))
    assert "stays/2.txt rows 4, 5: time is outside the study's first 3 hours" in told(found, False)
    assert "2 event(s) are left out: 'shoe size', ''" in told(found, False)


def test_a_feature_under_another_name_is_refused_until_it_is_mapped(tmp_path):
    files = {name: text.replace("HR", "Pulse") for name, text in FILES.items()}
    assert "no event of HR" in told(read(SPEC, tmp_path / "own", files))
    found = read(SPEC, tmp_path / "own", {"data.yaml": "columns: {HR: pulse}"})
    assert_same(found, read(SPEC, tmp_path / "plain", FILES))


def test_one_patients_broken_probe_is_an_outlier_where_the_study_allows_them(tmp_path):
    files = FILES | {"stays/2.txt": FILES["stays/2.txt"] + "2:00,HR,999\n" * 20}
    assert "HR is outside 0 to 200 in 20 of 23" in told(read(SPEC, tmp_path, files))
    found = read(spec_of("events", **KEYS, outliers="missing"), tmp_path)
    assert np.isnan(inputs_of(found)[1, 2, 0])
    assert "20 of 23 values, read as missing" in told(found, blocking=False)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"stays/2.txt": HEADER}, "stays/2.txt: no value of any feature"),
        ({"stays/2.txt": ""}, "stays/2.txt: the file is empty"),
        ({"stays/2.txt": "time,value\n0,1\n"}, "stays/2.txt: no column 'variable'"),
        ({"stays/3.txt": FILES["stays/2.txt"]}, "stays/3.txt: not in the label table"),
        ({"outcomes.txt": "id,died\n1,0\n"}, "no table here has a column 'label'"),
    ],
)
def test_no_stay_is_left_out_in_silence(tmp_path, files, cause):
    assert cause in told(read(SPEC, tmp_path, FILES | files))


def test_without_labels_the_label_table_is_no_record_and_a_damaged_file_is_a_problem(tmp_path):
    assert len(read(SPEC, tmp_path, FILES, labelled=False).require_clean()) == 2
    assert "3.csv: not text" in told(read(SPEC, tmp_path, {"3.csv": b"\xff"}, labelled=False))


@pytest.mark.parametrize("files", [{}, {"e.csv": HEADER}, {"e.csv": "id," + HEADER}])
def test_no_events_at_all_is_a_problem(tmp_path, files):
    assert told(read(SPEC, tmp_path, files))
