"""A site's local training, against plain PyTorch and the faults that federations meet."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torchvision.transforms.v2 import InterpolationMode, functional

from fed_client.training.augment import augment
from fed_client.training.learner import make_learner
from fed_client.training.losses import LOSSES
from fed_client.training.runner import Runner
from fed_common.models.network import build_network, layout_of, load_flat, read_flat, seeded
from fed_common.study.exchange import Request
from fed_common.study.training import Augment
from support.learning import random_parts, random_records, records_of, small_study

TINY_CNN = "test_resnet"
ONE_BATCH = {"batch_size": 64, "precision": "float32", "weight_decay": 0}


class Site:
    def __init__(self, study, tmp_path, parts=None):
        self.parts = parts or random_parts(study, 12)
        self.network = build_network(study)
        self.layout = layout_of(self.network, study)
        self.model = read_flat(self.network, self.layout)
        self.learner = make_learner(study, self.parts, tmp_path)
        self.class_loss = np.ones(len(study.data.classes), np.float32)

    def ask(self, quantity="update", round_=1, **keys):
        inputs = {"model": self.model, "class_loss": self.class_loss}
        return self.learner.compute(Request(quantity, round_, inputs, **keys))

    def plain_loss(self):
        records = self.parts.training
        logits = self.network(torch.tensor(records.inputs))
        return torch.nn.functional.cross_entropy(logits, torch.tensor(records.labels))

    def plain_change(self, round_=1):
        now = self.layout.views(read_flat(self.network, self.layout) - self.model)
        return np.concatenate([now[t.name].ravel() for t in self.layout.moving(round_).tensors])


@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
@pytest.mark.parametrize("mu", [0, 2.0])
def test_a_round_equals_a_plain_loop_with_the_proximal_term_in_its_loss(optimizer, mu, tmp_path):
    training = {"optimizer": optimizer, "learning_rate": 0.04, "rate_decay": 0.5, "epochs": 4}
    training |= ONE_BATCH | {"proximal_mu": mu, "weight_decay": 0.01, "momentum": 0.5}
    site = Site(small_study(model="mlp", training=training), tmp_path)
    weights = list(site.network.parameters())
    anchors = [weight.detach().clone() for weight in weights]
    plain = torch.optim.SGD(weights, 0.01, momentum=0.5, weight_decay=0.01)
    if optimizer == "adam":
        plain = torch.optim.Adam(weights, 0.01, weight_decay=0.01)
    for _ in range(4):
        plain.zero_grad()
        drift = sum(((w - a) ** 2).sum() for w, a in zip(weights, anchors, strict=True))
        (site.plain_loss() + mu / 2 * drift).backward()
        plain.step()
    assert site.ask(round_=3).values == pytest.approx(site.plain_change(), abs=2e-6)


def test_fedprox_keeps_the_model_nearer_the_global_one(tmp_path):
    def distance(mu):
        training = {"proximal_mu": mu, "epochs": 10, "optimizer": "sgd", "learning_rate": 0.1}
        return np.linalg.norm(Site(small_study(training=training), tmp_path).ask().values)

    assert distance(5) < distance(0) / 2


def test_a_long_gradient_is_scaled_to_the_limit(tmp_path):
    training = ONE_BATCH | {"optimizer": "sgd", "learning_rate": 1, "max_gradient_norm": 0.01}
    change = Site(small_study(training=training), tmp_path).ask().values
    assert np.linalg.norm(change) == pytest.approx(0.01, rel=1e-3)


def test_an_image_round_moves_weights_and_running_statistics_as_a_plain_step_does(tmp_path):
    training = ONE_BATCH | {"optimizer": "sgd", "learning_rate": 0.1}
    site = Site(small_study("images", TINY_CNN, training=training), tmp_path)
    site.network.train()
    site.plain_loss().backward()
    torch.optim.SGD(site.network.parameters(), 0.1).step()
    assert any(tensor.role == "running" for tensor in site.layout.moving(1).tensors)
    assert site.ask().values == pytest.approx(site.plain_change(), abs=1e-4)


@pytest.mark.parametrize(("kind", "model"), [("events", "gru"), ("images", TINY_CNN)])
def test_the_gradient_is_that_of_all_records_at_once_without_dropout(kind, model, tmp_path):
    training = {"batch_size": 5, "precision": "float32", "weight_decay": 0.1}
    keys = {"training": training, "strategy": {"name": "fedsgd"}}
    site = Site(small_study(kind, {"name": model, "dropout": 0.5}, **keys), tmp_path)
    site.plain_loss().backward()
    torch.optim.SGD(site.network.parameters(), 1, weight_decay=0.1).step()
    assert site.ask("gradient").values == pytest.approx(-site.plain_change(), abs=1e-5)


def test_frozen_stages_keep_their_weights_and_statistics_until_their_round(tmp_path):
    study = small_study("images", TINY_CNN, training={"freeze": {"stages": 3, "rounds": 1}})
    site = Site(study, tmp_path)
    runner = site.learner._runner
    for round_, stem_moves in [(1, False), (2, True)]:
        assert len(site.ask(round_=round_).values) == site.layout.moving(round_).size
        change = site.layout.views(read_flat(runner.network, site.layout) - site.model)
        moving = site.layout.moving(round_).spans
        assert not any(change[name].any() for name in change if name not in moving)
        assert change["backbone.net.bn1.running_mean"].any() == stem_moves
        assert change["backbone.net.layer4.0.conv1.weight"].any()


def test_cached_features_train_the_classifier_as_the_images_would(tmp_path):
    training = ONE_BATCH | {"freeze": {"stages": 4}, "optimizer": "sgd", "learning_rate": 0.1}
    site = Site(small_study("images", TINY_CNN, training=training), tmp_path)
    site.plain_loss().backward()
    torch.optim.SGD(site.network.classifier.parameters(), 0.1).step()
    assert site.ask().values == pytest.approx(site.plain_change(), abs=1e-6)
    site.parts.training.inputs[:] = 0
    assert site.ask().values == pytest.approx(site.plain_change(), abs=1e-6)


def loaded_runner(study):
    runner = Runner(study)
    runner.load(read_flat(build_network(study), runner.layout))
    return runner


def test_features_are_kept_exactly_as_long_as_the_backbone():
    study = small_study(model="mlp")
    runner, records = loaded_runner(study), random_records(study, 4)
    flat = read_flat(runner.network, runner.layout)
    runner.load(flat)
    first = runner.features(records)
    runner.layout.views(flat)["classifier.bias"][:] += 1
    runner.load(flat)
    assert runner.features(records) is first
    runner.layout.views(flat)["scaler.mean"][:] += 1
    load_flat(runner.network, runner.layout, flat)  # As if local training had ended just there.
    runner.load(flat)
    assert not np.allclose(runner.features(records), first)


def test_a_volume_scores_as_the_mean_of_its_slices():
    study = small_study("images", TINY_CNN)
    runner, slices = loaded_runner(study), random_records(study, 5)
    each = runner.logits(slices, once=True)
    volumes = records_of(slices.inputs, [0, 1], view_counts=[3, 2])
    expected = np.stack([each[:3].mean(0), each[3:].mean(0)])
    assert runner.logits(volumes, once=True) == pytest.approx(expected, abs=1e-6)
    assert runner.logits(volumes) == pytest.approx(expected, abs=0.02)


def test_a_model_that_caches_its_attention_biases_sees_new_weights():
    study = small_study("images", "efficientvit_m0", data={"size": 224})
    used, records = loaded_runner(study), random_records(study, 1)
    flat = read_flat(used.network, used.layout)
    flat += np.random.default_rng(0).random(len(flat), np.float32) / 100
    used.logits(records, once=True)
    used.load(flat)
    found = used.logits(records, once=True)
    used.network.train()
    assert np.array_equal(found, used.logits(records, once=True))


def test_an_update_depends_on_seed_and_round_but_not_on_earlier_work(tmp_path):
    def site(seed=0):
        training = {"augment": {"flip": True, "rotation": 10}, "batch_size": 4}
        model = {"name": TINY_CNN, "dropout": 0.3}
        return Site(small_study("images", model, training=training, seed=seed), tmp_path)

    def stop_midway(done):
        if done > 0.5:
            raise InterruptedError

    first, busy, reseeded = site().ask().values, site(), site(seed=1)
    reseeded.model = busy.model
    assert not np.array_equal(busy.ask(round_=2).values, first)
    with pytest.raises(InterruptedError):
        busy.ask("gradient", progress=stop_midway)
    assert np.array_equal(busy.ask().values, first)
    assert not np.array_equal(reseeded.ask().values, first)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("count", [1, 6])
def test_a_site_with_one_class_gives_a_finite_update_toward_it(loss, count, tmp_path):
    training = {"loss": loss, "class_weights": True, "weight_decay": 0}
    study = small_study("images", TINY_CNN, classes=3, training=training)
    site = Site(study, tmp_path, random_parts(study, count, labels=[2] * count))
    change = site.ask().values
    assert np.isfinite(change).all()
    assert site.layout.moving(1).views(change)["classifier.bias"][2] >= 0
    assert site.ask("class_loss").values[3:].tolist() == [0, 0, count]


def test_a_loss_of_nan_spoils_the_update_and_nothing_after_it(tmp_path):
    site = Site(small_study(model="mlp"), tmp_path)
    good, kept = site.ask().values, site.parts.training.inputs.copy()
    site.parts.training.inputs[0] = np.inf
    assert np.isnan(site.ask().values).all()
    assert np.isfinite(site.ask("validation").values).all()
    site.parts.training.inputs[:] = kept
    assert np.array_equal(site.ask().values, good)


@pytest.mark.parametrize(("weighting", "weight"), [("records", 12), ("equal", 1)])
def test_a_site_weighs_by_its_records_and_nothing_without_any(weighting, weight, tmp_path):
    study = small_study(strategy={"weighting": weighting})
    site = Site(study, tmp_path)
    assert site.ask().weight == weight
    nothing = site.parts.training.take(np.arange(0))
    empty = Site(study, tmp_path, replace(site.parts, training=nothing, validation=nothing))
    for quantity in ("update", "gradient", "class_loss", "validation"):
        assert not empty.ask(quantity).values.any()
    assert empty.ask().weight == 0


@pytest.mark.parametrize("rotation", [0, 10])
def test_a_batch_is_flipped_and_rotated_as_torchvision_does_each_image(rotation):
    images = torch.tensor(random_records(small_study("images"), 8).inputs)
    with seeded(0):
        found = augment(images, Augment(flip=True, rotation=rotation))
    with seeded(0):
        sides, turns = (torch.rand(5, 8) * 2 - 1)[:2]
    assert 0 < (sides < 0).sum() < 8
    for image, changed, side, turn in zip(images.float(), found, sides, turns, strict=True):
        turned = functional.rotate(image, float(turn) * rotation, InterpolationMode.BILINEAR)
        assert torch.allclose(changed.float(), turned.flip(2) if side < 0 else turned, atol=0.01)


def test_features_and_validation_see_the_float32_model_that_predict_uses(monkeypatch):
    monkeypatch.setattr("fed_client.training.runner._has_bfloat16", lambda device: True)
    study = small_study("images", "resnet18")
    runner, records = loaded_runner(study), random_records(study, 4)
    with torch.no_grad():
        plain = runner.network.eval().features(torch.from_numpy(records.inputs)).numpy()
    np.testing.assert_allclose(runner.features(records), plain, rtol=1e-4, atol=1e-6)
    np.testing.assert_allclose(runner.logits(records), runner.logits(records, once=True), atol=1e-6)


@pytest.mark.parametrize("name", ["resnet18", "googlenet", "test_vit"])
def test_a_runner_built_without_drawing_weights_is_whole_once_loaded(name):
    study = small_study("images", name, data={"size": 32})
    runner, records = Runner(study), random_records(study, 2)
    assert not runner.network.classifier.weight.any()
    network = build_network(study)
    runner.load(read_flat(network, runner.layout))
    with torch.no_grad():
        plain = network.features(torch.from_numpy(records.inputs)).numpy()
    assert plain.any()
    np.testing.assert_allclose(runner.features(records), plain, rtol=1e-3, atol=1e-4 * plain.max())


@pytest.mark.parametrize(
    ("precision", "head_start", "halved"),
    [
        ("auto", False, True),
        ("auto", True, False),
        ("bfloat16", True, True),
        ("float32", False, False),
    ],
)
def test_bfloat16_follows_a_head_start_only_when_asked(monkeypatch, precision, head_start, halved):
    monkeypatch.setattr("fed_client.training.runner._has_bfloat16", lambda device: True)
    study = small_study(
        "images", TINY_CNN, head_start=head_start, training={"precision": precision}
    )
    with Runner(study).precision():
        assert torch.is_autocast_enabled("cpu") == halved
