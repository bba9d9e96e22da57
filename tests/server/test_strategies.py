"""Each strategy against its formula, on sums that the test dictates."""

import tracemalloc
from typing import get_args

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fed_common.models.layout import Layout, Tensor
from fed_common.study.exchange import Summed
from fed_common.study.quantities import quantities_in, quantity
from fed_common.study.strategy import StrategyName
from fed_server.strategies import run_round
from support.learning import small_study

LAYOUT = Layout(
    (
        Tensor("scale", (1,), "fixed", None),
        Tensor("late", (2,), "weight", 3),
        Tensor("running", (1,), "running", 1),
        Tensor("frozen", (1,), "weight", None),
        Tensor("head", (2,), "weight", 1),
    )
)
START = np.arange(1, 8, dtype=np.float32)
HEAD, RUNNING, LATE = slice(5, 7), 3, slice(1, 3)
SITES = ("a", "b", "c")


class Server:
    """Runs rounds on LAYOUT. Each answer is a list, or a whole `Summed`."""

    def __init__(self, training=None, **strategy):
        self.study = small_study(strategy=strategy, rounds=6, training=training or {})
        self.model, self.state, self.round = START, {}, 0

    def step(self, **answers):
        self.round += 1
        self.asked = {}

        def ask(name, /, **inputs):
            assert name in quantities_in(self.study, self.round) and name not in self.asked
            shape = quantity(name, self.study, LAYOUT, self.round)
            assert {key: len(vector) for key, vector in inputs.items()} == shape.inputs
            self.asked[name] = inputs
            summed = answers.get(name, np.random.default_rng(self.round).random(shape.size))
            if not isinstance(summed, Summed):
                summed = Summed(np.array(summed, "f4" if shape.averaged else "f8"), SITES, 10.0)
            assert len(summed.values) == shape.size
            summed.values.flags.writeable = False
            return summed

        for vector in (self.model, *self.state.values()):
            vector.flags.writeable = False
        stepped = run_round(self.study, LAYOUT, self.round, self.model, self.state, ask)
        self.model, self.state = stepped.model, stepped.state
        return stepped


def test_fedavg_adds_the_mean_change_to_the_tensors_that_move():
    server = Server()
    stepped = server.step(update=[0.5, 1, -1])
    assert stepped.model.tolist() == [1, 2, 3, 4.5, 5, 7, 6]
    assert (stepped.sites, stepped.strategy, stepped.state) == (SITES, "fedavg", {})


def test_three_rounds_of_server_momentum_match_the_formula_worked_by_hand():
    server = Server(name="fedavgm", momentum=0.5, learning_rate=2)
    # Velocities: (1, -2), then (2.5, -1), then (1.25, 3.5). Each step is twice the velocity.
    assert server.step(update=[0, 1, -2]).model[HEAD].tolist() == [8, 3]
    assert server.step(update=[0, 2, 0]).model[HEAD].tolist() == [13, 1]
    assert server.step(update=[0, 0, 0, 0, 4]).model[HEAD].tolist() == [15.5, 8]


@pytest.mark.parametrize("name", ["fedadam", "fedyogi"])
def test_adaptive_moments_match_the_formula_of_reddi_et_al(name):
    server = Server(name=name, learning_rate=0.1, momentum=0.8, second_momentum=0.7, adaptivity=0.2)
    weight, first, second = 6.0, 0.0, 0.2**2
    for round_, change in enumerate([1.0, -0.1, 3.0, 0.5], 1):
        first = 0.8 * first + 0.2 * change
        if name == "fedadam":
            second = 0.7 * second + 0.3 * change**2
        else:
            second -= 0.3 * change**2 * (1 if second > change**2 else -1)
        weight += 0.1 * first / (second**0.5 + 0.2)
        stepped = server.step(update=[0] * (1 if round_ < 3 else 3) + [change, 0])
        assert_allclose(stepped.model[HEAD], [weight, 7], rtol=1e-6)


@pytest.mark.parametrize(
    ("keys", "rate"),
    [
        ({"learning_rate": 0.25}, 0.25),
        ({"training": {"optimizer": "sgd", "learning_rate": 0.5}}, 0.5),
        ({"training": {"optimizer": "adam", "learning_rate": 1e-6}}, 0.01),
    ],
)
def test_fedsgd_steps_against_the_gradient(keys, rate):
    stepped = Server(name="fedsgd", **keys).step(gradient=[0, 4, -8])
    assert_allclose(stepped.model[HEAD], [6 - 4 * rate, 7 + 8 * rate])


