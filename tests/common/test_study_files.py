import pytest

from fed_common.errors import FedwardError
from fed_common.study.load import load_study, preset_names
from fed_common.study.schema import Study

STUDY = """\
name: mine
data:
  kind: table
  classes: [no, yes]
  label: {column: sick, map: {0: no, 010: yes}}
  features:
    Age: {range: [18, 100]}
model: {name: linear}
training: {learning_rate: 1e-2}
"""


def study_from(folder, content, *settings):
    path = folder / "study.yaml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_study(path, settings)


@pytest.mark.parametrize("name", preset_names())
def test_every_preset_loads_and_crosses_the_wire_unchanged(name):
    study = load_study(name.upper())
    assert Study.model_validate_json(study.model_dump_json()) == study


def test_words_that_yaml_would_take_for_booleans_or_octal_stay_as_typed(tmp_path):
    study = study_from(tmp_path, STUDY)
    assert study.data.classes == ("no", "yes")
    assert study.data.label.map == {"0": "no", "010": "yes"}
    assert study.training.learning_rate == 0.01


@pytest.mark.parametrize(
    "saved",
    [
        b"\xef\xbb\xbf" + STUDY.replace("\n", "\r\n").encode(),
        STUDY.encode("utf-16"),
        STUDY.replace("kind: table", "Kind: Table ").replace(
            "model: {name: linear", "MODEL: {Name: Linear"
        ),
        "\n# A title\n---\n\n" + STUDY,
    ],
)
def test_a_study_as_people_save_it_is_the_same_study(tmp_path, saved):
    assert study_from(tmp_path, saved) == study_from(tmp_path, STUDY)


def test_extends_merges_sections_and_set_wins(tmp_path):
    (tmp_path / "parent.yaml").write_text(STUDY)
    child = "extends: parent.yaml\nrounds: 4\ntraining: {epochs: 3}"
    study = study_from(tmp_path, child, "rounds=7", "data.features.age.unit=years")
    assert (study.rounds, study.training.epochs, study.training.learning_rate) == (7, 3, 0.01)
    assert study.data.features["Age"].unit == "years"


def test_a_study_that_lists_features_replaces_the_allow_list_that_it_extends(tmp_path):
    study = study_from(tmp_path, "extends: heart\ndata: {features: {age: {range: [0, 120]}}}")
    assert list(study.data.features) == ["age"]


def test_a_weights_path_is_relative_to_its_file_and_never_on_the_wire(tmp_path):
    study = study_from(tmp_path, "extends: brain-tumor\nmodel: {weights: secret.safetensors}")
    assert study.model.weights == tmp_path / "secret.safetensors"
    assert "secret" not in study.model_dump_json()


@pytest.mark.parametrize(
    ("content", "settings", "said"),
    [
        (STUDY + "ronuds: 3", (), "did you mean 'rounds'"),
        (
            STUDY,
            ("training.learnig_rate=1",),
            "training: unknown key.*did you mean 'learning_rate'",
        ),
        (STUDY, ("rounds=many",), "rounds: .*integer"),
        (STUDY, ("rounds",), "KEY=VALUE"),
        (STUDY, ("model.name=hf-hub:someone/model",), "model.name"),
        (STUDY + "name: again", (), "line 10.*appears twice"),
        ("extends: hart", (), "Did you mean heart"),
        ("extends: study.yaml", (), "extends itself"),
        ("a: !!python/object/apply:os.getcwd []", (), "not valid YAML"),
        ("a:\n\tb: 1", (), "tabs"),
        ("just words", (), "holds no keys"),
        ("a: " + "[" * 5000, (), "nests"),
        ("a: &a [*a]", (), "nests"),
        ("#" * (2**20 + 1), (), "larger than 1 MiB"),
        (
            "k0: &k0 [x]\n" + "".join(f"k{i + 1}: &k{i + 1} [*k{i}, *k{i}]\n" for i in range(40)),
            (),
            "values",
        ),
    ],
    ids=lambda value: value[-20:] if isinstance(value, str) else None,
)
def test_a_mistake_is_named(tmp_path, content, settings, said):
    with pytest.raises(FedwardError, match=said):
        study_from(tmp_path, content, *settings)


@pytest.mark.parametrize(
    ("data", "model", "settings", "rate"),
    [
        ("kind: table, features: {a: {range: [0, 1]}}", "linear", [], 0.03),
        ("kind: table, features: {a: {range: [0, 1]}}", "gru", ["training.epochs=2"], 0.003),
        (
            "kind: table, features: {a: {range: [0, 1]}}",
            "mlp",
            ["training.learning_rate=1e-3"],
            1e-3,
        ),
        ("kind: connectome, regions: 16", "linear", [], 0.0083),
        ("kind: connectome, regions: 200", "linear", [], 0.001),
        ("kind: images", "linear", [], 0.001),
    ],
)
def test_a_study_with_no_rate_gets_one_that_suits_it(tmp_path, data, model, settings, rate):
    path = tmp_path / "study.yaml"
    path.write_text(f"name: x\ndata: {{classes: [a, b], {data}}}\nmodel: {{name: {model}}}")
    sent = load_study(path, settings).model_dump_json()
    assert Study.model_validate_json(sent).training.learning_rate == rate
