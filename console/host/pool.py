"""Running a task for each job, so that one which hangs, on a dead mount say, holds up no other.

One thread does the work, since more would only share the interpreter. More are added when no result comes.

Time that passes without a result has three causes, which call for different things. Blocked work may never return, so
it is soon left behind. Slow work, and work that gets no CPU on a loaded host, will finish, so it is given much longer.

For example, `run(["a", "b", "c"], read_job, timeout=2)`, where a's files are on a dead mount:

1. The first thread takes a, and hangs.
2. A tick passes with no result. No CPU was used and the thread is not waiting for one, so the work counts as blocked,
   and the threads are doubled. The new one does b and c.
3. After about 2 s of blocked ticks, `run` returns the results for b and c. `delay_of("a")` is BLOCKED.
4. A thread can't be killed, so a's is left behind. Later calls skip a until it returns, so hung threads don't pile up.
"""

import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from enum import Enum, auto
from typing import Generic, TypeVar

T = TypeVar("T")

# All in seconds.
TICK = 0.1  # between checks for results
LONGEST_TICK = 1.0  # the rest of a longer one does not count: the process was suspended
LONGEST_STALL = 60.0  # without any result, whatever the cause
LONGEST_ALONE = 1.0  # for which slow or starved work may keep the rest waiting


class Delay(Enum):
    """Why a task has given no result yet."""

    BLOCKED = auto()  # waiting for something other than a CPU
    SLOW = auto()  # using the CPU; also said when nothing more is known
    STARVED = auto()  # ready to run, and not being run


class _StallTracker:
    """Counts the time for which a batch has gone without results, and says when to add threads or to give up."""

    def __init__(self, timeout: float, eager: bool) -> None:
        self._timeout = timeout
        self._eager = eager
        self._timeout_used = 0.0
        self._stalled_for = 0.0  # seconds since the last result
        self._thread_added_at = 0.0  # the value of `_stalled_for` at the time
        self._ticks_by_delay = Counter[Delay]()

    @property
    def should_give_up(self) -> bool:
        return self._timeout_used >= self._timeout or self._stalled_for >= LONGEST_STALL

    @property
    def main_delay(self) -> Delay:
        """The commonest cause of delay since the last result."""
        return max(self._ticks_by_delay, key=self._ticks_by_delay.__getitem__, default=Delay.SLOW)

    def record_result(self) -> None:
        """Record a tick in which a result came."""
        self._stalled_for = 0.0
        self._thread_added_at = 0.0
        self._ticks_by_delay.clear()

    def record_delay(self, delay: Delay, seconds: float, has_results: bool) -> None:
        """Record a tick in which no result came. `has_results` says whether the batch has had any result so far."""
        self._stalled_for += min(seconds, LONGEST_TICK)
        self._ticks_by_delay[delay] += 1
        if delay is Delay.STARVED:  # makes up for a tick in which a starved thread was caught between two waits
            self._timeout_used = max(0.0, self._timeout_used - TICK)
        elif delay is Delay.BLOCKED or (self._eager and has_results):
            self._timeout_used += TICK
        elif not self._eager:
            self._timeout_used = 0.0

    def threads_to_add(self, delay: Delay, thread_count: int) -> int:
        """Return how many threads to add after a tick with no result.

        The threads are doubled for blocked work, and in an eager pool for slow work too. Otherwise one thread is added
        for every `LONGEST_ALONE` seconds without a result.
        """
        if delay is Delay.BLOCKED or (self._eager and delay is Delay.SLOW):
            return thread_count
        if self._stalled_for - self._thread_added_at < LONGEST_ALONE:
            return 0
        self._thread_added_at = self._stalled_for
        return 1


class _TaskBatch(Generic[T]):
    """The names for which one call of `TimeoutPool.run` wants results, and the results so far."""

    def __init__(self, names: list[str], task: Callable[[str], T]) -> None:
        self.names = names
        self.task = task
        self.queue = deque(names)
        self.results: dict[str, T] = {}
        self.finished = threading.Event()
        self.thread_count = 0


