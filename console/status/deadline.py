"""Giving up on a source that does not answer, so that it can't keep a job from starting."""

import threading
import time
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from console.model.job import Source
from console.model.records import Reading, SourceReport

T = TypeVar("T")

BLOCKED_SECONDS = 10.0  # for a read that does nothing at all
SLOW_SECONDS = 60.0  # for one that is getting on, however slowly
CHECKS = 4  # in BLOCKED_SECONDS. Checks are counted, and not time, so that a suspended process loses only one


class NoAnswerError(Exception):
    """A read did not return in time. It may go on in its thread, but its result is never used."""


class _BackgroundRead(Generic[T]):
    """One call, made in a thread of its own."""

    value: T

    def __init__(self, read: Callable[[], T]) -> None:
        self.error: Exception | None = None
        self.finished = threading.Event()
        try:
            threading.Thread(target=self._call, args=(read,), daemon=True).start()
        except RuntimeError:  # past the limit on threads, it is better to read with no deadline than not at all
            self._call(read)

    def _call(self, read: Callable[[], T]) -> None:
        try:
            self.value = read()
        except Exception as error:
            self.error = error
        self.finished.set()

    def wait(self) -> bool:
        """Wait for the call while it keeps working, up to the longer deadline. Return whether it has ended."""
        interval, idle_checks = BLOCKED_SECONDS / CHECKS, 0
        for _ in range(max(1, round(SLOW_SECONDS / interval))):
            has_worked = self._wait_and_watch(interval)
            if self.finished.is_set():
                return True
            idle_checks = 0 if has_worked else idle_checks + 1
            if idle_checks == CHECKS:
                break
        return False

    def _wait_and_watch(self, seconds: float) -> bool:
        """Wait for the call to end, for at most this long. Return whether any other thread used the CPU meanwhile."""
        # This thread's clock is read outermost, so that reading the clocks is never taken for another thread's work.
        own_before, all_before = time.thread_time(), time.process_time()
        self.finished.wait(seconds)
        all_after, own_after = time.process_time(), time.thread_time()
        return all_after - all_before > own_after - own_before


class ReadDeadline:
    """Makes each read in a thread, and waits only so long for it. One that is still stuck is not waited for again."""

    def __init__(self) -> None:
        self.missed: dict[str, threading.Event] = {}  # by name, each read that was given up, and whether it has ended

    def call(self, name: str, read: Callable[[], T]) -> T:
        """Return what `read` returns, or raise what it raises. Raises NoAnswerError if it does neither in time."""
        if name in self.missed and not self.missed[name].is_set():
            raise NoAnswerError(name)
        background = _BackgroundRead(read)
        if not background.wait():
            self.missed[name] = background.finished
            raise NoAnswerError(name)
        if background.error:
            raise background.error
        return background.value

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
