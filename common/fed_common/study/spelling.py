"""When two pieces of text that people typed mean the same name or code."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from typing import Generic, TypeVar

Meaning = TypeVar("Meaning")

_WHOLE_NUMBER = re.compile(r"\+?(-?)0*(\d+)(?:[.,]0*)?(?:e\+00)?")


def folded(text: str) -> str:
    """Text without its letter case and stray spaces."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def column_key(name: str) -> str:
    """`Patient ID`, `patient_id` and `patient-id` name one column."""
    return folded(name).replace("_", " ").replace("-", " ")


def code_key(text: str) -> str:
    """As `folded`, and `7`, `007` and `7.0` agree: spreadsheets turn one into another."""
    text = folded(text)
    number = _WHOLE_NUMBER.fullmatch(text)
    return number[1] + number[2] if number else text


class Spellings(Generic[Meaning]):
    """What each code means. `1.0` stands for `1` unless the two are listed apart."""

    def __init__(self, meanings: Mapping[str, Meaning]) -> None:
        self._exact = {folded(text): meaning for text, meaning in meanings.items()}
        self._loose: dict[str, Meaning | None] = {}
        for text, meaning in self._exact.items():
            if self._loose.setdefault(code_key(text), meaning) != meaning:
                self._loose[code_key(text)] = None

    def get(self, text: str) -> Meaning | None:
        meaning = self._exact.get(folded(text))
        return self._loose.get(code_key(text)) if meaning is None else meaning


def refuse_repeats(names: Iterable[str], key: Callable[[str], str] = folded) -> None:
    seen = set()
    for name in names:
        if key(name) in seen:
            raise ValueError(f"'{name}' appears twice; letter case and spacing make no difference")
        seen.add(key(name))
