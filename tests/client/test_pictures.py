import struct
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image

from support.scans import (
    blocking,
    head,
    inputs_of,
    made,
    save_dicom,
    save_picture,
    surveyed,
    warned,
)


@pytest.mark.parametrize("colour", [False, True])
def test_the_same_pixels_give_the_same_input_in_every_format(tmp_path, colour):
    data = tmp_path / "data"
    save_picture(data / "a.jpg", head(0, 150)[:, 7:])
    grey = Image.open(data / "a.jpg")
    for name in ("b.png", "c.tif", "d.BMP"):
        save_picture(data / name, grey)
    for mode in ("RGB", "RGBA", "LA", "P"):
        save_picture(data / f"{mode}.png", grey.convert(mode))
    save_picture(data / "png.jpg", grey, format="PNG")
    save_picture(data / "bare", grey, format="BMP")
    save_picture(data / "png.txt", grey, format="PNG")
    save_picture(data / "deep.png", np.asarray(grey) * np.uint16(257))
    save_picture(data / "deep.tiff", (np.asarray(grey) * np.uint16(257)).astype(">u2"))
    save_dicom(data / "dicom", np.asarray(grey))
    inputs = inputs_of(tmp_path, colour=colour)
    assert len(inputs) == 14
    assert inputs["a.jpg"].shape == (1, 3 if colour else 1, 64, 64)
    assert [name for name, views in inputs.items() if (views != inputs["a.jpg"]).any()] == []


def test_twelve_bits_in_sixteen_use_the_whole_range(tmp_path):
    save_picture(tmp_path / "data/narrow.png", head(0))
    save_picture(tmp_path / "data/deep.png", head(0) * np.uint16(16))
    save_picture(tmp_path / "data/float.tif", head(0) / np.float32(255))
    inputs = inputs_of(tmp_path)
    assert np.array_equal(inputs["deep.png"], inputs["narrow.png"])
    assert np.array_equal(inputs["float.tif"], inputs["narrow.png"])


@pytest.mark.parametrize(
    ("name", "side"), [("a.jpg", 80), ("a.jpg", 603), ("a.png", 80), ("a.tif", 80)]
)
@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_exif_rotation_is_applied(tmp_path, name, side, mode):
    stored = Image.fromarray(head(0, side)[:, : side * 3 // 4]).convert(mode)
    save_picture(tmp_path / name, stored)
    pixels = np.asarray(Image.open(tmp_path / name))
    upright = {
        2: pixels[:, ::-1],
        3: pixels[::-1, ::-1],
        6: np.rot90(pixels, -1),
        8: np.rot90(pixels),
    }
    exif = Image.Exif()
    for orientation, wanted in upright.items():
        exif[ExifTags.Base.Orientation] = orientation
        save_picture(tmp_path / f"data/{orientation}{name}", stored, exif=exif)
        save_picture(tmp_path / f"data/{orientation}.bmp", wanted)
    inputs = inputs_of(tmp_path)
    assert all(np.array_equal(inputs[f"{o}{name}"], inputs[f"{o}.bmp"]) for o in upright)


def test_a_large_colour_jpeg_is_within_two_levels_of_its_lossless_copy(tmp_path):
    save_picture(
        tmp_path / "data/a.jpg", Image.fromarray(head(0, 603)[:, :450]).convert("RGB"), quality=95
    )
    save_picture(tmp_path / "data/b.bmp", Image.open(tmp_path / "data/a.jpg"))
    inputs = inputs_of(tmp_path)
    assert np.abs(inputs["a.jpg"].astype(int) - inputs["b.bmp"]).max() <= 2


def test_what_is_transparent_is_black(tmp_path):
    save_picture(tmp_path / "data/a.png", Image.new("RGBA", (64, 64), (255, 255, 255, 0)))
    assert inputs_of(tmp_path)["a.png"].max() == 0
    assert warned(surveyed(tmp_path, labelled=False)) == {"a.png": "is blank"}


def test_a_tiff_stack_is_one_record_of_its_middle_pages(tmp_path):
    first, *pages = [Image.new("L", (64, 64), level) for level in range(10, 60, 10)]
    preview = Image.new("L", (8, 8))
    save_picture(tmp_path / "data/a.tif", first, save_all=True, append_images=[*pages, preview])
    assert inputs_of(tmp_path, slices=3)["a.tif"][:, 0, 0, 0].tolist() == [20, 30, 40]


def test_every_unreadable_file_is_named_at_once(tmp_path):
    data = tmp_path / "data/well"
    for name in ("good.png", "cut.jpg", "cut.png"):
        save_picture(data / name, head(0))
    for name in ("cut.jpg", "cut.png"):
        (data / name).write_bytes((data / name).read_bytes()[:1500])
    (data / "empty.jpg").touch()
    (data / "page.jpg").write_text("<html>404</html>")
    (data / "scans.zip").write_bytes(b"PK\x03\x04\0\0")
    (data / "notes.txt").write_text("from the archive")
    for name in (".DS_Store", "Thumbs.db", "._good.png"):
        (data / name).write_bytes(b"\0\1")
    found = surveyed(tmp_path)
    broken = ("cut.jpg", "cut.png", "empty.jpg", "page.jpg", "scans.zip")
    assert set(blocking(found)) == {f"well/{name}" for name in broken}
    assert "well/notes.txt" in warned(found)
    assert found.records.ids == ["well/good.png"]


@pytest.mark.parametrize("side", [10_000, 60_000])
def test_too_many_pixels_are_refused_from_the_header(tmp_path, side):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = chunk(b"IHDR" + struct.pack(">II5B", side, side, 8, 0, 0, 0, 0))
    made(tmp_path / "data/a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT"))
    assert "80,000,000" in blocking(surveyed(tmp_path, labelled=False))["a.png"]
