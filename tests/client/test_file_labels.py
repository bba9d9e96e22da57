import pytest

from fed_client.data.file_labels import label_files
from fed_client.data.label_table import find_label_tables
from fed_client.data.listing import list_files
from fed_client.data.site_file import read_site_file
from support.site_data import spec_of, told, write


def label(folder, names, files=None, patients=None, **keys):
    spec, site = spec_of("images", **keys), read_site_file(write(folder, files or {}))
    tables = find_label_tables(spec, folder, site)
    return label_files(spec, folder, site, names, patients=patients, tables=tables)


def test_a_class_folder_at_any_depth_labels_its_files(tmp_path):
    names = ["2023/ILL/p1/a.png", "2023/healthy/b.png", "2023/other/c.png", "2023/cyst/d.png"]
    found = label(tmp_path, names, label={"map": {"healthy": "well"}, "ignore": ["other"]})
    assert (found.labels.tolist(), found.ignored) == ([1, 0], {"other": 1})
    assert "2023/cyst/d.png: the label 'cyst' is not in the study" in told(found)


@pytest.mark.parametrize(
    "key",
    [
        "scans/0042/0042_t1.nii.gz",
        r".\Scans\0042\0042_T1.nii.gz",
        "0042_t1.nii.gz",
        "0042_t1",
        "42",
        "scans/0042",
        "D:/x/scans/0042/0042_t1.nii.gz",
    ],
)
def test_a_label_table_may_name_a_file_in_many_ways(tmp_path, key):
    table = f"Labels, May\nFile Name;LABEL\n{key};ill\n004;well\nb.png;well\n"
    found = label(tmp_path, ["scans/0042/0042_t1.nii.gz", "b.png"], {"labels.csv": table})
    assert (found.labels.tolist(), told(found)) == ([1, 0], "")
    assert "1 of 3 rows have no record" in told(found, blocking=False)


@pytest.mark.parametrize(
    ("names", "rows", "cause"),
    [
        (["a_1.png", "a_1_2.png"], "a_1,ill", "a_1_2.png: not in the label table"),
        (["a10.png"], "a1,ill", "a10.png: not in the label table"),
        (["x/a.png", "y/a.png"], "a.png,ill", "fits files in several folders"),
        (["a.png"], "a.png,ill\nA.png,well", "rows 2, 3: a.png has rows with different labels"),
        (["well/a.png"], "a.png,ill", "spells another label"),
        (["a.png"], "a.png,", "a.png: no label"),
    ],
)
def test_a_label_that_is_in_doubt_is_never_guessed(tmp_path, names, rows, cause):
    found = label(tmp_path, names, {"labels.csv": f"file,label\n{rows}\n"})
    assert cause in told(found)
    assert len(found.kept) < len(names)


def test_two_class_folders_in_one_path_are_a_problem(tmp_path):
    found = label(tmp_path, ["0/1/a.png"], label={"map": {"0": "well", "1": "ill"}})
    assert "spells another label" in told(found)


def test_a_label_table_that_cannot_be_read_is_not_passed_over(tmp_path):
    found = label(tmp_path, ["ill/a.png"], {"labels.csv": "file,label\né,ill".encode("cp1252")})
    assert "labels.csv: not text in UTF-8" in told(found)


NAMES = ["ill/p1/P1-a.png", "ill/p1/P1-b.png", "well/p2/P2-a.png"]


@pytest.mark.parametrize(
    "files",
    [
        {"data.yaml": "patient: {folder: -1}"},
        {"data.yaml": "patient: {folder: 2}"},
        {"data.yaml": r"patient: {pattern: '^(p\d+)-'}"},
        {
            "data.yaml": "patient: mrn",
            "l.csv": "file,mrn,label\nP1-a,p1,ill\nP1-b,p1,ill\nP2-a,p2,well",
        },
        {"data.yaml": "label: {table: l.csv}", "l.csv": "file,patient\nP1-a,p1\nP1-b,p1\nP2-a,p2"},
        {"l.csv": "patient,label\np2,well\np1,ill"},
    ],
)
def test_patient_ids_come_from_a_folder_a_name_or_a_column(tmp_path, files):
    found = label(tmp_path, NAMES, files)
    assert (found.patients, found.labels.tolist()) == (["p1", "p1", "p2"], [1, 1, 0])
    assert found.groups.tolist() == [0, 0, 1]
    assert told(found) == ""


def test_labels_join_on_the_patient_that_a_file_names_itself(tmp_path):
    files = {"l.csv": "PatientID,label\n7,ill\n8,well\n"}
    found = label(tmp_path, ["IM1", "IM2", "IM3"], files, patients=["0008", "0007", "0008"])
    assert found.labels.tolist() == [0, 1, 0]


def test_a_name_without_a_patient_id_breaks_the_sites_rule_but_not_the_studys_guess(tmp_path):
    found = label(tmp_path, ["ill/x.png"], patient={"pattern": r"p\d+"})
    assert told(found) == ""
    assert "a patient of its own" in told(found, blocking=False)
    found = label(tmp_path, ["ill/x.png"], {"data.yaml": r"patient: {pattern: p\d+}"})
    assert "ill/x.png: no patient id" in told(found)


def test_the_listing_skips_litter_and_counts_what_data_yaml_excludes(tmp_path):
    names = ["a/1.png", "a/2 [old].png", "a/x.tmp", "b/c/3.png", "a/Thumbs.db", "__MACOSX/._1.png"]
    site = {"data.yaml": r"exclude: ['B\c', '*.tmp', '2 [old].png']"}
    write(tmp_path, dict.fromkeys(names, "") | site)
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    (tmp_path / "gone.png").symlink_to(tmp_path / "nothing")
    listing = list_files(tmp_path, read_site_file(tmp_path))
    assert listing.names == ["a/1.png"]
    assert "3 file(s) left out" in told(listing, blocking=False)
    assert "gone.png: a broken link" in told(listing)
