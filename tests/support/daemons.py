"""The real daemons as processes on loopback, with sites whose training is plain arithmetic."""

import multiprocessing
import sys
from functools import cache, partial
from pathlib import Path

import numpy as np

from fed_client import daemon as site_daemon
from fed_common.errors import FedwardError
from fed_common.logs import start_logging
from fed_common.models.file import read_model
from fed_common.scores import ScoreSheet
from fed_common.study.exchange import Contribution
from fed_common.study.quantities import quantity
from fed_server import daemon as server_daemon
from fed_server import submission
from fed_server.invites import invite
from fed_server.state import create_state, initial_model
from fed_server.status import read_snapshot
from support.waiting import wait_for


class ConstantLearner:
    """Moves every weight by `step`, and gives the same scores for any model."""

    def __init__(self, study, layout, step=1e-3, weight=500.0):
        self.study, self.layout, self.step, self.weight = study, layout, step, weight

    def compute(self, request):
        wanted = quantity(request.quantity, self.study, self.layout, request.round)
        if wanted.averaged:
            return Contribution(np.full(wanted.size, self.step, np.float32), self.weight)
        if request.quantity == "statistics":
            return Contribution(np.ones(wanted.size))
        classes = len(self.study.data.classes)
        sheet = ScoreSheet(self.study, test=request.quantity != "validation", private=False)
        labels = np.arange(classes)
        subgroups = np.zeros((classes, len(self.study.data.subgroups)), np.int64)
        return Contribution(sheet.tally(np.eye(classes), labels, subgroups, None, None))


@cache
def fork_server():
    """Forks of one process that has imported the daemons but not torch, so a start is instant."""
    context = multiprocessing.get_context("forkserver")
    modules = ["fed_server.daemon", "fed_client.daemon"]
    if "pytest" in sys.modules:  # Each fork imports the main script, and tests use the commands.
        modules += ["pytest", "fed_server.cli", "fed_client.cli"]
    context.set_forkserver_preload(modules)
    return context


def _run(log, serve):
    start_logging(file=log)
    try:
        serve()
    except FedwardError as error:
        with log.open("a") as file:
            print(error, file=file)
        raise SystemExit(1) from None


def _open_learner(make, layout, study, folder):
    return make(study, layout)


class Daemons:
    """A server and its sites under one folder. Leaving the `with` block kills them all."""

    def __init__(self, folder: Path, **settings):
        self.folder, self.server = folder, folder / "server"
        self.settings = {"address": "127.0.0.1:0", "dashboard": "off", **settings}
        self.processes = {}
        self.layout = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for name in list(self.processes):
            self.kill(name)

    def submit(self, study):
        self.server.mkdir(exist_ok=True)
        with create_state(self.server) as state:
            number = submission.reserve(state, study)
            submission.prepare(state, number, study)
            self.layout = read_model(initial_model(state, number)).weights.layout
        return number

    def start_server(self):
        settings = server_daemon.Settings(**self.settings)
        self._start("server", partial(server_daemon.serve, self.server, settings))
        self.settings["address"] = self.wait_until(lambda now: now["running"])["address"]

    def start_sites(self, names, learner=ConstantLearner, **options):
        for name, code in invite(self.server, names).items():
            self.start_site(name, learner, invite=code, **options)

    def start_site(self, name, learner=ConstantLearner, **options):
        """`learner(study, layout)` must be picklable."""
        opener = partial(_open_learner, learner, self.layout)
        serve = partial(site_daemon.serve, self.folder / name, name, open_learner=opener, **options)
        self._start(name, serve)

    def _start(self, name, serve):
        log = self.folder / f"{name}.log"
        self.processes[name] = fork_server().Process(target=_run, args=(log, serve), daemon=True)
        self.processes[name].start()

    def kill(self, name):
        process = self.processes.pop(name)
        process.kill()
        process.join()

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def wait_until(self, holds, seconds=60, pause=0.05):
        """The first snapshot of which `holds` is true."""
        now = None

        def find():
            nonlocal now
            try:
                now = read_snapshot(self.server)
                return holds(now) and now
            except FedwardError as error:
                now = error

        return wait_for(find, seconds, pause, lambda: f"{now}\n{self.log('server')}")

    def finish(self, number=1, **waiting):
        now = self.wait_until(
            lambda now: now["studies"][number - 1]["state"] == "finished", **waiting
        )
        return now["studies"][number - 1]
