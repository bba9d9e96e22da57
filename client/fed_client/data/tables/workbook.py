"""The sheets of an Excel workbook, as rows of text."""

import datetime
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

from fed_client.data.tables.numerals import spelled
from fed_common.errors import FedwardError

MAX_UNPACKED_BYTES = 2 * 2**30
MAX_SHARED_TEXT_BYTES = 2**28  # openpyxl holds this part in memory.


@contextmanager
def open_sheets(path: Path) -> Iterator[dict[str, Iterator[tuple[int, list[str]]]]]:
    """Each visible sheet's rows, with their numbers."""
    with ExitStack() as open_files:
        # openpyxl warns of styles and extensions that it drops. None of them holds a value.
        open_files.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", module="openpyxl")
        with _explained():
            _refuse_huge(path)
            sheets = _load(path, open_files, results=False).worksheets
        yield {
            sheet.title: _rows(path, sheet, open_files)
            for sheet in sheets
            if sheet.sheet_state == "visible"
        }


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (FedwardError, OSError):
        raise
    except Exception as error:  # What a damaged file makes the zip and XML parsers raise varies.
        raise FedwardError(
            f"not a readable Excel workbook ({error})", "Save it again as .xlsx or as CSV UTF-8."
        ) from None


def _refuse_huge(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        parts = archive.infolist()
    held = sum(part.file_size for part in parts if "worksheets/" not in part.filename)
    if sum(part.file_size for part in parts) > MAX_UNPACKED_BYTES or held > MAX_SHARED_TEXT_BYTES:
        raise FedwardError(
            "the workbook unpacks to over 2 GiB, or its texts to over 256 MiB",
            "Save the sheet as CSV UTF-8.",
        )


def _load(path: Path, open_files: ExitStack, *, results: bool) -> Any:
    import openpyxl

    file = open_files.enter_context(path.open("rb"))
    book = openpyxl.load_workbook(file, read_only=True, data_only=results, keep_links=False)
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # Some programs understate them, and the rest would be cut off.
    return open_files.enter_context(closing(book))


def _rows(path: Path, sheet: Any, open_files: ExitStack) -> Iterator[tuple[int, list[str]]]:
    """Formulas are read first, since one that was never calculated looks like an empty cell."""
    results = None
    with _explained():
        for number, cells in enumerate(sheet.iter_rows(), 1):
            if results is None and any(cell.data_type == "f" for cell in cells):
                calculated = _load(path, open_files, results=True)[sheet.title]
                results = islice(calculated.iter_rows(), number - 1, None)
            if results is None:
                yield number, [_text(cell.value) for cell in cells]
            else:
                yield number, list(map(_result, cells, next(results)))


def _result(typed: Any, calculated: Any) -> str:
    if typed.data_type == "f" and calculated.value is None and calculated.data_type == "n":
        return "=(a formula that was never calculated)"
    return _text(calculated.value)


def _text(value: object) -> str:
    if isinstance(value, float):
        return spelled(value)
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
        return f"{'-' if value.days < 0 else ''}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return "" if value is None else str(value)
