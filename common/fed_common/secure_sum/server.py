"""The server's side of one attempt at a sum: it relays, adds, and at last removes the masks."""

import threading
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import combinations
from typing import Any

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from numpy.typing import NDArray

from fed_common.secure_sum import shamir
from fed_common.secure_sum.fixed_point import Scaled, Wide
from fed_common.secure_sum.masks import Masks
from fed_common.secure_sum.terms import (
    Terms,
    UnsafeSum,
    agree,
    pair_mask,
    seed_digest,
    self_mask,
    survivors_statement,
    threshold,
)
from fed_common.wire.identity import is_signed
from fed_common.wire.messages import (
    Advert,
    KeyList,
    Revealed,
    Sealed,
    Signatures,
    Signed,
    Survivors,
)


class AttemptFailed(Exception):
    """This attempt cannot give the sum. Nothing of it may be used."""


class ServerSum:
    """A `take_` method raises UnsafeSum for a site at fault, and may be called from its thread."""

    def __init__(self, terms: Terms, ring: Wide | Scaled) -> None:
        self.terms = terms
        self._total = np.zeros(ring.words, ring.word)
        self._adding = threading.Lock()
        self._adverts: dict[str, Advert] = {}
        self._sealed: dict[str, Sealed] = {}
        self._started: set[str] = set()
        self._uploaded: set[str] = set()
        self._signatures: dict[str, bytes] = {}
        self._revealed: dict[str, Revealed] = {}
        self._threshold = terms.min_sites

    @property
    def vector_bytes(self) -> int:
        return self._total.nbytes

    def take_advert(self, site: str, advert: Advert) -> None:
        if not self.terms.is_genuine(site, advert):
            raise UnsafeSum("keys that it did not sign for this sum")
        probe = X25519PrivateKey.generate()  # A weak key would make all its peers refuse.
        agree(probe, advert.mask_key)
        agree(probe, advert.seal_key)
        self._adverts[site] = advert

    def key_list(self) -> KeyList:
        self._threshold = threshold(len(self._adverts), self.terms.min_sites)
        self._require_enough(self._adverts)
        self._session = self.terms.session(self._adverts)
        return KeyList(adverts=self._adverts)

    def take_shares(self, site: str, sealed: Sealed) -> None:
        if sealed.shares.keys() != self._adverts.keys() - {site}:
            raise UnsafeSum("shares for the wrong sites")
        self._sealed[site] = sealed

    def shares_by_recipient(self) -> dict[str, Sealed]:
        self._require_enough(self._sealed)
        return {
            site: Sealed(shares={p: s.shares[site] for p, s in self._sealed.items() if p != site})
            for site in self._sealed
        }

    def take_vector(self, site: str, chunks: Iterable[Any]) -> None:
        """Add exactly `vector_bytes` straight into the one accumulator."""
        self._started.add(site)
        start = 0
        for chunk in chunks:
            words: NDArray[Any] = np.frombuffer(chunk, self._total.dtype)
            with self._adding:
                self._total[start : start + len(words)] += words
            start += len(words)
        if start == len(self._total):
            self._uploaded.add(site)

    def survivors(self) -> Survivors:
        if self._started != self._uploaded:
            raise AttemptFailed("an upload broke off")
        self._require_enough(self._uploaded)
        return Survivors(sites=sorted(self._uploaded))

    def take_signature(self, site: str, signed: Signed) -> None:
        statement = survivors_statement(self._session, sorted(self._uploaded))
        if not is_signed(self.terms.roster[site], signed.signature, statement):
            raise UnsafeSum("a signature of other survivors")
        self._signatures[site] = signed.signature

    def signatures(self) -> Signatures:
        self._require_enough(self._signatures)
        return Signatures(signatures=self._signatures)

    def take_revealed(self, site: str, revealed: Revealed) -> None:
        if revealed.shares.keys() != self._sealed.keys():
            raise UnsafeSum("shares of the wrong sites")
        self._revealed[site] = revealed

    def unmask(self) -> NDArray[Any]:
        """The survivors' sum, as words of the ring."""
        self._require_enough(self._revealed)
        # With a holder to spare, one site's false shares cannot hold the sum up.
        spare = sorted(self._revealed)[: self._threshold + 1]
        for holders in combinations(spare, self._threshold):
            with suppress(AttemptFailed):
                Masks(self._masks_from(holders)).apply(self._total)
                return self._total
        raise AttemptFailed("the shares that the sites revealed do not fit together")

    def _masks_from(self, holders: Sequence[str]) -> list[tuple[bytes, int]]:
        order = sorted(self._adverts)
        lagrange = shamir.weights([order.index(holder) + 1 for holder in holders])
        masks = []
        for site in self._sealed:
            secret = shamir.combine([self._revealed[h].shares[site] for h in holders], lagrange)
            masks += self._masks_left_by(site, secret)
        return masks

    def _masks_left_by(self, site: str, secret: bytes) -> list[tuple[bytes, int]]:
        advert = self._adverts[site]
        if site in self._uploaded:
            if seed_digest(secret) == advert.seed_digest:
                return [(self_mask(secret, self._session, site), -1)]
        else:
            key = X25519PrivateKey.from_private_bytes(secret)
            if key.public_key().public_bytes_raw() == advert.mask_key:
                # What the dropout would have added cancels what the survivors did add.
                peers = self._uploaded
                return [pair_mask(key, site, p, self._adverts[p], self._session) for p in peers]
        raise AttemptFailed

    def _require_enough(self, sites: Mapping[str, object] | set[str]) -> None:
        if len(sites) < self._threshold:
            raise AttemptFailed(f"{len(sites)} sites remain, and {self._threshold} are needed")
