"""Whole rounds, with real learners at the sites and plain sums between them."""

import shutil
from typing import get_args

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fed_client.training.learner import make_learner
from fed_common.errors import FedwardError
from fed_common.study.exchange import Request
from fed_common.study.strategy import StrategyName
from support.features import parts_of
from support.in_memory import federate
from support.learning import random_parts, records_of, small_study

SIZES = {"a": 30, "b": 12, "c": 18}
PLAIN_SGD = {"optimizer": "sgd", "learning_rate": 0.1, "weight_decay": 0, "batch_size": 64}


def skewed_sites():
    """Complete rows. One site has few of class 1, one has none, and one has most."""
    random, sites = np.random.default_rng(0), {}
    for (site, size), share in zip(SIZES.items(), (0.2, 0, 0.9), strict=True):
        labels = (np.arange(size) < share * size).astype(int)
        inputs = (random.uniform(-0.6, 0.4, (size, 4)) + labels[:, None] / 8).astype(np.float32)
        sites[site] = parts_of(records_of(inputs, labels), training=1)
    return sites


class Softmax:
    """The linear model's gradient in NumPy. Weights are one flat vector: the matrix, the bias."""

    def __init__(self, federation, sites):
        tensors = federation.layout.views(federation.model)
        self.federation = federation
        self.x = {
            site: (parts.training.inputs - tensors["scaler.mean"]) / tensors["scaler.std"]
            for site, parts in sites.items()
        }
        self.labels = {site: parts.training.labels for site, parts in sites.items()}

    def actual(self):
        tensors = self.federation.layout.views(self.federation.model)
        return np.append(tensors["classifier.weight"], tensors["classifier.bias"]).astype(float)

    def gradient(self, weights, sites):
        x = np.concatenate([self.x[site] for site in sites]).astype(float)
        labels = np.concatenate([self.labels[site] for site in sites])
        odds = np.exp(x @ weights[:8].reshape(2, 4).T + weights[8:])
        errors = odds / odds.sum(axis=1, keepdims=True) - np.eye(2)[labels]
        return np.append(errors.T @ x, errors.sum(axis=0)) / len(x)

    def descend(self, weights, site, steps, correction=0):
        for _ in range(steps):
            weights = weights - 0.1 * (self.gradient(weights, [site]) + correction)
        return weights


def opened(folder, strategy, **training):
    study, sites = small_study(strategy=strategy, training=PLAIN_SGD | training), skewed_sites()
    federation = federate(study, sites, folder)
    federation.open()
    return federation, Softmax(federation, sites)


def test_one_fedsgd_round_is_one_step_on_the_pooled_records(tmp_path):
    federation, model = opened(tmp_path, {"name": "fedsgd"}, batch_size=7)
    for _ in range(2):
        expected = model.actual() - 0.1 * model.gradient(model.actual(), SIZES)
        federation.step()
        assert_allclose(model.actual(), expected, atol=1e-6)


@pytest.mark.parametrize("weighting", ["records", "equal"])
def test_fedavg_is_the_mean_of_the_sites_own_models(tmp_path, weighting):
    federation, model = opened(tmp_path, {"weighting": weighting}, epochs=3)
    own = [model.descend(model.actual(), site, 3) for site in SIZES]
    federation.step()
    shares = list(SIZES.values()) if weighting == "records" else None
    assert_allclose(model.actual(), np.average(own, axis=0, weights=shares), atol=1e-6)


def test_fedprox_adds_exactly_mu_times_the_drift_under_server_momentum(tmp_path):
    federation, model = opened(tmp_path, {"name": "fedavgm"}, epochs=3, proximal_mu=2)
    weights, velocity = model.actual(), 0
    for _ in range(3):
        own = dict.fromkeys(SIZES, weights)
        for site in [*SIZES] * 3:
            own[site] = model.descend(own[site], site, 1, 2 * (own[site] - weights))
        change = np.average(list(own.values()), axis=0, weights=list(SIZES.values())) - weights
        velocity = 0.9 * velocity + change
        weights = weights + velocity
        federation.step()
        assert_allclose(model.actual(), weights, atol=1e-6)


def test_divergence_is_the_mean_distance_of_the_sites_models_from_their_average(tmp_path):
    federation, model = opened(tmp_path, {"name": "adaptive", "threshold": 0}, epochs=3)
    start = model.actual()
    own = np.array([model.descend(start, site, 3) for site in SIZES])
    distances = np.linalg.norm(own - np.average(own, axis=0, weights=list(SIZES.values())), axis=1)
    assert federation.step().divergence == pytest.approx(distances.mean(), rel=1e-5)
    assert_allclose(model.actual(), start - 0.1 * model.gradient(start, SIZES), atol=1e-6)


def test_a_site_that_gave_no_update_gives_no_distance(tmp_path):
    federation, _ = opened(tmp_path, {"name": "adaptive"})
    with pytest.raises(FedwardError, match="no update for round 1"):
        federation.learners["a"].compute(Request("distance", 1, {"average": np.zeros(10, "f4")}))


