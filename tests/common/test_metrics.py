import numpy as np
import pytest
from sklearn import metrics as reference

from fed_common import metrics
from support.scoring import draw_logits, study_of, summed_scores


@pytest.mark.parametrize(
    ("table", "published"),
    [
        ([[395, 5], [63, 337]], {"accuracy": 0.915, "f1": 0.908}),
        ([[24, 12], [6, 18]], {"accuracy": 0.70, "f1": 0.667, "kappa": 0.400, "mcc": 0.408}),
    ],
)
def test_the_papers_matrices_give_the_papers_figures(table, published):
    figures = metrics.overall(np.array(table, dtype=float))
    assert {name: figures[name] for name in published} == pytest.approx(published, abs=5e-4)


@pytest.mark.parametrize("shares", [(0.5, 0.5), (0.9, 0.1), (0.5, 0.3, 0.1, 0.07, 0.03)])
def test_summed_counts_give_what_scikit_learn_gives_on_pooled_records(shares):
    logits, truth = draw_logits(np.random.default_rng(0), 500, shares)
    answers, classes = logits.argmax(axis=1), len(shares)
    chances = np.exp(logits.astype(float))
    chances /= chances.sum(axis=1, keepdims=True)
    scored = [1] if classes == 2 else range(classes)
    average = "binary" if classes == 2 else "macro"

    def mean_over_classes(metric, guess):
        return np.mean([metric(truth == label, guess(label)) for label in scored])

    expected = {
        "records": 500,
        "accuracy": reference.accuracy_score(truth, answers),
        "balanced_accuracy": reference.balanced_accuracy_score(truth, answers),
        "precision": reference.precision_score(truth, answers, average=average),
        "recall": reference.recall_score(truth, answers, average=average),
        "specificity": np.mean([reference.recall_score(truth != c, answers != c) for c in scored]),
        "f1": reference.f1_score(truth, answers, average=average),
        "mcc": reference.matthews_corrcoef(truth, answers),
        "kappa": reference.cohen_kappa_score(truth, answers),
        "quadratic_kappa": reference.cohen_kappa_score(truth, answers, weights="quadratic"),
        "loss": reference.log_loss(truth, chances),
        "brier": reference.brier_score_loss(truth, chances[:, 1] if classes == 2 else chances),
    }
    areas = {
        "auroc": mean_over_classes(reference.roc_auc_score, lambda c: chances[:, c]),
        "average_precision": mean_over_classes(
            reference.average_precision_score, lambda c: chances[:, c]
        ),
    }
    areas["composite"] = areas["auroc"] / 2 + (expected["mcc"] + 1) / 4
    summary = summed_scores(study_of(classes), logits, truth).summary()
    assert {name: summary[name] for name in expected} == pytest.approx(expected, abs=1e-7)
    assert {name: summary[name] for name in areas} == pytest.approx(areas, abs=2e-4)


def test_each_class_is_scored_against_the_rest():
    truth, answers = np.random.default_rng(0).integers(4, size=(2, 200))
    each = metrics.per_class(reference.confusion_matrix(truth, answers).astype(float))
    expected = reference.precision_recall_fscore_support(truth, answers)[:3]
    np.testing.assert_allclose([each["precision"], each["recall"], each["f1"]], expected)


def test_a_class_that_is_never_predicted_lowers_the_means():
    figures = metrics.overall(np.array([[10.0, 0, 0], [0, 10, 0], [0, 10, 0]]))
    assert figures["precision"] == pytest.approx((1 + 0.5 + 0) / 3)
    assert figures["f1"] == pytest.approx((1 + 2 / 3 + 0) / 3)


def test_what_the_records_do_not_define_is_none():
    healthy = summed_scores(study_of(), np.tile([1.0, 0], (9, 1)), np.zeros(9, int)).summary()
    assert (healthy["accuracy"], healthy["specificity"]) == (1, 1)
    assert {healthy[name] for name in ("recall", "precision", "f1", "auroc", "mcc")} == {None}
    nobody = summed_scores(study_of(3), np.zeros((0, 3)), np.zeros(0, int)).summary()
    assert nobody.pop("records") == 0
    assert set(nobody.values()) == {None}
