"""The single-use code with which a site finds the server, trusts it and enrols."""

import base64
import zlib

import msgpack
from pydantic import BaseModel, ConfigDict

from fed_common.errors import FedwardError
from fed_common.wire.messages import Site

_PREFIX = "fw1."
_MAX_LENGTH = 4096


class Invite(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True)

    site: Site
    address: str
    authority: bytes
    """The authority's certificate, as DER."""
    study: str | None
    """The digest of the study that using the invite approves."""
    token: bytes

    def code(self) -> str:
        packed = msgpack.packb(self.model_dump())
        checked = packed + zlib.crc32(packed).to_bytes(4)
        return _PREFIX + base64.urlsafe_b64encode(checked).decode().rstrip("=")


def parse_invite(typed: str) -> Invite:
    """Takes the code as pasted: wrapped by a mail program, or with the site's name before it."""
    code = "".join(typed[:_MAX_LENGTH].split()).partition(_PREFIX)[2]
    try:
        checked = base64.urlsafe_b64decode(code + "==")
        if zlib.crc32(checked[:-4]).to_bytes(4) == checked[-4:]:
            return Invite.model_validate(msgpack.unpackb(checked[:-4]))
    except ValueError:
        pass
    raise FedwardError(
        "The invite is incomplete or mistyped.",
        f"Copy all of the code that starts with {_PREFIX} from the coordinator's message.",
    )
