"""How long work says how far it has come."""

from collections.abc import Callable

Progress = Callable[[float], None]
"""Called with the share done, from 0 to 1. It may raise, to stop the work."""


def unwatched(done: float) -> None:
    """The progress of work that nobody follows."""
