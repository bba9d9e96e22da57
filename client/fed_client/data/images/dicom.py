"""DICOM images: one frame, the frames of one file, or a series of files."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from numpy.typing import NDArray
from PIL import Image
from pydicom import Dataset
from pydicom.pixels.utils import pixel_array

from fed_client.data.images.dicom_codecs import plugin_for
from fed_client.data.images.dicom_display import colours, grey_levels, is_grey, measured, settings
from fed_client.data.images.dicom_series import Plane, frame_count, plane_of, read_dataset, stacked
from fed_client.data.images.scan import Scan, central, refuse_oversized
from fed_client.data.images.view import square_view
from fed_client.data.images.volume import Slab, Volume, axial_views
from fed_common.arrays import Float32, Float64, UInt8
from fed_common.study.data import Images

_LEFT_BACK_TO_RIGHT_FRONT = np.array([-1, -1, 1])
_UNEVEN = 1.5


@dataclass(frozen=True)
class _Frame:
    path: Path
    dataset: Dataset
    index: int

    def stored(self) -> NDArray[Any]:
        syntax = self.dataset.file_meta.TransferSyntaxUID
        source: Path | Dataset = self.path
        # From a path pydicom reads just one frame, but only of a standard file that it can seek in.
        if self.dataset.preamble is None or syntax.is_deflated or frame_count(self.dataset) == 1:
            source = pydicom.dcmread(self.path, force=True)
            source.file_meta.TransferSyntaxUID = syntax
        try:
            return pixel_array(source, index=self.index, decoding_plugin=plugin_for(syntax))
        except Exception as error:  # Of a series, the user must learn which file to replace.
            raise ValueError(f"in {self.path.name}: {error}") from error

    def measured(self) -> Float32:
        return measured(self.stored(), self.dataset, self.index)

    def display(self, values: Float32) -> UInt8:
        return grey_levels(values, self.dataset, self.index)


def read_dicom(paths: Sequence[Path], spec: Images) -> Scan:
    """One file, or the files that `dicom_series.volumes` put together, in its order."""
    datasets = [read_dataset(path) for path in paths]
    first = datasets[0]
    refuse_oversized(first.Columns, first.Rows, sum(map(frame_count, datasets)))
    if len(paths) == 1 and frame_count(first) > 1:
        _Frame(paths[0], first, frame_count(first) - 1).stored()  # A file cut short fails here.
    frames = [
        _Frame(path, dataset, index)
        for path, dataset in zip(paths, datasets, strict=True)
        for index in range(frame_count(dataset))
    ]
    planes = [plane for frame in frames if (plane := plane_of(frame.dataset, frame.index))]
    is_stack = len(planes) == len(frames) and all(map(planes[0].is_parallel_to, planes))
    order, depths = stacked(planes) if is_stack and is_grey(first) else ([], np.empty(0))
    if len(order) > 1:
        views, notes = axial_views(_volume([frames[i] for i in order], planes[0], depths), spec)
        if len(order) < len(frames):
            notes += ("has several images at one position, of which the first stands for them",)
        if np.diff(depths).max() > _UNEVEN * np.median(np.diff(depths)):
            notes += ("has uneven gaps between its slices, so some may be missing",)
    else:
        chosen = [frames[i] for i in central(len(frames), spec.slices)]
        views = np.stack([square_view(Image.fromarray(frame), spec) for frame in _shown(chosen)])
        notes = ()
    traits = {
        "image size": f"{first.Columns} × {first.Rows}",
        "file format": "DICOM",
        "modality": str(first.get("Modality") or ""),
        "scanner": f"{first.get('Manufacturer') or ''} {first.get('ManufacturerModelName') or ''}",
        "view position": str(first.get("ViewPosition") or ""),
    }
    return Scan(views, {name: text.strip() for name, text in traits.items() if text.strip()}, notes)


def _shown(frames: list[_Frame]) -> UInt8:
    middle = frames[len(frames) // 2]
    if is_grey(middle.dataset):
        return middle.display(np.stack([frame.measured() for frame in frames]))
    return np.stack([colours(frame.stored(), frame.dataset) for frame in frames])


def _volume(frames: list[_Frame], plane: Plane, depths: Float64) -> Volume:
    middle = frames[len(frames) // 2]
    measures = settings(middle.dataset, middle.index, "PixelMeasuresSequence")
    down, across = (float(step) or 1.0 for step in measures.get("PixelSpacing") or (1, 1))

    def read(part: Slab) -> Float32:
        # The copy lets go of the rest of each frame.
        return np.stack([frame.measured()[part[1:]].copy() for frame in frames[part[0]]])

    rows, columns = np.arange(middle.dataset.Rows), np.arange(middle.dataset.Columns)
    directions = (plane.axes() * _LEFT_BACK_TO_RIGHT_FRONT).T
    return Volume(directions, (depths, rows * down, columns * across), read, middle.display)
