"""Lines of data.yaml for a problem's fix. People paste them, so none holds an example."""

import json
import re
from collections.abc import Iterable


def column_line(name: str, entry: str) -> str:
    return f"`columns: {{{_scalar(name)}: {entry}}}`"


def exclude_line(rows: Iterable[tuple[str, int]]) -> str:
    """Each row names its file, since a bare `row N` is left out of the label table too."""
    return f"`exclude: [{', '.join(_scalar(f'{file} row {row}') for file, row in rows)}]`"


def _scalar(text: str) -> str:
    return text if re.fullmatch(r"\w[\w ./-]*", text) else json.dumps(text, ensure_ascii=False)
