"""The first step of every network: from records as they are stored to numbers near zero."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


class Scaler(nn.Module):
    """Standardises the last axis, by statistics that are set before round 1."""

    mean: Tensor
    std: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("std", torch.ones(width))

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.mean) / self.std


class Pixels(nn.Module):
    """Grey or colour images in 0 to 255, as the three channels that a backbone was trained on."""

    mean: Tensor
    std: Tensor

    def __init__(self, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(mean, dtype=torch.float32))
        self.register_buffer("std", torch.tensor(std, dtype=torch.float32))

    def forward(self, images: Tensor) -> Tensor:
        gain, offset = 1 / (255 * self.std), -self.mean / self.std
        scaled = torch.addcmul(offset[:, None, None], images.float(), gain[:, None, None])
        return scaled.contiguous(memory_format=torch.channels_last)


def fill_rows(scaled: Tensor, masks: bool) -> Tensor:
    """Rows with each missing value at the mean, then 1 for each that was missing."""
    missing = scaled.isnan()
    values = scaled.masked_fill(missing, 0)
    return torch.cat([values, missing], dim=1) if masks else values


def fill_sequences(scaled: Tensor, masks: bool) -> Tensor:
    """Steps with each value carried forward, then 1 for each that was measured in the step.

    A value is at the mean until it is first measured. One last channel is 1 up to the last step
    that holds a value, and 0 in the padding after it. Every sequence has at least one step.
    """
    measured = ~scaled.isnan()
    steps = torch.arange(scaled.shape[1], device=scaled.device)[:, None]
    latest = (measured * steps).cummax(dim=1).values
    values = scaled.masked_fill(~measured, 0).gather(1, latest)
    within = steps <= latest[:, -1:].amax(dim=2, keepdim=True)
    return torch.cat([values, measured, within] if masks else [values, within], dim=2)
