"""JPEG, PNG, TIFF, BMP and the like, known by their content and not by their extension."""

from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from fed_client.data.images.scan import Scan, central, refuse_oversized
from fed_client.data.images.view import halvings, square_view, to_bytes
from fed_common.arrays import UInt8
from fed_common.study.data import Images

# Only these: some of Pillow's other plug-ins start outside programs.
_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "GIF", "WEBP", "JPEG2000")
# A JPEG decoder can shrink as it goes, at the price of a grey level here and there. That pays
# only for large colour photographs, so all else gives exactly what a lossless copy gives.
_LEAST_DRAFT = 4


def read_picture(path: Path, spec: Images) -> Scan:
    # Given a path, Pillow maps a plain TIFF into memory, and garbles it if it lies sideways.
    with path.open("rb") as file, Image.open(file, formats=_FORMATS) as image:
        traits = {
            "image size": f"{image.width} × {image.height}",
            "file format": str(image.format),
            "colour mode": image.mode,
        }
        refuse_oversized(*image.size)
        pages = _pages(image)
        chosen = central(len(pages), spec.slices)
        if len(pages) == 1:
            return Scan(_view(image, spec)[None], traits)
        views = _stack(image, [pages[i] for i in chosen], spec)
    note = f"has several pages, of which up to {spec.slices} in the middle stand for it"
    return Scan(views, traits, (note,))


def _pages(image: Image.Image) -> list[int]:
    """The pages of a TIFF stack. Those of another size are previews."""
    if image.format != "TIFF":
        return [0]
    size, pages = image.size, []
    for page in range(getattr(image, "n_frames", 1)):
        image.seek(page)
        if image.size == size:
            pages.append(page)
    image.seek(0)
    refuse_oversized(*size, len(pages))
    return pages


def _stack(image: Image.Image, pages: list[int], spec: Images) -> UInt8:
    planes = []
    for page in pages:
        image.seek(page)
        planes.append(np.asarray(image if _is_deep(image) else _opaque(image)))
    return np.stack([square_view(Image.fromarray(p), spec) for p in to_bytes(np.stack(planes))])


def _view(image: Image.Image, spec: Images) -> UInt8:
    stored_size = None
    factor = halvings(*image.size, spec)
    # Shrinking leaves a part of a pixel at the far edges, which turning would move.
    if (
        image.format == "JPEG"
        and image.mode == "RGB"
        and factor >= _LEAST_DRAFT
        and _upright(image)
    ):
        stored_size = image.size
        image.draft(None, (image.width // factor, image.height // factor))
    ImageOps.exif_transpose(image, in_place=True)
    if _is_deep(image):
        return square_view(Image.fromarray(to_bytes(np.asarray(image))), spec)
    return square_view(_opaque(image), spec, stored_size)


def _upright(image: Image.Image) -> bool:
    return image.getexif().get(ExifTags.Base.Orientation) in (None, 1)


def _is_deep(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


def _opaque(image: Image.Image) -> Image.Image:
    """As grey or RGB. What is transparent is black, as the background of a scan is."""
    if image.has_transparency_data:
        black = Image.new("RGBA", image.size, "black")
        image = Image.alpha_composite(black, image.convert("RGBA"))
    return image if image.mode in ("L", "RGB") else image.convert("RGB")
