"""A site's identity: its own key, the certificate that an invite buys, and its greeting."""

import logging
import secrets
import ssl
from contextlib import closing, suppress
from datetime import UTC, datetime
from typing import cast

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from fed_client.dial import Unreachable, dial
from fed_common.database import Database
from fed_common.errors import FedwardError
from fed_common.files import write_whole
from fed_common.wire.address import parse_address
from fed_common.wire.codes import ServerCode
from fed_common.wire.frames import PeerError
from fed_common.wire.identity import digest, enrolment_statement, fingerprint, own_key, public_bytes
from fed_common.wire.invite import Invite, parse_invite
from fed_common.wire.link import Link
from fed_common.wire.messages import PROTOCOL, Certificate, Enrol, Hello, TurnedAway, Welcome
from fed_common.wire.tls import site_context

log = logging.getLogger(__name__)

_NEW_INVITE = "Ask the coordinator for a new invite, and start once with --invite."
_NEXT_STEP = {
    ServerCode.PROTOCOL: "Install the release of Fedward that the coordinator runs.",
    ServerCode.UNKNOWN_INVITE: f"It may have been replaced or withdrawn. {_NEW_INVITE}",
    ServerCode.USED_INVITE: f"If that was not you, tell the coordinator at once. {_NEW_INVITE}",
    ServerCode.EXPIRED_INVITE: _NEW_INVITE,
    ServerCode.TOO_MANY_ATTEMPTS: "It listens again within a minute.",
    ServerCode.REVOKED: _NEW_INVITE,
    ServerCode.ALREADY_CONNECTED: "Stop the other one. A state folder must run in one place only.",
}


class Identity:
    def __init__(self, state: Database) -> None:
        self._state = state
        self.site: str = state.setting("site")
        self._key_path, self._certificate_path = (
            state.folder / "site.key",
            state.folder / "site.pem",
        )
        self.key: Ed25519PrivateKey
        """Set by `enrol_if_invited`."""
        self._process = secrets.token_bytes(32)
        self._was_welcome = False

    def take_invite(self, invite: Invite) -> None:
        """Saved first, so that a restart can finish an enrolment whose answer was lost."""
        if self._state.setting("used invite") != digest("token", invite.token):
            self._state.remember("invite", invite.code())

    def _load_enrolled_key(self) -> None:
        """Nothing is made or removed here, so that restoring the two files is enough."""
        if not self._state.setting("authority"):
            raise FedwardError(f"Site {self.site} is not enrolled.", _NEW_INVITE)
        with suppress(ValueError, FileNotFoundError):
            certificate = x509.load_pem_x509_certificate(self._certificate_path.read_bytes())
            if self._key_path.exists():
                self.key = own_key(self._key_path)
                if certificate.public_key() == self.key.public_key():
                    return
        raise FedwardError(
            f"This site's key or certificate is missing or damaged in {self._state.folder}.",
            f"Restore site.key and site.pem from a backup. Failing that: {_NEW_INVITE}",
        )

    def _replace_key(self) -> None:
        self._key_path.unlink()
        self.key = own_key(self._key_path)

    def enrol_if_invited(self, address: str | None) -> None:
        code = self._state.setting("invite")
        if not code:
            self._load_enrolled_key()
            return
        invite = parse_invite(code)
        try:
            self.key = own_key(self._key_path)
        except ValueError:
            self._replace_key()
        answer = self._ask_to_enrol(invite, address)
        if isinstance(answer, TurnedAway) and ServerCode[answer.code] == ServerCode.REVOKED:
            self._replace_key()  # A revoked key never works again.
            answer = self._ask_to_enrol(invite, address)
        if isinstance(answer, TurnedAway):
            error = self._error(answer)
            if not isinstance(error, Unreachable):
                self._state.remember("invite", None)
            raise error
        self.keep_certificate(answer.pem, invite.authority)
        with self._state.transaction():
            # An invite that only replaces a key is no consent to whichever study is next.
            newcomer = self._state.setting("authority") != invite.authority
            if newcomer:
                self._state.remember("invited to", invite.study)
            self._state.remember("address", invite.address)
            self._state.remember("authority", invite.authority)
            self._state.remember("key", fingerprint({self.site: public_bytes(self.key)}))
            self._state.remember("used invite", digest("token", invite.token))
            self._state.remember("invite", None)
            self._state.audit("enrolled", server=invite.address, key=public_bytes(self.key).hex())
        log.info("Enrolled as %s with %s.", self.site, invite.address)

    def _ask_to_enrol(self, invite: Invite, address: str | None) -> Certificate | TurnedAway:
        context = site_context(ssl.DER_cert_to_PEM_cert(invite.authority), None)
        proof = self.key.sign(enrolment_statement(invite.token))
        key = public_bytes(self.key)
        with closing(dial(parse_address(address or invite.address), context)) as link:
            link.send(Enrol(protocol=PROTOCOL, token=invite.token, key=key, proof=proof))
            return cast(Certificate | TurnedAway, link.receive(Certificate, TurnedAway))

    def keep_certificate(self, pem: bytes, authority: bytes | None = None) -> None:
        issuer = x509.load_der_x509_certificate(authority or self._state.setting("authority"))
        try:
            certificate = x509.load_pem_x509_certificate(pem)
            certificate.verify_directly_issued_by(issuer)
        except (ValueError, TypeError, InvalidSignature):
            raise PeerError("a certificate that the authority did not sign") from None
        if certificate.public_key() != self.key.public_key():
            raise PeerError("a certificate for another key")
        write_whole(self._certificate_path, pem)

    def connect(self) -> Link:
        certificate = x509.load_pem_x509_certificate(self._certificate_path.read_bytes())
        if certificate.not_valid_after_utc < datetime.now(UTC):
            raise Unreachable(
                f"This site's certificate ran out on {certificate.not_valid_after_utc:%Y-%m-%d}.",
                f"Check this machine's clock. If it is right: {_NEW_INVITE}",
            )
        authority = ssl.DER_cert_to_PEM_cert(self._state.setting("authority"))
        context = site_context(authority, (self._certificate_path, self._key_path))
        link = dial(parse_address(self._state.setting("address")), context)
        try:
            link.send(Hello(protocol=PROTOCOL, process=self._process))
            answer = cast(Welcome | TurnedAway, link.receive(Welcome, TurnedAway))
            if isinstance(answer, TurnedAway):
                raise self._error(answer)
        except BaseException as error:
            link.close()
            # In TLS 1.3 a refusal of the site's certificate comes after the handshake.
            if isinstance(error.__cause__, ssl.SSLError) and "ALERT" in str(error):
                raise Unreachable(
                    f"The server does not accept this site's certificate ({error}).",
                    f"Have the coordinator check the server's clock. If it is right: {_NEW_INVITE}",
                ) from None
            raise
        self._was_welcome = True
        link.allow_silence(answer.silence)
        return link

    def _error(self, answer: TurnedAway) -> FedwardError:
        code = ServerCode[answer.code]
        passing = code == ServerCode.TOO_MANY_ATTEMPTS or (
            self._was_welcome and code != ServerCode.REVOKED
        )
        return (Unreachable if passing else FedwardError)(code.value, _NEXT_STEP[code])
