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
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft202012Validator

import fed_lab
from fed_common.study.load import PRESETS, load_study
from fed_lab.sample.folder import write_sample
from support.installing import CHECKOUT, install
from support.machines import Machine, Machines, require_namespaces, wait_for

DOCS = CHECKOUT / "docs"
COORDINATOR = "fl.example.org"
HOSPITALS = ("uto", "swa", "ktt")


def blocks(page, language):
    text = (DOCS / page).read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def _steps(page):
    """Each command, with the machine that its block names."""
    for block in blocks(page, "sh"):
        place, *lines = block.splitlines()
        if place.startswith("# at "):
            yield from ((place.removeprefix("# at "), shlex.split(line)) for line in lines)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    require_namespaces()
    if not (CHECKOUT / ".git").exists():
        pytest.skip("needs a git checkout")
    return install(f"git+{CHECKOUT.as_uri()}", tmp_path_factory.mktemp("git") / "venv")


def _machine(name, folder, mounts):
    (folder / name).mkdir()
    os.chown(folder / name, 1000, 1000)
    variables = {"HOME": "/home", "USER": "staff", "OMP_NUM_THREADS": "1"}
    variables |= {"HF_HUB_CACHE": "/hub", "HF_HUB_OFFLINE": "1"}
    mounts = [(folder / name, "/home", False), *mounts]
    return Machine(name, ["wan"], mounts, variables, folder="/home")


def _follow(steps, installed, tmp_path, mounts):
    """Type each command at its machine. Returns the summary that the coordinator exports."""
    described = [_machine(name, tmp_path, mounts.get(name, ())) for name in dict(steps)]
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

    return json.loads((tmp_path / COORDINATOR / "run" / "summary.json").read_text())


def _predictions(folder):
    with (folder / "uto" / "predictions.csv").open() as file:
        return [row["prediction"] for row in csv.DictReader(file)]


def test_the_first_federation_runs_as_written_on_an_install_from_git(installed, tmp_path):
    summary = _follow(list(_steps("first-federation.md")), installed, tmp_path, {})
    assert sorted(summary["sites"]) == sorted(HOSPITALS)
    assert summary["synthetic"] and summary["test"]["auroc"] > 0.6
    assert "<svg" in (tmp_path / "uto" / "our-results.html").read_text()
    assert set(_predictions(tmp_path)) == {"healthy", "disease"}


def _hub_cache(study):
    """A mount of the study's published weights, since the machines cannot reach the hub."""
    from huggingface_hub import hf_hub_download

    from fed_common.models.vision import architecture

    try:
        path = Path(hf_hub_download(f"timm/{architecture(study)}", "model.safetensors"))
    except OSError:
        pytest.skip("needs the model hub, or its cache")
    return path.parents[2], f"/hub/{path.parents[2].name}", True


def test_the_federation_in_the_readme_runs_as_written(installed, tmp_path):
    study, steps = load_study("brain-tumor"), []
    mounts = {COORDINATOR: [_hub_cache(study)]}
    for seed, site in enumerate(HOSPITALS):
        write_sample(study.data, tmp_path / f"{site}-mri", seed=seed, records=20)
        mounts[site] = [(tmp_path / f"{site}-mri", "/mri", True)]
    for name, command in _steps("../README.md"):
        if "--invite" in command:  # It shows one hospital's start for all three.
            steps += [(site, [site if w == name else w for w in command]) for site in HOSPITALS]
        else:
            steps.append((name, command))
    assert sorted(_follow(steps, installed, tmp_path, mounts)["sites"]) == sorted(HOSPITALS)
    assert len(_predictions(tmp_path)) == 20


def test_the_makefile_has_the_targets_that_the_readme_names():
    named = re.findall(r"^make (\w+)", "".join(blocks("../README.md", "sh")), re.MULTILINE)
    targets = re.findall(r"^(\w+):", (CHECKOUT / "Makefile").read_text(), re.MULTILINE)
    assert named and set(named) <= set(targets)


def test_every_link_in_the_manual_leads_to_a_file():
    links = [
        (page, target)
        for page in (CHECKOUT / "README.md", *DOCS.glob("*.md"))
        for target in re.findall(r"\]\((?!https?:)([^)#\s]+)", page.read_text(encoding="utf-8"))
    ]
    broken = [f"{page.name}: {to}" for page, to in links if not (page.parent / to).exists()]
    assert links and not broken, broken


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
