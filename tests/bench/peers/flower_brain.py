"""Seconds until the published brain tumour recipe, written for Flower, reaches an accuracy.

    python flower_brain.py WORK.json

WORK.json has `shares` (for each site, its training files and labels), `test`, `weights` (a state
dict from ImageNet), `accuracy`, `rounds` and `cap`: no round begins after that many seconds.
The recipe is that of `brain-tumor-published`.

All that is left open favours Flower: long-lived gRPC clients with no TLS and no masks; no
validation; sites that take turns on all the cores, so that none is idle or oversubscribed; and a
clock that stops while the server tests each round's model. The last line printed is JSON.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

from federation import Federation, free_port

APP = Path(__file__).with_name("flower_brain_app.py")


def measure(path, folder):
    work, stamps, port = json.loads(path.read_text()), folder / "stamps", free_port()
    stamps.touch()
    began = time.monotonic()

    def rounds():
        """Each finished round's accuracy, and its end by a clock that stops for tests."""
        found, testing = [], 0
        for start, end, accuracy in map(json.loads, stamps.read_text().split("\n")[:-1]):
            found.append({"seconds": round(start - began - testing, 1), "accuracy": accuracy})
            testing += end - start
        return found

    def is_over():
        found = rounds()
        late = len(found) == work["rounds"] or (found and found[-1]["seconds"] >= work["cap"])
        return late or any(each["accuracy"] >= work["accuracy"] for each in found)

    with Federation(folder, PEER_WORK=str(path.absolute())) as federation:
        federation.start(sys.executable, APP, port)
        federation.wait_for_port(port)
        for site in range(len(work["shares"])):
            federation.start(sys.executable, APP, port, site)
        if not federation.wait_until(is_over, 3600):
            federation.fail("Flower did not finish.")
    found = rounds()
    reached = [each for each in found if each["accuracy"] >= work["accuracy"]]
    last = reached[0] if reached else found[-1]
    return {"reached": bool(reached), "seconds": last["seconds"], "rounds": found}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps(measure(Path(sys.argv[1]), Path(scratch))))
