"""Drawing SVG in which users' text stays text."""

from math import ceil, floor, log10

from markupsafe import Markup

INK, FAINT, GRID, ACCENT = "#17242f", "#5a6875", "#e3e9ed", "#0b6477"
# After Okabe and Ito, whose colours stay apart for colour-blind readers.
PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#7b5ea7", "#8c8c3a")
LETTER = 6.6
"""About the mean width of a letter, for layout."""


def element(tag: str, content: str = "", /, **attributes: str | float) -> Markup:
    """`content` is escaped unless it is Markup. `font_size` is written font-size."""
    pairs = Markup().join(
        Markup(' {}="{}"').format(
            name.replace("_", "-"), value if isinstance(value, str) else f"{round(value, 2):g}"
        )
        for name, value in attributes.items()
    )
    return Markup("<{0}{1}>{2}</{0}>").format(tag, pairs, content)


def shortened(words: str, letters: int) -> str:
    """On one line, and without the control characters that XML forbids."""
    words = "".join(letter if letter.isprintable() else " " for letter in words)
    if len(words) <= letters:
        return words
    # Names that share a beginning often differ at the end.
    return f"{words[: letters - 1 - letters // 3]}…{words[len(words) - letters // 3 :]}"


class Drawing:
    def __init__(self, width: float) -> None:
        self.width = width
        self._parts: list[Markup] = []

    def add(self, tag: str, content: str = "", /, **attributes: str | float) -> None:
        self._parts.append(element(tag, content, **attributes))

    def line(self, x1: float, y1: float, x2: float, y2: float, **style: str | float) -> None:
        self.add("line", x1=x1, y1=y1, x2=x2, y2=y2, **({"stroke": GRID} | style))

    def text(
        self, x: float, y: float, words: str, anchor: str = "middle", **style: str | float
    ) -> None:
        """`y` is the middle of the letters."""
        style = {"fill": FAINT, "text_anchor": anchor, "dy": ".35em"} | style
        self.add("text", shortened(words, 200), x=x, y=y, **style)

    def upright_text(self, x: float, y: float, words: str) -> None:
        self.text(x, y, words, transform=f"rotate(-90 {x:g} {y:g})")

    def legend(self, left: float, top: float, entries: list[tuple[str, str, str]]) -> float:
        """Draw each name with its colour and dashes, and say where the last line ends."""
        x, y = left, top + 8
        for name, colour, dashes in entries:
            name = shortened(name, 40)
            width = 30 + 0.9 * LETTER * len(name)
            if x > left and x + width > self.width + 12:
                x, y = left, y + 17
            self.line(x, y, x + 15, y, stroke=colour, stroke_width=3, stroke_dasharray=dashes)
            self.text(x + 20, y, name, "start", fill=INK)
            x += width
        return y + 10 if entries else top

    def finish(self, title: str, height: float) -> Markup:
        paper = element("rect", width="100%", height="100%", fill="#fff")
        return element(
            "svg",
            element("title", shortened(title, 200)) + paper + Markup().join(self._parts),
            xmlns="http://www.w3.org/2000/svg",
            viewBox=f"0 0 {self.width:g} {height:g}",
            width=self.width,
            height=height,
            role="img",
            font_family="Helvetica Neue, Arial, sans-serif",
            font_size=12,
        )


def stamped(picture: Markup, words: str) -> str:
    """A finished drawing, with small print in its top left corner."""
    stamp = element("text", words, x=2, y=8, fill="#9a6400", font_size=9) if words else ""
    return f"{str(picture).removesuffix('</svg>')}{stamp}</svg>"


def ticks(low: float, high: float, whole: bool = False) -> list[float]:
    """A few round numbers that enclose `low` and `high`."""
    if high - low < 1e-6 * max(abs(high), 1e-6):  # A flat line still needs a scale.
        low, high = (high - abs(high) / 10, high) if high else (0, 1)
    span = high - low
    unit = 10.0 ** floor(log10(span / 5))
    step = next(unit * factor for factor in (1, 2, 5, 10) if span / (unit * factor) <= 6)
    step = max(step, 1) if whole else step
    first, last = floor(low / step + 1e-9), ceil(high / step - 1e-9)
    return [index * step for index in range(first, last + 1)]
