"""A site's answer to each quantity that a study can ask for."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from fed_client.data.records import Parts
from fed_client.training.local import full_gradient, train
from fed_client.training.losses import find_loss
from fed_client.training.runner import Runner
from fed_client.training.scaffold import Scaffold
from fed_client.training.scoring import class_loss, tally_scores
from fed_client.training.sums import SUMS
from fed_common.models.layout import Layout
from fed_common.study.exchange import Contribution, Learner, Request
from fed_common.study.schema import Study


def make_learner(study: Study, parts: Parts, folder: Path) -> Learner:
    """Raises FedwardError if this machine lacks the study's model or loss."""
    find_loss(study.training.loss)
    if study.private:
        from fed_client.dp.learner import PrivateLearner

        return PrivateLearner(study, parts, folder)
    return PlainLearner(study, parts, folder)


class PlainLearner:
    """The learner of a study without differential privacy."""

    def __init__(self, study: Study, parts: Parts, folder: Path) -> None:
        self._study, self._parts, self._folder = study, parts, folder
        self._runner = runner = Runner(study)
        self._training_loss: dict[int, tuple[float, float]] = {}
        self._answers: dict[str, Callable[[Request], Contribution]] = {
            **{name: partial(answer, runner, study, parts) for name, answer in SUMS.items()},
            "class_loss": partial(class_loss, runner, study, parts),
            "update": self._update,
            "gradient": self._gradient,
            "validation": self._validation,
            "test": partial(tally_scores, runner, study, parts),
            "external_test": partial(tally_scores, runner, study, parts),
        }

    @property
    def layout(self) -> Layout:
        return self._runner.layout

    def compute(self, request: Request) -> Contribution:
        return self._answers[request.quantity](request)

    def _update(self, request: Request) -> Contribution:
        corrected = self._study.strategy.name == "scaffold"
        scaffold = Scaffold(self.layout, self._folder, request) if corrected else None
        trained = train(self._runner, self._study, self._parts.training, request, scaffold)
        self._note_loss(request.round, trained.loss)
        values = scaffold.finish(trained.change) if scaffold else trained.change
        return Contribution(values, self._weight())

    def _gradient(self, request: Request) -> Contribution:
        gradient, loss = full_gradient(self._runner, self._study, self._parts.training, request)
        self._note_loss(request.round, loss)
        return Contribution(gradient, self._weight())

    def _validation(self, request: Request) -> Contribution:
        loss = self._training_loss.get(request.round)
        return tally_scores(self._runner, self._study, self._parts, request, loss)

    def _note_loss(self, round_: int, mean: float) -> None:
        """A loss that is not finite has stopped the update, and must not stop validation too."""
        records = len(self._parts.training)
        self._training_loss = {round_: (mean * records, records)} if np.isfinite(mean) else {}

    def _weight(self) -> float:
        records = len(self._parts.training)
        return float(records if self._study.strategy.weighting == "records" else records > 0)
