"""The dashboard's HTTP listener, and who may read from it."""

import hmac
import ipaddress
import logging
import os
import secrets
import socket
import socketserver
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import parse_qs, quote, urlsplit

from fed_common.errors import FedwardError
from fed_server.snapshot import Snapshot

MAX_CONNECTIONS = 32
REQUEST_SECONDS = 10.0

log = logging.getLogger(__name__)
_TEXT = "text/plain; charset=utf-8"


class Dashboard(socketserver.ThreadingTCPServer):
    allow_reuse_address = os.name == "posix"  # On Windows it would share a port that is in use.
    daemon_threads = True
    request_queue_size = MAX_CONNECTIONS

    def __init__(
        self, host: str, port: int, token: str | None, snapshot: Callable[[], Snapshot]
    ) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), _Request)
        self.snapshot = snapshot
        self._deadlines: dict[socket.socket, float] = {}
        bound, port = self.socket.getsockname()[:2]
        address = ipaddress.ip_address(bound)
        self.token = token or (None if address.is_loopback else secrets.token_urlsafe(24))
        name = socket.gethostname() if address.is_unspecified else host
        query = f"?token={quote(self.token, safe='')}" if self.token else ""
        self.url = f"http://{f'[{name}]' if ':' in name else name}:{port}/{query}"

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def verify_request(self, request: Any, client_address: Any) -> bool:
        """The study needs this process's threads and files more than a crowd of readers does."""
        if len(self._deadlines) >= MAX_CONNECTIONS:
            return False
        self._deadlines[request] = time.monotonic() + REQUEST_SECONDS
        return True

    def service_actions(self) -> None:
        for connection, deadline in self._deadlines.copy().items():
            if time.monotonic() > deadline:
                with suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)

    def close_request(self, request: Any) -> None:
        self._deadlines.pop(request, None)
        super().close_request(request)

    def handle_error(self, request: Any, client_address: Any) -> None:
        log.debug("A dashboard connection broke off.", exc_info=True)


def serve_dashboard(
    host: str, port: int, token: str | None, snapshot: Callable[[], Snapshot]
) -> Dashboard:
    """Listen in a thread. Beyond loopback a token is needed: without one, `url` holds a new one."""
    try:
        dashboard = Dashboard(host, port, token, snapshot)
    except (OSError, OverflowError) as error:
        raise FedwardError(
            f"The dashboard cannot listen on {host}:{port}: {getattr(error, 'strerror', error)}.",
            "Give the dashboard another address, or stop the program that uses this one.",
        ) from None
    threading.Thread(
        target=dashboard.serve_forever, args=(0.1,), name="dashboard", daemon=True
    ).start()
    return dashboard


class _Request(BaseHTTPRequestHandler):
    server: Dashboard

    def version_string(self) -> str:
        return "fedward"

    def log_message(self, format: str, *args: Any) -> None:
        """A request's line may hold the token, so none is logged."""

    def do_GET(self) -> None:
        try:
            status, kind, body = self._answer()
        except Exception:
            log.exception("The dashboard could not read the server's state.")
            status, kind, body = HTTPStatus.SERVICE_UNAVAILABLE, _TEXT, "See the server's log.\n"
        content = body.encode()
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(content)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("Referrer-Policy", "no-referrer")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.send_header("X-Frame-Options", "DENY")
        if status == HTTPStatus.UNAUTHORIZED:
            self.send_header("WWW-Authenticate", "Bearer")
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content)

    do_HEAD = do_GET

    def _answer(self) -> tuple[HTTPStatus, str, str]:
        path, _, query = self.path.partition("?")
        if path == "/healthz":
            if self.server.snapshot()["running"]:
                return HTTPStatus.OK, _TEXT, "ok\n"
            return HTTPStatus.SERVICE_UNAVAILABLE, _TEXT, "stopping\n"
        if self.server.token and not self._has_token(self.server.token, query):
            advice = "This page needs its token. Open the address that fed-server printed.\n"
            return HTTPStatus.UNAUTHORIZED, _TEXT, advice
        if not self.server.token and not self._names_loopback():
            advice = "Open this page as localhost, or give the dashboard a token.\n"
            return HTTPStatus.FORBIDDEN, _TEXT, advice
        # Imported here so that a server which nobody watches starts sooner.
        if path == "/metrics":
            from fed_server.dashboard.prometheus import CONTENT_TYPE, exposition

            return HTTPStatus.OK, CONTENT_TYPE, exposition(self.server.snapshot())
        if path == "/":
            from fed_server.dashboard.view import live_page

            return HTTPStatus.OK, "text/html; charset=utf-8", live_page(self.server.snapshot())
        return HTTPStatus.NOT_FOUND, _TEXT, "The pages are /, /metrics and /healthz.\n"

    def _has_token(self, token: str, query: str) -> bool:
        bearer = self.headers.get("Authorization", "").removeprefix("Bearer ")
        offered = [bearer, *parse_qs(query).get("token", ())]
        return any(hmac.compare_digest(each.encode(), token.encode()) for each in offered)

    def _names_loopback(self) -> bool:
        """A web page can point its own name at 127.0.0.1, and would then read this one."""
        try:
            name = urlsplit(f"//{self.headers.get('Host', '')}").hostname or ""
            known = name in ("localhost", urlsplit(self.server.url).hostname)
            return known or ipaddress.ip_address(name).is_loopback
        except ValueError:
            return False
