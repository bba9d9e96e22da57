"""Soft shapes and textures, from which the phantoms are drawn."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from fed_common.arrays import UInt8

Plane = NDArray[Any]
"""A number for each pixel, or three for colour."""


@dataclass(frozen=True)
class Phantom:
    pixels: UInt8
    """Rows × columns, and × 3 if it is in colour."""
    lesion: NDArray[np.bool_]


class Canvas:
    """Coordinates from -1 to 1 on which the subject lies a little shifted, turned and scaled."""

    def __init__(self, size: int, random: np.random.Generator) -> None:
        self.size = size
        self.random = random
        across = np.linspace(-1, 1, size, dtype=np.float32)
        x = across[None, :] - self.between(-0.07, 0.07)
        y = across[:, None] - self.between(-0.06, 0.06)
        turn = self.between(-0.15, 0.15)
        cos, sin = float(np.cos(turn)), float(np.sin(turn))
        self.x: Plane = (cos * x + sin * y) / self.between(0.86, 1.06)
        self.y: Plane = (cos * y - sin * x) / self.between(0.88, 1.04)

    def between(self, low: float, high: float) -> float:
        return float(self.random.uniform(low, high))

    def blank(self) -> Plane:
        return np.zeros((self.size, self.size), np.float32)

    def texture(self, cells: int) -> Plane:
        """Smooth noise with a deviation of about 1, and `cells` bumps along a side."""
        coarse = Image.fromarray(self.random.standard_normal((cells, cells), np.float32))
        return np.asarray(coarse.resize((self.size, self.size), Image.Resampling.BICUBIC))

    def distance(self, x: float, y: float, width: float, height: float | None = None) -> Plane:
        """0 at a point, and 1 on the ellipse with these half-axes around it."""
        squared = ((self.x - x) / width) ** 2 + ((self.y - y) / (height or width)) ** 2
        return np.asarray(np.sqrt(squared), np.float32)

    def finish(self, image: Plane, lesion: Plane, noise: float) -> Phantom:
        """Add what a scanner adds: uneven gain, and noise."""
        gain = self.between(0.85, 1.1) + 0.06 * self.texture(3)
        grain = noise * self.random.standard_normal(image.shape, np.float32)
        seen = np.abs(image * (gain[..., None] if image.ndim == 3 else gain) + grain)
        return Phantom((255 * seen.clip(0, 1)).astype(np.uint8), lesion > 0.5)


def inside(distance: Plane, softness: float = 0.04) -> Plane:
    """1 where the distance is below 1, fading to 0 around it."""
    return np.asarray((1 - distance) / softness + 0.5, np.float32).clip(0, 1)


def paint(image: Plane, where: Plane, shade: Plane | float | tuple[float, ...]) -> None:
    image += (where[..., None] if image.ndim == 3 else where) * (
        np.asarray(shade, np.float32) - image
    )
