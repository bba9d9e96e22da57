"""A site's answer to each quantity under differential privacy: nothing leaves it unnoised."""

import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save

from fed_client.data.records import Parts
from fed_client.dp.noise import Noise
from fed_client.dp.steps import PrivateSteps, refuse_coupling_loss
from fed_client.training.runner import Runner
from fed_client.training.scaffold import Scaffold
from fed_client.training.scoring import tally_scores
from fed_client.training.sums import SUMS
from fed_common.arrays import Float64
from fed_common.errors import FedwardError
from fed_common.files import write_whole
from fed_common.models.layout import Layout
from fed_common.secure_sum.fixed_point import OutOfRange, bounds_of
from fed_common.study import plan
from fed_common.study.exchange import Contribution, Request
from fed_common.study.schema import Study
from fed_common.study.statistics import Cohort

log = logging.getLogger(__name__)

_BEFORE_NOISE: dict[str, Callable[[Runner, Study, Parts, Request], Contribution]] = {
    **SUMS,
    "validation": tally_scores,
    "test": tally_scores,
}


class PrivateLearner:
    """Each call draws fresh noise. It is the gate that sees that a release is drawn only once."""

    def __init__(self, study: Study, parts: Parts, folder: Path) -> None:
        if study.goal == "train" and study.rounds:
            refuse_coupling_loss(study)
        self._study, self._parts, self._folder = study, parts, folder
        self._runner = Runner(study, private=True)

    @property
    def layout(self) -> Layout:
        return self._runner.layout

    def compute(self, request: Request) -> Contribution:
        if request.quantity == "external_test":  # Only the coordinator's own site is asked this.
            return tally_scores(Runner(self._study), self._study, self._parts, request)
        if not plan.covers(self._study, request.quantity, request.round):
            raise FedwardError(
                f"The study's privacy plan has no {request.quantity} in round {request.round}.",
                "Tell the coordinator that their server asked for it. Nothing was released.",
            )
        if request.quantity == "statistics":
            return Contribution(self._statistics(request))
        if request.quantity in ("update", "gradient"):
            return self._trained(request)
        return Contribution(self._noised(request))

    def _noised(self, request: Request) -> Float64:
        # The share that is done moves in steps of one over the site's true size.
        hushed = replace(request, progress=lambda _: request.progress(0))
        exact = _BEFORE_NOISE[request.quantity](self._runner, self._study, self._parts, hushed)
        if deviation := plan.noise_of(self._study, request.quantity):
            Noise().add_to(exact.values, deviation)
        return exact.values

    def _statistics(self, request: Request) -> Float64:
        """Drawn once and kept: training needs them, also at a site that joined after round 0."""
        path = self._folder / "noised-statistics.safetensors"
        if not path.exists():
            values = self._noised(replace(request, quantity="statistics"))
            write_whole(path, save({"statistics": values}, metadata={"format": "1"}))
        return np.array(load_file(path)["statistics"])

    def _class_counts(self, request: Request) -> Float64:
        """Noised training patients. A count that the noise could hide would be a wild divisor."""
        deviation = plan.noise_of(self._study, "statistics")
        counts = Cohort(self._study, self._statistics(request), deviation).class_counts
        least = max(deviation, 1.0)
        floored = np.maximum(counts, least)
        return np.asarray(floored * max(counts.sum(), least) / floored.sum())

    def _trained(self, request: Request) -> Contribution:
        study, counts = self._study, self._class_counts(request)
        steps = PrivateSteps(self._runner, study, self._parts.training, counts, request)
        if request.quantity == "gradient":
            values = steps.gradient()
        elif study.strategy.name == "scaffold":
            scaffold = Scaffold(self.layout, self._folder, request)
            values = scaffold.finish(steps.train(scaffold))
        else:
            values = steps.train()
        if steps.zeroed:
            log.warning("Gradients that were not finite, and counted as zero: %d.", steps.zeroed)
        by_records = study.strategy.weighting == "records"
        weight = float(round(counts.sum())) if by_records else 1.0
        try:
            bounds_of(values, weight, (len(values),))
        except OutOfRange:
            # An error would let a server ask again, and learn a little from every fresh draw.
            log.warning("Training diverged in round %d, so this site sends zeros.", request.round)
            values.fill(0)
        return Contribution(values, weight)
