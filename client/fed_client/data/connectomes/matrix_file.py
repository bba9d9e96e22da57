"""A file that holds one rectangle of numbers: text, NumPy or MATLAB."""

import re
from pathlib import Path

import numpy as np

from fed_client.data.site_file import Dialect
from fed_client.data.tables.table_rows import explained_errors, lines_of
from fed_client.data.tables.values import ALWAYS_MISSING
from fed_common.arrays import Float64
from fed_common.errors import FedwardError

MATRIX_SUFFIXES = (".1d", ".txt", ".csv", ".tsv", ".dat", ".npy", ".mat")
MAX_MATRIX_BYTES = 2**28

_CHANCE_RISE = 12  # Real values rise through this many regions once in 12! ≈ 5e8 times.
_SAVE_AS = "Save one row for each time point, with one number for each region."


def read_matrix(path: Path, dialect: Dialect, regions: int) -> Float64:
    """Without titles, region names or a first column that counts. NaN is a missing value."""
    with explained_errors(dialect):
        if path.stat().st_size > MAX_MATRIX_BYTES:
            raise FedwardError("over 256 MiB", "Check that it is a regional time series.")
        if path.suffix.lower() in (".npy", ".mat"):
            return _binary(path)
        with path.open(encoding=dialect.encoding) as text:
            lines = [line.replace('"', "").rstrip().rstrip(",; \t") for line in lines_of(text)]
    matrix = _numbers(
        [(n, line) for n, line in enumerate(lines, 1) if line.strip()[:1] not in ("", "#")]
    )
    if len(matrix) > 1 and _names_regions(matrix[0, -regions:]):
        matrix = matrix[1:]
    if matrix.shape[1] in (regions + 1, len(matrix) + 1) and _counts(matrix[:, 0]):
        matrix = matrix[:, 1:]
    return matrix


def _binary(path: Path) -> Float64:
    try:
        if path.suffix.lower() == ".npy":
            matrix = np.load(path, mmap_mode="r", allow_pickle=False)
        else:
            from scipy.io import loadmat, whosmat

            ((name, shape, _),) = (v for v in whosmat(path) if min(v[1]) > 1 and v[2] != "char")
            if np.prod(shape, dtype=float) * 8 > MAX_MATRIX_BYTES:
                raise ValueError("over 256 MiB")
            matrix = loadmat(path, variable_names=[name])[name]
        numbers: Float64 = np.squeeze(matrix).astype(np.float64, casting="same_kind")
    except Exception as error:  # What a damaged file makes these parsers raise varies.
        raise FedwardError(
            f"not one matrix of numbers ({error})",
            "Save one matrix in each file: as text, .npy, or .mat up to version 7.",
        ) from None
    if numbers.ndim != 2:
        raise FedwardError(f"an array with {numbers.ndim} dimension(s), not 2", _SAVE_AS)
    return numbers


def _numbers(lines: list[tuple[int, str]]) -> Float64:
    if not lines:
        raise FedwardError("no numbers", _SAVE_AS)
    separator = _separator(lines[-1][1])
    rows = [(number, _cells(line, separator)) for number, line in lines]
    while rows and _is_title(rows[0][1], len(rows[-1][1])):
        del rows[0]
    if not rows:
        raise FedwardError("no numbers", _SAVE_AS)
    named = all(_value(cells[0]) is None for _, cells in rows)
    width = len(rows[-1][1])
    matrix = np.empty((len(rows), width - named))
    for place, (number, cells) in enumerate(rows):
        if len(cells) != width:
            cause = f"row {number} has {len(cells)} cells, but the last has {width}"
            raise FedwardError(cause, _SAVE_AS)
        try:
            matrix[place] = cells[named:]
        except ValueError:
            values = list(map(_value, cells[named:]))
            if None in values:
                cause = f"row {number} holds '{cells[named + values.index(None)][:40]}'"
                raise FedwardError(f"{cause}, which is not a number", _SAVE_AS) from None
            matrix[place] = values
    return matrix


def _separator(line: str) -> str | None:
    """None for spaces."""
    if ";" in line or "\t" in line.strip():
        return ";" if ";" in line else "\t"
    return "," if "," in line and not re.search(r"\d +[-+\d]", line) else None


def _cells(line: str, separator: str | None) -> list[str]:
    return (line if separator == "," else line.replace(",", ".")).split(separator)


def _value(cell: str) -> float | None:
    try:
        return float(cell)
    except ValueError:
        return np.nan if cell.strip().lower() in ALWAYS_MISSING else None


def _is_title(cells: list[str], width: int) -> bool:
    words = [_value(cell) is None for cell in cells]
    return sum(words) > len(cells) / 2 or (any(words) and len(cells) < width / 2)


def _names_regions(row: Float64) -> bool:
    """Whether a first row is the regions' numbers, which rise as no signal does."""
    if len(row) < _CHANCE_RISE:
        return any(np.array_equal(row, np.arange(len(row)) + first) for first in (0, 1))
    return bool(np.isfinite(row).all() and (np.diff(row) > 0).all() and (row % 1 == 0).all())


def _counts(column: Float64) -> bool:
    """Whether a first column is row numbers or times."""
    if len(column) < 2 or not np.isfinite(column).all():
        return False
    steps = np.diff(column)
    return bool(steps[0] > 0 and np.allclose(steps, steps[0], rtol=0.05)) or _names_regions(column)
