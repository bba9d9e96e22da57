import tracemalloc

import msgpack
import pytest
from hypothesis import given, settings

from fed_common.errors import FedwardError
from fed_common.wire import frames
from fed_common.wire.address import parse_address
from fed_common.wire.frames import PeerError
from fed_common.wire.invite import Invite, parse_invite
from fed_common.wire.messages import Proceed, Vector
from support.fuzzing import HEADERS, parse_or_refuse

INVITE = Invite(site="uto", address="h:1", authority=bytes(300), study=None, token=bytes(16))


def test_the_bytes_of_a_frame_are_pinned():
    assert frames.encode(Proceed(stop=True)).hex() == (
        "00000010" "0000000000000000" "92a750726f6365656481a473746f70c3"
    )  # fmt: skip
    assert frames.encode(Vector(), 2**32)[:12].hex() == "000000090000000100000000"


@settings(derandomize=True, max_examples=500, deadline=None, database=None)
@given(HEADERS)
def test_any_bytes_give_a_message_or_a_clean_refusal(data):
    parse_or_refuse(data)


def test_a_header_past_the_limit_is_refused_from_its_length_alone():
    with pytest.raises(PeerError, match="limit"):
        frames.lengths(frames.PREFIX.pack(frames.STRANGER_LIMIT + 1, 0), frames.STRANGER_LIMIT)


def test_bytes_are_refused_after_a_message_that_carries_none():
    with pytest.raises(PeerError, match="carries none"):
        frames.decode(msgpack.packb(["Done", {}]), 2**63)


@pytest.mark.parametrize(
    "header",
    [
        b"\x91" * frames.SITE_LIMIT,
        b"\xdd\xff\xff\xff\xff",
        b"\xc6\xff\xff\xff\xff",
        b"\xdc\x40\x00" * 40_000,
        msgpack.packb(["Refusal", {"code": "patient 17 has no scan"}]),
        msgpack.packb(["Sealed", {"shares": {f"s{i}": b"" for i in range(257)}}]),
    ],
    ids=["deep", "long array", "long bytes", "deep and long", "free text", "too many sites"],
)
def test_a_hostile_header_is_refused_in_little_memory(header):
    tracemalloc.start()
    with pytest.raises(PeerError):
        frames.decode(header, 0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 16 * 2**20


def test_an_invite_survives_a_mail_program_but_not_a_typo():
    code = INVITE.code()
    assert parse_invite(f" uto {code[:70]}\r\n  {code[70:]}\n") == INVITE
    for damaged in (code[:-5], code[:50] + "B" + code[51:], "hello"):
        with pytest.raises(FedwardError, match="incomplete or mistyped"):
            parse_invite(damaged)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [(" FL.example.org ", "fl.example.org:7433"), ("[::1]:9", "[::1]:9"), ("h:0", "h:0")],
)
def test_an_address_is_read_as_typed(typed, meant):
    assert str(parse_address(typed)) == meant


@pytest.mark.parametrize("typed", ["", "h:port", "h:70000", "https://h:1", "a b:1"])
def test_a_bad_address_says_what_is_wanted(typed):
    with pytest.raises(FedwardError, match="HOST:PORT"):
        parse_address(typed)
