"""Charts with two axes of numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isfinite

import numpy as np

from fed_common.report import svg
from fed_common.report.blocks import Figure, Numbers

_WIDTH, _LEFT, _RIGHT, _TOP, _BOTTOM = 350, 50, 338, 16, 226
_MOST_POINTS = 400
_DASHES = ("none", "6 3", "2 2")

Point = tuple[float, float]


@dataclass(frozen=True)
class Series:
    name: str
    x: Sequence[float]
    y: Sequence[float | None]
    main: bool = False
    """Drawn heavy and dark, above the others."""
    bounds: Sequence[tuple[float, float]] = ()
    """An interval around each point."""


def line_chart(
    name: str,
    title: str,
    series: Sequence[Series],
    x_label: str,
    y_label: str,
    *,
    caption: str = "",
    unit_square: bool = False,
    guide: tuple[Point, Point] | None = None,
    marked_x: tuple[float, str] | None = None,
    marked_point: Point | None = None,
) -> Figure:
    """Lines over whole numbers such as rounds, or with `unit_square` over 0 to 1 on both axes."""
    rows = [
        (each.name, x, y, *(each.bounds[at] if each.bounds else ()))
        for each in series
        for at, (x, y) in enumerate(zip(each.x, each.y, strict=True))
        if y is not None and isfinite(y)
    ]
    extent = np.array([row[1:3] for row in rows] if rows and not unit_square else [[0, 0], [1, 1]])
    plot = _Plot(extent.min(axis=0), extent.max(axis=0), whole_x=not unit_square)
    plot.axes(x_label, y_label)
    if guide:
        plot.line(*plot.at(*guide[0]), *plot.at(*guide[1]), stroke="#9aa7b1", stroke_dasharray="4")
    if marked_x:
        x, _ = plot.at(marked_x[0], 0)
        plot.line(x, _TOP - 3, x, _BOTTOM, stroke=svg.ACCENT, stroke_dasharray="3")
        plot.text(min(x, _RIGHT - 12), 6, marked_x[1], fill=svg.ACCENT, font_size=11)
    entries = _styles(series)
    for each, (_, colour, dashes) in sorted(
        zip(series, entries, strict=True), key=lambda pair: pair[0].main
    ):
        plot.curve(each, colour, dashes, dots=bool(each.bounds) or not unit_square)
    if marked_point:
        x, y = plot.at(*marked_point)
        plot.add("circle", cx=x, cy=y, r=5, fill="#d55e00", stroke="#fff", stroke_width=1.5)
    height = plot.legend(10, _BOTTOM + 40, entries if len(series) > 1 else [])
    bounds = ["low", "high"] if any(each.bounds for each in series) else []
    numbers = Numbers(["series", x_label, y_label, *bounds], rows)
    return Figure(name, title, plot.finish(title, height), numbers, caption)


def _styles(series: Sequence[Series]) -> list[tuple[str, str, str]]:
    styles, others = [], 0
    for each in series:
        lap, colour = divmod(others, len(svg.PALETTE))
        if each.main:
            styles.append((each.name, svg.INK if len(series) > 1 else svg.ACCENT, "none"))
        else:
            styles.append((each.name, svg.PALETTE[colour], _DASHES[lap % len(_DASHES)]))
            others += 1
    return styles


class _Plot(svg.Drawing):
    def __init__(self, lowest: Sequence[float], highest: Sequence[float], whole_x: bool) -> None:
        super().__init__(_WIDTH)
        self._x = (lowest[0], highest[0])
        if lowest[0] == highest[0]:
            self._x = (lowest[0] - 1, lowest[0] + 1)
        self._x_ticks = [
            tick
            for tick in svg.ticks(*self._x, whole=whole_x)
            if lowest[0] - 1e-9 <= tick <= highest[0] + 1e-9
        ]
        self._y_ticks = svg.ticks(lowest[1], highest[1])

    def at(self, x: float, y: float) -> Point:
        across = np.interp(x, self._x, (_LEFT, _RIGHT))
        down = np.interp(y, (self._y_ticks[0], self._y_ticks[-1]), (_BOTTOM, _TOP))
        return float(across), float(down)

    def axes(self, x_label: str, y_label: str) -> None:
        for tick in self._y_ticks:
            _, y = self.at(0, tick)
            self.line(_LEFT, y, _RIGHT, y)
            self.text(_LEFT - 6, y, f"{tick:.4g}", "end", font_size=11)
        self.line(_LEFT, _BOTTOM, _RIGHT, _BOTTOM, stroke=svg.FAINT)
        for tick in self._x_ticks:
            x, _ = self.at(tick, 0)
            self.line(x, _BOTTOM, x, _BOTTOM + 4, stroke=svg.FAINT)
            self.text(x, _BOTTOM + 13, f"{tick:g}", font_size=11)
        self.text((_LEFT + _RIGHT) / 2, _BOTTOM + 30, x_label)
        self.upright_text(7, (_TOP + _BOTTOM) / 2, y_label)

    def curve(self, series: Series, colour: str, dashes: str, dots: bool) -> None:
        known = [(x, y) for x, y in zip(series.x, series.y, strict=True) if y is not None]
        known = [point for point in known if isfinite(point[1])]
        # More points than pixels add only bytes. The CSV keeps them all.
        chosen = np.linspace(0, len(known) - 1, min(len(known), _MOST_POINTS)).round()
        points = [self.at(*known[int(at)]) for at in chosen]
        for x, (low, high) in zip(series.x, series.bounds, strict=False):
            self.line(*self.at(x, low), *self.at(x, high), stroke=colour, opacity=0.5)
        self.add(
            "polyline",
            points=" ".join(f"{x:.1f},{y:.1f}" for x, y in points),
            fill="none",
            stroke=colour,
            stroke_width=2.4 if series.main else 1.4,
            stroke_dasharray=dashes,
            stroke_linejoin="round",
        )
        for x, y in points if dots and len(points) <= 12 else ():
            self.add("circle", cx=x, cy=y, r=3.2 if series.main else 2.2, fill=colour)
