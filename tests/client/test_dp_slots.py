import numpy as np
import pytest
import torch

from fed_client.data.records import Parts
from fed_client.dp.learner import PrivateLearner
from fed_client.dp.noise import Noise
from fed_client.dp.slots import EMPTY, secret_passes
from fed_common.decision import Decision
from fed_common.models.network import Network, build_network, read_flat
from fed_common.study.exchange import Request
from support.learning import random_records, small_study


@pytest.mark.parametrize(("count", "size"), [(0, 4), (1, 1), (3, 64), (500, 7)])
def test_every_record_is_in_one_pass(count, size):
    passes = secret_passes(count, size, Noise())
    assert passes.shape[1] == size
    assert sorted(passes[passes != EMPTY]) == list(range(count))


@pytest.mark.parametrize("name", ["update", "head_start", "validation", "test"])
def test_one_more_patient_changes_no_other_records_slot_or_pass_size(name, tmp_path, monkeypatch):
    """The network shows its slot and size outright, as a crafted one could by its last bits."""

    def showing(values):
        return values + torch.arange(len(values))[:, None] % 3 - 1 + len(values) % 5 / 9

    features, embed = Network.features, Network.embed
    monkeypatch.setattr(Network, "features", lambda self, x: showing(features(self, x)))
    monkeypatch.setattr(Network, "embed", lambda self, x: showing(embed(self, x)))
    # The same draw for the same record, counted from the last, and no noise.
    draws = 1 - np.random.default_rng(0).random(400)
    monkeypatch.setattr(Noise, "uniform", lambda self, size: draws[len(draws) - size :])
    monkeypatch.setattr(Noise, "add_to", lambda self, values, deviation: None)
    monkeypatch.setattr(PrivateLearner, "_class_counts", lambda self, request: np.full(2, 8.0))
    study = small_study(
        model="mlp",
        rounds=1,
        head_start=True,
        privacy={"epsilon": 8, "sample_rate": 1},
        training={"optimizer": "sgd", "learning_rate": 1, "batch_size": 6},
    )
    records, given = random_records(study, 300, labels=np.arange(300) % 3 == 0), []
    for first in (0, 1):
        learner = PrivateLearner(study, Parts(*[records.take(np.arange(first, 300))] * 3), tmp_path)
        model = read_flat(build_network(study), learner.layout)
        inputs = {"model": model, "decision": Decision.plain(study).to_array()}
        round_ = {"update": 1, "test": 2}.get(name, 0)
        given.append(learner.compute(Request(name, round_, inputs)).values)
    bound = {"head_start": 2**0.5, "update": 1 / 16}.get(name, 1)
    assert 0 < np.linalg.norm(given[0] - given[1]) <= bound * 1.001
