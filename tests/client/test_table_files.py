"""A table as people save it gives the clean one's records, or a message with the cause."""

import io
import zipfile

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fed_client.data.tables import table_rows, workbook
from fed_client.data.tables.numerals import number, spelled
from support.site_data import assert_same, inputs_of, read, spec_of, told

SPEC = spec_of(
    "table",
    features={
        "mass": {"range": [0, 2000]},
        "sex": {"categories": ["F", "M"]},
        "stage": {"categories": [1, 2]},
    },
)
CLEAN = "mass,sex,stage,label\n1500.5,F,1,ill\n,M,2,well\n3.25,,2,well\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
ROWS = [
    ["mass", "sex", "stage", "label"],
    [1500.5, "F", 1, "ill"],
    [None, "M", 2, "well"],
    [3.25, None, 2.0, "well"],
]


def xlsx(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(saved := io.BytesIO())
    return saved.getvalue()


def edited(workbook, old, new):
    source = zipfile.ZipFile(io.BytesIO(workbook))
    assert any(old in source.read(name) for name in source.namelist())
    with zipfile.ZipFile(saved := io.BytesIO(), "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(old, new))
    return saved.getvalue()


WITH_FORMULA = xlsx(data=[*ROWS[:3], ["=13/4", None, 2, "well"]])
SAVED = {
    "semicolons and decimal commas": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "byte-order mark": "\ufeff" + CLEAN,
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "letter case": CLEAN.swapcase(),
    "stray spaces": CLEAN.replace(",", " , ").replace("\n", "\xa0\n"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n,,,\n\n"),
    "titles": "Export of 3 May; mass, by ward\nmass\n\n" + CLEAN,
    "Excel's separator line": "sep=;\n" + SEMICOLONS,
    "quotes": 'mass,sex,stage,label\n"1,500.5",F,1,ill\n"","M",2,well\n"3,25",,2,well',
    "grouped digits": SEMICOLONS.replace("1500", "1.500"),
    "separators at the ends": CLEAN.replace("\n", ",\n"),
    "separators at the rows' ends": CLEAN.replace("ll\n", "ll,\n"),
    "categories as floats": CLEAN.replace(",2,", ",2.0,"),
    "NA": CLEAN.replace("\n,", "\nNA,").replace(",,", ",n/a,"),
    "a note": 'note,label,stage,sex,mass\n"a,\nb",ill,1,F,1500.5\n,well,2,M,\n,well,2,,3.25',
    "Excel": xlsx(data=ROWS),
    "Excel with a title and notes": xlsx(notes=[["Read me"]], data=[["Ward 3"], [], *ROWS]),
    "Excel with numbers as text": xlsx(data=[*ROWS[:3], ["3,25", "", "2", "well"]]),
    "Excel with a formula": edited(WITH_FORMULA, b"</f><v />", b"</f><v>3.25</v>"),
    "Excel that understates its size": edited(xlsx(data=ROWS), b"A1:D4", b"A1:B2"),
}


@pytest.mark.parametrize("how", SAVED)
def test_a_table_as_people_save_it_reads_as_the_clean_one(tmp_path, how):
    litter = {".DS_Store": b"\0", "Thumbs.db": b"\0", "~$t.xlsx": b"\0", "._t.csv": b"\0"}
    found = read(SPEC, tmp_path / "saved", {"T.CSV": SAVED[how], **litter})
    assert_same(found, read(SPEC, tmp_path / "clean", {"t.csv": CLEAN}))


DOUBTFUL = {
    "t.csv row 2: mass may have a decimal mark": "mass;sex;stage;label\n1.500;F;1;ill\n",
    "row 2: mass may have a decimal mark": 'mass,sex,stage,label\n"1,500",F,1,ill\n',
    "row 4: not 4 cells": CLEAN.replace("3.25", "3,25"),
    "row 5: not 4 cells": CLEAN + "3,F",
    "row 3: not 4 cells": "sex,stage,mass,label\nF,1,2,ill\nF,1,2,5,\nF,1,3,ill\n",
    "row 2 has a stray quotation mark": CLEAN.replace("F", '"F'),
    "2 columns are named": "mass,sex,stage,label,MASS\n1,F,1,ill,2\n",
    "row 1: numbers above the header": "5,F,1,1\n" + CLEAN,
    "encoding: cp1252": ("Größe\n" + CLEAN).encode("cp1252"),
    "encoding: utf-16": CLEAN.encode("utf-16"),
    "binary data": b"a,b\0\1",
    "is empty": "\n",
    "holds no records": CLEAN.splitlines()[0],
    "list its columns under `header`": CLEAN.split("\n", 1)[1],
    "no column 'stage' (is it 'stages'?)": CLEAN.replace("stage", "stages"),
    "old .xls": b"\xd0\xcf\x11\xe0" + bytes(100),
    "not a readable Excel workbook": xlsx(data=ROWS)[:500],
    "sheets a and b fit equally": xlsx(a=ROWS, b=ROWS),
    "never calculated": WITH_FORMULA,
}


@pytest.mark.parametrize("cause", DOUBTFUL)
def test_a_table_that_could_be_misread_is_refused_with_the_cause(tmp_path, cause):
    assert cause in told(read(SPEC, tmp_path, {"t.csv": DOUBTFUL[cause]}))


@pytest.mark.parametrize(
    ("table", "site", "mass"),
    [
        ("mass;sex;stage;label\n1.500;F;1;ill\n", "decimal: comma", 1500),
        ("mass;sex;stage;label\n1.500;F;1;ill\n", "decimal: point", 1.5),
        ("mass;sex;stage;label\n1,500;F;1;ill\n0,5;F;1;ill\n", "", 1.5),
        ("mass,sex,stage,label\n1.500,F,1,ill\n", "", 1.5),
        (xlsx(a=[ROWS[0], [1.234, "F", 1, "ill"]]), "", 1.234),
        (xlsx(a=ROWS, b=[ROWS[0], ROWS[3]]), "sheet: B", 3.25),
        (CLEAN.encode("utf-16"), "encoding: utf-16", 1500.5),
        ("7  F 1 ill\n", "header: [mass, sex, stage, label]", 7),
        (CLEAN, "header: [mass, sex, stage, label]", 1500.5),
    ],
)
def test_the_file_or_data_yaml_settles_how_to_read(tmp_path, table, site, mass):
    found = read(SPEC, tmp_path, {"t.csv": table, "data.yaml": site})
    assert inputs_of(found)[0, 0] == pytest.approx(mass / 1000 - 1, abs=1e-7)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.floats(-1e9, 1e9), st.integers(1, 5))
def test_a_numeral_is_read_rightly_or_not_at_all(value, places):
    assert number(spelled(value), None) == value
    english = f"{value:,.{places}f}"
    german = english.translate(str.maketrans(",.", ".,"))
    expected = float(english.replace(",", ""))
    assert number(english, ".") == number(german, ",") == expected
    for unsettled in (number(english, None), number(german, None)):
        assert unsettled == expected or np.isnan(unsettled)


@pytest.mark.parametrize("text", ["1_0", "inf", "1e999", "1,2,3", "1.2.3", "12 34", "<5", "5%"])
def test_what_is_not_a_plain_number_has_no_value(text):
    assert np.isnan(number(text, "."))


@pytest.mark.parametrize(
    ("module", "limit", "content", "cause"),
    [
        (table_rows, "MAX_ROWS", CLEAN, "Export only the rows"),
        (table_rows, "MAX_BYTES", CLEAN, "Export only the rows"),
        (table_rows, "MAX_LINE", CLEAN, "a line of over"),
        (workbook, "MAX_UNPACKED_BYTES", SAVED["Excel"], "unpacks to over"),
    ],
)
def test_a_file_past_a_limit_is_refused(tmp_path, monkeypatch, module, limit, content, cause):
    monkeypatch.setattr(module, limit, 3)
    assert cause in told(read(SPEC, tmp_path, {"t.csv": content}))
