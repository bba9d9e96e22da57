"""A study under random faults, checked afterwards against the same rounds worked by hand."""

import random
import subprocess
import time
import zlib
from collections import Counter
from contextlib import ExitStack, closing, suppress
from functools import partial

import numpy as np

from fed_common.errors import FedwardError
from fed_common.models.file import read_model
from fed_common.study.exchange import Contribution
from fed_common.study.schema import Study
from fed_server.invites import invite
from fed_server.state import initial_model, open_state
from fed_server.status import read_snapshot
from support.daemons import ConstantLearner, Daemons
from support.relay import Relay

SITES = {"uto": 500, "swa": 70, "ktt": 1200, "kut": 3, "huh": 64}
KINDS = ("kill server", "kill site", "cut link", "full disk")
MOMENTUM = 0.5


def change_by(site, round_, model):
    """Whole 256ths, which fixed point holds exactly. Any wrong bit of the model changes them."""
    draws = np.random.default_rng([SITES[site], round_, zlib.crc32(model)])
    return draws.integers(-100, 100, len(model)) / 256


class ChainedLearner(ConstantLearner):
    """It notes each model that it is asked to train, which is the last one committed."""

    def __init__(self, site, journal, study, layout):
        super().__init__(study, layout)
        self.site, self.journal = site, journal

    def compute(self, request):
        if request.quantity != "update":
            return super().compute(request)
        model = request.inputs["model"]
        with self.journal.open("a") as file:
            file.write(f"{request.round} {zlib.crc32(model)}\n")
        change = change_by(self.site, request.round, model)[_moving(self.layout)]
        return Contribution(change.astype(np.float32), SITES[self.site])


def _moving(layout):
    return np.repeat([tensor.first_round is not None for tensor in layout.tensors], layout.sizes)


def by_hand(start, layout, history):
    """The model after each round, from FedAvgM's formula and the sites that the round records."""
    models, moving, velocity = [start], _moving(layout), np.float32(0)
    for record in history[1:]:
        model = models[-1].copy()
        if record["sites"]:
            total = sum(SITES[s] * change_by(s, record["round"], model) for s in record["sites"])
            mean = (total * (1 / sum(map(SITES.get, record["sites"])))).astype(np.float32)
            velocity = np.float32(MOMENTUM) * velocity + mean[moving]
            model[moving] += velocity
        models.append(model)
    return models


def small_disk(folder, stack):
    """Put `folder` on a file system of its own. False if this user may not mount one."""
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=48m", "tmpfs", folder]
    with suppress(OSError, subprocess.CalledProcessError):
        subprocess.run(mount, check=True, capture_output=True)
        stack.callback(subprocess.run, ["umount", "--lazy", folder], check=True)
        return True
    return False


class Chaos:
    def __init__(self, folder, seed, rounds, grace):
        self.folder, self.random = folder, random.Random(seed)
        self.rounds, self.grace = rounds, grace
        self.history, self.struck, self._healing = [], Counter(), {}

    def run(self, faults, kinds=KINDS):
        """The final model's bytes, once every check has held."""
        with ExitStack() as stack:
            if "full disk" in kinds and not all(
                small_disk(self.folder / name, stack) for name in ("server", *SITES)
            ):
                kinds = [kind for kind in kinds if kind != "full disk"]
            self.daemons = stack.enter_context(Daemons(self.folder, grace=self.grace))
            start = self._set_up(stack)
            while self.struck.total() < faults:
                assert len(self.history) < self.rounds, "the study ended before the faults did"
                self._wait(lambda seen=len(self.history): len(self.history) > seen, 0.5)  # noqa: B008
                self._wait(lambda: False, self.random.uniform(0, 0.1))
                self._strike(kinds[self.struck.total() % len(kinds)])
            self._wait(lambda: not self._healing, 60)
            return self._check(start, self.daemons.finish(seconds=120 + self.rounds))

    def _set_up(self, stack):
        daemons = self.daemons
        features = {f"x{number}": {"range": [0, 1]} for number in range(200)}
        study = Study(
            name="chaos",
            data={"kind": "table", "classes": ["no", "yes"], "features": features},
            model={"name": "mlp", "hidden": [400]},
            strategy={"name": "fedavgm", "momentum": MOMENTUM},
            rounds=self.rounds,
        )
        daemons.submit(study)
        with open_state(daemons.server) as state:
            start = read_model(initial_model(state, 1)).weights.flat
        daemons.layout.views(start)["scaler.mean"][:] = 1  # What statistics of all ones give.
        daemons.start_server()
        address = daemons.settings["address"]
        self.relays = {site: stack.enter_context(closing(Relay(address))) for site in SITES}
        for site, code in invite(daemons.server, list(SITES)).items():
            self._start(site, invite=code, address=self.relays[site].address)
        daemons.wait_until(lambda now: now["studies"][0]["state"] == "running", pause=0.005)
        return start

    def _start(self, name, **first_start):
        if name == "server":
            return self.daemons.start_server()
        learner = partial(ChainedLearner, name, self.folder / "journal")
        return self.daemons.start_site(name, learner, **first_start)

    def _strike(self, kind):
        targets = {"kill server": ["server"], "full disk": ["server", "server", *SITES]}
        target = self.random.choice(targets.get(kind, list(SITES)))
        self._wait(lambda: target not in self._healing, 60)
        if kind == "cut link":
            self.relays[target].cut()
            heal = self.relays[target].mend
        elif kind == "full disk":
            ballast = self.folder / target / "ballast"
            with suppress(OSError), ballast.open("wb", buffering=0) as file:
                while True:
                    file.write(bytes(2**20))
            heal = ballast.unlink
        else:
            self.daemons.kill(target)
            heal = partial(self._start, target)
        longest = 3 if target != "server" and self.random.random() < 0.25 else 0.4
        self._healing[target] = time.monotonic() + self.random.uniform(0, longest), heal
        self.struck[kind] += 1

    def _wait(self, done, seconds):
        deadline = time.monotonic() + seconds
        while not done() and time.monotonic() < deadline:
            for target, (due, heal) in list(self._healing.items()):
                if time.monotonic() >= due:
                    del self._healing[target]
                    heal()
            with suppress(FedwardError):
                self._see(read_snapshot(self.daemons.server)["studies"][0]["history"])
            time.sleep(0.02)

    def _see(self, history):
        assert history[: len(self.history)] == self.history, "a committed round was lost"
        self.history = history

    def _check(self, start, study):
        self._see(study["history"])
        assert [record["round"] for record in self.history] == list(range(self.rounds + 1))
        models = by_hand(start, self.daemons.layout, self.history)
        for line in (self.folder / "journal").read_text().splitlines():
            round_, seen = map(int, line.split())
            assert seen == zlib.crc32(models[round_ - 1]), f"round {round_ - 1} is wrong"
        files = [self.folder / name / "studies/1/model.safetensors" for name in ("server", *SITES)]
        self.daemons.wait_until(lambda _: all(path.exists() for path in files))
        for path in files:
            assert read_model(path).weights.flat.tobytes() == models[study["best_round"]].tobytes()
        died = [name for name, each in self.daemons.processes.items() if not each.is_alive()]
        assert not died, f"{died} ended without being killed"
        return files[0].read_bytes()
