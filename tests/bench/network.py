"""One study with every daemon in its own network namespace, under delay, loss and a partition.

    python tests/bench/network.py

The server's link has 25 ± 5 ms of delay and 1% loss each way. After round 2, three of the five
sites are cut off until the study has paused. Needs root, and Debian's iproute2, vde-switch and
vde-wirefilter. The last line printed is JSON.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from fed_common.errors import FedwardError
from fed_common.study.load import load_study
from fed_lab.sample.folder import write_sample
from fed_server.invites import invite
from fed_server.status import read_snapshot
from support.machines import Machine, Machines, wait_for

SITES = ["uto", "swa", "ktt", "kut", "huh"]
CHECKOUT = Path(__file__).resolve().parents[2]


class BadNetwork(Machines):
    """The switch's port 0 is the server's, and the sites' follow in order."""

    def spoil_the_servers_link(self):
        self._ip(
            "switch",
            *("tuntap add dev near mode tap", "tuntap add dev far mode tap"),
            *("link add name stub up type bridge", "link set dev port0 master stub"),
            *("link set dev near up master stub", "link set dev far up master wan"),
        )
        hub = self._scratch / "hub"
        self._in_switch(f"sleep infinity | vde_switch --hub --tap near --sock {hub}")
        wait_for((hub / "ctl").exists)
        self._in_switch(f"sleep infinity | wirefilter -v {hub}:tap://far -d 25+5 -l 1")

    def _in_switch(self, script):
        command = ["ip", "netns", "exec", f"{self._prefix}switch", "sh", "-c", script]
        quiet = subprocess.DEVNULL
        self._processes.append(subprocess.Popen(command, stdout=quiet, start_new_session=True))

    def connect(self, sites, joined):
        how = "master wan" if joined else "nomaster"
        self._ip("switch", *(f"link set dev port{1 + SITES.index(site)} {how}" for site in sites))


def machine(name, scratch):
    (scratch / name).mkdir()
    mounts = [(CHECKOUT, str(CHECKOUT), True), (scratch / name, "/own", False)]
    environment = {"HOME": "/tmp", "OMP_NUM_THREADS": "1"}
    return Machine(name, ["wan"], mounts, environment, f"{os.getuid()}:{os.getgid()}", "/own")


def main(scratch):
    state = scratch / "server/fed-server-state"

    def study_when(holds):
        def find():
            with suppress(FedwardError, IndexError):
                study = read_snapshot(state)["studies"][0]
                return holds(study) and study

        return wait_for(find, seconds=600)

    machines = [machine(name, scratch) for name in ("server", *SITES)]
    for seed, site in enumerate(SITES):
        write_sample(load_study("heart").data, scratch / site / "data", seed=seed)
    with BadNetwork(machines, Path(sys.prefix), scratch) as network:
        network.spoil_the_servers_link()
        study = ["--study", "heart", "--set", "rounds=8", "--grace", "20"]
        network.start("server", ["fed-server", *study, "--address", "server:7433"])
        study_when(lambda study: True)
        for site, code in invite(state, SITES).items():
            network.start(site, ["fed-client", "--site", site, "--invite", code, "--data", "data"])
        study_when(lambda study: len(study["history"]) > 2)
        network.connect(SITES[2:], joined=False)
        cut = time.monotonic()
        reason = study_when(lambda study: study["state"] == "paused")["reason"]
        network.connect(SITES[2:], joined=True)
        partition = time.monotonic() - cut
        history = study_when(lambda study: study["state"] == "finished")["history"]
        final = (state / "studies/1/model.safetensors").read_bytes()
        for site in SITES:
            held = scratch / site / f"fed-client-state/{site}/studies/1/model.safetensors"
            wait_for(held.exists)
            assert held.read_bytes() == final
    rounds = [{"sites": len(r["sites"]), "seconds": round(r["seconds"], 1)} for r in history]
    print(json.dumps({"partition_seconds": round(partition), "paused": reason, "rounds": rounds}))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
