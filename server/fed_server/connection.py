"""One site's link. Its thread runs one exchange at a time, and polls the site in between."""

import logging
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from fed_common.secure_sum.terms import UnsafeSum
from fed_common.wire.codes import SiteCode
from fed_common.wire.frames import PeerError
from fed_common.wire.link import Expected, Link, LinkLost
from fed_common.wire.messages import Message, Refusal, Standing

log = logging.getLogger(__name__)
Result = TypeVar("Result")

_POLL_SECONDS = 1.0
_EAGER_POLL_SECONDS = 0.1


class Refused(Exception):
    def __init__(self, code: SiteCode) -> None:
        super().__init__(code.value)
        self.code = code


def answer(link: Link, *expected: type[Expected]) -> Expected:
    reply: Message = link.receive(Refusal, *expected)
    if isinstance(reply, Refusal):
        raise Refused(SiteCode[reply.code])
    assert isinstance(reply, expected)
    return reply


class Connection:
    def __init__(self, site: str, key: bytes, process: bytes, link: Link) -> None:
        self.site, self.key, self.process, self.link = site, key, process, link
        self.standing = Standing(state="connected")
        self.run: str | None = None
        """The study that `standing` is about."""
        self.progress: float | None = None
        self.working = False
        self.heard = time.monotonic()
        self.closed = False
        self._poll_due = 0.0
        self._exchanges: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None]
        self._exchanges = queue.SimpleQueue()
        self._closing = threading.Lock()

    def call(self, exchange: Callable[[], Result]) -> Future[Result]:
        """Run `exchange` on this link's thread. The future always completes."""
        future: Future[Result] = Future()
        with self._closing:
            if self.closed:
                future.set_exception(LinkLost("it is not connected"))
            else:
                self._exchanges.put((exchange, future))
        return future

    def poll_soon(self) -> None:
        self._poll_due = 0.0
        self._exchanges.put(None)

    def serve(self, poll: Callable[[], None]) -> None:
        """Until the link is lost."""
        try:
            while True:
                if time.monotonic() >= self._poll_due:
                    self._poll_due = time.monotonic() + _POLL_SECONDS
                    poll()
                    if self.standing.state == "preparing":
                        soon = time.monotonic() + _EAGER_POLL_SECONDS
                        self._poll_due = min(self._poll_due, soon)
                self._run_next()
        except LinkLost as lost:
            log.info("Lost %s: %s.", self.site, lost)
        except (PeerError, UnsafeSum) as fault:
            log.warning("Cut off %s, which sent %s.", self.site, fault)
        finally:
            self._close()

    def _run_next(self) -> None:
        try:
            waiting = self._exchanges.get(timeout=max(0, self._poll_due - time.monotonic()))
        except queue.Empty:
            return
        if waiting is not None:
            exchange, future = waiting
            try:
                future.set_result(exchange())
            except Refused as refused:
                future.set_exception(refused.with_traceback(None))
            except Exception as error:
                self.closed = True  # Before anyone acts on the failure and picks this link again.
                future.set_exception(error)
                raise
            self.heard = time.monotonic()

    def _close(self) -> None:
        with self._closing:
            self.closed = True
        while not self._exchanges.empty():
            if waiting := self._exchanges.get():
                waiting[1].set_exception(LinkLost("it is not connected"))
