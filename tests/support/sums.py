"""Both roles of the secure sum, joined in memory."""

from dataclasses import dataclass, field

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from fed_common.secure_sum.server import ServerSum
from fed_common.secure_sum.site import SiteSum
from fed_common.secure_sum.terms import Terms
from fed_common.wire.identity import public_bytes
from fed_common.wire.messages import Begin, Piece, Task

MOVES = ("advertise", "share", "upload", "sign", "reveal")


def task_for(model=bytes(32), round_=1):
    inputs = {"model": [Piece(size=1, digest=model)]}
    return Task(run="0" * 32, round=round_, quantity="update", inputs=inputs, last_included=0)


@dataclass
class Attempt:
    """`vectors` gives each site's chunks of words. `leaves` is the first move that one misses."""

    ring: object
    vectors: dict
    leaves: dict = field(default_factory=dict)
    min_sites: int = 3

    def __post_init__(self):
        self.keys = {site: Ed25519PrivateKey.generate() for site in self.vectors}
        roster = {site: public_bytes(key) for site, key in self.keys.items()}
        begin = Begin(bounds=False, attempt=1, scale=list(getattr(self.ring, "scale", [])))
        self.terms = Terms("digest", task_for(), begin, roster, self.min_sites)
        self.server = ServerSum(self.terms, self.ring)
        self.sites = {site: SiteSum(self.terms, site, key, None) for site, key in self.keys.items()}
        self.seen, self.saved = {}, {}

    def present(self, move):
        due = MOVES.index(move)
        return {
            site: role
            for site, role in self.sites.items()
            if site not in self.leaves or MOVES.index(self.leaves[site]) > due
        }

    def advertise(self):
        for site, role in self.present("advertise").items():
            self.server.take_advert(site, role.advert)
        return self.server.key_list()

    def share(self):
        keys = self.advertise()
        for site, role in self.present("share").items():
            self.server.take_shares(site, role.share(keys))
        return self.server.shares_by_recipient()

    def upload(self):
        shares = self.share()
        for site, role in self.present("upload").items():
            masks, self.seen[site] = role.mask(shares[site]), []
            for chunk in self.vectors[site]:
                masks.apply(chunk)
                self.seen[site].append(chunk.tobytes())
            self.server.take_vector(site, self.seen[site])
        return self.server.survivors()

    def sign(self):
        survivors = self.upload()
        for site, role in self.present("sign").items():
            signed = role.sign(survivors, lambda sites, site=site: self.saved.update({site: sites}))
            self.server.take_signature(site, signed)
        return self.server.signatures()

    def finish(self):
        signatures = self.sign()
        for site, role in self.present("reveal").items():
            self.server.take_revealed(site, role.reveal(signatures))
        return self.server.unmask()
