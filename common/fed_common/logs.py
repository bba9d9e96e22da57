"""The daemons' logs, plain or JSON. Text from elsewhere cannot forge a line or steer a terminal."""

import json as json_
import logging
from datetime import UTC, datetime
from pathlib import Path

_PACKAGES = ("fed_common", "fed_server", "fed_client", "fed_lab")


def printable(text: str) -> str:
    """`text` with control characters written out as escapes. Line ends stay."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def iso_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")


class _Plain(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        level = "" if record.levelno <= logging.INFO else f"{record.levelname.lower()}: "
        text = printable(super().format(record)).replace("\n", "\n    ")
        return f"{self.formatTime(record, '%Y-%m-%d %H:%M:%S')} {level}{text}"


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {"time": iso_time(record.created), "level": record.levelname.lower()}
        return json_.dumps({**line, "message": super().format(record)})


def start_logging(json: bool = False, file: Path | None = None) -> None:
    handler = logging.FileHandler(file, encoding="utf-8") if file else logging.StreamHandler()
    handler.setFormatter(_Json() if json else _Plain())
    logging.basicConfig(handlers=[handler], force=True)
    for package in _PACKAGES:
        logging.getLogger(package).setLevel(logging.INFO)
