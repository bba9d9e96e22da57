import numpy as np
import pytest

from fed_common.outcome import RoundRecord, Sheet
from fed_common.scores import ScoreSheet
from fed_server.selection import best_round, contenders, round_metrics, should_stop
from support.scoring import draw_logits, study_of

PLAIN, PRIVATE = study_of(), study_of(privacy={"epsilon": 8})


def history(f1s, losses=None, validators=None, deviation=0.0):
    rows = zip(f1s, losses or [0.5] * len(f1s), validators or ["abcd"] * len(f1s), strict=True)
    return [
        RoundRecord(
            at, 1, list(who), list(who), {"f1": f1, "loss": loss, "f1_deviation": deviation}
        )
        for at, (f1, loss, who) in enumerate(rows, 1)
    ]


@pytest.mark.parametrize(("f1s", "best"), [([0.5, 0.9, 0.7], 2), ([0.5, 0.6, 0.7], 3)])
def test_the_best_f1_wins_also_in_the_last_round(f1s, best):
    assert best_round(PLAIN, history(f1s)) == best
    assert contenders(PLAIN, history(f1s)) == {best}


def test_a_tie_on_f1_goes_to_the_lower_loss():
    assert best_round(PLAIN, history([1.0, 1.0, 1.0, 0.9], [0.2, 0.1, 0.3, 0.01])) == 2


def test_rounds_that_were_not_validated_cannot_win():
    skipped = RoundRecord(3, 1, [], skipped="too few sites")
    assert best_round(PLAIN, [skipped]) is None
    assert best_round(PLAIN, [*history([None, 0.1]), skipped]) == 2


def test_a_round_does_not_win_because_the_hardest_site_missed_it():
    rounds = history([0.7, 0.8, 0.99, 0.75], validators=["abcd", "abcd", "abc", "abcd"])
    assert best_round(PLAIN, rounds) == 2
    assert contenders(PLAIN, rounds) == {2, 3}


def test_the_sites_that_stay_decide_once_they_have_validated_more_rounds():
    assert best_round(PLAIN, history([0.9, 0.7, 0.8], validators=["abcd", "abc", "abc"])) == 3


@pytest.mark.parametrize("study", [PLAIN, PRIVATE])
def test_a_round_that_stopped_contending_never_wins_later(study):
    random = np.random.default_rng(0)
    for _ in range(50):
        validators = random.choice(["abc", "abcd", "bcd"], 8).tolist()
        rounds = history(random.random(8).tolist(), None, validators, deviation=0.1)
        kept = set()
        for done in range(1, 9):
            kept = (kept | {done}) & contenders(study, rounds[:done])
            assert best_round(study, rounds[:done]) in kept


@pytest.mark.parametrize(("earlier", "best"), [(0.855, 3), (0.86, 2)])
def test_under_dp_the_last_round_stays_unless_beaten_by_two_deviations(earlier, best):
    assert best_round(PRIVATE, history([0.5, earlier, 0.8], deviation=0.02)) == best


def test_patience_counts_rounds_since_the_lowest_loss_of_the_same_validators():
    study = study_of(training={"patience": 2})
    assert not should_stop(study, history([0] * 3, [0.5, 0.4, 0.45]))
    assert should_stop(study, history([0] * 4, [0.5, 0.4, 0.45, 0.4]))
    assert not should_stop(study, history([0] * 3, [0.1, 0.5, 0.4], ["abc", "abcd", "abcd"]))
    assert not should_stop(PLAIN, history([0] * 9, list(range(1, 10))))


def test_a_round_is_judged_at_its_own_threshold_and_sites_at_the_same_one():
    sheet, random = ScoreSheet(PLAIN, test=False, private=False), np.random.default_rng(0)
    vectors = {}
    for site, shares in {"a": (0.9, 0.1), "b": (0.2, 0.8)}.items():
        logits, labels = draw_logits(random, 200, shares)
        vectors[site] = sheet.tally(logits + np.array([20, 0]), labels, np.zeros((200, 0), int))
    total = sum(vectors.values())
    metrics, by_site = round_metrics(PLAIN, Sheet(total, ("a", "b"), by_site=vectors))
    assert sheet.read(total).summary()["f1"] == 0
    assert metrics["f1"] > 0.85
    mean = np.mean([each["accuracy"] for each in by_site.values()])
    assert mean == pytest.approx(metrics["accuracy"], abs=0.003)
