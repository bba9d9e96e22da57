"""The thread on which a site reads and trains, while its main thread keeps the link alive."""

import queue
import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future, wait
from typing import Any, Generic, TypeVar

from fed_common.progress import Progress

Result = TypeVar("Result")

STOP_SECONDS = 5.0
"""How long a job that was asked to stop is waited for."""


class Stopped(Exception):
    pass


class Job(Generic[Result]):
    def __init__(self, key: Hashable, work: Callable[[Progress], Result]) -> None:
        self.key = key
        self.future: Future[Result] = Future()
        self.steps = 0
        self.done = 0.0
        self.stopped = False
        self._work = work

    def ends_within(self, seconds: float) -> bool:
        return bool(wait([self.future], seconds).done)

    def run(self) -> None:
        try:
            self._progress(0.0)
            self.future.set_result(self._work(self._progress))
        except Exception as error:
            self.future.set_exception(error)

    def _progress(self, done: float) -> None:
        if self.stopped:
            raise Stopped
        self.steps += 1
        self.done = min(max(float(done), 0.0), 1.0)


class Worker:
    """One thread for good, since torch keeps a pool of threads for each that calls it."""

    def __init__(self) -> None:
        self.job: Job[Any] | None = None
        self._jobs: queue.SimpleQueue[Job[Any]] = queue.SimpleQueue()
        threading.Thread(target=self._serve, name="worker", daemon=True).start()

    def start(self, key: Hashable, work: Callable[[Progress], Result]) -> Job[Result]:
        self.stop(0)
        self.job = job = Job(key, work)
        self._jobs.put(job)
        return job

    def stop(self, seconds: float) -> bool:
        """Ask the job in hand to stop. True if the thread is idle within that time."""
        if self.job is None or self.job.future.done():
            return True
        self.job.stopped = True
        return self.job.ends_within(seconds)

    def is_stuck(self) -> bool:
        return self.job is not None and self.job.stopped and not self.job.future.done()

    def _serve(self) -> None:
        while True:
            self._jobs.get().run()
