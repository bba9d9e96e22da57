"""One round of each strategy: which sums it asks for, and the step it takes from them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fed_common.arrays import Float32
from fed_common.models.layout import Layout
from fed_common.study.exchange import Ask, Skipped, Summed
from fed_common.study.quantities import learnt, training_quantities
from fed_common.study.schema import Study

State = dict[str, Float32]
"""What a strategy carries between rounds. Its vectors span every tensor that is ever learnt."""

_SMALL_RATE = 0.01


@dataclass(frozen=True)
class Stepped:
    model: Float32
    state: State
    sites: tuple[str, ...]
    strategy: str
    """The step that was taken: `adaptive` names its branch."""
    divergence: float | None = None


def run_round(
    study: Study, layout: Layout, round_: int, model: Float32, state: State, ask: Ask
) -> Stepped:
    """The next model and state. The arguments are left as they are, so a round can be retried."""
    inputs = {"model": model}
    if "class_loss" in training_quantities(study):
        losses, counts = ask("class_loss", model=model).values.reshape(2, -1)
        # FedIIC divides by these, and 1 leaves a class that no site has as it is.
        means = np.divide(losses, counts, out=np.ones_like(losses), where=counts > 0)
        inputs["class_loss"] = np.maximum(means, 1e-6).astype(np.float32)
    return _STRATEGIES[study.strategy.name](_Round(study, layout, round_, inputs, state, ask))


@dataclass(frozen=True)
class _Round:
    study: Study
    layout: Layout
    number: int
    inputs: dict[str, Float32]
    state: State
    ask: Ask

    def tensors(self, flat: Float32) -> dict[str, Float32]:
        """A state vector's tensors by name."""
        return learnt(self.layout, self.study.rounds).views(flat)

    def carried(self, name: str, start: float = 0.0) -> Float32:
        """A state vector that may be changed."""
        if name in self.state:
            return self.state[name].copy()
        return np.full(learnt(self.layout, self.study.rounds).size, start, np.float32)

    def moves(self, model: Float32, summed: Summed) -> Iterator[tuple[str, Float32, Float32]]:
        """Each learnt tensor of `model`, with its part of the sum, for a strategy to step.

        Running statistics are estimates that no optimiser should touch: they take the mean change.
        """
        moving = self.layout.moving(self.number)
        tensors, changes = self.layout.views(model), moving.views(summed.values)
        for tensor in moving.tensors:
            if tensor.role == "weight":
                yield tensor.name, tensors[tensor.name], changes[tensor.name]
            else:
                tensors[tensor.name] += changes[tensor.name]

    def step(self, summed: Summed, rate: float, name: str) -> Stepped:
        model = self.inputs["model"].copy()
        for _, weights, change in self.moves(model, summed):
            weights += change if rate == 1 else rate * change
        return Stepped(model, {}, summed.sites, name)


def _fedavg(round_: _Round) -> Stepped:
    update = round_.ask("update", **round_.inputs)
    return round_.step(update, round_.study.strategy.learning_rate or 1, "fedavg")


def _fedsgd(round_: _Round) -> Stepped:
    training = round_.study.training
    default = training.rate_in(round_.number) if training.optimizer == "sgd" else _SMALL_RATE
    gradient = round_.ask("gradient", **round_.inputs)
    return round_.step(gradient, -(round_.study.strategy.learning_rate or default), "fedsgd")


def _fedavgm(round_: _Round) -> Stepped:
    strategy = round_.study.strategy
    update = round_.ask("update", **round_.inputs)
    model, momentum = round_.inputs["model"].copy(), round_.carried("momentum")
    velocities = round_.tensors(momentum)
    for name, weights, change in round_.moves(model, update):
        velocities[name] *= strategy.momentum
        velocities[name] += change
        weights += (strategy.learning_rate or 1) * velocities[name]
    return Stepped(model, {"momentum": momentum}, update.sites, strategy.name)


def _adaptive_moments(pull: Callable[[Float32, Float32], Float32], round_: _Round) -> Stepped:
    """FedAdam and FedYogi, which differ only in how a squared change pulls the second moment."""
    strategy = round_.study.strategy
    rate = strategy.learning_rate or _SMALL_RATE
    update = round_.ask("update", **round_.inputs)
    model = round_.inputs["model"].copy()
    state = {
        "momentum": round_.carried("momentum"),
        "second_moment": round_.carried("second_moment", strategy.adaptivity**2),
    }
    first, second = round_.tensors(state["momentum"]), round_.tensors(state["second_moment"])
    for name, weights, change in round_.moves(model, update):
        first[name] += (1 - strategy.momentum) * (change - first[name])
        second[name] += (1 - strategy.second_momentum) * pull(second[name], np.square(change))
        weights += rate * first[name] / (np.sqrt(second[name]) + strategy.adaptivity)
    return Stepped(model, state, update.sites, strategy.name)


def _scaffold(round_: _Round) -> Stepped:
    control = round_.carried("control")
    controls, now = round_.tensors(control), learnt(round_.layout, round_.number)
    sent = np.concatenate([controls[tensor.name].ravel() for tensor in now.tensors])
    update = round_.ask("update", control=sent, **round_.inputs)
    # The variate is the weighted mean over all sites, and an absent site's own stays as it was.
    # Sums give no site's weight, so the largest total so far stands for everyone's.
    before = float(round_.state["weight"][0]) if "weight" in round_.state else 0.0
    everyone = max(before, update.weight)
    control *= before / everyone
    for name, change in now.views(update.values[-now.size :]).items():
        controls[name] += update.weight / everyone * change
    stepped = round_.step(update, round_.study.strategy.learning_rate or 1, "scaffold")
    return replace(stepped, state={"control": control, "weight": np.array([everyone], np.float32)})


def _adaptive(round_: _Round) -> Stepped:
    update = round_.ask("update", **round_.inputs)
    try:
        return _switch_on_divergence(round_, update)
    except Skipped:
        # Training the same model again, without some site, would show that site's update.
        return replace(round_.step(update, 1, "fedavg"), state=round_.state)


def _switch_on_divergence(round_: _Round, update: Summed) -> Stepped:
    distances = round_.ask("distance", average=update.values)
    divergence = float(distances.values[0]) / len(distances.sites)
    earlier = round_.state.get("divergences", np.empty(0, np.float32))
    threshold = round_.study.strategy.threshold
    if threshold is None:
        threshold = float(np.median(earlier)) if len(earlier) else np.inf
    # Earlier divergences are kept in float32, and an equal one must compare as equal.
    calm = np.float32(divergence) <= np.float32(threshold)
    stepped = round_.step(update, 1, "fedavg") if calm else _fedsgd(round_)
    state = {"divergences": np.append(earlier, np.float32(divergence))}
    return replace(stepped, state=state, divergence=divergence)


_STRATEGIES: dict[str, Callable[[_Round], Stepped]] = {
    "fedavg": _fedavg,
    "fedavgm": _fedavgm,
    "fedadam": partial(_adaptive_moments, lambda moment, square: square - moment),
    "fedyogi": partial(_adaptive_moments, lambda moment, square: square * np.sign(square - moment)),
    "fedsgd": _fedsgd,
    "scaffold": _scaffold,
    "adaptive": _adaptive,
}
