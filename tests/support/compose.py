"""What a Docker engine would do with deploy/, done with namespaces."""

import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from support.installing import CHECKOUT
from support.machines import Machine, wait_for

DEPLOY = CHECKOUT / "deploy"


def compose(*overrides, **variables):
    """`docker compose config`, as a finished process."""
    for program in (["docker", "compose"], ["docker-compose"]):
        if shutil.which(program[0]):
            probe = subprocess.run([*program, "version"], capture_output=True, text=True)
            if probe.stdout.startswith("Docker Compose version"):
                break
    else:
        pytest.skip("needs Docker Compose 2 or later")
    files = [f"--file={DEPLOY / name}" for name in ("compose.yaml", *overrides)]
    kept = {key: value for key, value in os.environ.items() if not key.startswith("FEDWARD_")}
    return subprocess.run(
        [*program, *files, f"--env-file={os.devnull}", "config", "--format=json"],
        env=kept | {key: str(value) for key, value in variables.items()},
        capture_output=True,
        text=True,
    )


def project(*overrides, **variables):
    done = compose(*overrides, **variables)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout.replace("$$", "$"))


def instructions(kind):
    """The Dockerfile's instructions of one kind, without their first word."""
    text = (DEPLOY / "Dockerfile").read_text().replace("\\\n", "")
    return re.findall(rf"^{kind} (.*)$", text, re.MULTILINE)


def lay_out_image(root):
    """Follow each COPY, and each RUN that makes folders. Returns the folder that pip installs."""
    allowed = re.findall(r"^!(.*)$", (CHECKOUT / ".dockerignore").read_text(), re.MULTILINE)
    for *sources, target in map(shlex.split, instructions("COPY")):
        for source in sources:
            assert source in allowed, f".dockerignore hides {source}"
            place = Path(f"{root}{target}")
            if (CHECKOUT / source).is_dir():
                shutil.copytree(CHECKOUT / source, place, ignore=shutil.ignore_patterns("*.pyc"))
            else:
                place.mkdir(parents=True, exist_ok=True)
                shutil.copy(CHECKOUT / source, place)
    for line in instructions("RUN"):
        if "pip " not in line:
            subprocess.run(["sh", "-ec", line.replace(" /", f" {root}/")], check=True)
    (source,) = re.findall(r"--no-deps (\S+)", "\n".join(instructions("RUN")))
    return Path(f"{root}{source}")


def machines_of(services, image, volumes):
    environment = dict(pair.split("=") for line in instructions("ENV") for pair in line.split())
    return [
        Machine(
            name,
            list(service.get("networks", ())),
            [_mount(mount, image, volumes) for mount in service["volumes"]],
            environment | service["environment"],
            service.get("user", instructions("USER")[-1]),
            service.get("working_dir", instructions("WORKDIR")[-1]),
            service.get("hostname"),
        )
        for name, service in services.items()
    ]


def _mount(mount, image, volumes):
    """A new volume is like the image's folder at its target, or else root's alone to write."""
    source = volumes / mount["source"]
    if mount["type"] == "volume" and not source.exists():
        source.mkdir(0o755, parents=True)
        if (like := Path(f"{image}{mount['target']}")).exists():
            shutil.copymode(like, source)
    return source, mount["target"], mount.get("read_only", False)


class Engine:
    def __init__(self, services, machines):
        self._services, self._machines = services, machines
        self.processes = {}

    def up(self):
        for name in self._services:
            self._start(name)

    def _start(self, name):
        if name in self.processes:
            return
        for other, needed in self._services[name].get("depends_on", {}).items():
            self._start(other)
            if needed["condition"] == "service_healthy":
                wait_for(lambda other=other: self._serves(other), pause=1)
            else:
                assert needed["condition"] == "service_completed_successfully"
                assert self.processes[other].wait(300) == 0
        self.processes[name] = self._machines.start(name, self._services[name]["command"])

    def _serves(self, name):
        assert self.processes[name].poll() is None, f"{name} has exited"
        return self.is_healthy(name)

    def is_healthy(self, name):
        kind, *command = self._services[name]["healthcheck"]["test"]
        assert kind == "CMD"
        return self._machines.run(name, command).returncode == 0

    def stop(self, name):
        process = self.processes.pop(name)
        process.terminate()
        return process.wait(60)

    def down(self):
        """Each service's exit code."""
        return {name: self.stop(name) for name in reversed(list(self.processes))}
