"""HOST:PORT, as people type it."""

import ipaddress
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urlsplit

from fed_common.errors import FedwardError

DEFAULT_PORT = 7433


class Address(NamedTuple):
    host: str
    port: int

    @property
    def is_loopback(self) -> bool:
        with suppress(ValueError):
            return ipaddress.ip_address(self.host).is_loopback
        return self.host == "localhost"

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def parse_address(typed: str, default_port: int = DEFAULT_PORT) -> Address:
    try:
        parts = urlsplit(f"//{typed.strip()}")
        if parts.hostname and not parts.path and " " not in parts.hostname:
            host = parts.hostname.encode("idna").decode()
            return Address(host, default_port if parts.port is None else parts.port)
    except ValueError:
        pass
    raise FedwardError(
        f"{typed!r} is not an address.", f"Write HOST:PORT, such as fl.example.org:{default_port}."
    )
