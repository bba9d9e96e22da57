"""Several machines on this one, each with its own network namespace, root folder and user.

Their networks join only each other. The checkout is not in their root folders.
"""

import os
import secrets
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import pytest

from support import waiting
from support.installing import LIBRARIES

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc", "/sys", sys.base_prefix, LIBRARIES)
_DEVICES = ("/dev/null", "/dev/zero", "/dev/urandom")


def require_namespaces():
    if sys.platform != "linux" or os.geteuid():
        pytest.skip("needs root on Linux")
    if not all(map(shutil.which, ("ip", "unshare", "setpriv", "chroot"))):
        pytest.skip("needs iproute2 and util-linux")
    if subprocess.run(["unshare", "--net", "--mount", "true"]).returncode:
        pytest.skip("needs the right to make namespaces")


wait_for = partial(waiting.wait_for, seconds=300)
"""A machine starts its programs from cold."""


@dataclass
class Machine:
    name: str
    networks: list[str] = field(default_factory=list)
    mounts: list[tuple[Path, str, bool]] = field(default_factory=list)
    """Source, target, and whether it is read-only. All else but /tmp is read-only."""
    environment: dict[str, str] = field(default_factory=dict)
    user: str = "1000:1000"
    folder: str = "/"
    hostname: str | None = None


class Machines:
    """Leaving the `with` block kills their processes and removes their networks."""

    def __init__(self, machines, installed, scratch):
        self._machines = {machine.name: machine for machine in machines}
        self._installed, self._scratch = installed, scratch
        self._prefix = f"fedward-{secrets.token_hex(4)}-"
        self._namespaces, self._processes = [], []
        networks = sorted({network for machine in machines for network in machine.networks})
        self.addresses = {
            (machine.name, network): f"10.0.{networks.index(network)}.{place}"
            for place, machine in enumerate(machines, 1)
            for network in machine.networks
        }

    def __enter__(self):
        try:
            self._connect()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for process in self._processes:
            if process.poll() is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        for name in self._namespaces:
            subprocess.run(["ip", "netns", "delete", name], check=True)
        for log in self._scratch.glob("*.log"):
            print(f"--- {log.stem}\n{log.read_text()}")

    def _ip(self, name, *commands):
        batch = ["ip", "-n", self._prefix + name, "-batch", "-"]
        subprocess.run(batch, input="\n".join(commands), text=True, check=True)

    def _connect(self):
        for name in ("switch", *self._machines):
            subprocess.run(["ip", "netns", "add", self._prefix + name], check=True)
            self._namespaces.append(self._prefix + name)
            self._ip(name, "link set dev lo up")
        bridges = {network: f"net{place}" for place, (_, network) in enumerate(self.addresses)}
        for bridge in bridges.values():
            self._ip("switch", f"link add name {bridge} up type bridge")
        for number, ((name, network), address) in enumerate(self.addresses.items()):
            net = bridges[network]
            peer = f"peer name {net} netns {self._prefix}{name}"
            self._ip("switch", f"link add name port{number} up master {net} type veth {peer}")
            self._ip(name, f"address add {address}/24 dev {net}", f"link set dev {net} up")

    def start(self, name, command):
        with (self._scratch / f"{name}.log").open("a") as log:
            return self._spawn(name, command, stdout=log, stderr=log)

    def run(self, name, command):
        process = self._spawn(name, command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        out, errors = process.communicate(timeout=300)
        return subprocess.CompletedProcess(command, process.returncode, out, errors)

    def log(self, name):
        return (self._scratch / f"{name}.log").read_text()

    def _spawn(self, name, command, **streams):
        script = "\n".join(shlex.join(map(str, line)) for line in self._boot(name, command))
        enter = ["ip", "netns", "exec", self._prefix + name, "unshare", "--mount", "--uts"]
        process = subprocess.Popen(
            [*enter, "sh", "-ec", script], text=True, start_new_session=True, **streams
        )
        self._processes.append(process)
        return process

    def _boot(self, name, command):
        machine, folder = self._machines[name], Path(tempfile.mkdtemp(dir=self._scratch))
        root, hosts = folder / "root", folder / "hosts"
        known = [
            f"{at} {who}" for (who, on), at in self.addresses.items() if on in machine.networks
        ]
        hosts.write_text("\n".join(["127.0.0.1 localhost", *known, ""]))
        root.mkdir()
        yield "mount", "-t", "tmpfs", "-o", "mode=755", "root", root
        yield "mkdir", "-p", root / "dev", root / "proc", root / "tmp"
        yield "mount", "-t", "proc", "proc", root / "proc"
        for memory in ("tmp", "dev/shm"):
            yield "mount", "--mkdir", "-t", "tmpfs", "memory", root / memory
        for device in _DEVICES:
            yield "touch", f"{root}{device}"
            yield "mount", "--bind", device, f"{root}{device}"
        system = [(path, path, True) for path in (*_SYSTEM, self._installed) if Path(path).exists()]
        for source, target, read_only in (*system, (hosts, "/etc/hosts", True), *machine.mounts):
            options = "bind,ro" if read_only else "bind"
            make = ["--mkdir"] if Path(source).is_dir() else []
            yield "mount", *make, "-o", options, source, f"{root}{target}"
        yield "mount", "-o", "remount,bind,ro", root
        yield "hostname", machine.hostname or name
        user, group = machine.user.split(":")
        environment = {"PATH": f"{self._installed}/bin:/usr/bin:/bin", **machine.environment}
        yield (
            *("exec", "chroot", root, "setpriv", "--reuid", user, "--regid", group),
            *("--clear-groups", "--no-new-privs", "--bounding-set=-all"),
            *("env", "--ignore-environment", "--chdir", machine.folder),
            *(f"{key}={value}" for key, value in environment.items()),
            *command,
        )