@pytest.mark.parametrize("name", get_args(StrategyName))
def test_running_statistics_take_the_plain_mean_and_frozen_tensors_stay(name):
    server, running = Server(name=name, learning_rate=0.3), START[RUNNING]
    for round_ in range(1, 6):
        server.step()
        running += np.float32(np.random.default_rng(round_).random(3)[0 if round_ < 3 else 2])
        assert server.model[RUNNING] == running
        assert server.model[[0, 4]].tolist() == [1, 5]
        assert (server.model[LATE] != START[LATE]).tolist() == [round_ >= 3] * 2


def test_a_tensor_that_thaws_starts_with_no_momentum():
    server = Server(name="fedavgm")
    server.step(), server.step()
    assert server.step(update=[1, -1, 0, 0, 0]).model[LATE].tolist() == [3, 2]


@pytest.mark.parametrize("name", get_args(StrategyName))
def test_a_round_repeated_from_its_stored_state_gives_the_same_bits(name):
    server = Server(name=name)
    server.step(), server.step()
    again = Server(name=name)
    again.model, again.round = server.model.copy(), 2
    again.state = {key: np.frombuffer(v.tobytes(), np.float32) for key, v in server.state.items()}
    assert_array_equal(server.step().model, again.step().model)


def test_scaffolds_variate_is_the_mean_over_all_sites_whoever_comes_and_goes():
    server = Server(name="scaffold")

    def control_after(weight, change):
        moving = LAYOUT.moving(server.round + 1).size
        values = np.array([0] * (2 * moving - 3) + [change, 0], np.float32)
        return server.step(update=Summed(values, SITES, weight)).state["control"][2]

    assert control_after(30, 4) == 4
    assert control_after(15, 2) == 5  # Half are away, and keep their variates.
    assert server.asked["update"]["control"].tolist() == [4, 0]
    assert control_after(60, 1) == 3.5  # As many again arrive, with variates of zero.
    assert server.asked["update"]["control"].tolist() == [0, 0, 5, 0]


def test_adaptive_takes_fedavg_up_to_its_threshold_and_fedsgd_above():
    server = Server(name="adaptive", threshold=2, learning_rate=0.5)
    calm = server.step(update=[0, 1, 1], distance=[6])
    assert (calm.strategy, calm.divergence, calm.model[HEAD].tolist()) == ("fedavg", 2, [7, 8])
    assert list(server.asked) == ["update", "distance"]
    assert server.asked["distance"]["average"].tolist() == [0, 1, 1]

    wild = server.step(update=[9, 9, 9], distance=[6.3], gradient=[0, 2, 4])
    assert (wild.strategy, wild.model[HEAD].tolist()) == ("fedsgd", [6, 6])
    assert server.asked["gradient"]["model"] is calm.model
    assert wild.model[RUNNING] == START[RUNNING]


def test_adaptive_starts_with_fedavg_and_then_compares_with_the_median_so_far():
    server = Server(name="adaptive")
    taken = [server.step(distance=[3 * d]).strategy for d in (0.1, 0.1, 9, 0.05, 0.2, 0.1)]
    assert taken == ["fedavg", "fedavg", "fedsgd", "fedavg", "fedsgd", "fedavg"]


@pytest.mark.parametrize("name", ["fedavg", "fedsgd"])
@pytest.mark.parametrize(("sums", "means"), [([6, 1, 3, 4], [2, 0.25]), ([6, 0, 3, 0], [2, 1])])
def test_fediic_gets_each_classs_mean_loss_every_round(name, sums, means):
    server = Server(name=name, training={"loss": "fediic"})
    for _ in range(2):
        server.step(class_loss=sums)
        assert list(server.asked.values())[1]["class_loss"].tolist() == means


def test_fedavg_makes_one_array_of_the_models_size():
    layout = Layout((Tensor("all", (1_000_000,), "weight", 1),))
    model, study = np.zeros(layout.size, np.float32), small_study()
    summed = Summed(np.ones_like(model), SITES, 3.0)
    tracemalloc.start()
    run_round(study, layout, 1, model, {}, lambda name, /, **inputs: summed)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.1 * model.nbytes
