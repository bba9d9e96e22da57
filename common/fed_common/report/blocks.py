"""What a page is made of. All text in these is plain text, which the page escapes."""

from collections.abc import Sequence
from dataclasses import dataclass

from markupsafe import Markup


@dataclass(frozen=True)
class Numbers:
    """What a figure or table shows, as it is saved to a CSV file."""

    header: Sequence[str]
    rows: Sequence[Sequence[object]]


@dataclass(frozen=True)
class Figure:
    name: str
    """The stem of its files. Never a user's text."""
    title: str
    svg: Markup
    numbers: Numbers
    caption: str = ""
    wide: bool = False


@dataclass(frozen=True)
class Cell:
    """A value with smaller print below it, such as its interval."""

    text: str
    detail: str = ""
    tone: str = ""
    """good, busy, bad or faint."""
    progress: float | None = None


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str | Cell]]
    numbers: Numbers | None = None
    caption: str = ""
    words: int = 1
    """How many leading columns hold words. The others are aligned as numbers."""


@dataclass(frozen=True)
class Tiles:
    """Headline figures, by label."""

    cells: dict[str, Cell]


@dataclass(frozen=True)
class Facts:
    values: dict[str, str]


@dataclass(frozen=True)
class Listing:
    """Text in a fixed font, folded away until it is asked for."""

    title: str
    text: str


@dataclass(frozen=True)
class Case:
    """One record with its explanation. It is only ever made where the record is held."""

    truth: str | None
    predicted: str
    probability: float
    """Of the predicted class."""
    png: bytes
    record: str = ""


@dataclass(frozen=True)
class Gallery:
    title: str
    cases: Sequence[Case]


Block = str | Figure | Table | Tiles | Facts | Listing | Gallery


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]
    """A string is a paragraph. A section with no blocks is left out."""


@dataclass(frozen=True)
class Page:
    kind: str
    """The line above the title, such as "Study report"."""
    title: str
    subtitle: str
    sections: Sequence[Section]
    notices: Sequence[tuple[str, str]] = ()
    """What nobody may overlook: a heading and a sentence each."""
