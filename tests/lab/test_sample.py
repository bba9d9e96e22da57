from collections import Counter

import numpy as np
import pytest

from fed_client.data.survey import survey
from fed_common.errors import FedwardError
from fed_common.study.load import load_study, preset_names
from fed_lab.sample.folder import is_synthetic, write_sample
from fed_lab.sample.inputs import draw_phantom
from support.learning import small_study

AWKWARD = {
    "classes": ["<script>", "=1+1", "a/b"],
    "label": {"column": "Outcome"},
    "id": "Case No",
    "patient": {"column": "who"},
    "subgroups": {"sex": {"categories": ["-", "+"]}, "age": {"bands": [40, 65]}},
}
FEATURES = {
    "age": {"range": [18, 100]},
    "tiny": {"range": [1e-7, 3.3e-7]},
    "sign": {"categories": ["-1", "0", "1"]},
}


def read_back(spec, tmp_path, columns=(), **options):
    write_sample(spec, tmp_path / "data", site_columns=columns, **options)
    return survey(spec, tmp_path / "data", tmp_path / "cache", columns=columns)


@pytest.mark.parametrize("preset", preset_names())
def test_every_preset_reads_its_embedded_data_without_a_problem(preset, tmp_path):
    spec = load_study(preset).data
    count = {"images": 10, "table": None}.get(spec.kind, 60)
    found = read_back(spec, tmp_path, records=count)
    assert found.problems == []
    assert set(found.records.labels) == set(range(len(spec.classes)))
    assert (found.records.subgroups >= 0).mean() > 0.9 if spec.subgroups else True
    assert is_synthetic(tmp_path / "data") == (preset != "breast-cancer")


@pytest.mark.parametrize("kind", ["images", "table", "events", "connectome"])
def test_a_study_with_awkward_names_gets_data_that_it_can_read(kind, tmp_path):
    features = {"features": FEATURES} if kind in ("table", "events") else {}
    spec = small_study(kind, data=AWKWARD | features).data
    found = read_back(spec, tmp_path, ["Hospital"], records=60)
    assert found.problems == []
    assert np.bincount(found.records.labels).tolist() == [20, 20, 20]
    assert set(found.records.columns["Hospital"]) == {"uto", "swa", "ktt", "kut", "huh"}
    assert set(found.records.subgroups[:, 0]) == {0, 1}


def test_schizophrenia_has_the_published_site_sizes(tmp_path):
    spec = load_study("schizophrenia", ["data.regions=8"]).data
    records = read_back(spec, tmp_path, ["site"]).records
    counts = Counter(zip(records.columns["site"], records.labels.tolist(), strict=True))
    sizes = {site: (counts[site, 1], counts[site, 0]) for site, _ in counts}
    assert sizes == {"uto": (35, 170), "swa": (19, 101), "ktt": (45, 159), "kut": (47, 75)}


def test_breast_cancer_is_the_real_table_with_malignant_as_positive(tmp_path):
    labels = read_back(load_study("breast-cancer").data, tmp_path).records.labels
    assert np.bincount(labels).tolist() == [357, 212]


def test_other_seeds_give_other_patients_with_the_same_disease(tmp_path):
    spec = small_study("table").data
    one, again, other = (
        read_back(spec, tmp_path / str(k), seed=seed).records for k, seed in enumerate((1, 1, 2))
    )
    first, same, second = (np.nan_to_num(r.inputs[r.first_view]) for r in (one, again, other))
    assert np.array_equal(first, same) and not set(one.ids) & set(other.ids)
    direction = first[one.labels == 1].mean(0) - first[one.labels == 0].mean(0)
    scores = second @ direction
    assert ((scores > np.median(scores)) == other.labels).mean() > 0.75


@pytest.mark.parametrize(
    "classes",
    [["glioma", "notumor", "pituitary"], ["PNEUMONIA", "NORMAL"], ["Mild", "No_DR", "Severe"]],
)
def test_only_the_healthy_class_has_no_lesion(classes):
    spec, random = small_study("images", data={"classes": classes}).data, np.random.default_rng(0)
    marked = [draw_phantom(spec, label, random).lesion.any() for label in range(len(classes))]
    assert marked == [label != 1 for label in range(len(classes))]


def test_a_sample_never_joins_other_files(tmp_path):
    (tmp_path / "real.csv").write_text("a")
    with pytest.raises(FedwardError, match="not an empty folder"):
        write_sample(small_study().data, tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["real.csv"]
