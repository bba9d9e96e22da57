"""Image-quality skew: each site's scanner is a little worse than the one before."""

from dataclasses import dataclass, replace

import numpy as np
from PIL import Image, ImageFilter

from fed_client.data.records import Records, Rows
from fed_common.arrays import Float64, Int64, UInt8

# The worst scanner. Blur is a share of the image's side, and noise is in grey levels.
_BLUR = 0.008
_CONTRAST_LOST = 0.4
_NOISE = 12


def degraded(records: Records, severity: Float64, seed: int) -> Records:
    """The records with blur, less contrast and noise, each by its severity from 0 to 1."""
    rows, owners = records.views()
    by_row = np.zeros(rows.max() + 1)
    by_row[rows] = severity[owners]
    return replace(records, inputs=_Degraded(records.inputs, by_row, seed))


@dataclass(frozen=True)
class _Degraded:
    inputs: Rows
    severity: Float64
    seed: int

    def __getitem__(self, rows: Int64, /) -> UInt8:
        images = np.array(self.inputs[rows])
        for image, row in zip(images, rows, strict=True):
            if severity := self.severity[row]:
                image[:] = _degrade(image, severity, np.random.default_rng([self.seed, row]))
        return images


def _degrade(image: UInt8, severity: float, random: np.random.Generator) -> UInt8:
    blur = ImageFilter.GaussianBlur(float(severity * _BLUR * image.shape[-1]))
    pixels = np.array([Image.fromarray(plane).filter(blur) for plane in image], np.float32)
    pixels += severity * _CONTRAST_LOST * (pixels.mean() - pixels)
    pixels += severity * _NOISE * random.standard_normal(pixels.shape, np.float32)
    return pixels.round().clip(0, 255).astype(np.uint8)
