"""A site's answers to some requests. Run as a script, it is one of two ranks that give them."""

import hashlib
import sys
from datetime import timedelta
from itertools import count
from pathlib import Path
from unittest import mock

import numpy as np

from fed_client.dp import noise
from fed_client.ranks import group, orders
from fed_client.training.learner import make_learner
from fed_client.training.runner import Runner
from fed_common.decision import Decision
from fed_common.models.network import build_network, read_flat
from fed_common.study.exchange import Request
from fed_common.study.quantities import quantity
from support.learning import random_parts, small_study

_SGD = {"optimizer": "sgd", "learning_rate": 0.05, "batch_size": 8, "precision": "float32"}
_MLP = {"name": "mlp", "hidden": [8]}
_TINY_RESNET = {"name": "test_resnet"}
_DP = {"privacy": {"epsilon": 8, "sample_rate": 0.5}, "rounds": 1}


def _case(asked, records, kind="table", model=_MLP, training=None, **keys):
    return asked, records, small_study(kind, model, training=_SGD | (training or {}), **keys)


CASES = {
    "uneven parts": _case("update", 21, training={"epochs": 2, "proximal_mu": 0.1}),
    "fewer examples than ranks": _case("update", 3, training={"batch_size": 2}),
    "no records": _case("update", 0),
    "no backbone": _case("update", 21, model={"name": "linear", "dropout": 0.3}),
    "a loss that couples records": _case("update", 21, training={"loss": "tversky"}),
    "scaffold": _case("update", 21, strategy={"name": "scaffold"}),
    "recurrent": _case("update", 21, "events", {"name": "gru", "hidden": [4]}),
    "batch norm": _case("update", 13, "images", _TINY_RESNET, {"learning_rate": 1e-3}),
    "full gradient": _case("gradient", 21, strategy={"name": "fedsgd"}),
    "head start": _case("head_start", 500, "images", _TINY_RESNET, head_start=True),
    "test": _case("test", 3),
    # Long steps, so that a rank which followed its own noise would soon send other gradients.
    "private steps": _case("update", 200, training={"epochs": 3, "learning_rate": 2}, **_DP),
    "private validation": _case("validation", 3, **_DP),
    "private gradient": _case("gradient", 200, strategy={"name": "fedsgd"}, **_DP),
}


def _parts(study, folder):
    return random_parts(study, CASES[folder.name][1])


def _request(asked, study, layout, **more):
    round_ = {"head_start": 0, "test": study.test_round}.get(asked, 1)
    sizes = quantity(asked, study, layout, round_).inputs
    inputs = {name: np.full(size, 0.01, np.float32) for name, size in sizes.items()}
    inputs["model"] = read_flat(build_network(study), layout)
    if "decision" in inputs:
        inputs["decision"] = Decision.plain(study).to_array()
    return Request(asked, round_, inputs, **more)


def _open(name, folder):
    study, own = CASES[name][2], folder / name / "learner"
    own.mkdir(parents=True, exist_ok=True)
    learner = make_learner(study, _parts(study, own.parent), own)
    return learner if group.size == 1 else orders.Leader(learner, study, own.parent, own)


def answer(name, folder):
    """Only this process gets repeatable noise. Another rank's draws stay secret, and would show."""
    asked, _, study = CASES[name]
    keys = (hashlib.sha256(bytes(number)).digest() for number in count())
    with mock.patch.object(noise, "os", mock.Mock(urandom=lambda _: next(keys))):
        learner = _open(name, folder)
        if study.private:
            learner.compute(Request("statistics", 0, {}))
        return learner.compute(_request(asked, study, learner.layout)).values


def _stop_midway(name, folder):
    def progress(done):
        if done > 0.4:
            raise InterruptedError

    asked, _, study = CASES[name]
    learner = _open(name, folder)
    try:
        learner.compute(_request(asked, study, learner.layout, progress=progress))
    except InterruptedError:
        return True
    return False


def _unseen_by_the_other_rank(folder):
    study = CASES["test"][2]
    try:
        orders.Leader(None, study, folder / "no such case", folder)
    except group.CalledOff:
        return True
    return False


if __name__ == "__main__":
    group.join()
    if group.rank:
        orders.follow(_parts)
    out = Path(sys.argv[1])
    # These come first, so that every answer also shows that the ranks are back in step.
    stopped = [_stop_midway(name, out / "stopped") for name in ("uneven parts", "private steps")]
    called_off = _unseen_by_the_other_rank(out)
    answers = {name: answer(name, out) for name in CASES}
    np.savez(out / "answers.npz", stopped=stopped, called_off=called_off, **answers)
    group._AFTER_A_FAULT = timedelta(seconds=1)
    with mock.patch.object(Runner, "batch", side_effect=MemoryError):  # In the middle of a step.
        answer("uneven parts", out)
