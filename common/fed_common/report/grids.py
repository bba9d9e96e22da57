"""Charts with one row for each named thing: a class, a group or a site."""

from collections.abc import Mapping, Sequence
from itertools import groupby

import numpy as np

from fed_common.arrays import Int64
from fed_common.intervals import Estimate
from fed_common.report import svg
from fed_common.report.blocks import Figure, Numbers

_LONGEST_NAME = 22


def _margin(names: Sequence[str], letters: int) -> float:
    return 10 + svg.LETTER * min(max(map(len, names), default=0), letters)


def confusion_chart(classes: Sequence[str], counts: Int64, caption: str) -> Figure:
    """Each cell is shaded by its share of the true class."""
    size, title = len(classes), "Confusion matrix"
    left = 16 + _margin(classes, _LONGEST_NAME)
    drawing = svg.Drawing(max(350, left + 26 * size))
    width, height = (drawing.width - left - 4) / size, max(210 / size, 20)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    for (row, column), count in np.ndenumerate(counts):
        x, y, share = left + column * width, 16 + row * height, shares[row, column]
        colour = svg.ACCENT if row == column else "#b8430f"
        box = {"width": width - 2, "height": height - 2, "fill_opacity": 0.05 + 0.95 * share}
        drawing.add("rect", x=x + 1, y=y + 1, rx=3, fill=colour, **box)
        ink, letters = "#fff" if share > 0.6 else svg.INK, min(20, width / 3.4)
        drawing.text(
            x + width / 2,
            y + height / 2,
            f"{count:,}",
            fill=ink,
            font_size=letters,
            font_weight="bold",
        )
    bottom, depth = 16 + size * height, 22.0
    slanted = max(map(len, classes)) * svg.LETTER * 0.9 > width
    for at, name in enumerate(classes):
        label, x, y = svg.shortened(name, _LONGEST_NAME), left + (at + 0.5) * width, bottom + 12
        drawing.text(left - 6, 16 + (at + 0.5) * height, label, "end", fill=svg.INK)
        if slanted:
            drawing.text(x, y, label, "end", fill=svg.INK, transform=f"rotate(-35 {x:g} {y:g})")
            depth = max(depth, 22 + len(label) * svg.LETTER * 0.55)
        else:
            drawing.text(x, y, name, fill=svg.INK)
    drawing.text(left + size * width / 2, bottom + depth + 8, "The model's answer")
    drawing.upright_text(7, (16 + bottom) / 2, "Truth")
    rows = [[name, *row] for name, row in zip(classes, counts.tolist(), strict=True)]
    numbers = Numbers(["truth", *(f"predicted {name}" for name in classes)], rows)
    picture = drawing.finish(title, bottom + depth + 18)
    return Figure("confusion", title, picture, numbers, caption, wide=size > 10)


def interval_chart(
    name: str,
    title: str,
    rows: Sequence[tuple[str, Estimate]],
    label: str,
    *,
    reference: float | None = None,
    caption: str = "",
) -> Figure:
    """A dot and its interval on each row, with a dashed line at `reference`."""
    drawing, left = svg.Drawing(350), _margin([group for group, _ in rows], _LONGEST_NAME)
    ends = [end for _, each in rows for end in (each.low, each.high)]
    ends += [] if reference is None else [reference]
    marks, bottom = svg.ticks(min(ends), max(ends)), 10 + 24 * len(rows)

    def across(value: float) -> float:
        return float(np.interp(value, (marks[0], marks[-1]), (left + 6, 334)))

    for mark in marks:
        drawing.line(across(mark), 4, across(mark), bottom)
        drawing.text(across(mark), bottom + 11, f"{mark:.3g}", font_size=11)
    if reference is not None:
        x = across(reference)
        drawing.line(x, 4, x, bottom, stroke=svg.INK, stroke_dasharray="3")
    for at, (group, each) in enumerate(rows):
        y = 19 + 24 * at
        drawing.text(left - 4, y, svg.shortened(group, _LONGEST_NAME), "end", fill=svg.INK)
        drawing.line(across(each.low), y, across(each.high), y, stroke=svg.ACCENT, stroke_width=2)
        drawing.add("circle", cx=across(each.value), cy=y, r=4, fill=svg.ACCENT)
    drawing.text((left + 340) / 2, bottom + 29, label)
    values = [(group, each.value, each.low, each.high) for group, each in rows]
    numbers = Numbers(["group", label, "low", "high"], values)
    return Figure(name, title, drawing.finish(title, bottom + 40), numbers, caption)


def timeline_chart(
    name: str,
    title: str,
    rounds: Sequence[int],
    lanes: Mapping[str, Sequence[str]],
    colours: Mapping[str, str],
    caption: str = "",
) -> Figure:
    """Each lane holds one state per round, drawn in that state's colour."""
    drawing, left = svg.Drawing(350), max(_margin(list(lanes), 16), 50)
    step = (340 - left) / len(rounds)
    for at, (lane, states) in enumerate(lanes.items()):
        x, y = left, 16 + 22 * at
        drawing.text(left - 6, y + 9, svg.shortened(lane, 16), "end", fill=svg.INK)
        for state, run in groupby(states):
            width = step * len(list(run))
            drawing.add("rect", x=x, y=y, width=width, height=18, fill=colours[state])
            x += width
    bottom = 16 + 22 * len(lanes)
    marks = svg.ticks(rounds[0], rounds[-1], whole=True)
    for at, round_ in enumerate(rounds):
        if step > 5 and at:
            drawing.line(left + at * step, 16, left + at * step, bottom, stroke="#fff")
        if round_ in marks:
            drawing.text(left + (at + 0.5) * step, bottom + 7, str(round_), font_size=11)
    drawing.text((left + 340) / 2, bottom + 24, "Round")
    seen = {state for states in lanes.values() for state in states}
    key = [(state, colour, "none") for state, colour in colours.items() if state in seen]
    height = drawing.legend(50, bottom + 34, key)
    numbers = Numbers(["round", *lanes], list(zip(rounds, *lanes.values(), strict=True)))
    return Figure(name, title, drawing.finish(title, height), numbers, caption)