def test_scaffold_follows_the_papers_second_option_with_a_site_away(tmp_path):
    federation, model = opened(tmp_path, {"name": "scaffold"}, epochs=3)
    weights, own = model.actual(), dict.fromkeys(SIZES, np.zeros(10))
    for absent in ([], [], ["b"], ["a"], []):
        shared = np.average(list(own.values()), axis=0, weights=list(SIZES.values()))
        present = [site for site in SIZES if site not in absent]
        ends = [model.descend(weights, site, 3, shared - own[site]) for site in present]
        for site, end in zip(present, ends, strict=True):
            own[site] = own[site] - shared + (weights - end) / (3 * 0.1)
        weights = np.average(ends, axis=0, weights=[SIZES[site] for site in present])

        federation.absent = set(absent)
        federation.step()
        assert_allclose(model.actual(), weights, atol=1e-6)


def test_scaffold_reaches_the_pooled_optimum_where_fedavg_drifts(tmp_path):
    def slope_left(name):
        federation, model = opened(tmp_path / name, {"name": name}, epochs=8, learning_rate=0.5)
        for _ in range(20):
            federation.step()
        return np.linalg.norm(model.gradient(model.actual(), SIZES))

    assert slope_left("scaffold") < slope_left("fedavg") / 5


def test_lost_rounds_retries_and_restarts_leave_no_trace_in_scaffolds_variates(tmp_path):
    calm, _ = opened(tmp_path / "calm", {"name": "scaffold"}, epochs=2)
    rough, _ = opened(tmp_path / "rough", {"name": "scaffold"}, epochs=2)
    for _ in range(3):
        calm.step()
        rough.step(commit=False)  # Skipped.
        rough.step(commit=False)  # Tried again, after the sites restart.
        rough.round -= 1
        for site, parts in skewed_sites().items():
            rough.learners[site] = make_learner(rough.study, parts, tmp_path / "rough" / site)
        rough.step()
    assert_allclose(rough.model, calm.model, atol=1e-6)
    assert len(list((tmp_path / "rough/a/variates").iterdir())) == 2


def test_a_site_that_lost_its_variate_says_so(tmp_path):
    federation, _ = opened(tmp_path, {"name": "scaffold"})
    federation.step()
    shutil.rmtree(tmp_path / "a/variates")
    with pytest.raises(FedwardError, match="variate of round 1 is missing"):
        federation.step()


@pytest.mark.parametrize("name", get_args(StrategyName))
@pytest.mark.parametrize("loss", ["cross-entropy", "fediic"])
def test_every_strategy_learns_with_fedprox_adam_and_a_layer_that_thaws(tmp_path, name, loss):
    training = {"loss": loss, "learning_rate": 0.02, "proximal_mu": 0.1, "batch_size": 8}
    study = small_study(
        model={"name": "mlp", "hidden": [8]},
        strategy={"name": name, "learning_rate": 0.3 if name == "fedsgd" else None},
        training=training | {"freeze": {"stages": 4, "rounds": 2}},
        rounds=5,
    )
    sites = {site: random_parts(study, 24, seed) for seed, site in enumerate("abc")}
    federation = federate(study, sites, tmp_path)
    federation.open()
    before, start = federation.validate()["loss"], federation.model
    backbone = next(span for key, span in federation.layout.spans.items() if "backbone" in key)
    for round_ in range(1, 6):
        federation.step()
        assert (federation.model[backbone] != start[backbone]).any() == (round_ > 2)
    assert federation.validate()["loss"] < before


@pytest.mark.parametrize("kind", ["table", "events", "connectome"])
def test_a_head_start_alone_fits_a_linear_model(tmp_path, kind):
    study = small_study(kind, head_start=True, rounds=0)
    sites = {site: random_parts(study, 60, seed) for seed, site in enumerate("abc")}
    federation = federate(study, sites, tmp_path).run()
    assert federation.test()["auroc"] > 0.9


def test_a_warm_start_keeps_the_scaling_that_it_was_trained_with(tmp_path):
    first, _ = opened(tmp_path / "first", {})
    others = {"a": random_parts(first.study, 20)}
    assert_array_equal(
        federate(first.study, others, tmp_path, first.model).open().model, first.model
    )


@pytest.mark.parametrize("goal", ["statistics", "evaluate"])
def test_a_study_that_trains_nothing_only_counts_in_round_zero(tmp_path, goal):
    first, _ = opened(tmp_path / "first", {})
    study, model = small_study(goal=goal, head_start=True), np.zeros_like(first.model)
    federation = federate(study, skewed_sites(), tmp_path, model)
    assert not federation.open().model.any()
    assert {quantity for _, _, quantity in federation.given} == {"statistics"}


def test_sites_that_hold_one_class_between_them_are_told_so(tmp_path):
    with pytest.raises(FedwardError, match="only records of 'class0'"):
        federate(small_study(), {"b": skewed_sites()["b"]}, tmp_path).open()
