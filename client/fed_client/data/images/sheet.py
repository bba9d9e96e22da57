"""A contact sheet: a sample of a site's images, exactly as the model will see them."""

from collections.abc import Sequence
from itertools import chain, zip_longest
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from fed_client.data.records import Records
from fed_common.files import replacing

_COLUMNS = 8
_TILES = 48
_CAPTION = 30
_GAP = 4
_NARROWEST = 160


def write_sheet(records: Records, classes: Sequence[str], path: Path) -> None:
    """Every class has an equal share of the tiles. A volume shows its middle slice."""
    chosen = _sample(records)
    views = records.inputs[records.middle_views()[chosen]]
    side = views.shape[-1] * -(-_NARROWEST // views.shape[-1])
    width, height = side + _GAP, side + _CAPTION + _GAP
    columns = min(_COLUMNS, len(chosen))
    sheet = Image.new("RGB", (columns * width, -(-len(chosen) // columns) * height), "white")
    for place, (record, view) in enumerate(zip(chosen, views, strict=True)):
        tile = Image.new("RGB", (side, side + _CAPTION), "white")
        image = Image.fromarray(view[0] if len(view) == 1 else view.transpose(1, 2, 0))
        tile.paste(image.resize((side, side), Image.Resampling.NEAREST))
        label, slices = records.labels[record], records.view_counts[record]
        facts = [classes[label]] if label >= 0 else []
        facts += [f"{slices} slices"] if slices > 1 else []
        name = " ".join(records.ids[record].split())[-(side // 7) :]
        ImageDraw.Draw(tile).text(
            (1, side + 1), f"{', '.join(facts)}\n{name}", "black", font_size=11
        )
        sheet.paste(tile, (place % columns * width, place // columns * height))
    with replacing(path) as file:
        sheet.save(file, "PNG", compress_level=1)


def _sample(records: Records) -> list[int]:
    shuffled = np.random.default_rng(0).permutation(len(records))
    labels = records.labels[shuffled]
    by_class = [shuffled[labels == label][:_TILES].tolist() for label in np.unique(labels)]
    in_turn = [record for record in chain(*zip_longest(*by_class)) if record is not None]
    return sorted(in_turn[:_TILES], key=lambda record: (records.labels[record], record))
