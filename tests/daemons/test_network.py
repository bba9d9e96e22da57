"""Proxies, wrong addresses, impostors and crowds at the port. All of it is on loopback."""

import base64
import hashlib
import os
import socket
import ssl
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from datetime import timedelta

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from fed_client.dial import Unreachable, dial
from fed_common.errors import FedwardError
from fed_common.wire import frames
from fed_common.wire import messages as m
from fed_common.wire.address import parse_address
from fed_common.wire.identity import key_pem, public_bytes
from fed_common.wire.link import CHUNK_BYTES, Link, LinkLost
from fed_common.wire.tls import server_context, site_context
from fed_server import authority, listener
from support.federation import THREE, sites_by_round
from support.middlebox import Middlebox, Stand
from support.waiting import wait_for

FAR = "fedward.invalid:7433"
"""Only ever said to a test's own proxy."""


@pytest.fixture(autouse=True)
def no_proxy_and_no_lookups(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    look_up = socket.getaddrinfo

    def loopback_only(host, *rest, **keys):
        if host != "127.0.0.1":
            raise socket.gaierror
        return look_up(host, *rest, **keys)

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)


def trusting(folder, own=None):
    authority.Authority(folder)
    return site_context((folder / "authority.pem").read_text(), own and (own, own))


def site_certificate(folder, name="uto"):
    key, path = Ed25519PrivateKey.generate(), folder / f"{name}.pem"
    path.write_bytes(key_pem(key) + authority.Authority(folder).issue(name, public_bytes(key)))
    return path


def serving(context):
    return Stand(lambda plain: context.wrap_socket(plain, True).close())


def why_not(address, context):
    with pytest.raises(Unreachable) as failure:
        dial(parse_address(address), context)
    return str(failure.value)


def test_a_site_enrols_and_trains_through_an_http_proxy_with_a_login(federation):
    federation.start_server()
    federation.enrol(["swa", "ktt"])
    with Middlebox(federation.address, "200 OK") as proxy:
        environment = {"https_proxy": f"http://it:p%40ss@{proxy.address}", "no_proxy": ""}
        federation.enrol(["uto"], "--address", FAR, environment=environment)
        federation.submit()
        assert sites_by_round(federation.check_model()) == [sorted(THREE)] * 2
    assert proxy.requests[0].startswith(f"CONNECT {FAR} ")
    assert f"Basic {base64.b64encode(b'it:p@ss').decode()}" in proxy.requests[0]


def test_each_failure_of_a_proxy_has_a_message_without_the_password(tmp_path, monkeypatch):
    context = trusting(tmp_path)
    for answer, words in [("407 Login", "wants a login"), ("403 Forbidden", "allow CONNECT")]:
        with Middlebox("127.0.0.1:0", answer) as proxy:
            monkeypatch.setenv("HTTPS_PROXY", f"it:secret@{proxy.address}")
            assert words in (said := why_not(FAR, context))
            assert "secret" not in said
    with Stand(lambda _: None) as mute:
        monkeypatch.setenv("HTTPS_PROXY", mute.address)
        assert "does not answer" in why_not(FAR, context)
    for wrong in ("http://it:secret/1@127.0.0.1:1", "socks5://127.0.0.1:1"):
        monkeypatch.setenv("HTTPS_PROXY", wrong)
        with pytest.raises(FedwardError, match="not the address of an HTTP proxy") as failure:
            dial(parse_address(FAR), context)
        assert "secret" not in str(failure.value)
    monkeypatch.setenv("NO_PROXY", ".invalid")
    assert "The name fedward.invalid cannot be found" in why_not(FAR, context)


