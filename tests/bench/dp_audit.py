"""An empirical lower bound on ε, from canary patients, for a study that claims ε = 1.

    python tests/bench/dp_audit.py

Each canary has a feature to itself and joins a real site's learner on the toss of a coin. A
curious server then guesses from the site's releases who joined. Many right guesses are unlikely
under a small ε (Steinke, Nasr and Jagielski 2023, "Privacy auditing with one training run").
The script fails if the bound passes the claim, or if it does not once the noise is cut.
"""

import json
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
from scipy import optimize, special, stats

from fed_client.data.records import Parts, Records
from fed_client.dp.learner import PrivateLearner
from fed_client.dp.noise import Noise
from fed_common.study.exchange import Request
from fed_common.study.head_start import read_products
from fed_common.study.schema import Study

EPSILON, DELTA, DOUBT = 1.0, 1e-6, 0.01
REGIONS = 64
CANARIES = REGIONS * (REGIONS - 1) // 2
RECORDS_EACH = 3
GUESSES = 200  # On each side. On the rest the attacker abstains.


def study_with(**keys):
    return Study.model_validate(
        {
            "name": "audit",
            "data": {"kind": "connectome", "regions": REGIONS, "classes": ["a", "b"]},
            "model": {"name": "linear"},
            "training": {"optimizer": "sgd", "learning_rate": 1e-6, "batch_size": 1024},
            "privacy": {"epsilon": EPSILON, "delta": DELTA, "statistics_share": 0.01},
            **keys,
        }
    )


def canaries(joined):
    members = np.repeat(np.flatnonzero(joined), RECORDS_EACH)
    return Records(
        ids=[str(number) for number in range(len(members))],
        labels=np.ones(len(members), np.int64),
        patients=[str(member) for member in members],
        groups=members,
        subgroups=np.zeros((len(members), 0), np.int64),
        inputs=np.eye(CANARIES, dtype=np.float32),
        first_view=members,
        view_counts=np.ones(len(members), np.int64),
    )


def probing_model(layout):
    """Its scaler magnifies each canary until clipping leaves nothing else of it."""
    model = np.zeros(layout.size, np.float32)
    layout.views(model)["scaler.std"][:] = 1e-3
    layout.views(model)["feature_scaler.std"][:] = 1
    return model


def from_updates(study, learner):
    model, rounds = probing_model(learner.layout), range(1, study.rounds + 1)
    total = sum(learner.compute(Request("update", r, {"model": model})).values for r in rounds)
    rows = learner.layout.moving(1).views(total)["classifier.weight"]
    return rows[1] - rows[0]


def from_head_start(study, learner):
    given = learner.compute(Request("head_start", 0, {"model": probing_model(learner.layout)}))
    gram, with_labels = read_products(given.values, CANARIES)
    return gram.diagonal() + with_labels[:-1, 1]


def lower_bound(right, guesses):
    """The largest ε that so many right guesses rule out, with 99% confidence."""

    def excess(epsilon):
        chance = stats.binom.sf(right - 1, guesses, special.expit(epsilon)) + 2 * CANARIES * DELTA
        return chance - DOUBT

    return optimize.brentq(excess, 0, 20) if excess(0) < 0 else 0.0


def audit(study, attack, noise_share):
    add_to = Noise.add_to

    def weakened(self, values, deviation):
        if noise_share:
            add_to(self, values, deviation * noise_share)

    joined = np.random.default_rng().random(CANARIES) < 0.5
    nobody = canaries(np.zeros(CANARIES, bool))
    with tempfile.TemporaryDirectory() as folder, patch.object(Noise, "add_to", weakened):
        learner = PrivateLearner(study, Parts(canaries(joined), nobody, nobody), Path(folder))
        ranked = joined[np.argsort(attack(study, learner))]
    right = int((~ranked[:GUESSES]).sum() + ranked[-GUESSES:].sum())
    return right, lower_bound(right, 2 * GUESSES)


def main():
    sound = True
    for release, study, attack in [
        ("update", study_with(rounds=5), from_updates),
        ("head_start", study_with(rounds=0, head_start=True), from_head_start),
    ]:
        for noise_share in (1, 0.1, 0):
            right, bound = audit(study, attack, noise_share)
            sound &= (bound < EPSILON) == (noise_share == 1)
            line = {"release": release, "noise": noise_share, "right": f"{right}/{2 * GUESSES}"}
            print(json.dumps(line | {"claim": EPSILON, "lower_bound": round(bound, 2)}), flush=True)
    sys.exit(0 if sound else "The audit failed.")


if __name__ == "__main__":
    main()
