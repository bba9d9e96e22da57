"""The head start, from the sites' sums to the model, against scikit-learn on the pooled records."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.metrics import log_loss, recall_score
from sklearn.preprocessing import StandardScaler

from fed_client.data.records import Parts
from fed_common.errors import FedwardError
from fed_common.study import head_start
from fed_common.study.quantities import QUANTITIES
from fed_server.opening import open_study
from fed_server.ridge import Ridge as SummedRidge
from support.features import (
    blank_model,
    feature_federation,
    head_layout,
    logits_of,
    parts_of,
    study_of,
)
from support.learning import records_of


def cloud(count, width, shares=(0.5, 0.5), gap=1.0, seed=0):
    """Correlated features of unlike scales, far from zero, whose means differ by class."""
    shape, random = np.random.default_rng(99), np.random.default_rng(seed)
    labels = random.choice(len(shares), count, p=shares)
    centres = shape.normal(size=(len(shares), width)) * gap / width**0.5
    x = centres[labels] + random.normal(size=(count, width)) + random.normal(size=(count, 1)) / 2
    return ((x + 5) * 10 ** shape.uniform(-1, 0.5, width)).astype(np.float32), labels


def by_label(x, labels, sites=3):
    """The most skewed split: each site has one class, or two."""
    shuffle = np.random.default_rng(0).permutation
    shares = np.array_split(np.argsort(labels), sites)
    return [parts_of(records_of(x, labels).take(shuffle(share))) for share in shares]


def pooled(sites, part):
    records = [getattr(site, part) for site in sites]
    x = np.concatenate([r.inputs[r.first_view] for r in records]).astype(np.float64)
    return x, np.concatenate([r.labels for r in records])


def opened(study, sites, **keys):
    federation = feature_federation(study, sites, **keys)
    federation.open()
    return federation


def softmax(logits):
    return np.exp(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True))


@pytest.mark.parametrize(("count", "width"), [(300, 20), (500, 300), (60, 300)])
def test_the_head_start_is_scikit_learns_pooled_ridge_however_skewed_the_sites(count, width):
    sites = by_label(*cloud(count, width, (0.6, 0.3, 0.1)))
    federation = opened(
        study_of(3, strategy={"ridge": {"penalty": 0.1, "temperature": 0.5}}), sites
    )

    x, labels = pooled(sites, "training")
    scaler = StandardScaler().fit(x)
    ridge = Ridge(alpha=0.1 * len(x)).fit(scaler.transform(x), np.eye(3)[labels])
    tensors = federation.layout.views(federation.model)
    assert_allclose(tensors["feature_scaler.mean"], scaler.mean_, rtol=1e-6)
    assert_allclose(tensors["feature_scaler.std"], scaler.scale_, rtol=1e-6)
    assert_allclose(tensors["classifier.weight"] * 0.5, ridge.coef_, atol=1e-7)
    scores = scaler.transform(x) @ ridge.coef_.T
    midway = [(scores[labels == c, c].mean() + scores[labels != c, c].mean()) / 2 for c in range(3)]
    prior = np.log(np.bincount(labels) / len(x))
    assert_allclose(tensors["classifier.bias"], prior - np.array(midway) / 0.5, atol=1e-6)


def test_the_penalty_and_temperature_are_those_with_the_least_validation_loss(monkeypatch):
    monkeypatch.setattr(head_start, "PENALTIES", (1e-4, 1.0, 1e3))
    monkeypatch.setattr(head_start, "TEMPERATURES", (0.01, 0.2, 5.0))
    sites = by_label(*cloud(200, 80, (0.7, 0.3), gap=2))
    x, labels = pooled(sites, "validation")

    def loss(**ridge):
        federation = opened(study_of(strategy={"ridge": ridge}), sites)
        return log_loss(labels, softmax(logits_of(federation.layout, federation.model, x)))

    each = [loss(penalty=p, temperature=t) for p in (1e-4, 1, 1e3) for t in (0.01, 0.2, 5)]
    assert loss() == min(each) < min(each[0], each[-1])


def test_one_sigmoid_output_gives_the_probabilities_of_two():
    x, labels = cloud(200, 5)
    one, two = (opened(study_of(), by_label(x, labels), outputs=n) for n in (1, 2))
    both = logits_of(two.layout, two.model, x)
    assert_allclose(logits_of(one.layout, one.model, x)[:, 0], both[:, 1] - both[:, 0], atol=1e-4)


def test_a_rare_class_gets_its_true_share_or_with_class_weights_an_equal_chance():
    sites = by_label(*cloud(4000, 10, (0.93, 0.07), gap=1.2))
    x, labels = cloud(4000, 10, (0.93, 0.07), gap=1.2, seed=1)
    plain = opened(study_of(), sites)
    chances = softmax(logits_of(plain.layout, plain.model, x))[:, 1]
    assert chances.mean() == pytest.approx(0.07, abs=0.015)

    weighted = opened(study_of(training={"class_weights": True}), sites)
    predicted = logits_of(weighted.layout, weighted.model, x).argmax(axis=1)
    assert recall_score(labels, predicted, average=None).min() > 0.7


def test_a_class_that_no_site_has_is_never_predicted():
    x, labels = cloud(300, 8, (0.5, 0, 0.5), gap=3)
    federation = opened(study_of(3, training={"class_weights": True}), by_label(x, labels))
    assert set(logits_of(federation.layout, federation.model, x).argmax(axis=1)) == {0, 2}


def test_a_constant_feature_gets_no_weight_even_after_fixed_point():
    x, labels = cloud(50, 4)
    x[:, 1], x[:, 2] = 0, 123.456
    vector = np.zeros(sum(head_start.segments(study_of(), head_layout(4, 2))))
    head_start.add_products(vector, np.hstack([x, np.ones((50, 1))]), np.eye(2)[labels])
    step = 2.0 ** -QUANTITIES["head_start"].fraction_bits
    ridge = SummedRidge(np.round(vector / step) * step, 4)
    assert ridge.standardise(step)[1:3].tolist() == [1, 1]
    assert np.abs(ridge.solve((1e-4,))[0, 1:3]).max() < 1e-9


def test_sites_with_no_validation_or_training_records_still_give_a_head_start():
    x, labels = cloud(100, 5, gap=4)
    everything, nothing = records_of(x, labels), records_of(x[:0], labels[:0])
    sites = [Parts(everything, nothing, nothing), Parts(nothing, nothing, nothing)]
    federation = opened(study_of(), sites)
    assert (logits_of(federation.layout, federation.model, x).argmax(1) == labels).mean() > 0.9


def test_a_model_too_wide_is_refused_before_any_site_is_asked():
    layout = head_layout(10_001, 2)
    with pytest.raises(FedwardError, match="10,001 features"):
        open_study(study_of(), layout, blank_model(layout), ask=None)


@pytest.mark.parametrize("scale", [0.01, 1, 30])
def test_the_private_head_start_nears_the_exact_one_at_any_scale_of_features(scale):
    x, labels = cloud(3000, 60, (0.75, 0.25), gap=2.5)
    fresh, truth = cloud(3000, 60, (0.75, 0.25), gap=2.5, seed=1)

    def accuracy(study):
        federation = opened(study, by_label(x * scale, labels), random=np.random.default_rng(0))
        logits = logits_of(federation.layout, federation.model, fresh * scale)
        return (logits.argmax(axis=1) == truth).mean()

    assert accuracy(study_of(privacy={"epsilon": 8})) > accuracy(study_of()) - 0.03 > 0.9


def test_a_private_head_start_is_finite_when_the_noise_drowns_the_records():
    sites = by_label(*cloud(12, 6))
    for seed in range(20):
        random = np.random.default_rng(seed)
        model = opened(study_of(privacy={"epsilon": 0.1}), sites, random=random).model
        assert np.isfinite(model).all()
