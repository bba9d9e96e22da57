import numpy as np
import pytest
from scipy.stats import binomtest

from fed_common.intervals import estimate, wilson
from support.scoring import coverage, draw_logits, study_of, summed_scores


@pytest.mark.parametrize("case", [{}, {"noise": 1.3}, {"copies": 4}], ids=str)
def test_intervals_hold_the_truth_about_95_times_in_100(case):
    held = coverage(np.random.default_rng(1), 80, records=200, skill=1.2, **case)
    assert min(held.values()) > 0.85
    assert 0.92 < np.mean(list(held.values())) < 0.985


def test_a_model_that_made_no_mistake_is_not_called_certain():
    labels = np.repeat([0, 1], 20)
    overall, by_class = estimate(summed_scores(study_of(), np.eye(2)[labels], labels))
    assert 0.88 < overall["accuracy"].low < 0.94
    for each in [*overall.values(), *by_class[0].values()]:
        assert each.low < 0.99 < each.value == each.high


def test_copies_of_a_patients_record_do_not_narrow_an_interval():
    logits, labels = draw_logits(np.random.default_rng(0), 100)
    copies = np.repeat(np.arange(100), 9)
    once = summed_scores(study_of(), logits, labels)
    often = summed_scores(study_of(), logits[copies], labels[copies], sites=1, patients=copies)
    assert often.patients == 100
    lows = [estimate(each)[0]["accuracy"].low for each in (once, often)]
    assert lows[0] == pytest.approx(lows[1], abs=0.005)


def test_wilsons_interval_is_scipys():
    assert wilson(17 / 20, 20) == pytest.approx(binomtest(17, 20).proportion_ci(method="wilson"))
