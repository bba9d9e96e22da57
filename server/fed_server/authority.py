"""The federation's certificate authority. It alone decides a certificate's name and usage."""

import ssl
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from fed_common.errors import FedwardError
from fed_common.files import write_whole
from fed_common.wire.identity import key_pem, own_key
from fed_common.wire.tls import server_context

YEAR = timedelta(days=365)
_AUTHORITY_LIFE = 30 * YEAR
_CLOCK_SKEW = timedelta(hours=1)
_AUTHORITY_NAME = "Fedward authority"  # No site's name can hold a space.


class Authority:
    def __init__(self, folder: Path, life: timedelta = YEAR) -> None:
        self._folder, self._life = folder, life
        key_path, path = folder / "authority.key", folder / "authority.pem"
        lost = FedwardError(
            f"The federation's key, {key_path}, or its certificate is missing or damaged.",
            "Restore the folder from a backup. Failing that, start in a new folder "
            "and invite every site again.",
        )
        if path.exists() and not key_path.exists():
            raise lost  # A new key would lock every site out, with no word of why.
        try:
            self._key = own_key(key_path)
            if not path.exists():
                write_whole(path, self._sign(_AUTHORITY_NAME, self._key.public_key(), None))
            self.certificate = x509.load_pem_x509_certificate(path.read_bytes())
        except ValueError:
            raise lost from None
        if self.certificate.public_key() != self._key.public_key():
            raise lost
        self._own: tuple[x509.Certificate, ssl.SSLContext] | None = None

    def issue(self, site: str, key: bytes) -> bytes:
        public = Ed25519PublicKey.from_public_bytes(key)
        return self._sign(site, public, ExtendedKeyUsageOID.CLIENT_AUTH)

    def tls_context(self) -> ssl.SSLContext:
        """The server's side of TLS, with a new key at each start and at half its life."""
        if self._own is None or is_half_spent(self._own[0]):
            key = Ed25519PrivateKey.generate()
            pem = self._sign("Fedward server", key.public_key(), ExtendedKeyUsageOID.SERVER_AUTH)
            path = self._folder / "server.pem"
            try:
                write_whole(path, key_pem(key) + pem)
            except OSError:
                if self._own is None:
                    raise
                return self._own[1]  # It is good for months yet, so a full disk shuts nobody out.
            context = server_context(self.certificate.public_bytes(Encoding.PEM).decode(), path)
            self._own = x509.load_pem_x509_certificate(pem), context
        return self._own[1]

    def _sign(self, name: str, key: Ed25519PublicKey, use: x509.ObjectIdentifier | None) -> bytes:
        """`use` is None for the authority's own certificate."""
        now, root = datetime.now(UTC), use is None
        issuer_id = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        usage = x509.KeyUsage(not root, False, False, False, False, root, root, False, False)
        builder = (
            x509.CertificateBuilder()
            .issuer_name(_named(_AUTHORITY_NAME))
            .subject_name(_named(name))
            .public_key(key)
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - _CLOCK_SKEW)
            .not_valid_after(now + (_AUTHORITY_LIFE if root else self._life))
            .add_extension(x509.BasicConstraints(root, 0 if root else None), critical=True)
            .add_extension(usage, critical=True)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key), critical=False)
            .add_extension(issuer_id, critical=False)
        )
        if use is not None:
            builder = builder.add_extension(x509.ExtendedKeyUsage([use]), critical=False)
        return builder.sign(self._key, None).public_bytes(Encoding.PEM)


def is_half_spent(certificate: x509.Certificate) -> bool:
    issued = certificate.not_valid_before_utc + _CLOCK_SKEW
    return datetime.now(UTC) > issued + (certificate.not_valid_after_utc - issued) / 2


def holder(certificate: x509.Certificate) -> tuple[str, bytes]:
    """The site's name and identity key."""
    key = certificate.public_key()
    assert isinstance(key, Ed25519PublicKey)
    name = certificate.subject.get_attributes_for_oid(NameOID.COMMON_NAME)[0].value
    return str(name), key.public_bytes_raw()


def _named(name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])
