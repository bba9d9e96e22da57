"""What a DICOM header says about where its frames lie, and which files make up one volume."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pydicom
from pydicom import Dataset, uid

from fed_client.data.images.dicom_display import is_grey, settings
from fed_client.data.images.scan import refuse_oversized
from fed_common.arrays import Float64

# What anonymisers write for everybody.
_NOBODY = {"", "0", "anon", "anonymous", "anonymized", "anonymised", "none", "removed", "unknown"}
_DOCUMENTS = ("SR Storage", "Presentation State", "Document", "Directory", "Waveform", "PDF", "RT ")
_SAME_PLACE_MM = 0.01
_SAME_DIRECTION = 0.01


@dataclass(frozen=True, slots=True)
class Plane:
    """Where one frame lies in the patient."""

    directions: tuple[float, ...]
    """Along a row, then down a column, toward the patient's left, back and top."""
    origin: tuple[float, ...]

    def axes(self) -> Float64:
        """Rows: through the frame, down it, and across it."""
        across, down = np.reshape(self.directions, (2, 3))
        return np.array([np.cross(across, down), down, across])

    def is_parallel_to(self, other: "Plane") -> bool:
        pairs = zip(self.directions, other.directions, strict=True)
        return all(abs(own - theirs) < _SAME_DIRECTION for own, theirs in pairs)


@dataclass(frozen=True, slots=True)
class Header:
    patient: str | None
    series: tuple[str, int, int] | None
    """Equal for files that could be stacked. None for a file that stands alone."""
    plane: Plane | None
    number: int


def read_dataset(path: Path) -> Dataset:
    """All but the pixels. Old archives have files with no preamble or transfer syntax."""
    dataset = pydicom.dcmread(path, force=True, stop_before_pixels=True)
    if "TransferSyntaxUID" not in dataset.file_meta:
        implicit, little = dataset.original_encoding
        explicit = uid.ExplicitVRLittleEndian if little else uid.ExplicitVRBigEndian
        dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if implicit else explicit
    return dataset


def frame_count(dataset: Dataset) -> int:
    return int(dataset.get("NumberOfFrames") or 1)


def read_header(path: Path) -> Header | None:
    """None for a report, an index or another DICOM object that is not meant to hold an image."""
    dataset = read_dataset(path)
    if not dataset.get("Rows") or not dataset.get("Columns"):
        kind = dataset.get("SOPClassUID") or dataset.file_meta.get("MediaStorageSOPClassUID")
        if kind and "Image" not in kind.name and any(word in kind.name for word in _DOCUMENTS):
            return None
        raise ValueError("its header ends before the image")
    refuse_oversized(dataset.Columns, dataset.Rows, frame_count(dataset))
    patient = str(dataset.get("PatientID") or "").strip()
    if patient.casefold() in _NOBODY:
        patient = str(dataset.get("StudyInstanceUID") or "")
    plane = plane_of(dataset, 0)
    series = None
    if plane and frame_count(dataset) == 1 and is_grey(dataset):
        series = (str(dataset.get("SeriesInstanceUID") or ""), dataset.Rows, dataset.Columns)
    number = int(dataset.get("InstanceNumber") or 0)
    return Header(patient or None, series if series and series[0] else None, plane, number)


def plane_of(dataset: Dataset, frame: int) -> Plane | None:
    directions = settings(dataset, frame, "PlaneOrientationSequence").get("ImageOrientationPatient")
    origin = settings(dataset, frame, "PlanePositionSequence").get("ImagePositionPatient")
    if np.size(directions) != 6 or np.size(origin) != 3:
        return None
    return Plane(tuple(map(float, directions)), tuple(map(float, origin)))


def stacked(planes: Sequence[Plane]) -> tuple[list[int], Float64]:
    """Parallel planes in order of position, with their depths. Of those at one place, the first."""
    depths = np.array([plane.origin for plane in planes]) @ planes[0].axes()[0]
    order = np.argsort(depths, kind="stable")
    starts = np.flatnonzero(np.diff(depths[order], prepend=-np.inf) > _SAME_PLACE_MM)
    firsts = np.minimum.reduceat(order, starts)
    return firsts.tolist(), depths[firsts]


def volumes(headers: Sequence[Header]) -> list[list[int]]:
    """Divide one folder's files into records: the slices of a volume, or a file alone."""
    records: list[list[int]] = []
    by_series: dict[tuple[str, int, int], list[dict[int, Plane]]] = {}
    for index, header in sorted(enumerate(headers), key=lambda entry: entry[1].number):
        if header.series is None or header.plane is None:
            records.append([index])
            continue
        stacks = by_series.setdefault(header.series, [])
        for stack in stacks:
            if header.plane.is_parallel_to(next(iter(stack.values()))):
                stack[index] = header.plane
                break
        else:
            stacks.append({index: header.plane})
    for stack in (stack for stacks in by_series.values() for stack in stacks):
        is_volume = len(stacked(list(stack.values()))[0]) > 1
        records += [list(stack)] if is_volume else [[index] for index in stack]
    return records
