"""What both roles derive alike: the threshold, the statements that are signed, and the keys."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from fed_common.wire.identity import digest, is_signed, labelled
from fed_common.wire.messages import Advert, Begin, Task


class UnsafeSum(Exception):
    """The other role asked for or sent something that the protocol forbids."""


class SignedOthers(UnsafeSum):
    """A retry with other sites than were signed for, as a server restored from a backup asks."""


def threshold(sites: int, min_sites: int) -> int:
    return max(min_sites, 2 * sites // 3 + 1)


def step_name(quantity: str, bounds: bool) -> str:
    return f"{quantity}.bounds" if bounds else quantity


def inputs_digest(task: Task) -> bytes:
    """Stands for the model and all else that a task's values are computed from."""
    pieces = {name: [[p.size, p.digest] for p in each] for name, each in task.inputs.items()}
    return digest("inputs", sorted(pieces.items()))


@dataclass(frozen=True)
class Terms:
    """One attempt at one sum. Sites that were told different terms cannot finish it together."""

    study_digest: str
    task: Task
    begin: Begin
    roster: Mapping[str, bytes]
    """The identity key of each site that may be in the sum."""
    min_sites: int

    @property
    def step(self) -> str:
        return step_name(self.task.quantity, self.begin.bounds)

    @cached_property
    def _context(self) -> bytes:
        task, begin = self.task, self.begin
        where = (self.study_digest, task.run, task.round, self.step)
        return digest("sum", *where, begin.attempt, begin.scale, inputs_digest(task))

    def advert_statement(self, site: str, *keys: bytes) -> bytes:
        return labelled("advert", self._context, site, *keys)

    def is_genuine(self, site: str, advert: Advert) -> bool:
        said = self.advert_statement(site, advert.mask_key, advert.seal_key, advert.seed_digest)
        return site in self.roster and is_signed(self.roster[site], advert.signature, said)

    def session(self, adverts: Mapping[str, Advert]) -> bytes:
        """Binds the terms and the list of keys. Every key of the sum is derived with it."""
        keys = [[site, a.mask_key, a.seal_key, a.seed_digest] for site, a in adverts.items()]
        return digest("session", self._context, sorted(keys))


def survivors_statement(session: bytes, survivors: Sequence[str]) -> bytes:
    return labelled("survivors", session, sorted(survivors))


def seed_digest(seed: bytes) -> bytes:
    return digest("seed", seed)


def derive(secret: bytes, session: bytes, label: str, *sites: str) -> bytes:
    return HKDF(SHA256(), 32, session, labelled(label, *sites)).derive(secret)


def agree(own: X25519PrivateKey, theirs: bytes) -> bytes:
    try:
        return own.exchange(X25519PublicKey.from_public_bytes(theirs))
    except ValueError:
        raise UnsafeSum("a key of low order") from None


def self_mask(seed: bytes, session: bytes, site: str) -> bytes:
    return derive(seed, session, "self mask", site)


def pair_mask(
    own: X25519PrivateKey, site: str, peer: str, theirs: Advert, session: bytes
) -> tuple[bytes, int]:
    """The key and sign of the mask that `site` adds for `peer`, who adds its opposite."""
    key = derive(agree(own, theirs.mask_key), session, "pair mask", *sorted((site, peer)))
    return key, 1 if site < peer else -1
