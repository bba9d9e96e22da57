"""One patient, however extreme and with however many records, against each declared sensitivity."""

from dataclasses import replace

import numpy as np
import pytest

from fed_client.data.records import Parts
from fed_client.training.scoring import tally_scores
from fed_client.training.sums import SUMS
from fed_common.decision import Decision
from fed_common.study.exchange import Request
from fed_common.study.plan import releases
from fed_common.study.quantities import QUANTITIES, quantities_in, quantity, sensitivity
from fed_common.study.statistics import PARTS
from support.features import FeatureSite, blank_model, head_layout
from support.learning import records_of, small_study

FEATURES = {"a": {"range": [0, 1]}, "b": {"categories": ["x", "y"]}, "c": {"range": [0, 1]}}
LAYOUT = head_layout(4, 3)
EXTREMES = {
    "edge": [1, 1, 0, -1],
    "spike": [1e6, 0, 0, 0],
    "huge": [3e38, -3e38, 3e38, 3e38],
    "tiny": [1e-40, 0, 0, 0],
    "zero": [0, 0, 0, 0],
    "broken": [np.nan, np.inf, -np.inf, 1],
}
NOISED = ["statistics", "feature_means", "feature_spreads", "head_start", "validation", "test"]


def private_study(kind="table", **keys):
    data = {"features": FEATURES}
    return small_study(kind, classes=3, data=data, privacy={"epsilon": 1}, head_start=True, **keys)


class Site(FeatureSite):
    def logits(self, records, progress, once=False):
        return self.features(records, progress)[:, :3]


def before_noise(study, name, part, inputs, labels, patients, spread=1.0):
    records = replace(records_of(np.asarray(inputs, np.float32), labels), patients=patients)
    nothing = records.take(np.arange(0))
    parts = Parts(**dict.fromkeys(PARTS, nothing) | {part: records})
    model = blank_model(LAYOUT)
    LAYOUT.views(model)["feature_scaler.std"][:] = spread
    request = Request(name, 0, {"model": model, "decision": Decision.plain(study).to_array()})
    return SUMS.get(name, tally_scores)(Site(study, LAYOUT, parts), study, parts, request).values


def moved(study, name, part, extreme, labels, **keys):
    """How far the vector moves when one patient, with a record for each label, joins five."""
    shape = study.data.input_shape
    others = np.random.default_rng(0).uniform(-1, 1, (5, *shape))
    inputs = np.concatenate([others, np.broadcast_to(extreme, (len(labels), *shape))])
    every, patients = [0, 1, 2, 0, 1, *labels], [*"abcdd", *"z" * len(labels)]
    with_patient = before_noise(study, name, part, inputs, every, patients, **keys)
    without = before_noise(study, name, part, others, every[:5], patients[:5], **keys)
    return np.linalg.norm(with_patient - without)


@pytest.mark.parametrize("name", NOISED)
def test_one_patient_moves_a_quantity_no_further_than_its_sensitivity(name):
    study = private_study()
    reach = quantity(name, study, LAYOUT, 0).sensitivity
    for part in PARTS:
        furthest = max(
            moved(study, name, part, extreme, labels)
            for extreme in EXTREMES.values()
            for labels in ([1], [1] * 50, [0, 1, 2] * 3)
        )
        if part in QUANTITIES[name].parts:
            assert furthest <= reach * (1 + 1e-9)
        else:
            assert furthest == 0
        if part == QUANTITIES[name].parts[0]:  # A looser bound would buy noise for nothing.
            assert furthest > 0.85 * reach


@pytest.mark.parametrize("name", ["feature_means", "feature_spreads", "head_start"])
@pytest.mark.parametrize("spread", [0, 1e-44, np.nan, -1])
def test_no_scaler_that_the_server_sends_widens_the_sensitivity(name, spread):
    study = private_study()
    for extreme in EXTREMES.values():
        distance = moved(study, name, "training", extreme, [1], spread=spread)
        assert distance <= sensitivity(study, name) * (1 + 1e-9)


@pytest.mark.parametrize("goal", ["train", "statistics"])
def test_a_long_sequence_moves_the_statistics_no_further_than_one_row(goal):
    study = private_study("events", goal=goal)
    for part in PARTS:
        for extreme in EXTREMES.values():
            distance = moved(study, "statistics", part, extreme, [1] * 9)
            assert 1 <= round(distance, 9) <= sensitivity(study, "statistics") + 1e-9


@pytest.mark.parametrize("name", ["fedavg", "fedsgd", "scaffold", "adaptive"])
@pytest.mark.parametrize("goal", ["train", "statistics", "evaluate"])
def test_a_private_study_permits_exactly_what_its_plan_pays_for(name, goal):
    study = private_study(strategy={"name": name}, rounds=12, goal=goal)
    permitted = {(asked, r) for r in range(-1, 15) for asked in quantities_in(study, r)}
    assert permitted == {(asked, r) for asked, paid in releases(study).items() for r in paid.rounds}
    with_sensitivity = {asked for asked, _ in permitted if sensitivity(study, asked)}
    assert with_sensitivity <= set(NOISED)
    assert {asked for asked, _ in permitted} - with_sensitivity <= {
        "update",
        "gradient",
        "distance",
    }
