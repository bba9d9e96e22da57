"""A peer's server and sites as processes, none of which outlives its measurement."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

_RESERVE_MIB = 1536
_QUIET = {"FLWR_TELEMETRY_ENABLED": "0", "FLWR_DISABLE_UPDATE_CHECK": "1"}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def mib(file, field):
    """A size from one of Linux's /proc files."""
    return int(Path(file).read_text().partition(f"{field}:")[2].split()[0]) // 1024


class OutOfMemory(Exception):
    """Raised before the kernel would end a process of its own choosing."""


class Federation:
    """The first process started is the server."""

    def __init__(self, folder, **variables):
        self.folder, self.processes = folder, []
        self._log = folder / "log"
        self._environment = {
            **os.environ,
            **_QUIET,
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "FLWR_HOME": str(folder / "home"),
            "TMPDIR": str(folder),
            **variables,
        }

    def __enter__(self):
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
        return self

    def __exit__(self, *_):
        for process in self.processes:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def start(self, *command):
        with self._log.open("a") as log:
            process = subprocess.Popen(
                list(map(str, command)),
                cwd=self.folder,
                env=self._environment,
                stdout=log,
                stderr=log,
                start_new_session=True,  # So that its own children can be ended with it.
            )
        self.processes.append(process)

    def wait_until(self, holds, seconds):
        """Whether it came to hold in time."""
        deadline = time.monotonic() + seconds
        while not holds():
            server, *others = (process.poll() for process in self.processes)
            if server is not None or any(others):
                self.fail("A process of the peer ended too soon.")
            if mib("/proc/meminfo", "MemAvailable") < _RESERVE_MIB:
                raise OutOfMemory
            if time.monotonic() > deadline:
                return False
            time.sleep(0.1)
        return True

    def wait_for_port(self, port):
        def listening():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        if not self.wait_until(listening, 120):
            self.fail("The peer's server did not start.")

    def fail(self, why):
        sys.exit(f"{self._log.read_text()[-4000:]}\n{why}")
