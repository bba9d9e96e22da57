"""One record's pixels as a decoder hands them over, and the limits that every decoder keeps."""

from dataclasses import dataclass

from fed_common.arrays import UInt8
from fed_common.errors import FedwardError

MAX_PIXELS = 80_000_000
"""In one picture, slice or frame. The largest mammograms have about 30 million."""
MAX_VOXELS = 2**31
"""In one file or series, over all its time points. A whole-body CT has about 500 million."""

LEAVE_OUT = "list it under `exclude:` in data.yaml"
SHRINK = f"Save a smaller copy or cut it into tiles, or {LEAVE_OUT}."


@dataclass(frozen=True)
class Scan:
    views: UInt8
    """Views × channels × size × size."""
    traits: dict[str, str]
    """How it was stored, such as its size and format: what must not give the label away."""
    notes: tuple[str, ...] = ()
    """What a user should know about how it was read, as the end of a sentence about it."""


def refuse_oversized(width: int, height: int, planes: int = 1) -> None:
    """Called with a header's numbers, before memory is given to them."""
    if width * height > MAX_PIXELS:
        raise FedwardError(
            f"has {width:,} × {height:,} pixels, and the limit is {MAX_PIXELS:,}",
            SHRINK,
        )
    if width * height * planes > MAX_VOXELS:
        raise FedwardError(
            f"has {width * height * planes:,} voxels, and the limit is {MAX_VOXELS:,}",
            f"Crop it or keep fewer time points, or {LEAVE_OUT}.",
        )


def central(count: int, wanted: int) -> range:
    """The middle `wanted` of `count` frames, or all of them."""
    start = max(0, (count - wanted) // 2)
    return range(start, min(count, start + wanted))
