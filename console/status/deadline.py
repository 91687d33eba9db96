"""Giving up on a source that does not answer, so that it can't keep a job from starting."""

from collections.abc import Callable
from typing import Any, TypeVar

from console.host.pool import TimeoutPool
from console.model.job import Source
from console.model.records import Reading, SourceReport

T = TypeVar("T")

BLOCKED_SECONDS = 10.0  # a read that is working, and not blocked, gets the pool's LONGEST_STALL


class NoAnswerError(Exception):
    """A read did not return in time. It may go on in its thread, but its result is never used."""


class ReadDeadline:
    """Makes each read in a thread, and waits only so long for it. One that is still stuck is not waited for again."""

    def __init__(self) -> None:
        self.was_missed = False  # by any read so far
        self._pool = TimeoutPool[tuple[Any, Exception | None]]()

    def call(self, name: str, read: Callable[[], T]) -> T:
        """Return what `read` returns, or raise what it raises. Raises NoAnswerError if it does neither in time."""

        def task(_: str) -> tuple[T | None, Exception | None]:
            try:
                return read(), None
            except Exception as error:
                return None, error

        answers = self._pool.run([name], task, BLOCKED_SECONDS)
        if name not in answers:
            self.was_missed = True
            raise NoAnswerError(name)
        value: T
        value, error = answers[name]
        if error:
            raise error
        return value

    def read_source(self, source: Source, read: Callable[[], Reading[T]]) -> Reading[T]:
        """Return what `read` finds in a source or, if it does not answer in time, that the source is unreadable."""
        try:
            return self.call(source.path, read)
        except NoAnswerError:
            return unanswered_reading(source)


def unanswered_reading(source: Source) -> Reading[Any]:
    """Return the reading of a source that did not answer in time."""
    problem = f"{source.path} did not answer in time; look for a dead mount, a vast file or a slow `pattern`"
    return Reading((), SourceReport(source.role, source.path, problems=(problem,), readable=False))
