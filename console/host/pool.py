"""Working through the jobs so that one which hangs, on a dead mount say, holds up no other.

One thread does the work, since more would only share the interpreter. More are added when no result comes.

Time that passes without a result has three causes, which call for different things. Blocked work may never return, so
it is soon left behind. Slow work, and work that gets no CPU on a loaded host, will finish, so it is given much longer.
"""

import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from enum import Enum, auto
from typing import Generic, TypeVar

T = TypeVar("T")

TICK = 0.1
LONGEST_TICK = 1.0  # the rest of a longer one does not count: the process was suspended
LONGEST_STALL = 60.0  # seconds without any result, whatever the cause
LONGEST_ALONE = 1.0  # seconds for which slow or starved work may keep the rest waiting


class Delay(Enum):
    BLOCKED = auto()  # waiting for something other than a CPU
    SLOW = auto()  # using the CPU; also said when nothing more is known
    STARVED = auto()  # ready to run, and not being run


class _Stall:
    """The time for which one round has gone without results, and what that calls for."""

    def __init__(self, patience: float, eager: bool) -> None:
        self._patience, self._eager = patience, eager
        self._patience_used = 0.0
        self._seconds = 0.0
        self._thread_added_at = 0.0
        self._ticks = Counter[Delay]()

    @property
    def is_too_long(self) -> bool:
        return self._patience_used >= self._patience or self._seconds >= LONGEST_STALL

    @property
    def cause(self) -> Delay:
        return max(self._ticks, key=self._ticks.__getitem__, default=Delay.SLOW)

    def note_result(self) -> None:
        self._seconds = self._thread_added_at = 0.0
        self._ticks.clear()

    def note_tick(self, delay: Delay, seconds: float, has_results: bool) -> None:
        self._seconds += min(seconds, LONGEST_TICK)
        self._ticks[delay] += 1
        if delay is Delay.STARVED:  # makes up for a tick in which a starved thread was caught between two waits
            self._patience_used = max(0.0, self._patience_used - TICK)
        elif delay is Delay.BLOCKED or (self._eager and has_results):
            self._patience_used += TICK
        elif not self._eager:
            self._patience_used = 0.0

    def threads_to_add(self, delay: Delay, threads: int) -> int:
        if delay is Delay.BLOCKED or (self._eager and delay is Delay.SLOW):
            return threads
        if self._seconds - self._thread_added_at < LONGEST_ALONE:
            return 0
        self._thread_added_at = self._seconds
        return 1


class TimeoutPool(Generic[T]):
    def __init__(self, *, eager: bool = False) -> None:
        """An `eager` crew, whose caller will ask again, does not wait long for slow work once it has other results."""
        self._eager = eager
        self._busy: dict[str, int] = {}  # each task's thread; those left by an earlier round are not started again
        self._delays: dict[str, Delay] = {}

    def run(
        self,
        names: Sequence[str],
        task: Callable[[str], T],
        patience: float,
        progress: Callable[[int, int], None] | None = None,
    ) -> dict[str, T]:
        """Return the results that came before the work had been blocked for `patience` seconds, or stalled for long.

        `task` must not raise.
        """
        queue = deque(name for name in names if name not in self._busy)
        wanted, results, finished = list(queue), dict[str, T](), threading.Event()

        def worker() -> None:
            while True:
                try:
                    name = queue.popleft()
                except IndexError:
                    return
                self._busy[name] = threading.get_native_id()
                self._delays.pop(name, None)
                results[name] = task(name)
                del self._busy[name]
                if len(results) == len(wanted):
                    finished.set()

        stall, threads, more = _Stall(patience, self._eager), 0, 1
        while wanted and not stall.is_too_long:
            for _ in range(min(more, len(queue))):
                with suppress(RuntimeError):  # past the limit on threads, the rest wait for those that there are
                    threading.Thread(target=worker, daemon=True).start()
                threads += 1
            began, used, done = time.monotonic(), time.process_time(), len(results)
            if finished.wait(TICK):
                break
            if len(results) > done:
                stall.note_result()
                more = 0
            else:
                delay = self._diagnose(wanted, time.process_time() - used)
                stall.note_tick(delay, time.monotonic() - began, bool(results))
                more = stall.threads_to_add(delay, threads)
            if progress:
                progress(len(results), len(wanted))
        queue.clear()
        for name in set(wanted).difference(results.copy()):
            is_only_queued = stall.cause is Delay.BLOCKED and name not in self._busy
            self._delays[name] = Delay.SLOW if is_only_queued else stall.cause
        return dict(results)

    def delay_of(self, name: str) -> Delay:
        """Say why this task gave no result."""
        return self._delays.get(name, Delay.SLOW)

    def _diagnose(self, names: Sequence[str], cpu_seconds: float) -> Delay:
        """Say what held up a tick in which the process used this much CPU."""
        if cpu_seconds >= TICK / 10:
            return Delay.SLOW
        threads = filter(None, map(self._busy.get, names))
        return Delay.STARVED if any(map(_is_ready_to_run, threads)) else Delay.BLOCKED


def _is_ready_to_run(thread: int) -> bool:
    """Ask Linux. Elsewhere, starved work is told from blocked work only by the CPU that it gets now and then."""
    try:
        with open(f"/proc/self/task/{thread}/stat", "rb") as file:
            return file.read().rpartition(b") ")[2].startswith(b"R")
    except OSError:
        return False
