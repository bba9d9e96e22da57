"""Cutting any backbone into four stages, for freezing and for pooling."""

import math
from collections.abc import Sequence
from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from fed_common.study.training import STAGES, Pooling

Item = TypeVar("Item")


def stage_ends(layers: Sequence[Item]) -> list[Item]:
    """The layer with which each stage ends. Of five, the first is a stem; others are quartered."""
    if len(layers) == STAGES + 1:
        return list(layers[1:])
    return [layers[math.ceil(len(layers) * (stage + 1) / STAGES) - 1] for stage in range(STAGES)]


def stage_of_modules(backbone: nn.Module) -> dict[str, int]:
    """Each module's stage, from 1. Modules are taken to be declared in the order they run."""
    modules = dict(backbone.named_modules())
    weighted = [name for name, module in modules.items() if list(module.parameters(recurse=False))]
    ends = getattr(backbone, "stage_ends", None) or stage_ends(weighted or [""])
    lasts = [
        max(place for place, name in enumerate(modules) if f"{name}.".startswith(f"{end}."))
        for end in ends[:-1]
        if end in modules
    ]
    return {name: 1 + sum(last < place for last in lasts) for place, name in enumerate(modules)}


def pool(maps: Sequence[Tensor], pooling: Pooling) -> Tensor:
    """One vector per image, from each stage's (images, channels, height, width) output.

    `maps` may end at the last stage that is pooled.
    """
    pooled = []
    for stage, mean, largest, std in zip(
        maps, pooling.mean, pooling.max, pooling.std, strict=False
    ):
        values = stage.float() if mean or std else stage
        if mean:
            pooled.append(functional.adaptive_avg_pool2d(values, mean))
        if largest:
            pooled.append(functional.adaptive_max_pool2d(values, largest).float())
        if std:
            square = functional.adaptive_avg_pool2d(values * values, std)
            variance = square - functional.adaptive_avg_pool2d(values, std) ** 2
            pooled.append((variance.clamp(min=0) + 1e-6).sqrt())  # The root's slope stays finite.
    return torch.cat([part.flatten(1) for part in pooled], dim=1)
