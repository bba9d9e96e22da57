"""What runs inside a test's daemons: the real commands, with faults that a test cues by files.

A cue is a file named for a daemon and a fault, such as `uto stalls in update 1`.
"""

import errno
import os
import signal
import sqlite3
import sys
import time
from functools import partial

import numpy as np

from fed_client import cli as site_cli
from fed_client import daemon as site_daemon
from fed_client import session
from fed_common import files
from fed_common.database import Database
from fed_common.scores import ScoreSheet
from fed_common.secure_sum.site import SiteSum
from fed_common.study.exchange import Contribution
from fed_common.study.quantities import quantity
from fed_common.wire import frames
from fed_common.wire import messages as m
from fed_common.wire.link import Link
from fed_server import cli as server_cli
from fed_server import connection
from fed_server.sites import Sites
from fed_server.store import StudyStore
from support.daemons import ConstantLearner

UPDATES = {"uto": (0.011, 700), "swa": (-0.3, 30), "ktt": (0.07, 111), "kut": (5.0, 260)}
"""Each site's step, which it takes in every weight, and its training records."""


class Cues:
    def __init__(self, folder, name):
        self.folder, self.name = folder, name

    def __call__(self, words):
        return (self.folder / "cues" / f"{self.name} {words}").exists()

    def note(self, line):
        with (self.folder / f"{self.name}.computed").open("a") as file:
            print(line, file=file)


class CuedLearner(ConstantLearner):
    """Notes each computation. Under DP its values are new each time, as noise would make them."""

    def __init__(self, cued, layout, study, _folder):
        super().__init__(study, layout, *UPDATES[cued.name])
        self.cued = cued

    def compute(self, request):
        cued, task = self.cued, f"{request.quantity} {request.round}"
        cued.note(task)
        while cued(f"works on {task}") or cued(f"stalls in {task}"):
            if cued(f"works on {task}"):
                request.progress(0.5)
            time.sleep(0.02)
        if cued(f"fails in {task}"):
            raise RuntimeError("/data/Smith-0042.dcm broke the reader")
        if cued(f"errs in {task}"):
            sheet = ScoreSheet(self.study, test=False, private=False)
            scores = sheet.tally(np.eye(2)[::-1], np.arange(2), np.zeros((2, 0), int), None, None)
            return Contribution(scores)
        if self.study.private:
            size = quantity(request.quantity, self.study, self.layout, request.round).size
            return Contribution(np.random.default_rng().integers(1, 2**10, size) / 8, self.weight)
        given = super().compute(request)
        if cued(f"gets NaN in {task}"):
            given.values[-1] = np.nan
        return given


def run_site(folder, name, layout, arguments, environment):
    """With no layout, the site reads and trains for real."""
    cued = _enter(folder, name, environment)
    session._HEARTBEAT_SECONDS = 0.05
    _tamper(cued)
    if layout:
        learner = partial(CuedLearner, cued, layout)
        site_daemon.serve = partial(site_daemon.serve, open_learner=learner)
    sys.argv = ["fed-client", *arguments]
    site_cli.main()


def run_server(folder, name, arguments):
    cued = _enter(folder, name, {})
    connection._POLL_SECONDS = 0.1
    # A test says when the wait for a lost site is over, as no short time suits a loaded machine.
    Sites.grace = property(
        lambda sites: 0.0 if cued("stops waiting") else sites._grace,
        lambda sites, seconds: setattr(sites, "_grace", seconds),
    )
    for step in ("save_survivors", "save_checkpoint", "commit"):
        setattr(StudyStore, step, _mortal(cued, step, getattr(StudyStore, step)))
    sys.argv = ["fed-server", *arguments]
    server_cli.main()


def _die():
    os.kill(os.getpid(), signal.SIGKILL)


def _mortal(cued, step, method):
    def call(*arguments):
        if cued(f"dies before {step}"):
            _die()
        method(*arguments)
        if cued(f"dies after {step}"):
            _die()

    return call


def _enter(folder, name, environment):
    log = os.open(folder / f"{name}.log", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    os.dup2(log, 1), os.dup2(log, 2)
    os.umask(0)  # So that only the product's own care keeps its files private.
    os.environ.update(environment)
    cued, run, sync = Cues(folder, name), Database.run, files._sync

    def run_if_room(database, sql, *values):
        if sql.startswith(("INSERT", "UPDATE", "DELETE")) and cued("has a full disk"):
            error = sqlite3.OperationalError("database or disk is full")
            error.sqlite_errorcode = sqlite3.SQLITE_FULL
            raise error
        return run(database, sql, *values)

    def sync_if_room(path, mode):
        if cued("has a full disk"):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        if cued("dies while saving") and path.is_file():
            os.truncate(path, path.stat().st_size // 2)
            _die()
        sync(path, mode)

    Database.run, files._sync = run_if_room, sync_if_room
    return cued


def _tamper(cued):
    """Faults on the site's link. `at` names the sum in hand, such as `update.bounds 1`."""
    send, receive, begin_sum = Link.send, Link.receive, SiteSum.__init__
    task, at, first_advert = None, "", None

    def tampered_receive(link, *expected):
        nonlocal task, at
        message = receive(link, *expected)
        if isinstance(message, m.Task):
            task, at = message, f"{message.quantity} {message.round}"
        if isinstance(message, m.Begin):
            at = f"{task.quantity}{'.bounds' * message.bounds} {task.round}"
        if cued(f"dies on hearing {type(message).__name__}"):
            _die()
        return message

    def tampered_send(link, message, size=0, chunks=()):
        nonlocal first_advert
        kind = type(message).__name__
        if cued(f"dies before {kind} in {at}"):
            _die()
        if cued(f"dies during {kind} in {at}"):
            link.tls.sendall(frames.encode(message, size) + bytes(size // 2))
            _die()
        if kind == "Vector" and cued(f"sends too few bytes in {at}"):
            size, chunks = size - 4, [bytes(size - 4)]
        if kind == "Advert":
            first_advert = first_advert or message
            message = first_advert if cued(f"replays its keys in {at}") else message
        send(link, message, size, chunks)

    def begin_under_any_name(own, terms, site, *rest):
        begin_sum(own, terms, "uto" if cued(f"signs as uto in {at}") else site, *rest)

    Link.send, Link.receive = tampered_send, tampered_receive
    SiteSum.__init__ = begin_under_any_name
