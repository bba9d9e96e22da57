"""Every message. After the greeting the server speaks and the site answers, strictly in turn."""

from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from fed_common.wire.codes import ServerCode, SiteCode
from fed_common.wire.names import MAX_SITES, SITE_NAME

PROTOCOL = 1


def _member_of(codes: type[SiteCode] | type[ServerCode]) -> AfterValidator:
    def check(name: str) -> str:
        if name not in codes.__members__:
            raise ValueError("unknown code")
        return name

    return AfterValidator(check)


Site = Annotated[str, Field(pattern=SITE_NAME)]
Name = Annotated[str, Field(pattern=r"^[a-z_]{1,40}$")]
RunId = Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]
Count = Annotated[int, Field(ge=0, lt=2**63)]
Bytes32 = Annotated[bytes, Field(min_length=32, max_length=32)]
Signature = Annotated[bytes, Field(min_length=64, max_length=64)]
Share = Annotated[bytes, Field(max_length=128)]
SiteCodeName = Annotated[str, _member_of(SiteCode)]
_PER_SITE = Field(max_length=MAX_SITES)


class Message(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True, extra="forbid", allow_inf_nan=False)
    carries_bytes: ClassVar[bool] = False


# Greeting and enrolment


class Hello(Message):
    """The first message. Later protocols may add to it and must still be told apart."""

    model_config = ConfigDict(extra="ignore")
    protocol: int
    process: Bytes32
    """Random for each start, which tells a reconnection from a second copy of a site."""


class Welcome(Message):
    silence: float = Field(ge=1, le=86_400)
    """Seconds without a word after which either side gives the link up."""


class Enrol(Message):
    model_config = ConfigDict(extra="ignore")
    protocol: int
    token: bytes = Field(min_length=16, max_length=16)
    key: Bytes32
    proof: Signature


class Certificate(Message):
    """Answers `Enrol`. Sent unasked, it is a renewal."""

    pem: bytes = Field(max_length=4096)


class TurnedAway(Message):
    code: Annotated[str, _member_of(ServerCode)]


# Between tasks


class Offer(Message):
    run: RunId
    """Random for each submission: the same study, submitted again, needs consent again."""
    study: str
    roster: Annotated[dict[Site, Bytes32], _PER_SITE] | None
    """Each site's identity key, once the study has started."""


class Poll(Message):
    offer: Offer | None


SiteState = Literal[
    "connected", "awaiting", "preparing", "consented", "ready", "late",
    "declined", "paused", "withdrawn", "failed",
]  # fmt: skip


class Standing(Message):
    state: SiteState
    code: SiteCodeName | None = None
    unfinished: list[RunId] = Field([], max_length=64)
    """Studies that the site has been offered and has not yet heard the end of."""


class Ended(Message):
    """Carries the model file, if there is one for this site."""

    carries_bytes = True
    run: RunId
    state: Literal["finished", "cancelled", "failed"]


class Done(Message):
    pass


class Refusal(Message):
    code: SiteCodeName


# A task


class Piece(Message):
    size: Count
    digest: Bytes32


class Task(Message):
    run: RunId
    round: Count
    quantity: Name
    inputs: dict[Name, list[Piece]] = Field(max_length=8)
    """Float32 vectors, described tensor by tensor so that a site fetches only what it lacks."""
    last_included: Count


class Need(Message):
    pieces: dict[Name, list[Count]]


class Pieces(Message):
    carries_bytes = True


class Working(Message):
    advanced: bool
    """Whether the work moved on since the last heartbeat."""
    done: float | None = Field(ge=0, le=1)


class Proceed(Message):
    stop: bool = False


# A secure sum of the task's quantity


class Begin(Message):
    bounds: bool
    """Whether this sum is of the quantity's bounds, from which its scale comes."""
    attempt: Count
    scale: list[Annotated[int, Field(ge=-64, le=64)]]


class Advert(Message):
    mask_key: Bytes32
    seal_key: Bytes32
    seed_digest: Bytes32
    signature: Signature


class KeyList(Message):
    adverts: Annotated[dict[Site, Advert], _PER_SITE]


class Sealed(Message):
    """Sealed shares: by recipient on their way up, by sender on their way down."""

    shares: Annotated[dict[Site, Share], _PER_SITE]


class Vector(Message):
    carries_bytes = True


class Survivors(Message):
    sites: Annotated[list[Site], _PER_SITE]


class Signed(Message):
    signature: Signature


class Signatures(Message):
    signatures: Annotated[dict[Site, Signature], _PER_SITE]


class Revealed(Message):
    """For each survivor a share of its self mask's seed; for each dropout, of its mask key."""

    shares: Annotated[dict[Site, Share], _PER_SITE]


class Disclose(Message):
    """Asks for the site's own scores, in a study whose terms include results by site."""


BY_NAME = {kind.__name__: kind for kind in Message.__subclasses__()}
