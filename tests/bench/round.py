"""Seconds per round through the real daemons, with training and scoring replaced by a constant.

    python tests/bench/round.py --sites 5 [--model resnet18|vgg16|gru] [--rounds 12]

TLS, masks, the bounds' and validation's sums, the audit log and the commit are all on, and every
tensor trains. The last line printed is JSON. Memory and bytes are read from Linux's /proc.
"""

import argparse
import json
import statistics
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from fed_common.models.file import read_model
from fed_common.study.schema import Study
from support.daemons import Daemons

IMAGES = {"kind": "images", "classes": ["no", "yes"]}
EVENTS = {**IMAGES, "kind": "events", "features": {f"v{i}": {"range": [0, 1]} for i in range(40)}}
MODELS = {
    "resnet18": (IMAGES, {"name": "resnet18"}),
    "vgg16": (IMAGES, {"name": "vgg16"}),
    "gru": (EVENTS, {"name": "gru", "hidden": [64]}),
}


def study_of(model, rounds):
    data, keys = MODELS[model]
    return Study(name="round", data=data, model={**keys, "pretrained": False}, rounds=rounds)


def peak_mib(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) // 1024


def loopback_bytes():
    """All that has crossed the interface, with the headers of TLS and TCP."""
    return int(Path("/proc/net/dev").read_text().partition("lo:")[2].split()[0])


def measure(model, sites, rounds, folder, route=lambda address: None):
    """`route` gives the address through which a site reaches the server, if not directly."""
    with Daemons(folder) as daemons:
        daemons.submit(study_of(model, rounds))
        daemons.start_server()
        names = [f"site{number}" for number in range(sites)]
        daemons.start_sites(names, address=route(daemons.settings["address"]))
        before = loopback_bytes()
        history = daemons.finish(seconds=3600, pause=0.5)["history"]
        peak = peak_mib(daemons.processes["server"].pid)
        models = [folder / name / "studies/1/model.safetensors" for name in names]
        daemons.wait_until(lambda _: all(path.exists() for path in models), seconds=600)
        crossed = loopback_bytes() - before
    assert all(len(each["sites"]) == sites for each in history), "a site missed a round"
    weights = read_model(models[0]).weights
    # Besides the rounds, each site gets the starting model and the final file.
    per_parameter = (crossed / sites / weights.layout.size - 8) / rounds
    return {
        "model": model,
        "sites": sites,
        "parameters": weights.layout.size,
        "seconds_per_round": round(statistics.median(each["seconds"] for each in history[2:]), 4),
        "server_peak_mib": peak,
        "bytes_per_parameter_and_site": round(per_parameter, 3),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sites", type=int, default=5)
    parser.add_argument("--model", choices=MODELS, default="resnet18")
    parser.add_argument("--rounds", type=int, default=12)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps(measure(given.model, given.sites, given.rounds, Path(scratch))))
