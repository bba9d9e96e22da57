"""From pixel values to a view. Every format ends here, so the same pixels give the same input."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from fed_common.arrays import UInt8
from fed_common.study.data import Images


def to_bytes(values: NDArray[Any]) -> UInt8:
    """Pixels of any depth as 0 to 255. Deep ones rarely fill their type, so they are stretched."""
    if values.dtype == np.uint8:
        return values
    if values.dtype.kind in "iu" and values.dtype.itemsize > 1:
        narrow = values.astype(np.uint8)
        # Editors widen 8 bits to 16 by repeating the byte, which can be undone exactly.
        if np.array_equal(narrow * np.uint16(257), values):
            return narrow
    return stretch(values)


def stretch(values: NDArray[Any]) -> UInt8:
    """The lowest value becomes 0 and the highest 255."""
    known = values[np.isfinite(values)] if values.dtype.kind == "f" else values
    if known.size == 0 or known.min() == known.max():
        return np.zeros(values.shape, np.uint8)
    low, high = float(known.min()), float(known.max())
    return from_fractions((values.astype(np.float32) - low) / (high - low))


def from_fractions(fractions: NDArray[Any]) -> UInt8:
    """0 is black and 1 is white. NaN, which marks what lies outside a scan, is black."""
    levels: NDArray[Any] = np.rint(np.clip(np.nan_to_num(fractions), 0, 1) * 255)
    return levels.astype(np.uint8)


def halvings(width: int, height: int, spec: Images) -> int:
    """The power of two by which a picture can shrink and still cover a view."""
    return 1 << max(0, (min(width, height) // spec.size).bit_length() - 1)


def square_view(
    image: Image.Image, spec: Images, stored_size: tuple[int, int] | None = None
) -> UInt8:
    """The whole picture, stretched to the study's square.

    `stored_size` is the size in the file, where the decoder has already shrunk the picture.
    """
    width, height = stored_size or image.size
    factor = halvings(width, height, spec)
    if not spec.colour and image.mode != "L":
        image = image.convert("L")
    if (remaining := factor // round(width / image.width)) > 1:
        image = image.reduce(remaining)
    box = (0, 0, width / factor, height / factor)
    return _channels(image.resize((spec.size, spec.size), Image.Resampling.BILINEAR, box), spec)


def true_to_scale_view(image: Image.Image, spec: Images, width: float, height: float) -> UInt8:
    """A plane of `width` × `height` millimetres, centred on black with its proportions kept."""
    scale = spec.size / max(width, height)
    across, down = max(1, round(width * scale)), max(1, round(height * scale))
    if across == down:
        return square_view(image, spec)
    canvas = Image.new(image.mode, (spec.size, spec.size))
    resized = image.resize((across, down), Image.Resampling.BILINEAR)
    canvas.paste(resized, ((spec.size - across) // 2, (spec.size - down) // 2))
    return square_view(canvas, spec)


def _channels(image: Image.Image, spec: Images) -> UInt8:
    if spec.colour:
        return np.asarray(image.convert("RGB")).transpose(2, 0, 1)
    return np.asarray(image)[None]
