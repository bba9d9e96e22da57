"""A hospital's network on loopback: a link that can go down, or an HTTP proxy."""

import select
import socket
import threading
from contextlib import suppress

from fed_common.wire.address import parse_address
from fed_common.wire.link import cut


class Stand:
    """A port that gives each connection to `serve`, on a thread of its own."""

    def __init__(self, serve):
        self._port, self._serve = socket.create_server(("127.0.0.1", 0)), serve
        self.address = f"127.0.0.1:{self._port.getsockname()[1]}"
        self.connections = []
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        cut(self._port)
        self._port.close()
        self.drop()

    def drop(self):
        for each in self.connections:
            cut(each)

    def _accept(self):
        with suppress(OSError):
            while True:
                self.connections.append(self._port.accept()[0])
                threading.Thread(target=self._run, args=self.connections[-1:], daemon=True).start()

    def _run(self, connection):
        with connection, suppress(OSError):
            self._serve(connection)


class Middlebox(Stand):
    """Leads to `target` and nowhere else. With `answer`, it first reads a CONNECT as a proxy."""

    def __init__(self, target, answer=None):
        self.target, self.answer = parse_address(target), answer
        self.down, self.packets, self.requests = False, 0, []
        super().__init__(self._carry)

    def _carry(self, near):
        if self.answer:
            with near.makefile("rb", buffering=0) as lines:
                self.requests.append(b"".join(iter(lines.readline, b"\r\n")).decode())
            near.sendall(f"HTTP/1.1 {self.answer}\r\n\r\n".encode())
        if self.down or (self.answer and not self.answer.startswith("200")):
            return
        with socket.create_connection(self.target) as far:
            for each in (near, far):
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                for source in select.select([near, far], [], [])[0]:
                    if not (packet := source.recv(65536)):
                        return
                    self.packets += 1
                    (far if source is near else near).sendall(packet)
