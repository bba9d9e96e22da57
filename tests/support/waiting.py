"""Waiting for another process, with a deadline."""

import time


def wait_for(find, seconds=60, pause=0.05, explain=lambda: "timed out"):
    """The first true result of `find`."""
    deadline = time.monotonic() + seconds
    while not (found := find()):
        assert time.monotonic() < deadline, explain()
        time.sleep(pause)
    return found
