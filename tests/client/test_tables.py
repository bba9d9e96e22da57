import numpy as np
import pytest

from fed_client.data.tables import table_file
from fed_client.data.tables.units import conversion
from fed_common.errors import FedwardError
from support.site_data import assert_same, inputs_of, read, spec_of, told

FEATURES = {
    "weight": {"unit": "kg", "range": [0, 200], "missing": [0]},
    "sex": {"categories": ["F", "M"]},
}
LABEL = {"column": "dx", "map": {"0": "well", "1": "ill"}, "ignore": ["unsure"]}
SPEC = spec_of("table", features=FEATURES, label=LABEL)
CLEAN = "weight,sex,dx\n50,F,1\n150,M,0\n0,F,0\n100,,1\n"


def test_numbers_are_scaled_by_their_range_and_categories_become_columns(tmp_path):
    found = read(SPEC, tmp_path, {"t.csv": CLEAN + "60,F,unsure\n"})
    expected = [[-0.5, 1, 0], [0.5, 0, 1], [np.nan, 1, 0], [0, np.nan, np.nan]]
    np.testing.assert_array_equal(inputs_of(found), expected)
    assert found.records.labels.tolist() == [1, 0, 0, 1]
    assert found.records.ids == ["1", "2", "3", "4"]
    assert found.ignored == {"unsure": 1}


def test_data_yaml_maps_names_units_codes_and_spellings(tmp_path):
    files = {
        "t.csv": "Gewicht;Geschlecht;Befund\n50000;w;krank\n150000;m;ok\n-9,0;w;ok\n100000;9;1\n",
        "data.yaml": """
            columns:
              weight: {name: Gewicht, unit: g}
              sex: {name: Geschlecht, map: {w: F}, missing: 9}
            missing: [-9]
            label: {column: Befund, map: {krank: ill, ok: 0}}
        """,
    }
    assert_same(read(SPEC, tmp_path / "own", files), read(SPEC, tmp_path / "b", {"t.csv": CLEAN}))


@pytest.mark.parametrize(
    ("value", "source", "target", "expected"),
    [
        (98.6, "°F", "°C", 37),
        (310.15, "K", "F", 98.6),
        (1, "g/L", "mg/dL", 100),
        (1000, "μmol/l", "mmol/L", 1),
        (1, "ng/mL", "µg/L", 1),
        (10, "kPa", "mm Hg", 75.006),
        (70, "in", "cm", 177.8),
        (220, "lb", "kg", 99.79),
        (18, "months", "years", 1.5),
        (21, "%", "fraction", 0.21),
    ],
)
def test_units_convert(value, source, target, expected):
    factor, offset = conversion(source, target)
    assert value * factor + offset == pytest.approx(expected, rel=1e-4)


def test_a_unit_that_depends_on_the_substance_needs_a_factor(tmp_path):
    files = {"t.csv": "weight,sex,dx\n25,F,1\n", "data.yaml": "columns: {weight: {unit: mol}}"}
    assert "`factor`" in told(read(SPEC, tmp_path, files))
    files["data.yaml"] = "columns: {weight: {unit: mol, factor: 2}}"
    assert inputs_of(read(SPEC, tmp_path, files))[0, 0] == -0.5


def test_all_problems_are_listed_at_once_with_their_rows(tmp_path):
    table = "Title\n" + CLEAN + "heavy,F,1\n\n900,X,maybe\n70,F,\n70,F\n"
    text = told(read(SPEC, tmp_path, {"t.csv": table}))
    for expected in (
        "t.csv row 7: weight is not a number: 'heavy'",
        "t.csv row 9: weight is outside 0 to 200 kg",
        "t.csv row 9: sex is not one of F, M: 'X'",
        "t.csv row 9: the label 'maybe' is not in the study",
        "t.csv row 10: no label",
        "t.csv row 11: not 3 cells",
    ):
        assert expected in text


def test_a_missing_column_does_not_hide_the_problems_of_the_others(tmp_path):
    text = told(read(SPEC, tmp_path, {"t.csv": "weight\n" + "heavy\n" * 30}))
    assert "no column 'sex'" in text
    assert "no column 'dx'" in text
    assert "rows 2, 3, 4, 5, 6, 7, 8, 9, 10, 11 and 20 more: weight is not a number" in text


def test_outliers_become_missing_only_when_told_and_a_wrong_unit_never_does(tmp_path):
    slip = {"t.csv": CLEAN + "70,F,1\n" * 5 + "700,F,1\n"}
    assert "outside 0 to 200 kg in 1 of 9" in told(read(SPEC, tmp_path, slip))
    found = read(SPEC, tmp_path, {"data.yaml": "outliers: missing"})
    assert np.isnan(inputs_of(found)[-1, 0])
    assert "1 of 9 values, read as missing: '700'" in told(found, blocking=False)
    grams = {"t.csv": "weight,sex,dx\n" + "70000,F,1\n" * 5}
    assert "unit is likely another" in told(read(SPEC, tmp_path, grams))


def test_a_feature_that_a_site_does_not_record_is_missing_once_it_says_so(tmp_path):
    files = {"t.csv": "sex,dx\nF,1\n", "data.yaml": "columns: {weight: {absent: true}}"}
    np.testing.assert_array_equal(inputs_of(read(SPEC, tmp_path, files)), [[np.nan, 1, 0]])


def test_a_category_named_like_a_missing_code_stays_a_category(tmp_path):
    spec = spec_of("table", features={"ion": {"categories": ["Na", "K"]}})
    assert inputs_of(read(spec, tmp_path, {"t.csv": "ion,label\nNA,ill\n"})).tolist() == [[1, 0]]


PEOPLE = "id,Patient_ID,weight,sex,dx\na,7,50,F,1\nb,007,51,F,1\nc,8,52,M,0\n7,,53,M,0\ne,,54,M,1\n"


