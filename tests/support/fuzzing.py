"""What must hold for any bytes from a peer: a message, or a clean refusal."""

from contextlib import suppress

import msgpack
from hypothesis import strategies as st

from fed_common.errors import FedwardError
from fed_common.wire import frames
from fed_common.wire.invite import parse_invite
from fed_common.wire.messages import BY_NAME

_SCALARS = (
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**64 - 1)
    | st.floats()
    | st.text(max_size=8)
    | st.sampled_from(["uto", "update", "0" * 32, "FAULT", "ready", bytes(32), bytes(64), 1])
    | st.builds(msgpack.ExtType, st.integers(0, 127), st.binary(max_size=8))
)
_VALUES = st.recursive(
    _SCALARS,
    lambda inner: (
        st.lists(inner, max_size=4)
        | st.dictionaries(
            st.sampled_from(["uto", "model", "size", "digest", b"x", 1]), inner, max_size=3
        )
    ),
    max_leaves=8,
)
_NEARLY_RIGHT = st.sampled_from(sorted(BY_NAME)).flatmap(
    lambda name: st.tuples(
        st.just(name), st.fixed_dictionaries(dict.fromkeys(BY_NAME[name].model_fields, _VALUES))
    )
)
_PACKED = (_NEARLY_RIGHT | _VALUES).map(msgpack.packb)
HEADERS = (
    st.binary(max_size=200)
    | _PACKED
    | st.tuples(_PACKED, st.integers(0, 60), st.binary(max_size=6)).map(
        lambda cut: cut[0][: cut[1]] + cut[2] + cut[0][cut[1] + 1 :]
    )
)


def parse_or_refuse(data):
    """Any exception that leaves this is a fault."""
    with suppress(frames.PeerError):
        frames.lengths(data[: frames.PREFIX.size].ljust(frames.PREFIX.size), frames.SITE_LIMIT)
    with suppress(FedwardError):
        parse_invite("fw1." + data.decode("latin-1"))
    with suppress(frames.PeerError):
        message = frames.decode(data, 0)
        assert frames.decode(frames.encode(message)[frames.PREFIX.size :], 0) == message
