"""The one port. Whoever connects gets a thread, a short deadline and a place that can be taken."""

import errno
import logging
import socket
import ssl
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress

from fed_common.errors import FedwardError, disk_is_full
from fed_common.wire.address import Address
from fed_common.wire.frames import PeerError
from fed_common.wire.link import LinkLost, cut

log = logging.getLogger(__name__)

MAX_STRANGERS = 300
"""Connections that have not yet shown a certificate and greeted. All sites can arrive at once."""
GREETING_SECONDS = 10.0


def bind(address: Address, listen: str | None) -> socket.socket:
    """Listen on `listen`; else on loopback if sites are told to dial it, else everywhere."""
    host = listen or (address.host if address.is_loopback else "")
    both = not host and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both or ":" in host else socket.AF_INET
    try:
        return socket.create_server(
            (host, address.port), family=family, backlog=1024, dualstack_ipv6=both
        )
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise FedwardError(
                f"Port {address.port} is already in use.",
                "Stop the program that holds it, or choose another with --address HOST:PORT.",
            ) from None
        raise FedwardError(
            f"Cannot listen on port {address.port}: {error.strerror}.",
            "Check --address and --listen. A port below 1024 needs extra rights.",
        ) from None


def _linger(tls: ssl.SSLSocket) -> None:
    """Let a site read why its certificate was refused. Closing on its unread greeting would
    reset the connection, and the reason would be lost."""
    with suppress(OSError):
        tls.shutdown(socket.SHUT_WR)  # From here on, the socket is a plain one.
        deadline = time.monotonic() + GREETING_SECONDS
        while time.monotonic() < deadline and tls.recv(4096):
            pass


Welcome = Callable[[ssl.SSLSocket, str, Callable[[], None]], None]
"""Serves a TLS socket from an address, and calls back once the peer has proved to be a site."""


class Listener:
    def __init__(
        self, port: socket.socket, context: Callable[[], ssl.SSLContext], welcome: Welcome
    ) -> None:
        self._port, self._context, self._welcome = port, context, welcome
        self._strangers: dict[ssl.SSLSocket, str] = {}
        self._lock = threading.Lock()
        threading.Thread(target=self._accept, name="listener", daemon=True).start()

    def _accept(self) -> None:
        while self._port.fileno() != -1:
            try:
                plain, (source, *_) = self._port.accept()
                with plain:
                    plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    tls = self._context().wrap_socket(plain, True, do_handshake_on_connect=False)
            except OSError:
                time.sleep(0.01)  # Out of descriptors, or the peer has already gone.
                continue
            self._make_room(tls, source)
            try:
                threading.Thread(target=self._serve, args=(tls, source), daemon=True).start()
            except RuntimeError:  # Out of threads. The port must outlive that.
                self._leave(tls)
                tls.close()

    def _leave(self, tls: ssl.SSLSocket) -> None:
        with self._lock:
            self._strangers.pop(tls, None)

    def _make_room(self, tls: ssl.SSLSocket, source: str) -> None:
        """The busiest address loses its oldest place, so idle crowds cannot keep a site out."""
        with self._lock:
            self._strangers[tls] = source
            if len(self._strangers) > MAX_STRANGERS:
                busiest = Counter(self._strangers.values()).most_common(1)[0][0]
                oldest = next(each for each, at in self._strangers.items() if at == busiest)
                del self._strangers[oldest]
                cut(oldest)

    def _serve(self, tls: ssl.SSLSocket, source: str) -> None:
        try:
            tls.settimeout(GREETING_SECONDS)
            tls.do_handshake()
            self._welcome(tls, source, lambda: self._leave(tls))
        except (OSError, LinkLost, PeerError) as error:
            log.debug("Dropped a connection from %s: %s", source, error)
            if isinstance(error, ssl.SSLCertVerificationError):
                _linger(tls)
        except Exception as error:
            if disk_is_full(error):
                log.warning("Dropped a connection from %s, as the disk is full.", source)
            else:
                log.exception("Dropped a connection from %s after an error.", source)
        finally:
            self._leave(tls)
            tls.close()
