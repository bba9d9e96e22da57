"""NIfTI-1 and NIfTI-2 volumes, compressed or not."""

import gzip
import io
import math
from pathlib import Path
from typing import IO, Any

import nibabel
import numpy as np
from numpy.typing import NDArray

from fed_client.data.images.scan import Scan, refuse_oversized
from fed_client.data.images.view import stretch
from fed_client.data.images.volume import Slab, Volume, axial_views
from fed_common.study.data import Images


def read_nifti(path: Path, spec: Images) -> Scan:
    with path.open("rb") as file:
        return _read(file, spec)


def read_gzipped_nifti(path: Path, spec: Images) -> Scan:
    with gzip.open(path) as file:
        return _read(file, spec)


def _read(file: IO[bytes] | gzip.GzipFile, spec: Images) -> Scan:
    second = nibabel.Nifti2Header.may_contain_header(file.read(nibabel.Nifti2Header.sizeof_hdr))
    file.seek(0)
    kind: Any = nibabel.Nifti2Image if second else nibabel.Nifti1Image
    image = kind.from_file_map(kind.make_file_map({"image": file}), mmap=False)
    stored = image.dataobj
    shape = (*stored.shape, 1, 1)[:3]
    voxels = math.prod(stored.shape)
    if min(stored.shape) < 1:
        raise ValueError("it holds no voxels")
    refuse_oversized(shape[0], shape[1], voxels // (shape[0] * shape[1]))
    if stored.dtype.kind not in "iuf":
        raise ValueError("its voxels are colours or complex numbers, not intensities")

    def read(part: Slab) -> NDArray[Any]:
        first_time_point = (*part, *[0] * len(stored.shape))[: len(stored.shape)]
        values = np.asarray(stored[first_time_point])
        return values.reshape((*values.shape, 1, 1)[:3])

    axes = image.affine[:3, :3]
    # The low three bits give the unit of length: 1 is metres and 3 is micrometres.
    unit = {1: 1000, 3: 0.001}.get(int(image.header["xyzt_units"]) & 7, 1)
    steps = np.linalg.norm(axes, axis=0) * unit
    positions = tuple(np.arange(count) * step for count, step in zip(shape, steps, strict=True))
    views, notes = axial_views(Volume(axes, positions, read, stretch), spec)
    # Reaching the end also makes gzip compare its checksum.
    if file.seek(0, io.SEEK_END) < stored.offset + voxels * stored.dtype.itemsize:
        raise ValueError("it is cut short")

    if voxels > math.prod(shape):
        notes += ("holds several volumes, of which the first stands for it",)
    if not image.header["sform_code"] and not image.header["qform_code"]:
        notes += ("does not say how it is oriented, so it is taken to be stored axially",)
    traits = {"image size": f"{shape[0]} × {shape[1]}", "file format": "NIfTI"}
    return Scan(views, traits, notes)