def test_a_firewall_a_web_server_an_inspector_and_a_wrong_clock_are_told_apart(
    tmp_path, monkeypatch
):
    context = trusting(tmp_path)
    with Stand(lambda plain: plain.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")) as web:
        assert "not with TLS 1.3" in why_not(web.address, context)
    (tmp_path / "inspector").mkdir()
    with serving(authority.Authority(tmp_path / "inspector").tls_context()) as inspector:
        assert "If a proxy inspects TLS" in why_not(inspector.address, context)
    monkeypatch.setattr(authority, "_CLOCK_SKEW", timedelta(days=-1))
    with serving(authority.Authority(tmp_path).tls_context()) as ahead:
        assert "Set the clock" in why_not(ahead.address, context)

    def time_out(*_):
        raise TimeoutError

    monkeypatch.setattr(socket, "create_connection", time_out)
    assert "allow outgoing TCP to port 7433" in why_not(FAR, context)


def test_a_sites_certificate_cannot_pose_as_the_server(tmp_path):
    context, root = trusting(tmp_path), (tmp_path / "authority.pem").read_text()
    with serving(authority.Authority(tmp_path).tls_context()) as real:
        dial(parse_address(real.address), context).close()
    with serving(server_context(root, site_certificate(tmp_path, "Fedward server"))) as impostor:
        assert "not from this federation" in why_not(impostor.address, context)


def test_only_the_enrolled_key_speaks_under_a_sites_name_and_only_tls_1_3(federation):
    federation.start_server()
    federation.enrol(["uto"])
    address, hello = parse_address(federation.address), m.Hello(protocol=1, process=bytes(32))

    def answer_to(certificate):
        with closing(dial(address, trusting(federation.server, certificate))) as link:
            link.send(hello)
            return link.receive(m.Welcome, m.TurnedAway)

    assert answer_to(site_certificate(federation.server)) == m.TurnedAway(code="REVOKED")
    (federation.folder / "forger").mkdir()
    for certificate in (site_certificate(federation.folder / "forger"), None):
        with pytest.raises(LinkLost):
            answer_to(certificate)
    old = trusting(federation.server)
    old.minimum_version = old.maximum_version = ssl.TLSVersion.TLSv1_2
    why_not(federation.address, old)
    assert federation.log("uto").count("Connected") == 1


def is_closed(connection):
    connection.setblocking(False)
    with suppress(BlockingIOError, ssl.SSLWantReadError):
        try:
            return connection.recv(4096) == b""
        except ConnectionError:
            return True
    return False


def test_nonsense_and_a_thousand_idle_connections_do_not_stop_a_study(federation):
    resource = pytest.importorskip("resource")
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(2048, hard)), hard))
    federation.start_server()
    address, context = parse_address(federation.address), trusting(federation.server)
    nested = b"\x91" * 1000 + b"\x00"
    for nonsense in [
        hashlib.shake_128().digest(4096),
        frames.PREFIX.pack(2**32 - 1, 0),
        frames.encode(m.Vector(), 2**63),
        frames.PREFIX.pack(len(nested), 0) + nested,
    ]:
        with closing(dial(address, context)) as link:
            link.tls.sendall(nonsense)
            with pytest.raises(LinkLost, match=r"closed|reset"):
                link.receive(m.TurnedAway)
    with ExitStack() as stack:
        crowd = [stack.enter_context(socket.create_connection(address)) for _ in range(1000)]
        federation.enrol(THREE)  # They were accepted after the whole crowd.
        assert sum(not is_closed(each) for each in crowd) <= listener.MAX_STRANGERS
        federation.submit()
        federation.check_model()


@pytest.mark.parametrize("handshake", [False, True])
def test_a_peer_that_drips_bytes_is_dropped_at_the_deadline(tmp_path, monkeypatch, handshake):
    def welcome(tls, *_):
        Link(tls, frames.STRANGER_LIMIT, 0.3).receive(m.Enrol)

    monkeypatch.setattr(listener, "GREETING_SECONDS", 60 if handshake else 0.3)
    context = trusting(tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as port:
        listener.Listener(port, authority.Authority(tmp_path).tls_context, welcome)
        peer = socket.create_connection(port.getsockname())
        peer = context.wrap_socket(peer) if handshake else peer
        with peer, pytest.raises(OSError):
            peer.sendall(frames.PREFIX.pack(1024, 0) if handshake else b"\x16\x03\x01\x10\x00")
            for _ in range(1000):  # Never silent for long, and never done.
                peer.sendall(b"\x00")
                time.sleep(0.05)


def test_the_port_outlives_a_shortage_of_threads(tmp_path, monkeypatch):
    served, context = [], trusting(tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as port:
        address = f"127.0.0.1:{port.getsockname()[1]}"
        listener.Listener(
            port, authority.Authority(tmp_path).tls_context, lambda *_: served.append(1)
        )

        def no_thread(_):
            raise RuntimeError("can't start new thread")

        with monkeypatch.context() as patch:
            patch.setattr(threading.Thread, "start", no_thread)
            why_not(address, context)
        with closing(dial(parse_address(address), context)):
            wait_for(lambda: served)


def test_a_payload_over_512_mib_crosses_one_link(tmp_path):
    chunk, count = hashlib.shake_128().digest(CHUNK_BYTES), 2**29 // CHUNK_BYTES + 64
    context = trusting(tmp_path)
    own = authority.Authority(tmp_path).tls_context()

    def send(port):
        with closing(Link(own.wrap_socket(port.accept()[0], True), 1024, 60)) as link:
            link.send(m.Pieces(), count * CHUNK_BYTES, [chunk] * count)

    with socket.create_server(("127.0.0.1", 0)) as port, ThreadPoolExecutor(1) as sender:
        sender.submit(send, port)
        with closing(dial(parse_address(f"127.0.0.1:{port.getsockname()[1]}"), context)) as link:
            link.receive(m.Pieces)
            assert sum(bytes(each) == chunk for each in link.chunks()) == count
