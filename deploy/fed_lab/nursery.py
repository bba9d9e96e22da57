"""The lab's handle on the one process that starts, and in the end stops, all the others.

The nursery imports torch once and forks each daemon from there. It has never computed, so it has
no OpenMP threads for a fork to lose, whatever the lab's caller has done. When its input closes,
as it does even if the lab is killed, it stops its children and deletes the working folder.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from fed_common.errors import FedwardError
from fed_common.logs import printable
from fed_common.study.schema import Study
from fed_lab.cores import usable_cores

_STOP_SECONDS = 10


class Nursery:
    def __init__(self, study: Study) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="fed-lab-"))
        """Private, and gone afterwards: it holds copies of the records."""
        self._log = self.folder / "nursery.log"
        self._has_answered = False
        arguments = [str(self.folder), study.data.kind, str(study.private)]
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "fed_lab.forks", *arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                bufsize=0,
                env={**os.environ, "OMP_NUM_THREADS": str(usable_cores())},
                start_new_session=True,  # Ctrl-C reaches the lab alone.
            )

    def start(self, job: str, log: Path, **arguments: object) -> None:
        """Run a function of `fed_lab.jobs` in a new process, known by the path of its log."""
        self._ask({"do": "start", "job": job, "log": log, "arguments": arguments})

    def ended(self) -> dict[Path, int]:
        """The exit code of each process that has ended since the last `stop`."""
        return {Path(log): code for log, code in self._ask({"do": "poll"}).items()}

    def stop(self) -> None:
        self._ask({"do": "stop"})

    def _ask(self, request: dict[str, object]) -> Any:
        assert self._process.stdin and self._process.stdout
        with suppress(OSError):  # A dead nursery shows in the missing answer.
            self._process.stdin.write(json.dumps(request, default=str).encode() + b"\n")
        if not (answer := self._process.stdout.readline()):
            raise failure("The lab's launcher", self._log, self._process.wait())
        self._has_answered = True
        return json.loads(answer)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        assert self._process.stdin and self._process.stdout
        self._process.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_STOP_SECONDS if self._has_answered else 0)
        if self._process.poll() is None and sys.platform != "win32":
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()
        self._process.wait()
        self._process.stdout.close()
        shutil.rmtree(self.folder, ignore_errors=True)


def failure(who: str, log: Path, code: int) -> FedwardError:
    """Why a process ended, in its own words if it left any."""
    if (said := log.with_suffix(".error")).exists():
        cause, hint = json.loads(said.read_bytes())
        return FedwardError(f"{who} stopped: {cause}", hint)
    if code < 0:
        return FedwardError(
            f"{who} was killed by {signal.Signals(-code).name}.",
            "If memory ran out, use fewer --sites or a smaller training.batch_size.",
        )
    return FedwardError(
        f"{who} stopped unexpectedly. Its log ends:\n{last_lines(log)}",
        "This is likely a fault in Fedward. Please report it with these lines.",
    )


def last_lines(log: Path, count: int = 3) -> str:
    lines = log.read_text(encoding="utf-8", errors="replace").strip().splitlines()
    return "\n".join(f"  {printable(line)}" for line in lines[-count:])
