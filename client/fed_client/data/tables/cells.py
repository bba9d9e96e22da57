"""Columns of text, stored so that each distinct cell is interpreted once."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fed_common.arrays import Int64

Mask = NDArray[np.bool_]
_TEXT = np.dtypes.StringDType()


@dataclass(frozen=True)
class Cells:
    texts: NDArray[Any]
    """Cells without outer spaces. One text may stand here several times, or be unused."""
    codes: NDArray[np.int32]
    """For each row, its place in `texts`."""

    @classmethod
    def of(cls, cells: Sequence[str]) -> "Cells":
        places = {text: place for place, text in enumerate(dict.fromkeys(cells))}
        codes = np.fromiter(map(places.__getitem__, cells), np.int32, len(cells))
        return cls(np.array(list(map(str.strip, places)), _TEXT), codes)

    @classmethod
    def blank(cls, rows: int) -> "Cells":
        return cls(np.array([""], _TEXT), np.zeros(rows, np.int32))

    @classmethod
    def joined(cls, parts: Sequence["Cells"]) -> "Cells":
        parts = parts or [cls.blank(0)]
        starts = np.cumsum([0, *(len(part.texts) for part in parts)]).tolist()
        codes = [part.codes + start for part, start in zip(parts, starts, strict=False)]
        return cls(np.concatenate([part.texts for part in parts]), np.concatenate(codes))

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, row: int) -> str:
        return str(self.texts[self.codes[row]])

    def take(self, rows: Int64 | Mask) -> "Cells":
        used, codes = np.unique(self.codes[rows], return_inverse=True)
        return Cells(self.texts[used], codes.astype(np.int32))

    def map(self, meaning: Callable[[str], object], dtype: DTypeLike) -> NDArray[Any]:
        """`meaning` of every row's cell."""
        return np.fromiter(map(meaning, self.texts.tolist()), dtype, len(self.texts))[self.codes]

    def tolist(self) -> list[str]:
        return list(self.map(str, object))

    def numbered(self, key: Callable[[str], str]) -> Int64:
        """A number for each row, equal where the cells' keys are."""
        numbers: dict[str, int] = {}
        return self.map(lambda text: numbers.setdefault(key(text), len(numbers)), np.int64)


def rows_by_number(numbers: Int64) -> Iterator[tuple[int, Int64]]:
    """Each distinct number, rising, with the rows that hold it."""
    order = np.argsort(numbers, kind="stable")
    distinct, starts = np.unique(numbers[order], return_index=True)
    return zip(distinct.tolist(), np.split(order, starts[1:]), strict=False)
