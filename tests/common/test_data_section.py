import pytest

from fed_common.study.load import load_study
from fed_common.study.schema import Study
from support.site_data import spec_of

AGE = {"age": {"range": [0, 100]}}


def test_a_study_in_yaml_gives_one_input_for_each_number_and_category(tmp_path):
    (tmp_path / "study.yaml").write_text("""
name: heart
data:
  kind: table
  classes: [healthy, disease]
  label: {column: num, map: {0: healthy, 1: disease, 2: disease, 3: disease, 4: disease}}
  features:
    age: {unit: years, range: [18, 100]}
    chol: {unit: mg/dL, range: [80, 700]}
    cp: {categories: [1, 2, 3, 4]}
model: {name: gru}
rounds: 20
head_start: false
training: {loss: cross-entropy, proximal_mu: 0.0}
strategy: {name: fedavg}
privacy: {epsilon: 8}
""")
    study = load_study(tmp_path / "study.yaml")
    assert study.data.columns == ("age", "chol", "cp=1", "cp=2", "cp=3", "cp=4")


@pytest.mark.parametrize(
    "name",
    "heart heart-published icu autism schizophrenia schizophrenia-published breast-cancer".split(),  # noqa: SIM905
)
def test_a_preset_is_the_same_after_the_wire(name):
    study = load_study(name)
    assert Study.model_validate_json(study.model_dump_json()) == study


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"features": {"age": {"unit": "years"}}}, "plausible range"),
        ({"features": {"age": {"range": [100, 0]}}}, "lowest, highest"),
        ({"features": {"age": {"range": [0, 1], "categories": ["a"]}}}, "no range"),
        ({"features": {"sex": {"categories": ["F", "f"]}}}, "twice"),
        ({"features": {"sex": {"categories": [0, 1], "missing": [0]}}}, "twice"),
        ({"features": AGE | {"AGE": {"range": [0, 1]}}}, "twice"),
        ({"label": {"column": "Age"}}, "cannot be a feature"),
        ({"label": {"map": {"1": "sick"}}}, "not among the classes"),
        ({"label": {"ignore": ["ill"]}}, "both a class"),
        ({"classes": ["ill", "ILL"]}, "twice"),
        ({"subgroups": {"age": {"bands": [65, 40]}}}, "must rise"),
        ({"subgroups": {"age": {}}}, "either"),
        ({"patient": {"folder": 1}}, "from a column"),
    ],
)
def test_a_contract_that_cannot_hold_is_refused_with_the_reason(keys, reason):
    with pytest.raises(ValueError, match=reason):
        spec_of("table", **{"features": AGE} | keys)


@pytest.mark.parametrize("pattern", ["(a+)+$", r"(.)\1", ".*.*.*.*x", "a?" * 20, "(?=a)", "("])
def test_a_patient_pattern_that_could_stall_a_site_is_refused(pattern):
    with pytest.raises(ValueError, match=r"intricate|not a regular"):
        spec_of("images", patient={"pattern": pattern})
