"""What a site minimises in a round: its examples, and the loss of any batch of them."""

import math

import numpy as np
import torch
from torch import Tensor

from fed_client.data.records import Records, Rows
from fed_client.ranks.parallel import spread
from fed_client.training.augment import augment
from fed_client.training.fediic import Contrast
from fed_client.training.losses import Setting, find_loss
from fed_client.training.runner import Runner
from fed_common.arrays import Int64
from fed_common.study.exchange import Request
from fed_common.study.schema import Study
from fed_common.study.training import Augment


class Objective:
    """An example is a view: each slice of a volume trains with its record's label.

    The runner must hold the round's global model when this is made.
    """

    def __init__(
        self, runner: Runner, study: Study, records: Records, request: Request, augmented: bool
    ) -> None:
        self._runner = runner
        self._batch_size = study.training.batch_size
        changes = augmented and study.data.kind == "images"
        self._augment = study.training.augment if changes else Augment()
        self._inputs: Rows = records.inputs
        self._rows, owners = records.views()
        self._labels = records.labels[owners]
        self._from_features = (
            study.data.kind == "images"
            and self._augment == Augment()
            and len(owners) == len(records)
            and not runner.layout.moving(request.round).has_backbone
        )
        if self._from_features:
            self._inputs, self._rows = runner.features(records, request.progress), owners
        counts = np.bincount(records.labels, minlength=len(study.data.classes))
        class_loss = request.inputs.get("class_loss")
        setting = Setting(
            study,
            torch.tensor(counts, dtype=torch.float32, device=runner.device),
            None if class_loss is None else torch.tensor(class_loss, device=runner.device),
        )
        self._loss = find_loss(study.training.loss)(setting)
        contrastive = study.training.loss == "fediic"
        self._contrast = Contrast(runner.network, setting.shares) if contrastive else None
        self._features = spread(runner.network.backbone, self._own_features)

    def __len__(self) -> int:
        return len(self._rows)

    def batches(self, order: Int64) -> list[Int64]:
        """Batches of nearly equal size. A short last one would jolt the model and its BatchNorm."""
        return np.array_split(order, math.ceil(len(self) / self._batch_size))

    def _own_features(self, examples: Int64) -> Tensor:
        values = self._runner.batch(self._inputs, self._rows[examples])
        if self._from_features:
            return values
        values = augment(values, self._augment)
        with self._runner.precision():
            return self._runner.network.features(values)

    def loss(self, examples: Int64) -> Tensor:
        if self._contrast:
            examples = np.tile(examples, 2)  # Augmentation and dropout make the two views differ.
        network, values = self._runner.network, self._features(examples)
        labels = torch.from_numpy(self._labels[examples]).to(values.device)
        embedded = network.embed(values)
        loss = self._loss(network.logits(embedded), labels).mean()
        return loss + self._contrast(embedded, labels) if self._contrast else loss
