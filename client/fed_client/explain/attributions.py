"""Integrated gradients, for tables, events and connectomes."""

import torch
from captum.attr import IntegratedGradients
from torch import Tensor

from fed_common.arrays import Float32
from fed_common.models.network import Network

_STEPS = 32


def margin(logits: Tensor, label: int) -> Tensor:
    """The log-odds of one class against all the others: what every explanation explains."""
    others = [place for place in range(logits.shape[1]) if place != label]
    return logits[:, label] - logits[:, others].logsumexp(dim=1)


def attribute(network: Network, views: Tensor, label: int) -> Float32:
    """Each input's share of the margin, against a record with the training mean in its place.

    What is missing stays missing all along the path, so it gets no share, and a value that is
    carried forward is credited to the step in which it was measured.
    """
    missing = views.isnan()
    average = network.scaler.mean.expand_as(views)

    def score(values: Tensor, missing: Tensor) -> Tensor:
        return margin(network(values.masked_fill(missing, torch.nan)), label)

    shares: Tensor = IntegratedGradients(score).attribute(
        torch.where(missing, average, views),
        average,
        additional_forward_args=missing,
        n_steps=_STEPS,
    )
    return shares.detach().float().mean(dim=0).numpy()
