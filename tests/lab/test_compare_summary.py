import csv
import html
import math

import pytest
from scipy import stats

from fed_common.errors import FedwardError
from fed_lab.compare.grid import grid_of
from fed_lab.compare.page import write_comparison
from fed_lab.compare.results import ALONE, FEDERATED, POOLED, Result, Row
from fed_lab.compare.summary import Comparison, curve
from support.learning import small_study


def rows(arm, scores, site="", varied=None):
    def result(score):
        if score is None:
            return Result()
        test = {"accuracy": score, "f1": score, "auroc": score}
        return Result(test, {"auroc": [0.1, 0.95]}, {"1": {"f1": score}})

    return [Row(varied or {}, seed, arm, site, 9, result(x)) for seed, x in enumerate(scores)]


def test_a_gain_has_the_interval_of_a_paired_t_test():
    ours, theirs = [0.8, 0.7, 0.9, 0.75], [0.77, 0.69, 0.85, 0.74]
    alone = rows(ALONE, theirs, "a")
    gain = Comparison(rows(FEDERATED, ours) + alone, 0).gain(alone, "auroc")
    assert (gain.low, gain.high) == pytest.approx(
        stats.ttest_rel(ours, theirs).confidence_interval()
    )


def test_a_variant_that_wins_on_every_seed_is_named_although_the_scores_overlap(tmp_path):
    scores = {"plain": [0.6, 0.7, 0.8], "worse": [0.6, 0.6, 0.8], "better": [0.63, 0.72, 0.83]}
    every = [row for k, own in scores.items() for row in rows(FEDERATED, own, varied={"loss": k})]
    _, changes = write_comparison(small_study(), Comparison(every, 0), False, [], tmp_path)
    assert [row[0] for row in changes] == ["Against loss=plain", "worse", "better"]
    page = html.unescape((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert "loss=better, the best of the others" in page
    assert "is 0.027 above that with loss=plain." in page
    with (tmp_path / "summary.csv").open(encoding="utf-8-sig") as file:
        found = {row["loss"]: row for row in csv.DictReader(file) if row["metric"] == "auroc"}
    assert found["plain"]["change"] == ""
    assert [float(found["better"][end]) for end in ("change_low", "change_high")] == pytest.approx(
        stats.ttest_rel(scores["better"], scores["plain"]).confidence_interval()
    )


def test_seeds_that_share_records_get_wider_intervals():
    runs = rows(FEDERATED, [0.5, 0.51, 0.53])
    fixed, drawn = (Comparison(runs, share).score(runs, "f1") for share in (0, 0.2))
    assert (drawn.high - drawn.low) / (fixed.high - fixed.low) == pytest.approx(math.sqrt(1.75))


def test_one_seed_keeps_the_interval_over_test_records():
    runs = rows(FEDERATED, [0.5])
    score = Comparison(runs, 0).score(runs, "auroc")
    assert (score.value, score.low, score.high) == pytest.approx((0.5, 0.1, 0.95))


def test_seeds_that_agree_on_one_test_set_do_not_look_certain():
    runs = rows(FEDERATED, [0.5, 0.5, 0.5])
    assert Comparison(runs, 0).score(runs, "auroc").low == pytest.approx(0.1)


def test_a_seed_in_which_a_site_cannot_train_is_in_neither_side_of_its_gain():
    alone = rows(ALONE, [None, 0.6, 0.7], "a")
    comparison = Comparison(rows(FEDERATED, [0.1, 0.7, 0.8]) + alone, 0)
    assert comparison.gain(alone, "auroc").value == pytest.approx(0.1)
    assert curve(alone, "f1") == {1: pytest.approx(0.65)}


def test_the_page_draws_the_price_of_privacy_and_keeps_text_as_text(tmp_path):
    every = []
    for epsilon, score in (("null", 0.9), ("8", 0.8), ("1", 0.6)):
        varied = {"privacy.epsilon": epsilon, "name": "=<script>"}
        every += rows(FEDERATED, [score, score + 0.01], varied=varied)
        every += rows(POOLED, [0.9, 0.9], varied=varied) + rows(ALONE, [None, 0.5], "a", varied)
    table, _ = write_comparison(small_study(), Comparison(every, 0), True, [], tmp_path)
    assert "a alone (one class only in 1 of 2)" in table[4]
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert (
        "Synthetic data" in page
        and "<script>" not in page
        and "nan" not in page.split("</style>")[1]
    )
    with (tmp_path / "figures" / "privacy-auroc.csv").open(encoding="utf-8") as file:
        points = [row[1:] for row in csv.reader(file) if row[0].endswith("centralised DP")]
    assert points == [["1.0", "0.9"], ["8.0", "0.9"]]
    assert ",'=<script>," in (tmp_path / "results.csv").read_text(encoding="utf-8")


def test_the_grid_crosses_study_keys_with_splits_and_keeps_lists_whole():
    vary = ["model.hidden=[8],[8,4]", "split=iid,dirichlet:0.1", "sites=4"]
    grid = grid_of("heart", ["model.name=mlp"], vary, None, None)
    assert [(each.study.model.hidden, each.split, each.sites) for each in grid] == [
        (hidden, split, 4) for hidden in ((8,), (8, 4)) for split in ("iid", "dirichlet:0.1")
    ]


@pytest.mark.parametrize(
    "vary",
    [
        ["rounds"],
        ["rounds=1,"],
        ["rounds=1,x"],
        ["split=iid,quality"],
        ["sites=3,99"],
        ["seed=1,2"],
    ],
)
def test_a_fault_anywhere_in_the_grid_is_refused_before_the_first_run(vary):
    with pytest.raises(FedwardError):
        grid_of("heart", [], vary, None, None)
