"""deploy/compose.yaml and the Dockerfile, as far as they can be checked with no Docker engine."""

import json
import os
import re
import zipfile

import pytest

from fed_common.study.load import load_study
from fed_server.status import read_snapshot
from support.compose import Engine, compose, instructions, lay_out_image, machines_of, project
from support.installing import CHECKOUT, build_wheel, install
from support.machines import Machine, Machines, require_namespaces, wait_for

HOSPITALS = ("uto", "swa", "ktt", "kut", "huh")
OWN_FOLDERS = {f"FEDWARD_{site.upper()}_DATA": f"/scans/{site}" for site in HOSPITALS}
ROUNDS = 12  # Enough for `down` to come in the middle.


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    return tmp_path_factory.mktemp("image")


@pytest.fixture(scope="module")
def wheel(image, tmp_path_factory):
    return build_wheel(lay_out_image(image), tmp_path_factory.mktemp("wheel"))


def test_the_wheel_holds_every_preset_template_and_module(wheel):
    packaged = set(zipfile.ZipFile(wheel).namelist())
    for package in CHECKOUT.glob("*/fed_*/"):
        files = [path for path in package.rglob("*.*") if "__pycache__" not in path.parts]
        assert {path.relative_to(package.parent).as_posix() for path in files} <= packaged


@pytest.mark.parametrize("overrides", [(), ("compose.own-data.yaml", "compose.gpu.yaml")])
def test_a_hospital_shares_no_folder_or_network_with_another(overrides):
    found = project(*overrides, **OWN_FOLDERS)
    services = found["services"]

    def held(name):
        return {mount["source"] for mount in services[name]["volumes"]}

    for site in HOSPITALS:
        others = set(HOSPITALS) - {site}
        assert not held(site) & set().union(*map(held, {*others, "server", "results"}))
        assert list(services[site]["networks"]) == [site]
        assert found["networks"][site]["internal"]
        writable = [m["target"] for m in services[site]["volumes"] if not m.get("read_only")]
        assert writable == ["/state"]


def test_no_container_is_root_and_only_the_dashboard_is_published():
    services = project()["services"]
    assert instructions("USER") == ["1000:1000"]
    for service in services.values():
        assert (service["user"], service["cap_drop"]) == ("1000:1000", ["ALL"])
        assert service["read_only"]
    ports = [port for service in services.values() for port in service.get("ports", ())]
    assert [(port["host_ip"], port["target"]) for port in ports] == [("127.0.0.1", 7434)]


def test_own_data_needs_every_folder_and_never_meets_synthetic_records():
    refused = compose("compose.own-data.yaml", **{**OWN_FOLDERS, "FEDWARD_KUT_DATA": ""})
    assert refused.returncode and "name the folder of kut" in refused.stderr
    own = project("compose.own-data.yaml", **OWN_FOLDERS)
    assert own["name"] != project()["name"]
    assert own["services"]["server"]["environment"]["FEDWARD_SERVER_SYNTHETIC"] == "false"
    for site in HOSPITALS:
        *_, option, path = own["services"][site]["command"]
        sources = {mount["target"]: mount["source"] for mount in own["services"][site]["volumes"]}
        assert (option, sources[path]) == ("--data", f"/scans/{site}")


def test_the_gpu_override_changes_the_hospitals_alone():
    assert instructions("ARG") == ["TORCH_BACKEND=cpu"]
    services = project("compose.gpu.yaml", FEDWARD_TORCH_BACKEND="cu128")["services"]
    assert {name for name, service in services.items() if "deploy" in service} == set(HOSPITALS)
    for site in HOSPITALS:
        assert services[site]["build"]["args"] == {"TORCH_BACKEND": "cu128"}


def _host_folders(tmp_path):
    """The machines have no internet, so the coordinator starts from a weights file."""
    from safetensors.torch import save

    from fed_common.models.vision import create_timm

    studies, results = tmp_path / "studies", tmp_path / "results"
    studies.mkdir()
    published = create_timm(load_study("brain-tumor")).state_dict()
    (studies / "start.safetensors").write_bytes(save(published))
    results.mkdir()
    os.chown(results, 1234, 1234)
    return studies, results


def test_up_runs_the_study_and_down_then_up_resumes_it(wheel, image, tmp_path):
    require_namespaces()
    studies, results = _host_folders(tmp_path)
    services = project(
        FEDWARD_SET=f"rounds={ROUNDS} data.size=32 model.weights=start.safetensors",
        FEDWARD_RECORDS=20,
        FEDWARD_STUDIES=studies,
        FEDWARD_RESULTS=results,
        FEDWARD_USER="1234:1234",
    )["services"]
    volumes = tmp_path / "volumes"
    browser = Machine("browser", ["default"])
    described = [*machines_of(services, image, volumes), browser]

    def study():
        for name in ("server", *HOSPITALS):
            assert engine.processes[name].poll() is None, f"{name} has exited"
        return read_snapshot(volumes / "server-state" / "server")["studies"][0]

    with Machines(described, install(wheel, tmp_path / "venv"), tmp_path) as machines:
        engine = Engine(services, machines)
        assert not engine.is_healthy("server") and not engine.is_healthy("uto")
        engine.up()
        before = wait_for(lambda: len(history := study()["history"]) > 1 and history)
        exits = engine.down()
        assert [exits[name] for name in ("server", *HOSPITALS)] == [0] * 6
        assert not any(results.iterdir())
        keys = [(volumes / f"{site}-state/site/site.key").read_bytes() for site in HOSPITALS]

        engine.up()
        wait_for(lambda: study()["state"] not in ("waiting", "running", "paused"), pause=0.5)
        assert engine.processes["results"].wait(300) == 0
        assert study()["history"][: len(before)] == before
        assert keys == [(volumes / f"{s}-state/site/site.key").read_bytes() for s in HOSPITALS]
        assert all(map(engine.is_healthy, HOSPITALS))

        link = re.findall(r"Dashboard: http://localhost(:7434/\S+)", machines.log("invites"))[-1]
        fetch = "import sys, urllib.request as r; print(r.urlopen(sys.argv[1]).read())"
        page = machines.run("browser", ["python", "-c", fetch, f"http://server{link}"])
        assert "brain-tumor" in page.stdout

        seen = machines.run("uto", ["find", "/state", "/invites", "/data", "-maxdepth", "2"])
        assert {"/state/site/site.key", "/invites/uto/invite", "/data/uto/records"} <= set(
            seen.stdout.split()
        )
        assert not any(other in seen.stdout for other in HOSPITALS[1:])

        engine.stop("server")
        wait_for(lambda: not engine.is_healthy("uto"), pause=1)
        assert engine.processes["uto"].poll() is None

    (run,) = results.iterdir()
    summary = json.loads((run / "summary.json").read_text())
    assert (summary["rounds"], summary["synthetic"]) == (ROUNDS, True)
    assert sorted(summary["sites"]) == sorted(HOSPITALS)
    assert "<svg" in (run / "report.html").read_text()
    assert (run / "model.safetensors").stat().st_uid == 1234
