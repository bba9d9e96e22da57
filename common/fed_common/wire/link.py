"""Frames over one TLS socket, with a deadline on every wait. One thread uses it at a time."""

import socket
import ssl
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, TypeVar

from fed_common.wire import frames
from fed_common.wire.frames import PeerError
from fed_common.wire.messages import Message

CHUNK_BYTES = 256 * 1024
MIN_BYTES_PER_SECOND = 16 * 1024

Expected = TypeVar("Expected", bound=Message)


class LinkLost(Exception):
    """The connection closed, broke or fell silent."""


class Link:
    def __init__(self, tls: ssl.SSLSocket, header_limit: int, silence: float) -> None:
        self.tls = tls
        self.unread = 0
        """How many bytes of the last frame are still to be read."""
        self._header_limit = header_limit
        self._deadline = 0.0
        self.allow_silence(silence)

    def allow_silence(self, seconds: float) -> None:
        self._silence = seconds
        self.tls.settimeout(seconds)

    def close(self) -> None:
        self.tls.close()

    def cut(self) -> None:
        """From another thread: make the owner's read or write fail now."""
        cut(self.tls)

    def send(self, message: Message, size: int = 0, chunks: Iterable[Any] = ()) -> None:
        """Send a message, then `size` bytes from `chunks`, which are contiguous buffers."""
        self._start_clock(size)
        self._write(memoryview(frames.encode(message, size)))
        for chunk in chunks:
            view = memoryview(chunk).cast("B")
            for start in range(0, len(view), CHUNK_BYTES):
                self._write(view[start : start + CHUNK_BYTES])

    def receive(self, *expected: type[Expected]) -> Expected:
        if self.unread:
            raise PeerError("more bytes than its message calls for")
        self._start_clock(0)
        header, payload = frames.lengths(self._read(frames.PREFIX.size), self._header_limit)
        message = frames.decode(self._read(header), payload)
        if not isinstance(message, expected):
            raise PeerError(f"a {type(message).__name__} out of turn")
        self.unread = payload
        self._start_clock(payload)
        return message

    def expect_bytes(self, size: int) -> None:
        if self.unread != size:
            raise PeerError(f"{self.unread:,} bytes where {size:,} were due")

    def read_into(self, buffer: Any) -> None:
        """Fill a contiguous buffer from the frame's bytes."""
        view = memoryview(buffer).cast("B")
        self._fill(view)
        self.unread -= len(view)

    def chunks(self) -> Iterator[memoryview]:
        """The rest of the frame's bytes. Each chunk overwrites the one before."""
        buffer = memoryview(bytearray(min(self.unread, CHUNK_BYTES)))
        while self.unread:
            chunk = buffer[: self.unread]
            self.read_into(chunk)
            yield chunk

    def _start_clock(self, size: int) -> None:
        self._deadline = time.monotonic() + self._silence + size / MIN_BYTES_PER_SECOND

    def _read(self, size: int) -> bytes:
        buffer = bytearray(size)
        self._fill(memoryview(buffer))
        return bytes(buffer)

    def _fill(self, view: memoryview) -> None:
        filled, size = 0, len(view)
        try:
            while filled < size:
                count = self.tls.read(min(size - filled, CHUNK_BYTES), view[filled:])
                if not count:
                    raise LinkLost("the other side closed the connection")
                if time.monotonic() > self._deadline:
                    raise LinkLost("the other side is too slow")
                filled += count  # type: ignore[operator]  # A count, when given a buffer.
        except OSError as error:
            raise LinkLost(_in_words(error)) from error

    def _write(self, view: memoryview) -> None:
        try:
            self.tls.sendall(view)
        except OSError as error:
            raise LinkLost(_in_words(error)) from error
        if time.monotonic() > self._deadline:
            raise LinkLost("the other side is too slow")


def cut(connection: socket.socket) -> None:
    # Through the plain socket, as SSLSocket.shutdown would pull TLS from under its user.
    with suppress(OSError):
        socket.socket.shutdown(connection, socket.SHUT_RDWR)


def _in_words(error: OSError) -> str:
    if isinstance(error, TimeoutError):
        return "the other side fell silent"
    return getattr(error, "reason", None) or error.strerror or "the connection broke"
