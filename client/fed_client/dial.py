"""Reaching the server, directly or through an HTTP proxy, and saying why that failed."""

import base64
import http.client
import socket
import ssl
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

from fed_common.errors import FedwardError
from fed_common.wire.address import Address
from fed_common.wire.frames import SERVER_LIMIT
from fed_common.wire.link import Link

_SECONDS = 20.0
_WITH_LOGIN = "http://USER:PASSWORD@HOST:PORT, with any @, / or # in the password as %40, %2F, %23"
_NOT_YET_VALID, _EXPIRED = 9, 10  # OpenSSL's X509_V_ERR_CERT_* codes.


class Unreachable(FedwardError):
    """It may work later, so the daemon keeps trying."""


def dial(address: Address, context: ssl.SSLContext) -> Link:
    with _connect(address) as plain:
        try:
            plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            tls = context.wrap_socket(plain, server_hostname=address.host)
        except ssl.SSLCertVerificationError as error:
            if error.verify_code in (_NOT_YET_VALID, _EXPIRED):
                raise Unreachable(
                    "The server's certificate is not valid at the time on this machine's clock.",
                    "Set the clock on this machine, or have the coordinator set the server's.",
                ) from None
            raise Unreachable(
                f"{address} shows a certificate that is not from this federation.",
                "If a proxy inspects TLS here, have IT exempt that address. "
                "If the server was set up anew, ask for a new invite.",
            ) from None
        except OSError:
            raise Unreachable(
                f"{address} answers, but not with TLS 1.3.",
                "Check that this is the port of fed-server, and that no firewall cuts TLS to it.",
            ) from None
    return Link(tls, SERVER_LIMIT, _SECONDS)


def _connect(address: Address) -> socket.socket:
    proxy = getproxies().get("https")
    if proxy and not address.is_loopback and not proxy_bypass(str(address)):
        return _tunnel(proxy, address)
    try:
        return socket.create_connection(address, _SECONDS)
    except socket.gaierror:
        raise Unreachable(
            f"The name {address.host} cannot be found.",
            "Check it with the coordinator (--address corrects it), or set HTTPS_PROXY.",
        ) from None
    except ConnectionRefusedError:
        raise Unreachable(
            f"Nothing listens at {address}.",
            "Ask the coordinator whether fed-server is running, and on which port.",
        ) from None
    except OSError:
        raise Unreachable(
            f"There is no answer from {address}.",
            f"Have IT allow outgoing TCP to port {address.port}, or set HTTPS_PROXY.",
        ) from None


def _tunnel(proxy: str, address: Address) -> socket.socket:
    try:
        parts = urlsplit(proxy if "//" in proxy else f"http://{proxy}")
        if parts.scheme != "http" or not parts.hostname or parts.path.strip("/"):
            raise ValueError
        tunnel = http.client.HTTPConnection(parts.hostname, parts.port or 80, _SECONDS)
    except (ValueError, http.client.InvalidURL):  # Their words could quote the password.
        raise FedwardError(
            "HTTPS_PROXY is not the address of an HTTP proxy.",
            f"Write it as http://HOST:PORT, or {_WITH_LOGIN}.",
        ) from None
    headers = {"Host": str(address)}
    if parts.username:
        login = f"{unquote(parts.username)}:{unquote(parts.password or '')}".encode()
        headers["Proxy-Authorization"] = f"Basic {base64.b64encode(login).decode()}"
    tunnel.set_tunnel(address.host, address.port, headers)
    try:
        tunnel.connect()
    except (OSError, ValueError, http.client.HTTPException) as error:
        tunnel.close()
        # http.client gives the proxy's answer only as words in an OSError.
        _, answered, answer = str(error).partition("Tunnel connection failed: ")
        if not answered:
            raise Unreachable(
                f"The proxy in HTTPS_PROXY, {tunnel.host}:{tunnel.port}, does not answer.",
                "Check its name and port with IT.",
            ) from None
        raise Unreachable(
            f"The proxy did not connect to {address}: it answered {answer}.",
            f"It wants a login. Write HTTPS_PROXY as {_WITH_LOGIN}."
            if answer.startswith("407")
            else f"Have IT allow CONNECT to {address}, and ask whether the server is running.",
        ) from None
    connected: socket.socket = tunnel.sock
    return connected
