"""A server that says what a test tells it to, to one real site, `uto`. It plays the other sites."""

import socket
from contextlib import closing

import numpy as np
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding

from fed_common.secure_sum.fixed_point import Wide
from fed_common.secure_sum.server import ServerSum
from fed_common.secure_sum.site import SiteSum
from fed_common.secure_sum.terms import Terms
from fed_common.study.quantities import quantity
from fed_common.study.schema import digest_of
from fed_common.wire import frames
from fed_common.wire import messages as m
from fed_common.wire.identity import public_bytes
from fed_common.wire.invite import Invite
from fed_common.wire.link import Link
from fed_common.wire.pieces import cut_up, piece_digest, piece_sizes
from fed_server.authority import Authority
from support.federation import FOUR


class ScriptedServer:
    def __init__(self, federation):
        self.federation, self.link, self.run = federation, None, "0" * 32
        federation.server.mkdir()
        self._authority = Authority(federation.server)
        self._port = socket.create_server(("127.0.0.1", 0))
        self._port.settimeout(60)
        self.keys = {site: Ed25519PrivateKey.generate() for site in FOUR[1:]}
        self.roster = {site: public_bytes(key) for site, key in self.keys.items()}
        invite = Invite(
            site="uto",
            address=f"127.0.0.1:{self._port.getsockname()[1]}",
            authority=self._authority.certificate.public_bytes(Encoding.DER),
            study=None,
            token=bytes(16),
        )
        (policy := federation.folder / "uto.yaml").write_text("approve: always")
        federation.start_site("uto", "--invite", invite.code(), "--policy", policy)
        with closing(self._accept()) as link:
            self.roster["uto"] = link.receive(m.Enrol).key
            link.send(m.Certificate(pem=self._authority.issue("uto", self.roster["uto"])))
        self.welcome()

    def close(self):
        self.link.close()
        self._port.close()

    def _accept(self):
        plain = self._port.accept()[0]
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return Link(self._authority.tls_context().wrap_socket(plain, True), frames.SITE_LIMIT, 60)

    def welcome(self):
        if self.link:
            self.link.close()
        self.link = self._accept()
        self.link.receive(m.Hello)
        self.link.send(m.Welcome(silence=600.0))

    def restart_site(self):
        self.federation.kill("uto")
        self.federation.start_site("uto")
        self.welcome()
        assert self.offer(self.study).state == "ready"

    def say(self, message, size=0, chunks=()):
        self.link.send(message, size, chunks)
        return self.link.receive(*m.BY_NAME.values())

    def offer(self, study, text=None):
        """Where the site stands once it has read its data."""
        self.study = study
        offer = m.Offer(run=self.run, study=text or study.model_dump_json(), roster=self.roster)
        while (standing := self.say(m.Poll(offer=offer))).state == "preparing":
            pass
        return standing

    def set_task(self, name, round_, fill=0.0):
        """The site's last word on a task whose inputs are all `fill`."""
        layout = self.federation.layout
        self.wanted = quantity(name, self.study, layout, round_)
        pieces = {
            key: cut_up(np.full(size, fill, np.float32), piece_sizes(key, size, layout))
            for key, size in self.wanted.inputs.items()
        }
        inputs = {
            key: [m.Piece(size=len(piece), digest=piece_digest(piece)) for piece in each]
            for key, each in pieces.items()
        }
        self.task = m.Task(
            run=self.run, round=round_, quantity=name, inputs=inputs, last_included=0
        )
        reply = self.say(self.task)
        if isinstance(reply, m.Need):
            needed = [pieces[key][i] for key, each in reply.pieces.items() for i in each]
            reply = self.say(m.Pieces(), sum(piece.nbytes for piece in needed), needed)
        while isinstance(reply, m.Working):
            reply = self.say(m.Proceed())
        return reply

    def begin(self, peers=FOUR[1:], ring=None):
        """Open a sum with some peers, and return its list of keys."""
        self.ring = ring or Wide(self.wanted.size, self.wanted.fraction_bits)
        begin = m.Begin(bounds=False, attempt=1, scale=list(getattr(ring, "scale", [])))
        digest = digest_of(self.study.model_dump_json())
        terms = Terms(digest, self.task, begin, self.roster, 1)
        self.sum = ServerSum(terms, self.ring)
        self.peers = {peer: SiteSum(terms, peer, self.keys[peer], None) for peer in peers}
        self.sum.take_advert("uto", self.say(begin))
        for peer, own in self.peers.items():
            self.sum.take_advert(peer, own.advert)
        return self.sum.key_list()

    def share(self, keys):
        """The sealed shares for the site. The peers upload zeros."""
        self.sum.take_shares("uto", self.say(keys))
        for peer, own in self.peers.items():
            self.sum.take_shares(peer, own.share(keys))
        shares = self.sum.shares_by_recipient()
        for peer, own in self.peers.items():
            zeros = np.zeros(self.ring.words, self.ring.word)
            own.mask(shares[peer]).apply(zeros)
            self.sum.take_vector(peer, [zeros])
        return shares["uto"]

    def upload(self, keys):
        assert isinstance(self.say(self.share(keys)), m.Vector)
        self.sum.take_vector("uto", self.link.chunks())
        return self.sum.survivors()

    def sign(self, survivors):
        self.sum.take_signature("uto", self.say(survivors))
        for peer, own in self.peers.items():
            self.sum.take_signature(peer, own.sign(survivors, lambda _: None))
        return self.sum.signatures()

    def unmask(self, signatures):
        """The site's own values, as its peers gave zeros."""
        self.sum.take_revealed("uto", self.say(signatures))
        for peer, own in self.peers.items():
            self.sum.take_revealed(peer, own.reveal(signatures))
        return self.sum.unmask()

    def whole_sum(self, ring=None):
        return self.unmask(self.sign(self.upload(self.begin(ring=ring))))
