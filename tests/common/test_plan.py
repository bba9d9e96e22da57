import itertools
from typing import get_args

import pytest
from dp_accounting import GaussianDpEvent, PoissonSampledDpEvent
from dp_accounting.pld import PLDAccountant
from pydantic import ValidationError

from fed_common.study import plan
from fed_common.study.load import PRESETS, load_study, preset_names
from fed_common.study.plan_page import plan_page
from fed_common.study.quantities import QUANTITIES, quantities_in
from fed_common.study.strategy import StrategyName
from support.learning import small_study

PARTS = ("training", "validation", "test")


def private(epsilon=8, privacy=None, **keys):
    return small_study(privacy={"epsilon": epsilon, **(privacy or {})}, **keys)


def draws_on(part, study):
    """(multiplier, rate, count) of all that the gate would let a server ask of one part."""
    for round_ in range(study.test_round + 1):
        for name in quantities_in(study, round_):
            if part in QUANTITIES[name].parts and name != "distance":
                release = plan.releases(study)[name]
                yield plan.multiplier_of(study, name), release.sample_rate, release.steps


def history(part, study):
    grouped = itertools.groupby(sorted(draws_on(part, study)), key=lambda draw: draw[:2])
    return [(*key, sum(draw[2] for draw in draws)) for key, draws in grouped]


def spent(part, study):
    accountant = PLDAccountant(value_discretization_interval=study.privacy.epsilon / 40_000)
    for multiplier, rate, count in history(part, study):
        event = GaussianDpEvent(multiplier)
        accountant.compose(event if rate == 1 else PoissonSampledDpEvent(rate, event), count)
    return accountant.get_epsilon(study.privacy.delta)


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"head_start": True, "rounds": 0},
        {"head_start": True, "strategy": {"name": "adaptive"}, "epsilon": 1},
        {"strategy": {"name": "fedsgd"}, "privacy": {"delta": 1e-9}},
        {"epsilon": 0.1},
    ],
    ids=str,
)
def test_each_part_spends_nearly_all_of_epsilon_and_never_more(keys):
    study = private(**keys)
    for part in PARTS:
        assert 0.98 * study.privacy.epsilon < spent(part, study) <= study.privacy.epsilon


def test_a_hundred_thousand_steps_are_not_understated():
    study = private(rounds=1000, privacy={"sample_rate": 0.01})
    assert plan.releases(study)["update"].draws == 100_000
    assert 7.8 < spent("training", study) <= 8


@pytest.mark.parametrize("goal", ["statistics", "evaluate"])
def test_a_study_that_trains_nothing_spends_its_budget_too(goal):
    assert 7.9 < spent("test", private(goal=goal)) <= 8


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
@pytest.mark.parametrize("epsilon", [1, 8])
def test_epsilon_agrees_with_the_prv_accountant_of_opacus(epsilon):
    opacus = pytest.importorskip("opacus.accountants")
    study, error = private(epsilon, head_start=True), 0.02
    accountant = opacus.PRVAccountant()
    accountant.history = history("training", study)
    upper_bound = accountant.get_epsilon(study.privacy.delta, eps_error=error)
    assert abs(upper_bound - error - spent("training", study)) <= error


@pytest.mark.parametrize("strategy", get_args(StrategyName))
@pytest.mark.parametrize(
    "keys", [{}, {"head_start": True}, {"test_site": "own"}, {"goal": "evaluate"}], ids=str
)
def test_the_plan_covers_exactly_what_a_study_asks_for(strategy, keys):
    study = private(rounds=7, strategy={"name": strategy}, **keys)
    for round_, name in itertools.product(range(-1, 10), [*QUANTITIES, "unheard-of"]):
        assert plan.covers(study, name, round_) == (name in quantities_in(study, round_))


@pytest.mark.parametrize("rounds", [1, 4, 5, 6, 23])
@pytest.mark.parametrize("head_start", [False, True])
def test_at_most_five_checkpoints_are_validated_and_the_last_is_one(rounds, head_start):
    chosen = plan.validated_rounds(private(rounds=rounds, head_start=head_start))
    assert len(set(chosen)) == len(chosen) == min(5, rounds + head_start)
    assert (chosen[-1], 0 in chosen) == (rounds, head_start)


def test_without_privacy_every_round_is_validated_and_nothing_is_noised():
    study = small_study(rounds=7)
    assert plan.validated_rounds(study) == tuple(range(1, 8))
    assert not any(plan.noise_of(study, name) for name in QUANTITIES)


@pytest.mark.parametrize("loss", ["tversky", "dice", "fediic"])
def test_a_loss_that_couples_records_is_refused_with_one_that_works(loss):
    with pytest.raises(ValidationError, match=r"ties a batch's records.*cross-entropy"):
        private(training={"loss": loss})


def test_too_many_steps_are_refused_before_any_accounting():
    with pytest.raises(ValidationError, match="200,000 steps"):
        private(rounds=100_000)


@pytest.mark.parametrize("name", [name for name in preset_names() if "published" not in name])
def test_every_plain_preset_has_a_private_variant_that_loads(name):
    assert (PRESETS / "private" / f"{name}.yaml").exists()
    assert "ε = 8" in plan_page(load_study(name, ["privacy.epsilon=8"]))


def words(study):
    return " ".join(plan_page(study).split())


@pytest.mark.parametrize("epsilon", [None, 3])
def test_the_page_names_every_quantity_that_can_leave_and_no_other(epsilon):
    study = private(epsilon, head_start=True, rounds=3, strategy={"name": "adaptive"})
    asked = {name for round_ in range(5) for name in quantities_in(study, round_)}
    page = words(study)
    assert {name for name, each in QUANTITIES.items() if each.meaning in page} == asked
    assert ("ε = 3 and δ = 1e-06" in page) == bool(epsilon)
    assert ("No differential privacy" in page) == ("collude" in page) == (not epsilon)


def test_the_page_says_when_one_lost_hospital_pauses_the_study():
    assert "losing one hospital pauses" in words(small_study(sites=list("abc")))
    assert "losing one hospital pauses" not in words(small_study(sites=list("abcd")))


def test_the_page_says_when_a_hospital_can_be_told_apart():
    assert "own values" in words(small_study(min_sites=2))
    assert "under its name" in words(small_study(evidence={"by_site": True}))
    assert "own values" not in words(small_study())
    assert "under its name" not in words(small_study())


def test_a_study_cannot_forge_a_heading_or_steer_the_terminal():
    forged = "x\n\nGuarantee\n\x1b[2J\u202e"
    page = plan_page(small_study(name=forged, description=forged))
    assert page.splitlines().count("Guarantee") == 1
    assert page.replace("\n", "").isprintable()
