"""A link on loopback that can be cut, slowed and delayed."""

import queue
import socket
import threading
import time
from contextlib import suppress

from fed_common.wire.address import parse_address
from fed_common.wire.link import cut


class Relay:
    """`delay` is the seconds that each direction adds."""

    def __init__(self, target, bits_per_second=float("inf"), delay=0.0):
        self._target, self._rate, self._delay = parse_address(target), bits_per_second / 8, delay
        self._port = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._port.getsockname()[1]}"
        self._open, self._down = set(), False
        _in_background(self._accept)

    def cut(self):
        self._down = True
        for each in list(self._open):
            cut(each)

    def mend(self):
        self._down = False

    def close(self):
        self.cut()
        cut(self._port)
        self._port.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                _in_background(self._carry, self._port.accept()[0])

    def _carry(self, near):
        with suppress(OSError), near, socket.create_connection(self._target) as far:
            self._open |= {near, far}
            try:
                if not self._down:
                    back = _in_background(self._pump, far, near)
                    self._pump(near, far)
                    back.join()
            finally:
                self._open -= {near, far}

    def _pump(self, source, sink):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        in_flight = queue.Queue(64)
        delivery = _in_background(_deliver, in_flight, sink)
        free_at = 0.0
        with suppress(OSError):
            while chunk := source.recv(65_536):
                free_at = max(free_at, time.monotonic()) + len(chunk) / self._rate
                in_flight.put((free_at + self._delay, chunk))
        in_flight.put(None)
        delivery.join()


def _deliver(in_flight, sink):
    for due, chunk in iter(in_flight.get, None):
        time.sleep(max(0, due - time.monotonic()))
        with suppress(OSError):
            sink.sendall(chunk)
    cut(sink)


def _in_background(work, *arguments):
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread
