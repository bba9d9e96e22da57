from dataclasses import replace
from typing import get_args

import numpy as np
import pytest
import torch

from fed_client.data.records import Parts
from fed_client.dp.learner import PrivateLearner
from fed_client.dp.noise import Noise
from fed_client.training.losses import LOSSES, dice
from fed_common.decision import Decision
from fed_common.errors import FedwardError
from fed_common.models.initial import write_initial_model
from fed_common.models.network import build_network, layout_of, read_flat
from fed_common.study import plan
from fed_common.study.exchange import Request
from fed_common.study.quantities import sensitivity
from fed_common.study.strategy import StrategyName
from support.in_memory import federate
from support.learning import random_parts, random_records, records_of, small_study

NOISED = ("statistics", "feature_means", "feature_spreads", "head_start", "validation", "test")
ONE_STEP = {"optimizer": "sgd", "learning_rate": 1, "weight_decay": 0}


def private(*model, privacy=None, **keys):
    return small_study(*model, privacy={"epsilon": 8, **(privacy or {})}, **{"rounds": 1, **keys})


def some_model(study, scale=0.3):
    network = build_network(study)
    layout = layout_of(network, study)
    flat = read_flat(network, layout)
    for tensor in layout.moving(1).tensors:
        flat[layout.spans[tensor.name]] += np.random.default_rng(0).normal(0, scale, tensor.size)
    return flat


def ask(study, parts, folder, name, model, progress=lambda done: None):
    folder.mkdir(exist_ok=True)
    round_ = plan.releases(study)[name].rounds[0]
    inputs = {"model": model, "decision": Decision.plain(study).to_array()}
    request = Request(name, round_, inputs, progress=progress)
    return PrivateLearner(study, parts, folder).compute(request)


@pytest.fixture
def no_noise(monkeypatch):
    monkeypatch.setattr(Noise, "add_to", lambda self, values, deviation: None)


@pytest.fixture
def known_size(monkeypatch):
    """Stands for noised counts that came out the same for two neighbouring sites."""
    monkeypatch.setattr(PrivateLearner, "_class_counts", lambda self, request: np.array([8.0, 2]))


def with_one_more_patient(study, values, labels, views):
    """Six ordinary patients, without and with one whose records hold `values`."""
    base = random_records(study, 6)
    shape = study.data.input_shape
    extreme = np.stack([np.full(shape, v, base.inputs.dtype) for v in values for _ in range(views)])
    counts = [1] * 6 + [views] * len(values)
    more = records_of(np.concatenate([extreme, base.inputs]), [*labels, *base.labels], counts[::-1])
    levels = np.zeros((len(more), len(study.data.subgroups)), np.int64)
    more = replace(more, patients=["x"] * len(values) + base.patients, subgroups=levels)
    return more.take(np.arange(len(values), len(more))), more


EXTREMES = {
    "one record": ([1], [0]),
    "many alike": ([1] * 9, [0] * 9),
    "many unlike": ([1, -1, 1, 0], [0, 1, 1, 0]),
    "not finite": ([np.inf, np.nan, 1e30], [0, 1, 1]),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("extreme", EXTREMES)
@pytest.mark.parametrize(
    ("kind", "model"),
    [("table", "linear"), ("events", "gru"), ("connectome", "mlp"), ("images", "test_resnet")],
)
def test_one_patient_moves_no_quantity_by_more_than_its_sensitivity(
    kind, model, extreme, tmp_path, no_noise, known_size
):
    values, labels = EXTREMES[extreme]
    if kind == "images":
        values = [255 * (value == 1) for value in values]
    study = private(
        kind,
        model,
        data={"subgroups": {"sex": {"categories": ["f", "m"]}, "age": {"bands": [50]}}},
        privacy={"sample_rate": 1, "clip_norm": 0.01},
        head_start=True,
        strategy={"name": "adaptive"},
        training={**ONE_STEP, "class_weights": True, "batch_size": 4, "precision": "float32"},
    )
    neighbours = with_one_more_patient(study, values, labels, views=3 if kind == "images" else 1)
    without, flat = neighbours[0], some_model(study)
    assert set(plan.releases(study)) == {*NOISED, "update", "gradient", "distance"}
    for name in (*NOISED, "update", "gradient"):
        part = plan.releases(study)[name].part.replace("every", "training")
        before, after = (
            ask(
                study,
                replace(Parts(*[without] * 3), **{part: records}),
                tmp_path / str(n),
                name,
                flat,
            )
            for n, records in enumerate(neighbours)
        )
        moved = np.linalg.norm(after.values - before.values)
        bound = sensitivity(study, name) or 0.01 / 10
        assert moved <= bound * 1.002, name
        assert moved > 0.3 * bound or extreme not in ("one record", "many alike"), name


@pytest.mark.parametrize("name", [*NOISED, "update", "gradient"])
def test_a_site_with_no_records_releases_just_the_planned_noise(name, tmp_path, known_size):
    study = private(
        "table",
        {"name": "gru", "hidden": [200 if "feature" in name else 16]},
        20,
        data={"features": {f"x{n}": {"range": [0, 1]} for n in range(60)}},
        privacy={"sample_rate": 0.25, "clip_norm": 2},
        head_start=True,
        strategy={"name": "adaptive"},
        training=ONE_STEP,
    )
    nobody = random_records(study, 0)
    values = ask(study, Parts(nobody, nobody, nobody), tmp_path, name, some_model(study)).values
    # Four steps add up to twice one step's noise, and each is divided by a quarter of ten patients.
    expected = plan.noise_of(study, name) * {"update": 2 / 2.5, "gradient": 1 / 10}.get(name, 1)
    assert values.std() == pytest.approx(expected, rel=5 / np.sqrt(2 * len(values)))


def test_the_same_seed_never_repeats_the_noise(tmp_path):
    study = private(seed=1)
    parts, flat = random_parts(study, 20), some_model(study)
    for name in ("statistics", "update", "validation"):
        first, second = (ask(study, parts, tmp_path / run, name, flat).values for run in "ab")
        assert (first != second).mean() > 0.6


def test_a_patient_is_sampled_whole_and_at_the_planned_rate(tmp_path, no_noise, known_size):
    study = private(
        privacy={"sample_rate": 0.3, "clip_norm": 1e-3},
        data={"features": {f"x{n}": {"range": [-1, 1]} for n in range(1000)}},
        training=ONE_STEP,
    )
    # Each record has a column to itself, whose weight moves once for each step that drew it.
    records = records_of(np.eye(1000, dtype=np.float32), [0] * 1000)
    records = replace(records, patients=[str(n % 500) for n in range(1000)])
    update = ask(study, Parts(*[records] * 3), tmp_path, "update", some_model(study, 0)).values
    times = update[:1000] / (1e-3 / 2 * 0.5 / (0.3 * 10))
    assert np.allclose(times, times.round(), atol=0.01)
    assert np.array_equal(times[:500].round(), times[500:].round())
    assert times.mean() == pytest.approx(3 * 0.3, abs=0.18)
    assert times.var() == pytest.approx(3 * 0.3 * 0.7, abs=0.19)


def test_a_site_trains_by_its_noised_size_which_it_draws_once(tmp_path):
    study = private(privacy={"epsilon": 0.05})
    parts, flat, weights = random_parts(study, 2000), some_model(study), set()
    for site in "abcd":  # Each is a latecomer, asked for an update first, and then restarted.
        weight = ask(study, parts, tmp_path / site, "update", flat).weight
        counts = ask(study, parts, tmp_path / site, "statistics", flat).values[:2]
        least = plan.noise_of(study, "statistics")
        assert weight == round(max(np.maximum(counts, 0).sum(), least))
        weights.add(weight)
    assert len(weights) > 1


def test_fedprox_is_added_after_clipping(tmp_path, no_noise, known_size):
    changes = []
    for mu in (0, 0.5):
        training = {**ONE_STEP, "epochs": 2, "proximal_mu": mu}
        study = private(privacy={"sample_rate": 1, "clip_norm": 1e-4}, training=training)
        parts = random_parts(study, 10)
        changes.append(ask(study, parts, tmp_path, "update", some_model(study, 0)).values)
    assert np.allclose(changes[1], changes[0] * (2 - 0.5) / 2, rtol=0.01, atol=1e-8)


def test_progress_shows_nothing_of_the_size_of_a_site(tmp_path):
    study, seen = private(head_start=True, training={"batch_size": 4}), {5: set(), 3000: set()}
    for size, shares in seen.items():
        for name in ("statistics", "head_start", "update"):
            parts = random_parts(study, size)
            ask(study, parts, tmp_path / str(size), name, some_model(study), shares.add)
    assert seen[5] == seen[3000] == {0, 0.2, 0.4, 0.6, 0.8}


def test_a_bad_record_is_logged_and_never_stops_the_site(tmp_path, caplog):
    study = private("table", "mlp", privacy={"sample_rate": 1})
    parts = random_parts(study, 8)
    parts.training.inputs[3] = np.inf
    assert np.isfinite(ask(study, parts, tmp_path, "update", some_model(study)).values).all()
    assert "counted as zero: 1." in caplog.text


@pytest.mark.parametrize("rate", [1e20, 1e38])
def test_an_update_that_diverges_is_zeroed_so_that_it_is_never_drawn_again(rate, tmp_path, caplog):
    study = private(training={"optimizer": "sgd", "learning_rate": rate, "weight_decay": 0})
    assert not ask(
        study, random_parts(study, 8), tmp_path, "update", some_model(study)
    ).values.any()
    assert "diverged" in caplog.text


@pytest.mark.parametrize(
    ("name", "round_"), [("head_choice", 0), ("gradient", 1), ("validation", 1), ("update", 11)]
)
def test_what_is_not_in_the_plan_is_never_computed(name, round_, tmp_path):
    study = private(rounds=10, head_start=True)
    learner = PrivateLearner(study, random_parts(study, 8), tmp_path)
    with pytest.raises(FedwardError, match="privacy plan has no"):
        learner.compute(Request(name, round_, {"model": some_model(study)}))


def test_a_plug_in_loss_that_couples_records_is_refused(tmp_path, monkeypatch):
    monkeypatch.setitem(LOSSES, "overlap", dice)
    study = private(training={"loss": "overlap"})
    with pytest.raises(FedwardError, match="ties a batch's records together"):
        PrivateLearner(study, random_parts(study, 8), tmp_path)


def test_batch_norm_with_no_statistics_is_refused_with_a_fix(tmp_path):
    with pytest.raises(FedwardError, match=r"model\.pretrained"):
        write_initial_model(private("images", "test_resnet"), tmp_path / "model")
    write_initial_model(private("images", "test_vit"), tmp_path / "model")


def test_batch_norm_keeps_its_statistics_while_its_layers_train(tmp_path, caplog):
    study = private("images", "test_resnet", training={"augment": {"flip": True}})
    learner = PrivateLearner(study, random_parts(study, 8), tmp_path)
    learner.compute(Request("update", 1, {"model": some_model(study)}))
    start, now = build_network(study).state_dict(), learner._runner.network.state_dict()
    running = [name for name in now if "running" in name]
    assert running and all(torch.equal(now[name], start[name]) for name in running)
    assert not set(running) & set(learner.layout.moving(1).spans)
    assert "one record at a time" not in caplog.text


@pytest.mark.parametrize("strategy", get_args(StrategyName))
def test_every_strategy_learns_under_privacy(strategy, tmp_path):
    study = private(
        rounds=4,
        strategy={"name": strategy, "threshold": 0},
        training={"optimizer": "sgd", "learning_rate": 0.2, "proximal_mu": 0.01},
    )
    sites = {
        site: Parts(*(random_records(study, 400, 3 * n + part) for part in range(3)))
        for n, site in enumerate("abc")
    }
    assert federate(study, sites, tmp_path).run().test()["accuracy"] > 0.8
