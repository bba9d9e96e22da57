"""The quantities that a site computes in the same way with and without DP, before any noise."""

import math
from collections.abc import Callable

import numpy as np

from fed_client.data.records import Parts
from fed_client.training import head_start
from fed_client.training.head_start import Backbone
from fed_client.training.statistics import site_statistics
from fed_common.errors import FedwardError
from fed_common.study.exchange import Contribution, Request
from fed_common.study.schema import Study


def _distance(runner: Backbone, study: Study, parts: Parts, request: Request) -> Contribution:
    """‖w_k − w̄‖ over the learnt tensors, from the update that this site already gave."""
    update = request.earlier(request.round, "update")
    if update is None:
        raise FedwardError(
            f"This site has no update for round {request.round} to measure.",
            "Nothing to do: it takes part again in the next round.",
        )
    moving = runner.layout.moving(request.round)
    own, average = moving.views(update.values), moving.views(request.inputs["average"])
    names = [tensor.name for tensor in moving.tensors if tensor.role == "weight"]
    squares = sum(np.square(own[name] - average[name]).sum(dtype=np.float64) for name in names)
    return Contribution(np.array([math.sqrt(squares)]))


SUMS: dict[str, Callable[[Backbone, Study, Parts, Request], Contribution]] = {
    "statistics": lambda _, study, parts, request: site_statistics(study, parts, request.progress),
    "feature_means": head_start.feature_means,
    "feature_spreads": head_start.feature_spreads,
    "head_start": head_start.products,
    "head_choice": head_start.choice,
    "distance": _distance,
}
