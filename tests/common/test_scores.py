import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import confusion_matrix, roc_auc_score

from fed_common.decision import Decision, choose_decision
from fed_common.scores import UNKNOWN_LEVEL, ScoreSheet
from support.scoring import draw_logits, study_of, summed_scores

SUBGROUPS = {"subgroups": {"sex": {"categories": ["f", "m"]}, "age": {"bands": [40, 65]}}}
SHAPES = {
    "ordinary": lambda logits: logits,
    "very confident": lambda logits: logits * 300,
    "barely spread": lambda logits: logits * 1e-3,
    "barely spread, far from even": lambda logits: logits * 1e-3 + np.arange(logits.shape[1]),
    "heavily tied": lambda logits: logits.round(),
    "constant": lambda logits: logits * 0,
}


@pytest.mark.parametrize("records", [40, 3000])
@pytest.mark.parametrize("shape", SHAPES)
def test_auroc_is_within_0_002_of_scikit_learns(shape, records):
    study, random = study_of(), np.random.default_rng(records)
    (tuning, tuning_labels), (logits, labels) = (draw_logits(random, records) for _ in range(2))
    tuning, logits = (SHAPES[shape](each).astype(np.float32) for each in (tuning, logits))
    decision = choose_decision(study, summed_scores(study, tuning, tuning_labels, test=False))
    summary = summed_scores(study, logits, labels, decision=decision).summary()
    exact = roc_auc_score(labels, np.diff(logits.astype(float))[:, 0])
    assert summary["auroc"] == pytest.approx(exact, abs=0.002)
    assert summary["accuracy"] == np.mean(decision.predict(logits) == labels)


@pytest.mark.parametrize("scale", [1e-3, 1, 30])
def test_auroc_of_many_classes_is_that_of_the_calibrated_probabilities(scale):
    study, random, shares = study_of(4), np.random.default_rng(0), (0.25,) * 4
    tuning, tuning_labels = draw_logits(random, 200, shares)
    logits, labels = draw_logits(random, 200, shares)
    tuned = summed_scores(study, tuning * scale, tuning_labels, test=False)
    decision = choose_decision(study, tuned)
    summary = summed_scores(study, logits * scale, labels, decision=decision).summary()
    exact = roc_auc_score(labels, decision.probabilities(logits * scale), multi_class="ovr")
    assert summary["auroc"] == pytest.approx(exact, abs=0.002)


@pytest.mark.parametrize("noise", [0, 1e-9])
def test_each_subgroup_gets_its_own_records(noise):
    random = np.random.default_rng(0)
    logits, labels = draw_logits(random, 300)
    levels = random.integers(-1, [2, 3], size=(300, 2))
    study = study_of(data=SUBGROUPS)
    scores = summed_scores(study, logits, labels, subgroups=levels, noise=noise, random=random)
    for column, name, level, at in [(0, "sex", "m", 1), (1, "age", UNKNOWN_LEVEL, -1)]:
        rows = levels[:, column] == at
        expected = confusion_matrix(labels[rows], logits[rows].argmax(axis=1))
        np.testing.assert_allclose(scores.subgroups[name][level].confusion, expected, atol=1e-4)


def test_training_loss_is_the_mean_over_all_sites_records():
    sheet = ScoreSheet(study_of(), test=False, private=False)
    nobody = np.zeros((0, 2)), np.zeros(0, int), np.zeros((0, 0), int)
    total = sum(sheet.tally(*nobody, training_loss=each) for each in [(30, 10), (10, 30)])
    assert sheet.read(total).summary()["training_loss"] == 1


def test_logits_that_are_not_finite_spoil_a_vector_only_without_dp():
    records = np.array([[0, np.nan], [0, np.inf], [0, 1]]), np.ones(3, int), np.zeros((3, 0), int)
    assert np.isnan(ScoreSheet(study_of(), test=True, private=False).tally(*records)).all()
    private = ScoreSheet(study_of(), test=True, private=True)
    assert private.read(private.tally(*records)).records == pytest.approx(1)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.integers(2, 6), st.integers(1, 5), st.booleans(), st.booleans(), st.integers(0, 999))
def test_under_dp_one_patient_moves_the_vector_by_at_most_its_sensitivity(
    classes, records, test, grouped, seed
):
    random = np.random.default_rng(seed)
    study = study_of(classes, data=SUBGROUPS if grouped else {})
    sheet = ScoreSheet(study, test=test, private=True)
    vector = sheet.tally(
        random.normal(size=(records, classes)) * 10 ** random.uniform(-2, 8),
        random.integers(classes, size=records),
        random.integers(-1, [2, 3], size=(records, 2)),
        np.full(records, 1 / records),
        training_loss=(1e6, 5),
    )
    assert np.linalg.norm(vector) <= sheet.sensitivity + 1e-12
    if records == 1:  # None of the budget goes unused.
        assert np.linalg.norm(vector) == pytest.approx(sheet.sensitivity)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("noise", [0.5, 10, 1e4])
def test_any_noise_leaves_metrics_in_range_and_a_usable_decision(classes, noise):
    study, random = study_of(classes), np.random.default_rng(0)
    for records in [0, 3, 60] * 8:
        drawn = draw_logits(random, records, np.full(classes, 1 / classes))
        scores = summed_scores(study, *drawn, test=False, noise=noise, random=random)
        summary = scores.summary(choose_decision(study, scores))
        json.dumps([summary, scores.f1_deviation], allow_nan=False)
        assert summary.pop("records") >= 0
        for name, value in summary.items():
            lowest = -1 if name in ("mcc", "kappa", "quadratic_kappa") else 0
            assert value is None or lowest - 1e-9 <= value <= 1 + 1e-9, name


def test_noise_neither_raises_nor_lowers_accuracy_and_auroc_on_average():
    study, random = study_of(), np.random.default_rng(0)
    drawn = draw_logits(random, 200, skill=1.2)
    exact = summed_scores(study, *drawn).summary()
    noised = [summed_scores(study, *drawn, noise=1.3, random=random) for _ in range(150)]
    summaries = [each.summary() for each in noised]
    for name in ("accuracy", "auroc"):
        assert np.mean([each[name] for each in summaries]) == pytest.approx(exact[name], abs=0.008)
    spread = np.std([each["f1"] for each in summaries])
    assert noised[0].f1_deviation == pytest.approx(spread, rel=0.25)


def test_validation_scores_can_be_read_at_a_threshold_chosen_later():
    logits, labels = draw_logits(np.random.default_rng(0), 200)
    decision = Decision(1.5, -0.4, 0.3)
    later = summed_scores(study_of(), logits, labels, test=False).at(decision)
    expected = confusion_matrix(labels, decision.predict(logits))
    np.testing.assert_allclose(later.confusion, expected, atol=0.5)
