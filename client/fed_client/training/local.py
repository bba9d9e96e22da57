"""A site's work on its training records in one round: local training, or one full gradient."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from fed_client.data.records import Records
from fed_client.training.objective import Objective
from fed_client.training.runner import Runner
from fed_client.training.scaffold import Scaffold
from fed_common.arrays import Float32
from fed_common.models.freezing import unfreeze
from fed_common.models.layout import Layout
from fed_common.models.network import read_flat, seeded
from fed_common.study.exchange import Request
from fed_common.study.schema import Study


@dataclass(frozen=True)
class Trained:
    change: Float32
    """The local model less the global one, over the round's moving tensors."""
    steps: int
    loss: float
    """The mean over the round's examples, without the proximal term or weight decay."""


class Descent:
    """The steps that follow from a batch's gradients: clipping, SCAFFOLD, FedProx, the optimiser.

    Make it while the network holds the global model. It readies the network for training.
    """

    def __init__(
        self, runner: Runner, study: Study, round_: int, scaffold: Scaffold | None = None
    ) -> None:
        self._training = training = study.training
        self.weights = unfreeze(runner.network, runner.layout.moving(round_))
        self._anchors = {
            name: weight.detach().clone()
            for name, weight in self.weights.items()
            if training.proximal_mu
        }
        self._scaffold = scaffold
        self._optimizer = _optimizer(self.weights.values(), study, round_)

    @torch.no_grad()
    def step(self) -> None:
        """Move the weights by the gradients that they hold, and clear those."""
        gradients = _gradients(self.weights)
        if limit := self._training.max_gradient_norm:
            nn.utils.clip_grad_norm_(self.weights.values(), limit, foreach=True)
        if self._scaffold:
            self._scaffold.correct(self.weights.items())
        for name, anchor in self._anchors.items():
            gradients[name].add_(self.weights[name] - anchor, alpha=self._training.proximal_mu)
        self._optimizer.step()
        self._optimizer.zero_grad()


def _optimizer(weights: Iterable[Tensor], study: Study, round_: int) -> torch.optim.Optimizer:
    training = study.training
    rate, decay = training.rate_in(round_), training.weight_decay
    if training.optimizer == "sgd":
        return torch.optim.SGD(weights, rate, training.momentum, weight_decay=decay, fused=True)
    return torch.optim.Adam(weights, rate, weight_decay=decay, fused=True)


def _gradients(weights: Mapping[str, nn.Parameter]) -> dict[str, Tensor]:
    """Each weight's gradient, with zeros for one that the loss does not reach."""
    gradients = {}
    for name, weight in weights.items():
        if weight.grad is None:
            weight.grad = torch.zeros_like(weight)
        gradients[name] = weight.grad
    return gradients


def change_from(model: Float32, runner: Runner, moving: Layout) -> Float32:
    """The runner's network less `model`, over the tensors of `moving`."""
    change = read_flat(runner.network, moving)
    for name, span in moving.spans.items():
        change[span] -= model[runner.layout.spans[name]]
    return change


def train(
    runner: Runner,
    study: Study,
    records: Records,
    request: Request,
    scaffold: Scaffold | None = None,
) -> Trained:
    """Train from the request's model."""
    moving = runner.layout.moving(request.round)
    if not len(records):
        return Trained(np.zeros(moving.size, np.float32), steps=0, loss=0.0)
    runner.load(request.inputs["model"])
    objective = Objective(runner, study, records, request, augmented=True)
    descent = Descent(runner, study, request.round, scaffold)
    random = np.random.default_rng([study.seed, request.round, len(records)])
    epochs, steps, total = study.training.epochs, 0, torch.zeros((), device=runner.device)
    with seeded(int(random.integers(2**63))):
        for _ in range(epochs):
            batches = objective.batches(random.permutation(len(objective)))
            if len(batches[-1]) == 1:  # One example has no spread for BatchNorm to measure.
                _use_running_statistics(runner.network)
            for examples in batches:
                request.progress(steps / (epochs * len(batches)))
                loss = objective.loss(examples)
                loss.backward()
                descent.step()
                steps, total = steps + 1, total + loss.detach() * len(examples)
    change = change_from(request.inputs["model"], runner, moving)
    if not total.isfinite():
        change.fill(np.nan)  # The gate stops it, even if the weights happened to stay finite.
    return Trained(change, steps, float(total) / (epochs * len(objective)))


def _use_running_statistics(network: nn.Module) -> None:
    for module in network.modules():
        if hasattr(module, "running_mean"):
            module.training = False


def full_gradient(
    runner: Runner, study: Study, records: Records, request: Request
) -> tuple[Float32, float]:
    """The gradient of the mean training loss at the request's model, and that loss.

    It has weight decay but no augmentation or dropout, and BatchNorm uses its running statistics.
    """
    moving = runner.layout.moving(request.round)
    gradient = np.zeros(moving.size, np.float32)
    if not len(records):
        return gradient, 0.0
    runner.load(request.inputs["model"])
    objective = Objective(runner, study, records, request, augmented=False)
    weights = unfreeze(runner.network, moving)
    _use_running_statistics(runner.network)
    for module in runner.network.modules():
        if type(module).__name__.startswith("Drop"):  # torch's Dropout and timm's DropPath
            module.eval()
    # Records come sorted by class, and a loss that couples a batch needs a mixed one.
    batches = objective.batches(np.random.default_rng(study.seed).permutation(len(objective)))
    total = 0.0
    with seeded(study.seed):  # A plug-in may draw at random in ways of its own.
        for done, examples in enumerate(batches):
            request.progress(done / len(batches))
            share = objective.loss(examples) * len(examples) / len(objective)
            share.backward()
            total += share.item()
    views = moving.views(gradient)
    for name, values in _gradients(weights).items():
        decay = study.training.weight_decay * weights[name].detach()
        torch.from_numpy(views[name]).copy_(values + decay)
    return gradient, total
