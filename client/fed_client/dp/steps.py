"""DP-SGD at a site: a round of noised steps, or FedSGD's one noised gradient."""

import secrets
from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn

from fed_client.data.records import Records, Rows
from fed_client.dp import patients
from fed_client.dp.clipping import ClippedSum, records_per_pass
from fed_client.dp.noise import Noise
from fed_client.dp.slots import EMPTY, padded, secret_passes
from fed_client.ranks import group
from fed_client.training.augment import augment
from fed_client.training.local import Descent, change_from
from fed_client.training.losses import LOSSES, Setting, find_loss
from fed_client.training.runner import Runner
from fed_client.training.scaffold import Scaffold
from fed_common.arrays import Float32, Float64, Int64
from fed_common.errors import FedwardError
from fed_common.models.freezing import unfreeze
from fed_common.models.network import seeded
from fed_common.plugins import load_plugin
from fed_common.study import plan
from fed_common.study.exchange import Request
from fed_common.study.private_fit import LOSS_FIX
from fed_common.study.schema import Study
from fed_common.study.training import Augment


def refuse_coupling_loss(study: Study) -> None:
    """A plug-in shows only when it runs whether it gives each record a loss of its own."""
    classes = len(study.data.classes)
    loss = find_loss(study.training.loss)(Setting(study, torch.ones(classes)))
    if loss(torch.eye(classes), torch.arange(classes)).shape != (classes,):
        raise FedwardError(
            f"The loss {study.training.loss} ties a batch's records together, so differential "
            "privacy cannot bound what one patient adds.",
            f"Ask the coordinator to {LOSS_FIX}.",
        )


class PrivateSteps:
    """One request's work on the training records. `class_counts` must be noised and positive."""

    def __init__(
        self,
        runner: Runner,
        study: Study,
        records: Records,
        class_counts: Float64,
        request: Request,
    ) -> None:
        self._runner, self._study, self._request = runner, study, request
        self._release = plan.releases(study)[request.quantity]
        self._deviation = plan.noise_of(study, request.quantity)
        self._divisor = self._release.sample_rate * float(class_counts.sum())
        self._noise = Noise()
        self.zeroed = 0
        """How many gradients were not finite, and counted as zero."""
        runner.load(request.inputs["model"])
        self._moving = runner.layout.moving(request.round)
        changes = study.data.kind == "images" and request.quantity == "update"
        self._augment = study.training.augment if changes else Augment()
        self._from_features = self._augment == Augment() and not self._moving.has_backbone
        # An example is a view, or a record's features where those cannot change.
        self._inputs: Rows = records.inputs
        self._rows, of_record = records.views()
        self._shape = study.data.input_shape
        if self._from_features:
            self._inputs = runner.features(records, lambda _: request.progress(0))
            self._rows = of_record = np.arange(len(records))
            self._shape = (runner.network.width,)
        self._labels = records.labels[of_record]
        self._owners = patients.owners(records, study)[of_record]
        self._shares = (
            patients.weights(records, study)[of_record] / np.bincount(of_record)[of_record]
        )
        counts = torch.tensor(class_counts, dtype=torch.float32, device=runner.device)
        self._loss = find_loss(study.training.loss)(Setting(study, counts))

    def train(self, scaffold: Scaffold | None = None) -> Float32:
        """The change to the model. FedProx, SCAFFOLD and the optimiser all follow the noise."""
        descent = Descent(self._runner, self._study, self._request.round, scaffold)
        total = self._new_sum(descent.weights.values())
        for step in range(self._release.steps):
            self._noised_mean(total, step / self._release.steps)
            descent.step()
        return change_from(self._request.inputs["model"], self._runner, self._moving)

    def gradient(self) -> Float32:
        """The noised mean of every patient's clipped gradient, plus weight decay."""
        weights = unfreeze(self._runner.network, self._moving)
        total = self._new_sum(weights.values())
        self._noised_mean(total, 0)
        gradient = np.zeros(self._moving.size, np.float32)
        views = self._moving.views(gradient)
        for (name, weight), mean in zip(weights.items(), total.sums, strict=True):
            decay = self._study.training.weight_decay * weight.detach()
            torch.from_numpy(views[name]).copy_(mean + decay)
        return gradient

    def _losses(self, inputs: Tensor, labels: Tensor) -> Tensor:
        network = self._runner.network
        return self._loss(
            network.classify(inputs) if self._from_features else network(inputs), labels
        )

    def _new_sum(self, weights: Iterable[nn.Parameter]) -> ClippedSum:
        study, network, device = self._study, self._runner.network, self._runner.device
        total = ClippedSum(list(weights), self._losses, study.privacy.clip_norm)
        if study.training.loss not in LOSSES or load_plugin("fedward.models", study.model.name):
            total.fast = False  # Only a pass of one record is sure to keep records apart.
        elif study.data.kind == "images" and not self._from_features:
            network.eval()  # Dropout would differ between the two paths.
            with seeded(0):
                made_up = torch.rand(3, *self._shape).to(device) * 255
            total.try_out(made_up, torch.tensor([0, 1, 0], device=device))
            unfreeze(network, self._moving)
        return total

    def _noised_mean(self, total: ClippedSum, done: float) -> None:
        """`done` is all that progress reports: a finer share would show the size of the batch."""
        self._request.progress(done)
        drawn = self._noise.uniform(self._owners.max(initial=-1) + 1) <= self._release.sample_rate
        batch = group.deal(np.flatnonzero(drawn[self._owners]))
        most = self._study.training.batch_size
        size = records_per_pass(int(np.prod(self._shape)), most, self._divisor)
        total.clear()
        # Under a known seed, one more patient would shift everyone else's dropout in a known way.
        with seeded(secrets.randbits(63)), self._runner.precision(exact=True):
            for one_pass in secret_passes(len(batch), size, self._noise):
                inputs, labels, shares = self._examples(batch[padded(one_pass)])
                shares[torch.from_numpy(one_pass == EMPTY)] = 0
                total.add(inputs, labels, shares)
                self._request.progress(done)
        group.add_up(total.total)
        total.release(self._noise, self._deviation, self._divisor)
        group.copy_first(total.total)  # Of a site's ranks, only the first one's noise counts.
        self.zeroed = total.zeroed

    def _examples(self, chosen: Int64) -> tuple[Tensor, Tensor, Tensor]:
        inputs = augment(self._runner.batch(self._inputs, self._rows[chosen]), self._augment)
        labels = torch.from_numpy(self._labels[chosen]).to(inputs.device)
        return (
            inputs,
            labels,
            torch.from_numpy(self._shares[chosen]).to(inputs.device, torch.float32),
        )