def test_a_patients_records_form_a_group_and_one_with_no_patient_is_its_own(tmp_path):
    records = read(SPEC, tmp_path, {"t.csv": PEOPLE}).require_clean()
    assert records.ids == ["a", "b", "c", "7", "e"]
    assert records.groups[0] == records.groups[1]
    assert len(set(records.groups)) == len(set(records.patients)) == 4


def test_a_patient_under_two_labels_is_refused_unless_the_study_allows_it(tmp_path):
    files = {"t.csv": PEOPLE + "f,8,55,M,1\n"}
    assert "rows 4, 7: patient 8 is labelled well and ill" in told(read(SPEC, tmp_path, files))
    spec = spec_of("table", features=FEATURES, label=LABEL | {"per_patient": False})
    assert len(read(spec, tmp_path).require_clean()) == 6


def test_a_repeated_id_is_refused(tmp_path):
    found = read(SPEC, tmp_path, {"t.csv": PEOPLE + "A,9,55,M,1\n"})
    assert "rows 2, 7: the id 'a' is repeated" in told(found)


def test_a_patient_column_that_is_named_must_exist(tmp_path):
    found = read(SPEC, tmp_path, {"t.csv": CLEAN, "data.yaml": "patient: mrn"})
    assert "no column 'mrn' of patient ids" in told(found)


def test_a_row_pasted_twice_stays_on_one_side_but_common_rows_do_not(tmp_path):
    groups = read(SPEC, tmp_path, {"t.csv": CLEAN + "50,F,1\n" + "70,M,0\n" * 9}).records.groups
    assert groups[0] == groups[4]
    assert len(set(groups)) == len(groups) - 1


def test_what_data_yaml_excludes_is_left_out_and_counted(tmp_path):
    files = {"t.csv": PEOPLE + "Total: 5\n", "data.yaml": "exclude: [row 7, patient 7, C]"}
    found = read(SPEC, tmp_path, files)
    assert found.require_clean().ids == ["7", "e"]
    assert "1 row(s) left out" in told(found, blocking=False)
    assert "3 record(s) left out" in told(found, blocking=False)


def test_labels_join_from_another_table_by_id_and_never_by_position(tmp_path):
    files = {
        "t.csv": "id,weight,sex\na,50,F\nb,60,M\n",
        "dx.csv": "ID;DX\nb;0\nz;0\nA;1\n",
        "data.yaml": "label: {table: dx.csv}",
    }
    assert read(SPEC, tmp_path, files).require_clean().labels.tolist() == [1, 0]
    files = {"t.csv": "weight,sex\n50,F\n60,M\n", "dx.csv": "id,dx\n1,0\n2,1\n"}
    assert "the column that both have" in told(read(SPEC, tmp_path, files))


def test_several_tables_are_read_only_when_data_yaml_lists_them(tmp_path):
    files = {"2023.csv": CLEAN, "2024.csv": "dx;sex;weight\n0;M;80,5\n", "test.csv": CLEAN}
    assert "several tables" in told(read(SPEC, tmp_path, files))
    found = read(SPEC, tmp_path, {"data.yaml": "files: ['20*.csv']"})
    assert inputs_of(found)[4].tolist() == pytest.approx([-0.195, 0, 1])
    assert len(found.records) == 5


def test_without_labels_every_row_is_kept_in_order(tmp_path):
    files = {"t.csv": "id,weight,sex,dx\nz,50,F,unsure\nz,60,M,what\n,70,M,\n"}
    records = read(SPEC, tmp_path, files, labelled=False).require_clean()
    assert records.ids == ["z", "z", "number 3"]
    assert records.labels.tolist() == [-1, -1, -1]


def test_subgroups_and_other_columns_follow_their_records(tmp_path):
    subgroups = {
        "weight": {"bands": [100]},
        "ward": {"categories": ["a", "b"]},
        "x": {"bands": [1]},
    }
    spec = spec_of("table", features=FEATURES, label=LABEL, subgroups=subgroups)
    table = "weight,sex,dx,ward\n1,F,unsure,a\n50,F,1,B\n100,M,0,a\n0,M,0,c\n"
    found = read(spec, tmp_path, {"t.csv": table}, columns=["Ward"])
    assert found.require_clean().subgroups.tolist() == [[0, 1, -1], [1, 0, -1], [-1, -1, -1]]
    assert found.records.columns == {"Ward": ["B", "a", "c"]}
    assert "no column 'x'" in told(found, blocking=False)
    assert "no column 'site'" in told(read(spec, tmp_path, columns=["site"]))


def test_a_long_table_is_the_same_across_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(table_file, "_CELLS_AT_ONCE", 1)
    rows = "".join(f"{1 + i % 199},{'FM'[i % 2]},{i % 2}\n" for i in range(350))
    inputs = inputs_of(read(SPEC, tmp_path, {"t.csv": "weight,sex,dx\n" + rows}))
    np.testing.assert_allclose(inputs[:, 0], (1 + np.arange(350) % 199) / 100 - 1, atol=1e-6)
    assert inputs[:, 2].tolist() == [0, 1] * 175


@pytest.mark.parametrize(
    ("site", "cause"),
    [
        ("colums: {}", "did you mean 'columns'"),
        ("label: {map: {x: dead}}", "which the study lacks"),
        ("encoding: klingon", "no text encoding"),
        ("patient: {column: a, folder: 1}", "exactly one"),
        ("format: 2", "format"),
    ],
)
def test_a_mistake_in_data_yaml_is_named(tmp_path, site, cause):
    with pytest.raises(FedwardError, match=cause):
        read(SPEC, tmp_path, {"t.csv": CLEAN, "Data.YML": site})
