"""A frame is two lengths, a msgpack header and raw bytes. No I/O."""

import struct

import msgpack

from fed_common.wire.messages import BY_NAME, Message

PREFIX = struct.Struct(">IQ")
"""The lengths of the header and of the bytes after it."""

STRANGER_LIMIT = 1024
SITE_LIMIT = 128 * 1024
SERVER_LIMIT = 2 * 2**20
"""The longest header that is read from a peer with no certificate, a site, and the server."""


class PeerError(Exception):
    """The other side broke the protocol."""


def encode(message: Message, payload: int = 0) -> bytes:
    header: bytes = msgpack.packb([type(message).__name__, message.model_dump()])
    return PREFIX.pack(len(header), payload) + header


def lengths(prefix: bytes, limit: int) -> tuple[int, int]:
    header, payload = PREFIX.unpack(prefix)
    if not 0 < header <= limit:
        raise PeerError(f"a header of {header:,} bytes, where the limit is {limit:,}")
    return header, payload


def decode(header: bytes, payload: int) -> Message:
    try:
        # Walk it first, building nothing: msgpack gives a list its claimed length at once.
        walker = msgpack.Unpacker(read_size=len(header), max_buffer_size=len(header))
        walker.feed(header)
        walker.skip()
        name, fields = msgpack.unpackb(header, max_array_len=2**14, max_map_len=2**10)
        message = BY_NAME[name].model_validate(fields)
    except (ValueError, TypeError, KeyError, msgpack.UnpackException):
        raise PeerError("a header that is not a known message") from None
    if payload and not message.carries_bytes:
        raise PeerError(f"bytes after a {name}, which carries none")
    return message
