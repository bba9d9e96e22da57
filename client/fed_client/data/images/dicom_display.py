"""From a DICOM frame's stored values to the grey levels that a viewer shows (PS3.3 C.11)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.multival import MultiValue
from pydicom.pixels.processing import apply_color_lut

from fed_client.data.images.view import from_fractions, stretch, to_bytes
from fed_common.arrays import Float32, UInt8


def settings(dataset: Dataset, frame: int, group: str) -> Dataset:
    """Where a frame's `group` of attributes is: an enhanced file nests it, any other does not."""
    own = (dataset.get("PerFrameFunctionalGroupsSequence") or [])[frame : frame + 1]
    for holder in (*own, *(dataset.get("SharedFunctionalGroupsSequence") or [])):
        if holder.get(group):
            found: Dataset = holder.get(group)[0]
            return found
    return dataset


def is_grey(dataset: Dataset) -> bool:
    return str(dataset.PhotometricInterpretation).startswith("MONOCHROME")


def colours(stored: NDArray[Any], dataset: Dataset) -> UInt8:
    """RGB for a frame that is not grey. pydicom has already converted YBR."""
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        stored = apply_color_lut(stored, dataset)[..., :3]
        # Some scanners put 8-bit colours in the low half of 16-bit entries.
        return (stored >> 8 if stored.max() > 255 else stored).astype(np.uint8)
    return to_bytes(stored)


def measured(stored: NDArray[Any], dataset: Dataset, frame: int) -> Float32:
    """Values in the modality's own unit, such as Hounsfield's; NaN where there is only padding."""
    if dataset.get("ModalityLUTSequence"):
        values = _look_up(stored, dataset.ModalityLUTSequence[0], dataset)[0]
    else:
        rescale = settings(dataset, frame, "PixelValueTransformationSequence")
        slope, intercept = (rescale.get(key) for key in ("RescaleSlope", "RescaleIntercept"))
        values = stored.astype(np.float32) * float(slope or 1) + float(intercept or 0)
    padding = dataset.get("PixelPaddingValue")
    # Padding of 0 is only the darkest value, and real pixels often have it too.
    if isinstance(padding, int) and padding != 0:
        values[stored == np.array(padding).astype(stored.dtype)] = np.nan
    return values


def grey_levels(values: Float32, dataset: Dataset, frame: int) -> UInt8:
    """Measured values through the file's own table or window, with bright meaning dense."""
    levels = _of_interest(values, dataset, frame)
    if dataset.PhotometricInterpretation == "MONOCHROME1":
        levels = np.where(np.isnan(values), 0, 255 - levels).astype(np.uint8)
    return levels


def _of_interest(values: Float32, dataset: Dataset, frame: int) -> UInt8:
    voi = settings(dataset, frame, "FrameVOILUTSequence")
    if voi.get("VOILUTSequence") and "LUTData" in voi.VOILUTSequence[0]:
        shown, white = _look_up(np.nan_to_num(values), voi.VOILUTSequence[0], dataset)
        return from_fractions(np.where(np.isnan(values), 0, shown / white))
    centre, width = (_first(voi.get(key)) for key in ("WindowCenter", "WindowWidth"))
    if centre is not None and width is not None and width > 0:
        function = voi.get("VOILUTFunction")
        if function == "SIGMOID":
            return from_fractions(0.5 + np.tanh(2 * (values - centre) / width) / 2)
        if function != "LINEAR_EXACT" and width > 1:
            centre, width = centre - 0.5, width - 1
        return from_fractions((values - centre) / width + 0.5)
    if dataset.BitsAllocated == 8 and not ((values < 0) | (values > 255)).any():
        return from_fractions(values / 255)
    return stretch(values)


def _first(value: Any) -> float | None:
    """Of several windows, the first is the one that a viewer opens with."""
    value = value[0] if isinstance(value, MultiValue) else value
    return None if value in (None, "") else float(value)


def _look_up(values: NDArray[Any], table: Dataset, dataset: Dataset) -> tuple[Float32, int]:
    """Values through a table, and its white.

    pydicom's own functions index with the table's type, which wraps past entry 255 of an 8-bit one.
    """
    count, first, bits = table.LUTDescriptor
    count = count % 65536 or 65536
    entries = table.LUTData
    if isinstance(entries, bytes):
        order = "<" if dataset.file_meta.TransferSyntaxUID.is_little_endian else ">"
        entries = np.frombuffer(entries, f"{order}u2" if len(entries) >= 2 * count else "u1")
    entries = np.asarray(entries, np.float32).reshape(-1)
    places = np.clip(np.rint(values.astype(np.float32) - first), 0, len(entries) - 1)
    # Files often declare 16 bits for a table that uses 12.
    white = 2 ** min(bits, max(8, int(entries.max()).bit_length())) - 1
    return entries[places.astype(np.int32)], white
