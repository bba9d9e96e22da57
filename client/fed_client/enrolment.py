"""A site's identity: its own key, the certificate that an invite buys, and its greeting."""

import logging
import secrets
import ssl
from contextlib import closing
from datetime import UTC, datetime

from cryptography import x509
from cryptography.exceptions import InvalidSignature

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
    ServerCode.TOO_MANY_ATTEMPTS: "Wait a minute.",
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
        if self._certificate_path.exists() and not self._key_path.exists():
            self._certificate_path.unlink()  # It is of no use without its key.
        self.key = own_key(self._key_path)
        self._process = secrets.token_bytes(32)
        self._was_welcome = False

    def take_invite(self, invite: Invite) -> None:
        """Saved first, so that a restart can finish an enrolment whose answer was lost."""
        used = self._state.setting("used invite") == digest("token", invite.token)
        if not (used and self._certificate_path.exists()):
            self._state.remember("invite", invite.code())

    def enrol_if_invited(self, address: str | None) -> None:
        code = self._state.setting("invite")
        if not code:
            if not self._certificate_path.exists():
                raise FedwardError(f"Site {self.site} is not enrolled.", _NEW_INVITE)
            return
        invite = parse_invite(code)
        answer = self._ask_to_enrol(invite, address)
        if isinstance(answer, TurnedAway) and ServerCode[answer.code] == ServerCode.REVOKED:
            self._certificate_path.unlink(missing_ok=True)
            self._key_path.unlink()  # A revoked key never works again.
            self.key = own_key(self._key_path)
            answer = self._ask_to_enrol(invite, address)
        if isinstance(answer, TurnedAway):
            error = self._error(answer)
            if not isinstance(error, Unreachable):
                self._state.remember("invite", None)
            raise error
        self.keep_certificate(answer.pem, invite.authority)
        with self._state.transaction():
            self._state.remember("address", invite.address)
            self._state.remember("authority", invite.authority)
            self._state.remember("key", fingerprint({self.site: public_bytes(self.key)}))
            self._state.remember("invited to", invite.study)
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
            answer: Certificate | TurnedAway = link.receive(Certificate, TurnedAway)
            return answer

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
            answer: Welcome | TurnedAway = link.receive(Welcome, TurnedAway)
            if isinstance(answer, TurnedAway):
                raise self._error(answer)
        except BaseException:
            link.close()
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
