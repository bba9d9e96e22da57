"""Running one command to its end, and what it cost."""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path


class Failed(Exception):
    """A command ended with an error, so its time says nothing."""


@dataclass(frozen=True)
class Timing:
    seconds: float
    cpu_seconds: float
    peak_mib: int
    """Of its largest process. It starts at this process's own, so keep that small."""
    printed: str

    @property
    def last_line(self):
        return json.loads(self.printed.splitlines()[-1])


def installed(command):
    """One of Fedward's commands, from the environment that runs the benchmark."""
    return Path(sys.executable).with_name(command)


def timed(*command, cwd=None):
    words = list(map(str, command))
    with tempfile.TemporaryFile("w+") as errors:
        began = time.perf_counter()
        with subprocess.Popen(
            words, cwd=cwd, stdout=subprocess.PIPE, stderr=errors, text=True
        ) as process:
            printed = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        if status:
            errors.seek(0)
            raise Failed(f"{' '.join(words)} failed:\n{printed[-2000:]}{errors.read()[-4000:]}")
    cpu = usage.ru_utime + usage.ru_stime
    return Timing(round(seconds, 3), round(cpu, 3), usage.ru_maxrss // 1024, printed)
