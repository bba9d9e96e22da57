import numpy as np
import pytest
from pydantic import ValidationError
from sklearn.metrics import f1_score, log_loss, recall_score

from fed_common.decision import Decision, choose_decision
from support.scoring import draw_logits, study_of, summed_scores


def chosen(logits, labels, **evidence):
    study = study_of(logits.shape[1], evidence=evidence)
    return choose_decision(study, summed_scores(study, logits, labels, test=False))


def as_logits(negatives, positives):
    scores = np.concatenate([negatives, positives])
    labels = np.repeat([0, 1], [len(negatives), len(positives)])
    return np.stack([0 * scores, scores], axis=1), labels


@pytest.mark.parametrize("decision", [Decision(1 / 3, -0.1, 0.123456789), Decision(0.7)])
def test_a_decision_reaches_sites_and_the_model_file_unchanged(decision):
    assert Decision.from_array(decision.to_array()) == decision
    assert Decision.from_json(decision.to_json()) == decision


@pytest.mark.parametrize("values", [(0, 0, 0.5), (np.nan, 0, 0.5), (1, np.inf, 0.5), (1, 0, 1)])
def test_a_decision_out_of_range_is_refused(values):
    with pytest.raises(ValueError, match="out of range"):
        Decision.from_array(np.array(values, dtype=np.float32))


def test_the_prediction_is_the_probability_against_the_threshold():
    logits, decision = np.random.default_rng(0).normal(size=(500, 2)) * 3, Decision(0.8, 0.5, 0.2)
    chances = decision.probabilities(logits)
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    np.testing.assert_array_equal(decision.predict(logits), chances[:, 1] > decision.threshold)


@pytest.mark.parametrize("stretch", [0.01, 0.3, 1, 50])
@pytest.mark.parametrize("shares", [(0.8, 0.2), (0.4, 0.3, 0.2, 0.1)])
def test_calibration_undoes_too_much_or_too_little_confidence(shares, stretch):
    random = np.random.default_rng(0)
    tuning, tuning_labels = draw_logits(random, 1500, shares)
    logits, labels = draw_logits(random, 5000, shares)
    bias = np.array([0, 2]) if len(shares) == 2 else 0
    decision = chosen((tuning + bias) * stretch, tuning_labels)
    calibrated = log_loss(labels, decision.probabilities((logits + bias) * stretch))
    assert calibrated < log_loss(labels, Decision(1.5).probabilities(logits)) + 0.02


def test_the_threshold_nearly_reaches_the_best_f1_for_a_rare_class():
    random = np.random.default_rng(0)
    decision = chosen(*draw_logits(random, 600, (0.9, 0.1), skill=1))
    logits, labels = draw_logits(random, 20_000, (0.9, 0.1), skill=1)
    best = max(f1_score(labels, np.diff(logits)[:, 0] > cut) for cut in np.arange(-3, 1, 0.25))
    assert f1_score(labels, decision.predict(logits)) > best - 0.015
    assert f1_score(labels, logits.argmax(axis=1)) < best - 0.05


@pytest.mark.parametrize("rule", ["f1", "sensitivity", "specificity"])
@pytest.mark.parametrize("middle", [0, 5])
def test_separated_classes_are_cut_well_inside_their_gap(rule, middle):
    spread = np.linspace(3, 9, 35)
    keys = {} if rule == "f1" else {"threshold": rule, "target": 0.9}
    decision = chosen(*as_logits(middle - spread, middle + spread), **keys)
    assert abs(decision.cut - middle) < 1.5
    assert decision.scale < 3  # Seventy records do not justify certainty.


@pytest.mark.parametrize("target", [0.5, 0.9, 0.999])
@pytest.mark.parametrize(("rule", "side"), [("sensitivity", 1), ("specificity", 0)])
def test_a_stated_rate_is_met_at_the_least_cost_to_the_other(rule, side, target):
    logits, labels = draw_logits(np.random.default_rng(0), 300, skill=1)
    answers = chosen(logits, labels, threshold=rule, target=target).predict(logits)
    rates = recall_score(labels, answers, average=None)
    scores = np.diff(logits)[:, 0]
    others = np.array(
        [[np.mean((scores > cut)[labels == c] == c) for c in (0, 1)] for cut in scores]
    )
    assert rates[side] >= target
    assert rates[1 - side] >= others[others[:, side] >= target, 1 - side].max() - 0.01


def test_a_fixed_probability_without_calibration_is_the_plain_model():
    drawn = draw_logits(np.random.default_rng(0), 300, (0.9, 0.1))
    decision = chosen(*drawn, calibrate=False, threshold="probability", target=0.5)
    assert decision == Decision.plain(study_of())


def test_validation_without_one_class_changes_nothing():
    assert chosen(*as_logits(np.linspace(-3, 3, 20), [])) == Decision.plain(study_of())


def test_a_model_worse_than_chance_is_not_turned_upside_down():
    assert 0 < chosen(*as_logits(np.linspace(1, 3, 50), np.linspace(-3, -1, 50))).scale < 0.1


@pytest.mark.parametrize(
    ("classes", "evidence", "reason"),
    [
        (2, {"threshold": "sensitivity"}, "needs a `target`"),
        (2, {"target": 0.9}, "needs `threshold`"),
        (2, {"threshold": "sensitivity", "target": 90}, "less than or equal"),
        (3, {"threshold": "specificity", "target": 0.9}, "needs two classes"),
    ],
)
def test_a_threshold_that_cannot_work_is_refused(classes, evidence, reason):
    with pytest.raises(ValidationError, match=reason):
        study_of(classes, evidence=evidence)
