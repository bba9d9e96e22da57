"""Grad-CAM for any image model: convolutional, transformer or a site's own."""

import math
from typing import Any

import torch
from captum.attr import LayerGradCam
from torch import Tensor, nn
from torch.nn import functional

from fed_client.explain.attributions import margin
from fed_client.explain.stage_maps import stage_maps
from fed_common.arrays import Float32
from fed_common.errors import FedwardError
from fed_common.models.network import Network
from fed_common.study.training import Pooling

# Early stages are averaged down to this grid, or their edges would outshine every region.
_FINEST_GRID = 8
# Class and register tokens, which come before a transformer's patches.
_MOST_EXTRA_TOKENS = 16


class GradCam:
    def __init__(self, network: Network, shape: tuple[int, ...]) -> None:
        self._network = network
        pooling = getattr(network.backbone, "pooling", None)
        self._pooling = pooling if isinstance(pooling, Pooling) else None
        if self._pooling is None:
            self._layer = _last_map_layer(network, shape)

    def heat(self, image: Tensor, label: int) -> Float32:
        """The evidence for a class in one image of shape (channels, side, side), per pixel."""
        batch = image[None].float().requires_grad_()
        maps = (self._by_stage if self._pooling else self._at_last_layer)(batch, label)
        heat = sum(functional.interpolate(each, image.shape[1:], mode="bicubic") for each in maps)
        return torch.as_tensor(heat)[0, 0].detach().clamp(min=0).numpy()

    def _by_stage(self, batch: Tensor, label: int) -> list[Tensor]:
        assert self._pooling
        maps = []
        for shares in stage_maps(self._network, self._pooling, batch, label):
            side = shares.shape[-1]
            maps.append(functional.adaptive_avg_pool2d(shares * side**2, min(side, _FINEST_GRID)))
        return maps

    def _at_last_layer(self, batch: Tensor, label: int) -> list[Tensor]:
        """captum wants channels first, so the layer's map takes a detour through a probe."""
        probe = nn.Identity()

        def detour(_: nn.Module, __: Any, output: Tensor) -> Tensor:
            output = output.clone()
            grid = _as_grid(output)
            assert grid is not None
            grid.copy_(probe(grid.clone()))
            return output

        with self._layer.register_forward_hook(detour):
            cam = LayerGradCam(lambda images: margin(self._network(images), label), probe)
            return [cam.attribute(batch)]


def _last_map_layer(network: Network, shape: tuple[int, ...]) -> nn.Module:
    """The last layer that still gives a map, and whose map the score depends on.

    In a vision transformer that is the norm before the last attention: after it, only the class
    token counts.
    """
    outputs: list[tuple[nn.Module, Tensor]] = []

    def keep(layer: nn.Module, _: Any, output: Any) -> Tensor | None:
        if not isinstance(output, Tensor) or not output.requires_grad or _as_grid(output) is None:
            return None
        outputs.append((layer, output))
        return output.clone()  # The next layer may work in place.

    layers = [layer for layer in network.backbone.modules() if not isinstance(layer, nn.Linear)]
    hooks = [layer.register_forward_hook(keep) for layer in layers]
    try:
        ramp = torch.linspace(0, 255, math.prod(shape)).reshape(1, *shape).requires_grad_()
        score = network.features(ramp)[0].relu().sum()
    finally:
        for hook in hooks:
            hook.remove()
    ran = [layer for layer, _ in outputs]
    for layer, output in reversed(outputs):
        (slope,) = torch.autograd.grad(score, output, retain_graph=True, allow_unused=True)
        grid = None if slope is None else _as_grid(slope)
        if grid is not None and grid.any() and ran.count(layer) == 1:
            return layer
    raise FedwardError(
        "No layer of this model gives a map of the image, so Grad-CAM has nothing to show.",
        "Use a larger data.size, or a model with convolutions or patches.",
    )


def _as_grid(output: Tensor) -> Tensor | None:
    """A view of one image's map as (1, channels, side, side), if the tensor is a map."""
    match output.shape:
        case (1, _, rows, columns) if rows == columns > 1:
            return output
        case (1, rows, columns, _) if rows == columns > 1:
            return output.permute(0, 3, 1, 2)
        case (1, tokens, _) if tokens >= 4:
            side = math.isqrt(tokens)
            if tokens - side**2 <= _MOST_EXTRA_TOKENS:
                return output[:, tokens - side**2 :].view(1, side, side, -1).permute(0, 3, 1, 2)
    return None
