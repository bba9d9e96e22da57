import imagecodecs
import numpy as np
import pytest
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset

from support.scans import (
    AXIAL,
    blocking,
    dicom,
    head,
    inputs_of,
    made,
    save_compressed_dicom,
    save_dicom,
    save_series,
    surveyed,
    warned,
)

DEEP = head(0, 64) * np.uint16(16)


def item(**attributes):
    dataset = Dataset()
    dataset.update(attributes)
    return [dataset]


def table(first, bits, entries):
    lut = item()
    lut[0].add_new("LUTDescriptor", "US", [len(entries), first, bits])
    lut[0].add_new("LUTData", "US", list(entries))
    return lut


def levels(tmp_path, stored, photometric="MONOCHROME2", **attributes):
    """What becomes of four stored values."""
    pixels = np.tile(np.repeat(np.array(stored, np.int16), 16), (64, 1))
    save_dicom(tmp_path / "data/a", pixels, photometric, **attributes)
    return inputs_of(tmp_path)["a"][0, 0, 0, ::16].tolist()


def test_the_usual_transfer_syntaxes_give_the_same_input(tmp_path):
    data = tmp_path / "data"
    save_dicom(data / "plain", DEEP)
    streams = {
        uid.JPEGLosslessSV1: imagecodecs.jpeg8_encode(DEEP, lossless=True, bitspersample=16),
        uid.JPEGLSLossless: imagecodecs.jpegls_encode(DEEP),
        uid.JPEG2000Lossless: imagecodecs.jpeg2k_encode(DEEP, codecformat="j2k", reversible=True),
        uid.HTJ2KLossless: imagecodecs.htj2k_encode(DEEP, reversible=True),
    }
    for syntax, stream in streams.items():
        save_compressed_dicom(data / syntax, DEEP, syntax, stream)
    run_length, deflated, bare = dicom(DEEP), dicom(DEEP), dicom(DEEP)
    run_length.compress(uid.RLELossless)
    run_length.save_as(data / "rle", enforce_file_format=True)
    deflated.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    deflated.save_as(data / "deflated", enforce_file_format=True)
    bare.file_meta = FileMetaDataset()
    bare.save_as(data / "no-preamble", implicit_vr=True)
    inputs = inputs_of(tmp_path)
    assert len(inputs) == 8
    assert all(np.array_equal(views[0, 0], head(0, 64)) for views in inputs.values())


def test_lossy_twelve_bit_jpeg_reads(tmp_path):
    stream = imagecodecs.jpeg8_encode(DEEP, level=98, bitspersample=12)
    window = {"WindowCenter": 2040, "WindowWidth": 4080, "BitsStored": 12, "HighBit": 11}
    save_compressed_dicom(tmp_path / "data/a", DEEP, uid.JPEGExtended12Bit, stream, **window)
    assert np.abs(inputs_of(tmp_path)["a"][0, 0].astype(int) - head(0, 64)).max() <= 2


def test_rescale_comes_before_the_first_window(tmp_path):
    rescale = {"RescaleSlope": 2, "RescaleIntercept": -1000}
    window = {"WindowCenter": [128, 0], "WindowWidth": [256, 9]}
    assert levels(tmp_path, [0, 510, 600, 2000], **rescale, **window) == [0, 20, 200, 255]


def test_monochrome1_is_inverted_after_the_window(tmp_path):
    window = {"WindowCenter": 128, "WindowWidth": 256}
    assert levels(tmp_path, [0, 20, 200, 900], "MONOCHROME1", **window) == [255, 235, 55, 0]


def test_a_sigmoid_window_follows_its_formula(tmp_path):
    stored = np.array([-100, 10, 60, 300])
    window = {"WindowCenter": 40, "WindowWidth": 200, "VOILUTFunction": "SIGMOID"}
    wanted = np.rint(255 / (1 + np.exp(-4 * (stored - 40) / 200)))
    assert levels(tmp_path, stored, **window) == wanted.tolist()


