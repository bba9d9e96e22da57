"""One attempt at a secure sum, carried over the sites' links."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from numpy.typing import NDArray

from fed_common.secure_sum.server import ServerSum
from fed_common.wire.link import Link
from fed_common.wire.messages import Advert, Revealed, Sealed, Signed, Vector
from fed_server.connection import Connection, answer

OnLoss = Callable[[str, BaseException], None]


def with_each(
    connections: Mapping[str, Connection], exchange: Callable[[str, Link], None], on_loss: OnLoss
) -> dict[str, Connection]:
    """Run an exchange with all the sites at once, and return those that came through it."""
    futures = {
        site: connection.call(partial(exchange, site, connection.link))
        for site, connection in connections.items()
    }
    through = {}
    for site, future in futures.items():
        if error := future.exception():
            on_loss(site, error)
        else:
            through[site] = connections[site]
    return through


def attempt(
    total: ServerSum,
    sites: Mapping[str, Connection],
    settle: Callable[[list[str]], None],
    must_keep: Callable[[Iterable[str]], None],
    on_loss: OnLoss,
) -> NDArray[Any]:
    """The sum's words, or AttemptFailed.

    `settle` saves the survivors before anyone signs for them. `must_keep` fails a retry as soon as
    it has lost one of the sites that an earlier attempt signed for.
    """

    def advertise(site: str, link: Link) -> None:
        link.send(total.terms.begin)
        total.take_advert(site, answer(link, Advert))

    def share(site: str, link: Link) -> None:
        link.send(keys)
        total.take_shares(site, answer(link, Sealed))

    def upload(site: str, link: Link) -> None:
        link.send(shares[site])
        answer(link, Vector)
        link.expect_bytes(total.vector_bytes)
        total.take_vector(site, link.chunks())

    def sign(site: str, link: Link) -> None:
        link.send(survivors)
        total.take_signature(site, answer(link, Signed))

    def reveal(site: str, link: Link) -> None:
        link.send(signatures)
        total.take_revealed(site, answer(link, Revealed))

    must_keep(sites := with_each(sites, advertise, on_loss))
    keys = total.key_list()
    must_keep(sites := with_each(sites, share, on_loss))
    shares = total.shares_by_recipient()
    must_keep(sites := with_each(sites, upload, on_loss))
    survivors = total.survivors()
    settle(survivors.sites)
    sites = with_each(sites, sign, on_loss)
    signatures = total.signatures()
    with_each(sites, reveal, on_loss)
    return total.unmask()
