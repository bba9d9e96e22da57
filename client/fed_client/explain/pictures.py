"""Explanations as PNG pictures. Red speaks for the predicted class, and blue against it."""

import io
import math
import warnings
from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

from fed_client.explain.reasons import Reason, by_feature
from fed_common.arrays import Float32, UInt8
from fed_common.report.svg import shortened
from fed_common.study.data import Connectome, Events

_FOR, _AGAINST = "#c0392b", "#2471a3"
_ROWS = 8
_SIDE = 256
_SLICES_IN_A_ROW = 5


def overlay(views: UInt8, heat: Float32) -> bytes:
    """An image beside its heat map. A volume's slices stand above theirs, on one scale."""
    plain = np.broadcast_to(views.transpose(0, 2, 3, 1), (*heat.shape, 3))
    strength = heat / (heat.max() or 1)
    opacity = 0.65 * strength[..., None] ** 1.5
    colour = colormaps["autumn"](strength, bytes=True)[..., :3]
    marked = (plain * (1 - opacity) + colour * opacity).astype(np.uint8)
    across = min(len(views), _SLICES_IN_A_ROW)
    grid = (2, 1) if len(views) == 1 else (across, 2 * math.ceil(len(views) / across))
    side = max(_SIDE, views.shape[-1])
    sheet = Image.new("RGB", (grid[0] * side, grid[1] * side))
    for place, pair in enumerate(zip(plain, marked, strict=True)):
        for half, pixels in enumerate(pair):
            x, y = (half, 0) if len(views) == 1 else (place % across, place // across * 2 + half)
            tile = Image.fromarray(np.ascontiguousarray(pixels)).resize((side, side))
            sheet.paste(tile, (x * side, y * side))
    file = io.BytesIO()
    sheet.save(file, "PNG")
    return file.getvalue()


def bars(reasons: Sequence[Reason], predicted: str) -> bytes:
    figure = Figure((4.8, 4.8))
    _draw_bars(figure.add_axes((0.06, 0.14, 0.88, 0.84)), reasons, _ROWS, predicted)
    return _png(figure)


def timeline(spec: Events, record: Float32, shares: Float32, predicted: str) -> bytes:
    """The features that matter most, step by step. A step with no measurement is grey."""
    summed = by_feature(spec, shares)
    chosen = np.argsort(-np.abs(summed).sum(axis=0))[: _ROWS + 2]
    shown = np.where(np.isnan(by_feature(spec, record)), np.nan, summed)[:, chosen].T
    figure = Figure((4.8, 4.8))
    axes = figure.add_axes((0.29, 0.13, 0.67, 0.77))
    _draw_grid(axes, shown, (0, spec.steps * spec.step, len(chosen) - 0.5, -0.5), 100)
    names = [shortened(list(spec.features)[place], 11) for place in chosen]
    axes.set_yticks(range(len(names)), names, parse_math=False)
    axes.set_xlabel(spec.time_unit, fontsize=14)
    figure.suptitle(
        f"Red: for {shortened(predicted, 16)}. Blue: against.", parse_math=False, size=14
    )
    return _png(figure)


def connections(
    spec: Connectome, shares: Float32, reasons: Sequence[Reason], predicted: str
) -> bytes:
    matrix = np.zeros((spec.regions, spec.regions), np.float32)
    matrix[np.triu_indices(spec.regions, 1)] = shares
    figure = Figure((4.8, 7))
    axes = figure.add_axes((0.17, 0.46, 0.74, 0.51))
    _draw_grid(axes, matrix + matrix.T, (0.5, spec.regions + 0.5, spec.regions + 0.5, 0.5), 99.5)
    axes.set_ylabel("region", fontsize=14)
    _draw_bars(figure.add_axes((0.06, 0.1, 0.88, 0.3)), reasons, 4, predicted)
    return _png(figure)


def _draw_bars(axes: Axes, reasons: Sequence[Reason], count: int, predicted: str) -> None:
    strongest = sorted(reasons, key=lambda reason: -abs(reason.share))[:count]
    reach = 1.05 * (abs(strongest[0].share) or 1)
    for row, reason in enumerate(strongest):
        axes.barh(row + 0.25, reason.share, 0.36, color=_FOR if reason.share > 0 else _AGAINST)
        label = f"{shortened(reason.name, 22)}: {shortened(reason.value, 14)}"
        axes.text(0, row - 0.18, label, ha="center", va="center", size=14, parse_math=False)
        axes.plot([0, 0], [row + 0.03, row + 0.47], color="#17242f", linewidth=1)
    axes.set(xlim=(-reach, reach), ylim=(len(strongest) - 0.4, -0.5), yticks=[])
    axes.spines[["left", "top", "right"]].set_visible(False)
    axes.locator_params("x", nbins=5)
    axes.tick_params(labelsize=13)
    axes.set_xlabel(f"← against   {shortened(predicted, 16)}   for →", size=14, parse_math=False)


def _draw_grid(
    axes: Axes, values: Float32, extent: tuple[float, float, float, float], percentile: float
) -> None:
    """Colours are at their fullest from the given percentile of the values' sizes on."""
    reach = float(np.percentile(np.abs(np.nan_to_num(values)), percentile)) or 1
    colours = colormaps["RdBu_r"].with_extremes(bad="#dfe3e6")
    axes.imshow(
        values, colours, vmin=-reach, vmax=reach, extent=extent, aspect="auto", interpolation="none"
    )
    axes.tick_params(labelsize=13)


def _png(figure: Figure) -> bytes:
    file = io.BytesIO()
    with warnings.catch_warnings():
        # A letter that the font lacks shows as a box, and attributions.csv has the name in full.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.savefig(file, format="png", dpi=100)
    return file.getvalue()
