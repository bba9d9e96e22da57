"""Which options a study refuses together, and what each round may ask for."""

import pytest

from fed_common.study.combinations import refuse_unfit
from fed_common.study.quantities import quantities_in
from support.learning import small_study


@pytest.mark.parametrize(
    ("keys", "fix"),
    [
        ({"goal": "evaluate", "test_site": "lab"}, "remove test_site"),
        ({"training": {"augment": {"flip": True}}}, "augment changes images"),
        ({"model": {"name": "mlp", "pooling": {}}}, "pooling is for images"),
        ({"training": {"freeze": {"stages": 1, "rounds": 2, "then": 3}}}, "lower `then`"),
        ({"training": {"loss": "dice", "batch_size": 1}}, "raise training.batch_size"),
        ({"kind": "connectome", "data": {"regions": 142}, "head_start": True}, "has 10,011"),
    ],
)
def test_a_study_that_cannot_work_is_refused_with_its_fix(keys, fix):
    with pytest.raises(ValueError, match=fix):
        refuse_unfit(small_study(**keys))


def test_every_reason_is_given_at_once():
    training = {"augment": {"flip": True}, "loss": "dice", "batch_size": 1}
    with pytest.raises(ValueError, match=r"(?s)augment.*batch_size"):
        refuse_unfit(small_study(training=training))


def test_an_option_that_is_merely_unused_is_allowed():
    training = {"tversky": {"personalised": True}, "proximal_mu": 0.1}
    assert refuse_unfit(small_study(strategy={"name": "fedsgd"}, training=training)) is None


@pytest.mark.parametrize(
    ("keys", "rounds"),
    [
        ({}, ["statistics validation", "update validation", "test"]),
        ({"test_site": "lab"}, ["statistics validation", "update validation", ""]),
        ({"goal": "statistics"}, ["statistics", "", ""]),
        ({"goal": "evaluate"}, ["statistics", "", "test"]),
        (
            {"head_start": True, "strategy": {"name": "adaptive"}, "training": {"loss": "fediic"}},
            [
                "statistics head_start head_choice validation",
                "class_loss update distance gradient validation",
                "test",
            ],
        ),
    ],
)
def test_a_hospital_may_be_asked_only_for_what_the_study_needs(keys, rounds):
    study = small_study(rounds=1, **keys)
    assert [" ".join(quantities_in(study, round_)) for round_ in range(-1, 4)] == ["", *rounds, ""]
