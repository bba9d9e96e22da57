"""Made-up scans, and ways to save them as hospitals do."""

import nibabel
import numpy as np
from PIL import Image
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset
from pydicom.encaps import encapsulate

from fed_client.data.survey import survey
from fed_common.study.data import Images

AXIAL = [1, 0, 0, 0, 1, 0]


def spec(**keys):
    return Images.model_validate({"kind": "images", "classes": ["well", "ill"], "size": 64} | keys)


def surveyed(tmp_path, labelled=True, **keys):
    return survey(spec(**keys), tmp_path / "data", tmp_path / "cache", labelled=labelled)


def inputs_of(tmp_path, **keys):
    """Each record's views by its id."""
    records = surveyed(tmp_path, labelled=False, **keys).require_clean()
    rows, owners = records.views()
    return {name: records.inputs[rows[owners == i]] for i, name in enumerate(records.ids)}


def blocking(found):
    return {problem.where: problem.cause for problem in found.problems if problem.blocking}


def warned(found):
    return {problem.where: problem.cause for problem in found.problems if not problem.blocking}


def head(seed, side=128):
    """Every head has the same bright skull, and a texture of its own inside."""
    places = np.linspace(-1, 1, side, dtype=np.float32)
    radius = np.sqrt((places[:, None] / 0.9) ** 2 + (places / 0.75) ** 2)
    coarse = np.random.default_rng(seed).integers(40, 160, (24, 24), np.uint8)
    texture = np.asarray(Image.fromarray(coarse).resize((side, side), Image.Resampling.BICUBIC))
    return np.select([radius < 0.9, radius < 1], [texture, np.uint8(255)], np.uint8(0))


def made(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def save_picture(path, pixels, **options):
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
    image.save(made(path), **options)


def save_nifti(path, voxels, affine, kind=nibabel.Nifti1Image):
    nibabel.save(kind(voxels, np.asarray(affine, float)), made(path))


def dicom(pixels, photometric="MONOCHROME2", **attributes):
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.SOPClassUID = uid.MRImageStorage
    dataset.set_pixel_data(pixels, photometric, 8 * pixels.itemsize)
    dataset.update(attributes)
    return dataset


def save_dicom(path, pixels, photometric="MONOCHROME2", **attributes):
    dicom(pixels, photometric, **attributes).save_as(made(path), enforce_file_format=True)


def save_compressed_dicom(path, pixels, syntax, stream, **attributes):
    dataset = dicom(pixels, **attributes)
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.PixelData = encapsulate([stream])
    dataset["PixelData"].VR = "OB"
    dataset.save_as(made(path), enforce_file_format=True)


def save_series(folder, slices, origins, directions=AXIAL, series="1.2.3", prefix="", **attributes):
    """Neither the files' names nor their numbers follow their positions."""
    for name, index in enumerate(np.random.default_rng(0).permutation(len(slices))):
        save_dicom(
            folder / f"{prefix}IM{name}",
            np.ascontiguousarray(slices[index]),
            SeriesInstanceUID=series,
            InstanceNumber=name,
            ImageOrientationPatient=directions,
            ImagePositionPatient=[float(x) for x in origins[index]],
            **attributes,
        )