class TimeoutPool(Generic[T]):
    """Runs a task for each of several names in threads, and leaves behind those that hang."""

    def __init__(self, *, eager: bool = False) -> None:
        """Make a pool.

        An `eager` pool, once it has some results, times out slow tasks as soon as it would blocked tasks. That suits a
        caller that will ask again.
        """
        self._eager = eager
        self._running: dict[str, int] = {}  # the id of each running task's thread, by name
        self._delays: dict[str, Delay] = {}

    def run(
        self,
        names: Sequence[str],
        task: Callable[[str], T],
        timeout: float,
        progress: Callable[[int, int], None] | None = None,
    ) -> dict[str, T]:
        """Call `task`, which must not raise, with each name, and return the results by name.

        Results are missing if the work was blocked for `timeout` seconds, or stalled for long. A task that an earlier
        call left running is not started again. `progress` is given the number of results, and the number wanted.
        """
        batch = _TaskBatch([name for name in names if name not in self._running], task)
        if not batch.names:
            return {}
        stall = _StallTracker(timeout, self._eager)
        new_threads = 1
        while not stall.should_give_up:
            self._start_threads(batch, new_threads)
            tick_began = time.monotonic()
            cpu_before = time.process_time()
            results_before = len(batch.results)
            if batch.finished.wait(TICK):
                break
            if len(batch.results) > results_before:
                stall.record_result()
                new_threads = 0
            else:
                delay = self._diagnose(batch.names, time.process_time() - cpu_before)
                stall.record_delay(delay, time.monotonic() - tick_began, has_results=bool(batch.results))
                new_threads = stall.threads_to_add(delay, batch.thread_count)
            if progress:
                progress(len(batch.results), len(batch.names))
        self._abandon_unfinished(batch, stall.main_delay)
        return dict(batch.results)

    def delay_of(self, name: str) -> Delay:
        """Return why a name is missing from the results of `run`: its task was blocked, slow or starved of CPU.

        The cause is judged for the whole batch. A task that only waited behind a blocked one counts as slow.
        """
        return self._delays.get(name, Delay.SLOW)

    def _start_threads(self, batch: _TaskBatch[T], count: int) -> None:
        """Start up to `count` more threads on a batch, but no more than it has tasks waiting."""
        for _ in range(min(count, len(batch.queue))):
            with suppress(RuntimeError):  # past the limit on threads, the rest wait for those that there are
                threading.Thread(target=self._work_through_queue, args=(batch,), daemon=True).start()
            batch.thread_count += 1

    def _work_through_queue(self, batch: _TaskBatch[T]) -> None:
        """Run a batch's waiting tasks in turn until none is left, and store each result in the batch."""
        while True:
            try:
                name = batch.queue.popleft()
            except IndexError:
                return
            self._running[name] = threading.get_native_id()
            self._delays.pop(name, None)
            batch.results[name] = batch.task(name)
            del self._running[name]
            if len(batch.results) == len(batch.names):
                batch.finished.set()

    def _diagnose(self, names: Sequence[str], cpu_seconds: float) -> Delay:
        """Return why the named tasks gave no result in the last tick, in which this process used `cpu_seconds`."""
        if cpu_seconds >= TICK / 10:
            return Delay.SLOW
        thread_ids = filter(None, map(self._running.get, names))
        if any(map(_is_waiting_for_cpu, thread_ids)):
            return Delay.STARVED
        return Delay.BLOCKED

    def _abandon_unfinished(self, batch: _TaskBatch[T], delay: Delay) -> None:
        """Start no more of a batch's tasks, and remember why each one without a result has none."""
        batch.queue.clear()
        for name in set(batch.names).difference(batch.results.copy()):  # a copy, since threads may still add to it
            was_queued_behind_blocked = delay is Delay.BLOCKED and name not in self._running
            self._delays[name] = Delay.SLOW if was_queued_behind_blocked else delay


def _is_waiting_for_cpu(thread_id: int) -> bool:
    """Return whether Linux says that a thread is ready to run.

    Elsewhere, starved work is told from blocked work only by the CPU that it gets now and then.
    """
    try:
        with open(f"/proc/self/task/{thread_id}/stat", "rb") as file:
            return file.read().rpartition(b") ")[2].startswith(b"R")
    except OSError:
        return False
