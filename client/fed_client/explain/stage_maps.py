"""Class activation maps for a classifier that pools several stages.

The score is linear in the pooled features, so each feature's part in it is known: its slope
times how far it lies from its training mean. That part is laid where the feature came from.
"""

import torch
from captum.attr import Saliency
from torch import Tensor
from torch.nn import functional

from fed_client.explain.attributions import margin
from fed_common.models.network import Network
from fed_common.models.stages import pool
from fed_common.study.training import Pooling


def stage_maps(network: Network, pooling: Pooling, image: Tensor, label: int) -> list[Tensor]:
    """A map of shape (1, 1, side, side) for each pooled statistic of each stage."""
    with torch.no_grad():
        stages = network.stages(image)
        features = pool(stages, pooling).requires_grad_()
    slopes = Saliency(lambda own: margin(network.classify(own), label)).attribute(
        features, abs=False
    )
    columns = torch.cat([features.detach(), network.feature_scaler.mean[None], slopes])
    maps = []
    for stage, *sides in zip(stages, pooling.mean, pooling.max, pooling.std, strict=False):
        for lay, side in zip((_of_mean, _of_max, _of_std), sides, strict=True):  # As `pool` does.
            if width := stage.shape[1] * side**2:
                own, columns = columns[:, :width], columns[:, width:]
                value, usual, slope = own.reshape(3, 1, -1, side, side)
                maps.append(lay(stage, value, usual, slope).sum(dim=1, keepdim=True))
    return maps


def _of_mean(stage: Tensor, value: Tensor, usual: Tensor, slope: Tensor) -> Tensor:
    return _evenly(slope, stage) * stage - _evenly(slope * usual, stage)


def _of_max(stage: Tensor, value: Tensor, usual: Tensor, slope: Tensor) -> Tensor:
    _, places = functional.adaptive_max_pool2d(stage, slope.shape[-1], return_indices=True)
    shares, parts = torch.zeros_like(stage).flatten(2), slope * (value - usual)
    return shares.scatter_add(2, places.flatten(2), parts.flatten(2)).reshape(stage.shape)


def _of_std(stage: Tensor, value: Tensor, usual: Tensor, slope: Tensor) -> Tensor:
    """A deviation is the mean of (x − centre)² / deviation, here multiplied out cell by cell."""
    centre, weight = functional.adaptive_avg_pool2d(stage, slope.shape[-1]), slope / value
    squares = _evenly(weight, stage) * stage**2 - 2 * _evenly(weight * centre, stage) * stage
    return squares + _evenly(weight * centre**2 - slope * usual, stage)


def _evenly(cells: Tensor, stage: Tensor) -> Tensor:
    """Each cell's number, shared among its pixels: the transpose of average pooling."""
    pixels = torch.zeros(stage.shape, requires_grad=True)
    averaged = functional.adaptive_avg_pool2d(pixels, cells.shape[-1])
    return torch.autograd.grad(averaged, pixels, cells)[0]
