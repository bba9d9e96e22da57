"""Long and wide: 1,000 rounds with flat resources, and 100 sites of which 10 drop out.

    python tests/bench/soak.py long [--rounds 1000]
    python tests/bench/soak.py wide [--sites 100]

The real daemons sum a small GRU, with training replaced by a constant. Linux only.
"""

import argparse
import json
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import numpy as np
from round import peak_mib, study_of

from fed_common.models.file import read_model
from fed_server.state import open_state
from support.daemons import Daemons


def committed(daemons):
    with open_state(daemons.server) as state:
        return state.value("SELECT count(*) FROM rounds") - 1


def wait_for_round(daemons, number):
    deadline = time.monotonic() + 1800
    while committed(daemons) < number:
        assert time.monotonic() < deadline, daemons.log("server")
        time.sleep(0.1)


def resources(daemons, name):
    process = Path(f"/proc/{daemons.processes[name].pid}")
    resident = (process / "status").read_text().partition("VmRSS:")[2].split()[0]
    stored = 0
    for path in (daemons.folder / name).rglob("*"):
        with suppress(FileNotFoundError):  # A checkpoint that has just been pruned.
            stored += path.stat().st_size
    return {
        "memory_mib": round(int(resident) / 1024, 1),
        "open_files": len(list((process / "fd").iterdir())),
        "disk_mib": round(stored / 2**20, 2),
    }


def long(folder, rounds, **_):
    with Daemons(folder) as daemons:
        daemons.submit(study_of("gru", rounds + 100))  # It is still running at the last look.
        daemons.start_server()
        daemons.start_sites(["uto", "swa", "ktt", "kut", "huh"])
        for number in range(rounds // 5, rounds + 1, rounds // 5):
            wait_for_round(daemons, number)
            now = {name: resources(daemons, name) for name in ("server", "uto")}
            print(json.dumps({"round": number, **now}), flush=True)


def wide(folder, sites, **_):
    names, rounds = [f"site{number}" for number in range(sites)], 4
    with Daemons(folder, grace=5) as daemons:
        daemons.submit(study_of("gru", rounds))
        start = read_model(daemons.server / "studies/1/initial.safetensors").weights
        daemons.start_server()
        daemons.start_sites(names)
        wait_for_round(daemons, 1)
        for name in names[: sites // 10]:  # Spread over a round, so that they die at many steps.
            time.sleep(0.3)
            daemons.kill(name)
        study = daemons.finish(seconds=1800, pause=0.5)
        peak = peak_mib(daemons.processes["server"].pid)
    history = study["history"][1:]
    moved = sum(bool(each["sites"]) for each in history[: study["best_round"]])
    final = read_model(daemons.server / "studies/1/model.safetensors").weights
    name = "classifier.weight"
    change = final.layout.views(final.flat)[name] - start.layout.views(start.flat)[name]
    np.testing.assert_allclose(change, moved * 1e-3, rtol=1e-3)
    by_round = [{"sites": len(r["sites"]), "seconds": round(r["seconds"], 1)} for r in history]
    print(json.dumps({"rounds": by_round, "server_peak_mib": peak}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("kind", choices=("long", "wide"))
    parser.add_argument("--rounds", type=int, default=1000)
    parser.add_argument("--sites", type=int, default=100)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        {"long": long, "wide": wide}[given.kind](Path(scratch), **vars(given))
