"""Each loss against its formula, worked record by record in plain Python."""

import math

import numpy as np
import pytest
import torch

from fed_client.training import fediic
from fed_client.training.losses import LOSSES, Setting, find_loss
from fed_common.models.network import build_network
from support.learning import small_study

LOGITS = np.random.default_rng(0).normal(0, 2, (7, 3))
LABELS = {2: [0, 1, 1, 0, 0, 1, 0], 3: [0, 1, 2, 0, 0, 1, 2]}
COUNTS = {2: [30, 10], 3: [30, 10, 20]}
CLASS_LOSS = [0.2, 1.5, 0.7]
each_size = pytest.mark.parametrize("classes", [2, 3])


def loss_of(classes, counts=None, **training):
    study = small_study(classes=classes, training=training)
    counts = torch.tensor(counts or COUNTS[classes], dtype=torch.float64)
    return find_loss(study.training.loss)(
        Setting(study, counts, torch.tensor(CLASS_LOSS[:classes]))
    )


def computed(classes, counts=None, **training):
    logits, labels = torch.tensor(LOGITS[:, :classes]), torch.tensor(LABELS[classes])
    return loss_of(classes, counts, **training)(logits, labels).numpy()


def softmax(row):
    return [math.exp(z) / sum(math.exp(other) for other in row) for z in row]


def records(classes, margins=0):
    return list(zip(map(softmax, LOGITS[:, :classes] + margins), LABELS[classes], strict=True))


def tversky_by_hand(classes, alphas):
    indices = []
    for c, alpha in enumerate(alphas):
        tp = sum(p[c] for p, y in records(classes) if y == c)
        fp = sum(p[c] for p, y in records(classes) if y != c)
        fn = sum(1 - p[c] for p, y in records(classes) if y == c)
        indices.append(tp / (tp + alpha * fp + (1 - alpha) * fn))
    return pytest.approx(1 - (indices[1] if classes == 2 else np.mean(indices)), abs=1e-5)


@each_size
def test_cross_entropy_weighs_classes_and_smooths_labels(classes):
    counts = COUNTS[classes]
    expected = [
        sum(counts) / (classes * counts[y]) * -(0.9 * math.log(p[y]) + 0.1 * np.log(p).mean())
        for p, y in records(classes)
    ]
    assert computed(classes, class_weights=True, label_smoothing=0.1) == pytest.approx(expected)


@each_size
def test_prior_correction_adds_the_log_of_each_count(classes):
    expected = [-math.log(p[y]) for p, y in records(classes, np.log1p(COUNTS[classes]))]
    assert computed(classes, prior_correction=True) == pytest.approx(expected)


@each_size
@pytest.mark.parametrize("gamma", [0, 0.5, 2])
def test_focal_discounts_easy_records(classes, gamma):
    expected = [-((1 - p[y]) ** gamma) * math.log(p[y]) for p, y in records(classes)]
    assert computed(classes, loss="focal", focal_gamma=gamma) == pytest.approx(expected)


def test_dice_is_one_less_twice_the_overlap_over_the_sizes():
    overlap, sizes = sum(p[1] * y for p, y in records(2)), sum(p[1] + y for p, y in records(2))
    assert computed(2, loss="dice") == pytest.approx(1 - 2 * overlap / sizes, abs=1e-5)


@each_size
def test_tversky_takes_a_fixed_alpha_or_the_sites_own(classes):
    def tversky(**options):
        return computed(classes, loss="tversky", tversky=options)

    shares = np.array(COUNTS[classes]) / sum(COUNTS[classes])
    assert tversky() == tversky_by_hand(classes, [0.3] * classes)
    assert tversky(personalised=True) == tversky_by_hand(classes, shares)
    assert tversky(personalised=True, swapped=True) == tversky_by_hand(classes, 1 - shares)


def test_a_personal_alpha_stays_within_its_range():
    found = computed(2, [999, 1], loss="tversky", tversky={"personalised": True})
    assert found == tversky_by_hand(2, [0.95, 0.05])


@each_size
def test_fediic_shifts_logits_by_share_and_difficulty(classes):
    counts = COUNTS[classes]
    margins = [math.log(n / sum(counts) / CLASS_LOSS[c] ** 0.25) for c, n in enumerate(counts)]
    expected = [-math.log(p[y]) for p, y in records(classes, np.array(margins))]
    assert computed(classes, loss="fediic") == pytest.approx(expected, rel=1e-5)


def test_fediic_adds_twice_each_contrastive_term():
    network = build_network(small_study(classes=3, training={"loss": "fediic"}))
    shares, labels = [0.9, 0.097, 0.003], [0, 0, 1, 2] * 2
    embedded = torch.tensor(np.random.default_rng(1).normal(size=(8, 4)), dtype=torch.float32)
    contrast = fediic.Contrast(network, torch.tensor(shares))

    points = [z / np.linalg.norm(z) for z in network.projector(embedded).detach().numpy()]
    intra = inter = 0
    for i, (z, y) in enumerate(zip(points, labels, strict=True)):
        others = [j for j in range(8) if j != i]
        heat = [max(math.sqrt(shares[y] * shares[labels[j]]), 0.07) for j in others]
        chances = softmax([z @ points[j] / t for j, t in zip(others, heat, strict=True)])
        alike = [p for j, p in zip(others, chances, strict=True) if labels[j] == y]
        intra -= np.log(alike).mean() / 8
        inter -= math.log(softmax(contrast.prototypes.numpy() @ z / 0.1)[y]) / 8
    found = contrast(embedded, torch.tensor(labels)).item()
    assert found == pytest.approx(2 * intra + 2 * inter, rel=1e-4)


@pytest.mark.parametrize("classes", [2, 3, 5])
def test_prototypes_spread_to_a_regular_simplex(classes):
    huddled = 1 + 0.1 * torch.tensor(np.random.default_rng(2).normal(size=(classes, 128)))
    points = fediic.spread(huddled.float())
    cosines = (points @ points.T)[~torch.eye(classes, dtype=torch.bool)]
    assert cosines.numpy() == pytest.approx(-1 / (classes - 1), abs=0.03)


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize("size", [1.0, -200.0, 200.0])
def test_losses_stay_finite_with_an_absent_class_and_extreme_logits(name, size):
    options = {"class_weights": True, "prior_correction": True, "focal_gamma": 0.5}
    loss = loss_of(3, [5, 0, 0], loss=name, tversky={"personalised": True}, **options)
    logits = torch.tensor([[size, 0, 0]] * 2, requires_grad=True)
    value = loss(logits, torch.tensor([0, 0])).mean()
    value.backward()
    assert value.isfinite() and logits.grad.isfinite().all()


def test_smoothing_does_not_raise_a_class_that_the_site_lacks():
    logits = torch.tensor([[3.0, 0, 0]], dtype=torch.float64, requires_grad=True)
    loss = loss_of(3, [500, 500, 0], prior_correction=True, label_smoothing=0.1)
    loss(logits, torch.tensor([0])).sum().backward()
    # Smoothing alone wants a third for it, as it would at any site; the prior adds no pull.
    assert float(logits.grad[0, 2]) == pytest.approx(
        0.1 * (softmax([3, 0, 0])[2] - 1 / 3), abs=1e-4
    )
