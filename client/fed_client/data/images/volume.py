"""The central axial slices of a volume, whatever its stored orientation and voxel size."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from nibabel.orientations import io_orientation
from numpy.typing import NDArray
from PIL import Image

from fed_client.data.images.view import true_to_scale_view
from fed_common.arrays import Float32, Float64, UInt8
from fed_common.study.data import Images

Slab = tuple[slice, ...]

_RIGHT, _ANTERIOR, _SUPERIOR = range(3)
_FEWEST_TO_RESLICE = 8


@dataclass(frozen=True)
class Volume:
    directions: Float64
    """Column i is where stored axis i points, toward the patient's right, front and top."""
    positions: tuple[Float64, ...]
    """For each stored axis, the rising place of every voxel along it, in millimetres."""
    read: Callable[[Slab], NDArray[Any]]
    """The values in a part of the volume. Only the part that is shown is ever read."""
    display: Callable[[Float32], UInt8]


def axial_views(volume: Volume, spec: Images) -> tuple[UInt8, tuple[str, ...]]:
    """Views from the feet up, as radiologists read them (front on top, right on the left)."""
    orientation = io_orientation(np.pad(volume.directions, (0, 1)))
    if np.isnan(orientation).any():
        raise ValueError("its axes do not span a volume")
    points, signs = orientation.T.astype(int)
    stored_axis = np.argsort(points)
    through, down, across = (int(stored_axis[p]) for p in (_SUPERIOR, _ANTERIOR, _RIGHT))
    notes: tuple[str, ...] = ()
    counts = [len(places) for places in volume.positions]
    fewest, middle, _ = sorted(counts)
    if fewest < min(_FEWEST_TO_RESLICE, middle / 4) and counts[through] != fewest:
        thin = counts.index(fewest)
        through, down, across = thin, through, across if down == thin else down
        notes = ("has too few slices to cut axial ones from, so it is shown as it was acquired",)

    places = _slice_places(volume.positions[through], spec)
    start, stop = int(places[0]), int(np.ceil(places[-1])) + 1
    part = tuple(slice(start, stop) if axis == through else slice(None) for axis in range(3))
    slab = np.asarray(volume.read(part), np.float32).transpose(through, down, across)
    planes = np.stack([_plane_at(slab, place - start) for place in places])
    planes = planes[:: signs[through], :: -signs[down], :: -signs[across]]
    width, height = (_extent(volume.positions[axis]) for axis in (across, down))
    shown = (Image.fromarray(plane) for plane in volume.display(planes))
    return np.stack([true_to_scale_view(plane, spec, width, height) for plane in shown]), notes


def _slice_places(positions: Float64, spec: Images) -> Float64:
    """Fractional slice numbers, a fixed distance apart so that they cover the same anatomy."""
    count = min(spec.slices, len(positions))
    reach = min(spec.slice_spacing * (count - 1), positions[-1] - positions[0]) / 2
    wanted = (positions[0] + positions[-1]) / 2 + np.linspace(-reach, reach, count)
    places: Float64 = np.interp(wanted, positions, np.arange(len(positions)))
    return places.round(3)  # So that a place on a slice is not a blend with its neighbour.


def _plane_at(slab: Float32, place: float) -> Float32:
    below, share = int(place), np.float32(place % 1)
    plane: Float32 = slab[below]
    return plane if share == 0 else plane * (1 - share) + slab[below + 1] * share


def _extent(positions: Float64) -> float:
    count = len(positions)
    return float(positions[-1] - positions[0]) * count / (count - 1) if count > 1 else 1.0
