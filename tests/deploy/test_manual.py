"""The manual's commands and code run as written, and its generated parts are current."""

import csv
import inspect
import json
import os
import re
import runpy
import shlex
import subprocess
import sys

import pytest
import yaml
from jsonschema import Draft202012Validator

import fed_lab
from fed_common.study.load import PRESETS, load_study
from support.installing import CHECKOUT, install
from support.machines import Machine, Machines, require_namespaces, wait_for

DOCS = CHECKOUT / "docs"
COORDINATOR = "fl.example.org"


def blocks(page, language):
    text = (DOCS / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def _steps(page):
    """Each command, with the machine that its block names."""
    for block in blocks(page, "sh"):
        place, *lines = block.splitlines()
        for line in lines:
            yield place.removeprefix("# at "), shlex.split(line)


def _machine(name, folder):
    (folder / name).mkdir()
    os.chown(folder / name, 1000, 1000)
    home = {"HOME": "/home", "USER": "staff", "OMP_NUM_THREADS": "1"}
    return Machine(name, ["wan"], [(folder / name, "/home", False)], home, folder="/home")


def test_the_first_federation_runs_as_written_on_an_install_from_git(tmp_path):
    require_namespaces()
    if not (CHECKOUT / ".git").exists():
        pytest.skip("needs a git checkout")
    installed = install(f"git+{CHECKOUT.as_uri()}", tmp_path / "venv")
    steps = list(_steps("first-federation.md"))
    described = [_machine(name, tmp_path) for name in dict(steps)]
    codes, daemons = {}, []

    def server_says(words):
        assert all(daemon.poll() is None for daemon in daemons)
        return words in machines.log(COORDINATOR)

    with Machines(described, installed, tmp_path) as machines:
        for name, command in steps:
            command = [codes[name] if word == "CODE" else word for word in command]
            if command[1].startswith("--"):
                daemons.append(machines.start(name, command))
                wait_for(lambda: server_says("Listening"))
                continue
            if command[1] == "export":
                wait_for(lambda: server_says("is finished"))
            if command[:2] == ["fed-client", "status"]:
                wait_for(lambda name=name: list((tmp_path / name).glob("**/model.safetensors")))
            done = machines.run(name, command)
            assert done.returncode == 0, done
            if command[1] == "invite":
                codes = dict(map(str.split, done.stdout.splitlines()))

    summary = json.loads((tmp_path / COORDINATOR / "run" / "summary.json").read_text())
    assert sorted(summary["sites"]) == ["ktt", "swa", "uto"]
    assert summary["synthetic"] and summary["test"]["auroc"] > 0.6
    assert "<svg" in (tmp_path / "uto" / "our-results.html").read_text()
    with (tmp_path / "uto" / "predictions.csv").open() as file:
        assert {row["prediction"] for row in csv.DictReader(file)} == {"healthy", "disease"}


def test_the_python_examples_run(tmp_path):
    (tmp_path / "example.py").write_text("\n".join(blocks("python-api.md", "python")))
    done = subprocess.run(
        [sys.executable, "example.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "p_disease" in done.stdout and "did you mean 'rounds'" in done.stdout


def test_the_python_page_names_every_argument_of_run():
    page = (DOCS / "python-api.md").read_text(encoding="utf-8")
    assert all(f"| `{name}` |" in page for name in inspect.signature(fed_lab.run).parameters)


def test_the_study_reference_and_json_schema_are_current():
    for path, text in runpy.run_path(str(DOCS / "make_reference.py"))["generated"]().items():
        assert path.read_text(encoding="utf-8") == text, "run `python docs/make_reference.py`"


def test_the_example_in_the_reference_is_a_study(tmp_path):
    (tmp_path / "study.yaml").write_text(blocks("study-reference.md", "yaml")[0])
    assert load_study(tmp_path / "study.yaml").private


@pytest.fixture(scope="module")
def editor():
    schema = json.loads((PRESETS.parent / "study.schema.json").read_bytes())
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


@pytest.mark.parametrize("preset", sorted(PRESETS.glob("*.yaml")), ids=lambda path: path.stem)
def test_the_json_schema_accepts_each_preset_as_written(preset, editor):
    # Editors follow YAML 1.2, in which 1e-3 is a number and every key that reaches JSON is text.
    text = re.sub(r"(?<![\w.])(\d+)(e-\d)", r"\1.0\2", preset.read_text(encoding="utf-8"))
    editor.validate(json.loads(json.dumps(yaml.safe_load(text))))


@pytest.mark.parametrize(
    "keys",
    [
        {"name": "no data or model"},
        {"extends": "heart", "round": 3},
        {"extends": "heart", "training": {"learning_rate": -1}},
        {"extends": "heart", "data": {"kind": "table", "size": 64}},
    ],
)
def test_the_json_schema_refuses_a_mistake(keys, editor):
    assert not editor.is_valid(keys)
