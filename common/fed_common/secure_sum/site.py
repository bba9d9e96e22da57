"""A site's side of one attempt at a sum. Its keys live in this object and are never saved."""

import secrets
from collections.abc import Callable

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from fed_common.secure_sum import shamir
from fed_common.secure_sum.masks import Masks
from fed_common.secure_sum.terms import (
    SignedOthers,
    Terms,
    UnsafeSum,
    agree,
    derive,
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

_NONCE = bytes(12)  # Each sealing key seals one message.


class SiteSum:
    """Each move is made once, in order. After a refusal, no move is."""

    def __init__(
        self,
        terms: Terms,
        site: str,
        identity: Ed25519PrivateKey,
        signed_before: list[str] | None,
    ) -> None:
        """`signed_before` is the survivor set that the site has saved for this step, if any."""
        self.terms, self._site, self._identity = terms, site, identity
        self._signed_before = signed_before
        self._mask_key, self._seal_key = X25519PrivateKey.generate(), X25519PrivateKey.generate()
        self._seed = secrets.token_bytes(32)
        self._next: str | None = "share"
        mask_key = self._mask_key.public_key().public_bytes_raw()
        seal_key = self._seal_key.public_key().public_bytes_raw()
        committed = seed_digest(self._seed)
        signature = identity.sign(terms.advert_statement(site, mask_key, seal_key, committed))
        self.advert = Advert(
            mask_key=mask_key, seal_key=seal_key, seed_digest=committed, signature=signature
        )

    def share(self, keys: KeyList) -> Sealed:
        self._start("share")
        self._adverts = keys.adverts
        sites = sorted(keys.adverts)
        self._threshold = threshold(len(sites), self.terms.min_sites)
        self._require_enough(len(sites))
        _require(keys.adverts.get(self._site) == self.advert, "this site's keys were swapped")
        if self._signed_before not in (None, sites):
            raise SignedOthers("a retry with other sites than were signed")
        peers = [site for site in sites if site != self._site]
        for peer in peers:
            _require(self.terms.is_genuine(peer, keys.adverts[peer]), f"{peer}'s keys are unsigned")
        self._session = self.terms.session(keys.adverts)
        self._agreed = {peer: agree(self._seal_key, keys.adverts[peer].seal_key) for peer in peers}
        of_seed = shamir.split(self._seed, len(sites), self._threshold)
        of_key = shamir.split(self._mask_key.private_bytes_raw(), len(sites), self._threshold)
        shares = {site: a + b for site, a, b in zip(sites, of_seed, of_key, strict=True)}
        self._held = {self._site: shares[self._site]}
        sealed = {p: self._box(p, self._site, p).encrypt(_NONCE, shares[p], None) for p in peers}
        self._next = "mask"
        return Sealed(shares=sealed)

    def mask(self, sealed: Sealed) -> Masks:
        """The masks for this site's vector: its own, and one for each peer that shared its keys."""
        self._start("mask")
        _require(sealed.shares.keys() <= self._agreed.keys(), "shares from outside the sum")
        self._require_enough(len(sealed.shares) + 1)
        masks = [(self_mask(self._seed, self._session, self._site), 1)]
        for peer, box in sealed.shares.items():
            try:
                self._held[peer] = self._box(peer, peer, self._site).decrypt(_NONCE, box, None)
            except InvalidTag:
                raise UnsafeSum(f"{peer}'s shares were altered") from None
            advert = self._adverts[peer]
            masks.append(pair_mask(self._mask_key, self._site, peer, advert, self._session))
        self._next = "sign"
        return Masks(masks)

    def sign(self, survivors: Survivors, save: Callable[[list[str]], None]) -> Signed:
        self._start("sign")
        self._survivors = sorted(set(survivors.sites))
        self._require_enough(len(self._survivors))
        _require(self._site in self._survivors, "a survivor set without this site")
        _require(set(self._survivors) <= self._held.keys(), "survivors that shared no keys")
        _require(self._signed_before in (None, self._survivors), "a second survivor set")
        save(self._survivors)
        self._next = "reveal"
        statement = survivors_statement(self._session, self._survivors)
        return Signed(signature=self._identity.sign(statement))

    def reveal(self, signed: Signatures) -> Revealed:
        self._start("reveal")
        statement = survivors_statement(self._session, self._survivors)
        self._require_enough(len(signed.signatures))
        for site, signature in signed.signatures.items():
            _require(
                site in self._survivors
                and is_signed(self.terms.roster[site], signature, statement),
                f"{site} did not sign the same survivors",
            )
        half = shamir.SHARE_BYTES
        return Revealed(
            shares={
                site: both[:half] if site in self._survivors else both[half:]
                for site, both in self._held.items()
            }
        )

    def _start(self, move: str) -> None:
        due, self._next = self._next, None
        _require(move == due, f"a request to {move} out of turn")

    def _require_enough(self, sites: int) -> None:
        _require(sites >= self._threshold, f"{sites} sites, where {self._threshold} are needed")

    def _box(self, peer: str, sender: str, recipient: str) -> AESGCM:
        return AESGCM(derive(self._agreed[peer], self._session, "seal", sender, recipient))


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise UnsafeSum(otherwise)
