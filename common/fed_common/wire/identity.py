"""Identity keys, and the labelled digests and signatures made with them."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import msgpack
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from fed_common.files import write_whole


def labelled(label: str, *parts: object) -> bytes:
    """An unambiguous encoding, so that what is made for one purpose serves no other."""
    packed: bytes = msgpack.packb([f"fedward/1/{label}", *parts])
    return packed


def digest(label: str, *parts: object) -> bytes:
    return hashlib.sha256(labelled(label, *parts)).digest()


def is_signed(key: bytes, signature: bytes, statement: bytes) -> bool:
    try:
        Ed25519PublicKey.from_public_bytes(key).verify(signature, statement)
    except InvalidSignature:
        return False
    return True


def public_bytes(key: Ed25519PrivateKey) -> bytes:
    return key.public_key().public_bytes_raw()


def key_pem(key: Ed25519PrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def own_key(path: Path) -> Ed25519PrivateKey:
    """The key in `path`, made on first use."""
    if not path.exists():
        write_whole(path, key_pem(Ed25519PrivateKey.generate()))
    key = serialization.load_pem_private_key(path.read_bytes(), None)
    assert isinstance(key, Ed25519PrivateKey)
    return key


def fingerprint(roster: Mapping[str, bytes]) -> str:
    """128 bits of sites' names and keys, for people to compare by telephone."""
    return digest("roster", sorted(roster.items()))[:16].hex("-", 2)


def enrolment_statement(token: bytes) -> bytes:
    return labelled("enrol", token)
