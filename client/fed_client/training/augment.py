"""Random flips, rotations, zooms and shifts, for a whole batch of images in one resampling."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from fed_common.study.training import Augment


def augment(images: Tensor, settings: Augment) -> Tensor:
    """Each image changed by its own draw from torch's generator. Corners fill with black."""
    if settings == Augment():
        return images
    side, turn, zoom, across, down = torch.rand(5, len(images)).to(images.device) * 2 - 1
    mirror = torch.where((side < 0) & settings.flip, -1.0, 1.0)
    if not (settings.rotation or settings.zoom or settings.shift):
        return torch.where(mirror[:, None, None, None] < 0, images.flip(3), images)
    angle, scale = turn * math.radians(settings.rotation), 1 + zoom * settings.zoom
    cos, sin = angle.cos() / scale, angle.sin() / scale
    reach = 2 * settings.shift  # The grid runs from -1 to 1.
    matrices = torch.stack([cos * mirror, -sin, across * reach, sin * mirror, cos, down * reach], 1)
    grid = functional.affine_grid(matrices.view(-1, 2, 3), list(images.shape), align_corners=False)
    return functional.grid_sample(images.float(), grid, align_corners=False)