def test_modality_and_voi_tables_apply_in_turn_and_reach_past_entry_255(tmp_path):
    modality = table(10, 16, [900, 0, 400])
    voi = table(0, 8, [value // 4 for value in range(1000)])
    shown = levels(tmp_path, [0, 11, 12, 99], ModalityLUTSequence=modality, VOILUTSequence=voi)
    assert shown == [225, 0, 100, 100]


def test_padding_does_not_take_up_the_range(tmp_path):
    dataset = dicom(np.tile(np.repeat(np.int16([-2000, 0, 51, 255]), 16), (64, 1)))
    dataset.add_new("PixelPaddingValue", "SS", -2000)
    dataset.save_as(made(tmp_path / "data/a"), enforce_file_format=True)
    assert inputs_of(tmp_path)["a"][0, 0, 0, ::16].tolist() == [0, 0, 51, 255]


def test_colour_stays_colour(tmp_path):
    pixels = np.stack([head(seed, 64) for seed in range(3)], axis=-1)
    save_dicom(tmp_path / "data/a", pixels, "RGB")
    assert np.array_equal(inputs_of(tmp_path, colour=True)["a"][0], pixels.transpose(2, 0, 1))


def test_frames_are_ordered_by_position_where_they_have_one(tmp_path):
    depths = [4, 0, 3, 1, 2]
    frames = np.stack([np.full((64, 64), 10 * depth, np.uint8) for depth in depths])
    save_dicom(tmp_path / "data/cine", frames)
    save_dicom(
        tmp_path / "data/enhanced",
        frames,
        SharedFunctionalGroupsSequence=item(
            PlaneOrientationSequence=item(ImageOrientationPatient=AXIAL),
            PixelValueTransformationSequence=item(RescaleSlope=2, RescaleIntercept=0),
        ),
        PerFrameFunctionalGroupsSequence=[
            item(PlanePositionSequence=item(ImagePositionPatient=[0, 0, 3 * depth]))[0]
            for depth in depths
        ],
    )
    inputs = inputs_of(tmp_path, slices=3)
    assert inputs["cine"][:, 0, 0, 0].tolist() == [0, 30, 10]
    assert inputs["enhanced"][:, 0, 0, 0].tolist() == [20, 40, 60]


def test_one_folder_may_hold_several_series_and_single_images(tmp_path):
    data, origins = tmp_path / "data", [(0, 0, 3 * k) for k in range(4)]
    slices = [head(seed, 64) for seed in range(4)]
    save_series(data, slices, origins, series="1.1", prefix="a")
    save_series(data, slices * 2, origins * 2, series="1.2", prefix="b")
    for name in ("front", "side"):
        save_dicom(data / name, slices[0], SeriesInstanceUID="1.3")
    counts = {name: len(views) for name, views in inputs_of(tmp_path).items()}
    assert counts == {"aIM0": 4, "bIM0": 4, "front": 1, "side": 1}
    assert "several images at one position" in warned(surveyed(tmp_path, labelled=False))["bIM0"]


def test_a_missing_slice_warns_and_a_damaged_one_is_named(tmp_path):
    slices = [head(seed, 64) for seed in range(4)]
    save_series(tmp_path / "data/gap", slices, [(0, 0, z) for z in (0, 3, 6, 12)])
    save_series(tmp_path / "data/cut", slices, [(0, 0, z) for z in (0, 3, 6, 9)])
    (tmp_path / "data/cut/IM2").write_bytes((tmp_path / "data/cut/IM2").read_bytes()[:-99])
    found = surveyed(tmp_path, labelled=False)
    assert "some may be missing" in warned(found)["gap"]
    assert "in IM2" in blocking(found)["cut"]


@pytest.mark.parametrize(("patient", "groups"), [("P7", 1), ("Anonymous", 2)])
def test_the_header_names_the_patient_unless_it_is_a_placeholder(tmp_path, patient, groups):
    for seed in range(2):
        save_dicom(tmp_path / f"data/ill/{seed}", head(seed), PatientID=patient)
    assert len(set(surveyed(tmp_path).require_clean().groups)) == groups


def test_a_report_is_passed_over_aloud_and_a_cut_image_blocks(tmp_path):
    data = tmp_path / "data"
    report = item(SOPClassUID=uid.BasicTextSRStorage, SOPInstanceUID="1.2")[0]
    report.save_as(made(data / "report"), implicit_vr=True, enforce_file_format=True)
    save_dicom(data / "whole", DEEP)
    save_dicom(data / "frames", np.stack([DEEP] * 30))
    (data / "frames").write_bytes((data / "frames").read_bytes()[:-100])
    (data / "no-pixels").write_bytes((data / "whole").read_bytes()[:-100])
    (data / "no-header").write_bytes((data / "whole").read_bytes()[:400])
    stream = imagecodecs.jpeg8_encode(head(0, 64))[:-200]
    save_compressed_dicom(data / "jpeg", head(0, 64), uid.JPEGBaseline8Bit, stream)
    found = surveyed(tmp_path, labelled=False)
    assert set(blocking(found)) == {"frames", "no-pixels", "no-header", "jpeg"}
    assert set(warned(found)) == {"report"}
