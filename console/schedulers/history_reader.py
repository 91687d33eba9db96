"""What the readers of each scheduler's history share: how far back to read, and when to read again."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import islice

from msgspec.structs import replace

from console.model.records import Reading, Run, SourceReport, TimeWindow
from console.model.scheduler import History, SchedulerEntry
from console.schedule.schedule import Schedule, parse_schedule
from console.schedulers.machine import Machine

FOREVER = float("inf")
DAY = 86400
FARTHEST = 45 * DAY  # unless a job's latest slot, or a window that was asked for, is older
SHORTEST_PAUSE = 2
LONGEST_PAUSE = 60


class HistoryReader(ABC):
    """The history of the entries that one log or one manager speaks for."""

    def __init__(self, machine: Machine, entries: Sequence[SchedulerEntry]) -> None:
        self.machine = machine
        self.entries = entries
        self.since = FOREVER  # how far back every entry has been read
        self.version = 0  # goes up whenever an answer may have changed
        self.failure: str | None = None
        self.good_at: float | None = None
        self.asked_at = -FOREVER
        self._loaded_at = -FOREVER

    def refresh(self, span: TimeWindow, now: float) -> None:
        pause = abs(now - self.asked_at)
        # Starting afresh each day is what keeps a console that is never closed from growing.
        afresh = span.since < self.since or abs(now - self._loaded_at) > DAY
        if not afresh and pause < LONGEST_PAUSE and (pause < SHORTEST_PAUSE or self.failure or not self.stirred(now)):
            return
        before = self.failure
        try:
            if afresh or self.failure or not self.poll(now):
                self.since, self._loaded_at = span.since, now
                self.version += 1
                self.load(span, now)
            self.failure, self.good_at = None, now
        except OSError as error:
            self.failure = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        self.version += self.failure != before
        self.asked_at = now

    @abstractmethod
    def load(self, span: TimeWindow, now: float) -> None:
        """Reads everything. Raises OSError with the cause and the fix, and then keeps what it had."""

    @abstractmethod
    def poll(self, now: float) -> bool:
        """Reads what was added, or returns False if everything must be read again. Raises OSError."""

    @abstractmethod
    def stirred(self, now: float) -> bool:
        """Whether something may have happened since it last asked. Starts no process."""

    @abstractmethod
    def history(self, entry: SchedulerEntry) -> History:
        """All that has been read of it."""

    def known(
        self, runs: Sequence[Run], path: str, start: float | None, limit: str = "", end: float = FOREVER
    ) -> History:
        """These runs, from a log that is complete from `start`. After a failure it is so only up to the last read."""
        stale = self.good_at if self.failure else None
        problems, inferred = (self.failure,) if self.failure else (), (("limit", limit),) if limit else ()
        report = SourceReport("scheduler", path, self.entries[0].kind, len(runs), problems, inferred, as_of=stale)
        covered = () if start is None else ((start, min(end, stale or FOREVER)),)
        return History(Reading(tuple(map(_timed, runs)), report, runs[0].time if runs else None), covered)


def _timed(run: Run) -> Run:
    return replace(run, duration=run.ended - run.started) if run.started and run.ended and not run.lone else run


def no_history(entry: SchedulerEntry, why: str) -> History:
    return History(Reading((), SourceReport("scheduler", entry.origin, entry.kind, problems=(why,), readable=False)))


def schedule_of(entry: SchedulerEntry) -> Schedule:
    return parse_schedule(entry.schedule, entry.timezone or "UTC")


def reach(entries: Sequence[SchedulerEntry], span: TimeWindow) -> float:
    """How far before the span to look for jobs that have few runs in it: a week at least, and past each one's slot."""
    earliest = span.since - 7 * DAY
    for entry in entries:
        slots = list(islice(schedule_of(entry).backward(span.since), max(span.keep, 1)))
        if slots:
            earliest = min(earliest, max(slots[-1], span.since - FARTHEST), max(slots[0], span.since - 400 * DAY))
    return earliest - 60
