"""Numbers as people write them, with a decimal point or a decimal comma."""

import math
import re
from collections.abc import Iterable

# 1,234 and 1.234 are the only numerals that have two readings.
_TWO_READINGS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = {
    ".": re.compile(r"[+-]?[1-9]\d{0,2}(?:[,\s'’]\d{3})+(?:\.\d*)?"),
    ",": re.compile(r"[+-]?[1-9]\d{0,2}(?:[.\s'’]\d{3})+(?:,\d*)?"),
}
_PLAIN_SIGNS = str.maketrans("−－．，", "--.,")
_DECIMAL = re.compile(r"[+-]?(?:\d+|[1-9]\d{0,2}(?:[.,\s'’]\d{3})+)?([.,])\d+(?:[eE][+-]?\d+)?")


def has_two_readings(text: str) -> bool:
    return text[-4:-3] in (".", ",") and _TWO_READINGS.fullmatch(text) is not None


def marks_in(texts: Iterable[str]) -> set[str]:
    """The decimal marks of those numerals that have just one reading."""
    return {
        found[1]
        for text in texts
        if (found := _DECIMAL.fullmatch(text))
        and not has_two_readings(text)
        and text.count(found[1]) == 1
    }


def number(text: str, mark: str | None) -> float:
    """The value of `text`, or NaN if it has none, or has two and `mark` does not settle which."""
    if has_two_readings(text):
        if mark is None:
            return math.nan
        return float(text.replace(",", ".") if mark in text else re.sub("[.,]", "", text))
    try:
        value = float(text)
    except ValueError:
        value = _with_marks(text.translate(_PLAIN_SIGNS), mark)
    return value if math.isfinite(value) and "_" not in text else math.nan


def _with_marks(text: str, mark: str | None) -> float:
    if has_two_readings(text):
        return number(text, mark)
    for decimal, grouped in _GROUPED.items():
        if grouped.fullmatch(text):
            text = re.sub(rf"[^\d+{decimal}-]", "", text)
            break
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return math.nan


def spelled(value: float) -> str:
    """A numeral with one reading."""
    text = repr(value).removesuffix(".0")
    return f"{text}0" if has_two_readings(text) else text
