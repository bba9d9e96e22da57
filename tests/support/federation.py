"""A federation as its operators have it: real daemons, driven by the real commands."""

import io
import json
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from functools import cache
from unittest.mock import patch

import numpy as np

from fed_client import cli as site_cli
from fed_common.models.file import read_model
from fed_common.models.network import build_network, layout_of
from fed_common.running import LiveNote
from fed_common.study.load import load_study
from fed_common.study.schema import Study
from fed_server import cli as server_cli
from support import cues
from support.daemons import Daemons, fork_server
from support.waiting import wait_for

THREE, FOUR = ["uto", "swa", "ktt"], ["uto", "swa", "ktt", "kut"]
STUDY = """
name: small
data: {kind: table, classes: [well, ill], features: {a: {range: [0, 9]}, b: {range: [0, 9]}}}
model: {name: linear}
rounds: 2
"""


@dataclass
class Said:
    code: int
    out: str
    err: str


def command(program, *arguments, typed=""):
    """Run a subcommand in this process, from its arguments to its exit code."""
    out, err = io.StringIO(), io.StringIO()
    with (
        patch.object(sys, "argv", [program, *map(str, arguments)]),
        patch.object(sys, "stdin", io.StringIO(typed)),
        redirect_stdout(out),
        redirect_stderr(err),
    ):
        try:
            {"fed-server": server_cli, "fed-client": site_cli}[program].main()
        except SystemExit as ended:
            return Said(ended.code, out.getvalue(), err.getvalue())


@cache
def _layout(study_json):
    study = Study.model_validate_json(study_json)
    return layout_of(build_network(study), study)


class Federation(Daemons):
    def __init__(self, folder):
        super().__init__(folder)
        (folder / "cues").mkdir()
        self.study_file = folder / "study.yaml"
        self.study_file.write_text(STUDY)
        self.layout = _layout(self.study().model_dump_json())
        self.address = "127.0.0.1:0"

    def study(self, *settings):
        return load_study(str(self.study_file), settings)

    def cue(self, *cues):
        for each in cues:
            (self.folder / "cues" / each).touch()

    def lift(self, *cues):
        for each in cues:
            (self.folder / "cues" / each).unlink()

    def _fork(self, name, target, *arguments):
        assert name not in self.processes
        (self.folder / f"{name}.log").touch()
        arguments = (self.folder, name, *arguments)
        self.processes[name] = fork_server().Process(target=target, args=arguments)
        self.processes[name].start()

    def launch_server(self, *options, name="server", bare=False):
        usual = [] if bare else ["--address", self.address, "--dashboard", "off"]
        arguments = ["--state", self.server, *usual, *options]
        self._fork(name, cues.run_server, list(map(str, arguments)))

    def start_server(self, *options):
        self.launch_server(*options)
        self.until(lambda: LiveNote(self.server).read())
        self.address = self.now()["address"]

    def start_site(self, name, *options, state=None, environment=None, real=False):
        arguments = list(map(str, ["--state", state or self.folder / name, *options]))
        layout = None if real else self.layout
        self._fork(name, cues.run_site, layout, arguments, environment or {})

    def invite(self, *names):
        said = self.coordinator("invite", *names)
        return dict(line.split() for line in said.out.splitlines())

    def enrol(self, names, *options, policy="approve: always", **how):
        """Start new sites, and wait until the server has them."""
        for name, code in self.invite(*names).items():
            (file := self.folder / f"{name}.yaml").write_text(policy)
            self.start_site(name, "--invite", code, "--policy", file, *options, **how)
        for name in names:
            self.until(lambda name=name: self.site(name)["state"] not in ("invited", "offline"))

    def begin(self, names, *settings):
        """A server, sites that approve every study, and one study."""
        self.start_server()
        self.enrol(names)
        return self.submit(*settings)

    def submit(self, *settings):
        changes = [word for each in settings for word in ("--set", each)]
        said = self.coordinator("submit", self.study_file, *changes)
        return int(said.out.split()[3].rstrip("."))

    def coordinator(self, *arguments, code=0):
        said = command("fed-server", *arguments, "--state", self.server)
        assert said.code == code, said
        return said

    def staff(self, name, *arguments, code=0, typed=""):
        said = command("fed-client", *arguments, "--state", self.folder / name, typed=typed)
        assert said.code == code, said
        return said

    def site(self, name):
        return next(site for site in self.now()["sites"] if site["name"] == name)

    def now(self):
        return self.wait_until(lambda _: True)

    def until(self, holds):
        def logs():
            return "".join(f"\n{p.name}:\n{p.read_text()}" for p in self.folder.glob("*.log"))

        def holds_with_no_crash():
            assert "Process ForkServerProcess" not in logs(), logs()
            return holds()

        return wait_for(holds_with_no_crash, pause=0.03, explain=logs)

    def until_site(self, name, state, reason=""):
        self.until(lambda: (s := self.site(name))["state"] == state and reason in s["reason"])

    def until_study(self, state, *reasons, number=1):
        def holds():
            study = self.now()["studies"][number - 1]
            there = study["state"] == state and all(each in study["reason"] for each in reasons)
            return there and study

        return self.until(holds)

    def finish(self, number=1):
        return self.until_study("finished", number=number)

    def until_logged(self, name, words):
        self.until(lambda: words in self.log(name))

    def until_computing(self, names, task):
        self.until(lambda: all(task in self.computed(name) for name in names))

    def computed(self, name):
        path = self.folder / f"{name}.computed"
        return path.read_text().splitlines() if path.exists() else []

    def exit_code(self, name):
        """Wait for a daemon to end by itself."""
        self.until(lambda: not self.processes[name].is_alive())
        return self.processes.pop(name).exitcode

    def stop(self, name):
        self.processes[name].terminate()
        return self.exit_code(name)

    def audit(self, name, event=None):
        said = self.coordinator("audit") if name == "server" else self.staff(name, "audit")
        entries = map(json.loads, said.out.splitlines())
        return [entry for entry in entries if event in (None, entry["event"])]

    def model(self, number=1, at="server"):
        return self.folder / at / "studies" / str(number) / "model.safetensors"

    def check_model(self, number=1):
        """Finish a study, and hold its model against the weighted means of the recorded sites."""
        study = self.finish(number)
        moved = 0.0
        for each in study["history"][1 : study["best_round"] + 1]:
            if each["sites"]:
                steps, weights = zip(*(cues.UPDATES[site] for site in each["sites"]), strict=True)
                moved += np.average(steps, weights=weights)
        final = read_model(self.model(number))
        start = build_network(final.study).state_dict()["classifier.weight"].numpy()
        weights = self.layout.views(final.weights.flat)["classifier.weight"]
        np.testing.assert_allclose(weights, start + moved, atol=1e-5)
        return study


def sites_by_round(study):
    return [sorted(each["sites"]) for each in study["history"][1:]]
