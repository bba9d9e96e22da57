"""The nursery process: a line of JSON asks it to start, poll or stop, and a line answers."""

import gc
import json
import multiprocessing
import os
import shutil
import signal
import sys
import threading
from contextlib import suppress
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, BinaryIO

from fed_common.errors import FedwardError
from fed_lab import jobs

# macOS cannot safely fork after its system libraries have loaded, and Windows has no fork.
_CAN_FORK = sys.platform == "linux"


def main(folder: str, kind: str, private: str) -> None:
    answers = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)  # Whatever a library prints must not pass for an answer.
    children: dict[str, BaseProcess] = {}
    try:
        if _CAN_FORK:
            gc.disable()  # Collecting while torch is imported would take half a second.
            jobs.preload(images=kind == "images", private=private == "True")
            gc.freeze()  # Or each child's collector would copy the pages that they share.
            gc.enable()
        with suppress(BrokenPipeError):
            _serve(children, answers)
    finally:
        _stop(children)
        # After a fault here, the lab reads the log and then deletes the folder itself.
        if sys.exception() is None:
            shutil.rmtree(folder, ignore_errors=True)
    if sys.platform != "win32":
        os.killpg(os.getpid(), signal.SIGKILL)  # Itself, and whatever a daemon left running.


def _serve(children: dict[str, BaseProcess], answers: BinaryIO) -> None:
    context: Any = multiprocessing.get_context("fork" if _CAN_FORK else "spawn")
    for line in sys.stdin.buffer:
        request = json.loads(line)
        if request["do"] == "start":
            if request["job"] == "server" and _CAN_FORK:
                jobs.calibrate(request["arguments"]["study"])
            arguments = request["job"], Path(request["log"]), request["arguments"]
            children[request["log"]] = context.Process(target=_child, args=arguments)
            children[request["log"]].start()
        elif request["do"] == "stop":
            _stop(children)
        ended = {log: child.exitcode for log, child in children.items() if not child.is_alive()}
        answers.write(json.dumps(ended).encode() + b"\n")


def _stop(children: dict[str, BaseProcess]) -> None:
    # Their state is thrown away, so there is nothing for a gentler signal to save.
    for child in children.values():
        child.kill()
    for child in children.values():
        child.join()
    children.clear()


def _child(job: str, log: Path, arguments: dict[str, Any]) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    with log.open("ab") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    try:
        jobs.JOBS[job](**arguments)
    except FedwardError as error:
        log.with_suffix(".error").write_text(json.dumps([error.cause, error.hint]))
        os._exit(1)


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


if __name__ == "__main__":
    main(*sys.argv[1:])
