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
LONGEST_LOOK_BACK = 45 * DAY  # unless a job's latest slot, or a window that was asked for, is older
OLDEST_SLOT = 400 * DAY
SHORTEST_PAUSE = 2  # seconds between two readings
LONGEST_PAUSE = 60


class HistoryReader(ABC):
    """Reads the past runs of a group of entries that share one log or one manager."""

    def __init__(self, machine: Machine, entries: Sequence[SchedulerEntry]) -> None:
        self.machine = machine
        self.entries = entries
        self.since = FOREVER  # how far back every entry has been read
        self.version = 0  # goes up whenever an answer may have changed
        self.failure: str | None = None  # why the last reading failed
        self.asked_at = -FOREVER  # the time of the last reading, good or bad
        self._succeeded_at: float | None = None
        self._loaded_at = -FOREVER

    @abstractmethod
    def load(self, window: TimeWindow, now: float) -> None:
        """Read every entry's history in the window afresh.

        Raises OSError with the cause and the fix, and then keeps what was read before.
        """

    @abstractmethod
    def poll(self, now: float) -> bool:
        """Read what was added since the last reading and return True, or return False if `load` must be called again.

        Raises OSError.
        """

    @abstractmethod
    def may_have_changed(self, now: float) -> bool:
        """Return whether something may have happened since the last reading. This must start no process."""

    @abstractmethod
    def history(self, entry: SchedulerEntry) -> History:
        """Return all that has been read of one entry."""

    def refresh(self, window: TimeWindow, now: float) -> None:
        """Bring the history up to date. An OSError is not raised, but kept in `failure`.

        Everything is read again once a day, or if the window starts earlier than what has been read. Otherwise new runs
        are read when a poll is due.
        """
        # Starting afresh each day is what keeps a console that is never closed from growing.
        must_reload = window.since < self.since or abs(now - self._loaded_at) > DAY
        if not must_reload and not self._is_poll_due(now):
            return
        previous_failure = self.failure
        try:
            if must_reload or self.failure or not self.poll(now):
                self._reload(window, now)
            self.failure = None
            self._succeeded_at = now
        except OSError as error:
            self.failure = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        if self.failure != previous_failure:
            self.version += 1
        self.asked_at = now

    def build_history(
        self,
        runs: Sequence[Run],
        source: str,
        *,
        since: float | None = None,
        covered: Sequence[tuple[float, float]] = (),
        limit: str = "",
    ) -> History:
        """Return the history of runs that were read from `source`, a log that is complete from `since` on.

        A log with holes gives the `covered` stretches instead, and with neither it is never known to be complete. After
        a failure, it is so only up to the last good reading. `limit` tells the user what the log can't show.
        """
        stale_at = self._succeeded_at if self.failure else None
        problems = (self.failure,) if self.failure else ()
        inferred = (("limit", limit),) if limit else ()
        report = SourceReport("scheduler", source, self.entries[0].kind, len(runs), problems, inferred, as_of=stale_at)
        earliest = runs[0].time if runs else None
        reading = Reading(tuple(map(_with_duration, runs)), report, earliest)
        if since is not None:
            covered = ((since, FOREVER),)
        return History(reading, covered=tuple((start, min(end, stale_at or FOREVER)) for start, end in covered))

    def _is_poll_due(self, now: float) -> bool:
        pause = abs(now - self.asked_at)
        if pause >= LONGEST_PAUSE:
            return True
        if pause < SHORTEST_PAUSE or self.failure:
            return False
        return self.may_have_changed(now)

    def _reload(self, window: TimeWindow, now: float) -> None:
        self.since = window.since
        self._loaded_at = now
        self.version += 1
        self.load(window, now)


def no_history(entry: SchedulerEntry, why: str) -> History:
    """Return the history of an entry whose runs can't be known, with the reason."""
    report = SourceReport("scheduler", entry.origin, entry.kind, problems=(why,), readable=False)
    return History(Reading((), report))


def schedule_of(entry: SchedulerEntry) -> Schedule:
    """Return the schedule by which the scheduler starts an entry."""
    return parse_schedule(entry.schedule, entry.timezone or "UTC")


def look_back_time(entries: Sequence[SchedulerEntry], window: TimeWindow) -> float:
    """Return the time back to which to search for the runs of entries that have few runs in the window.

    It is at least a week before the window and, within limits, before each entry's last `window.keep` earlier slots.
    """
    earliest = window.since - 7 * DAY
    for entry in entries:
        slots = list(islice(schedule_of(entry).backward(window.since), max(window.keep, 1)))
        if slots:
            for_kept_runs = max(slots[-1], window.since - LONGEST_LOOK_BACK)
            for_latest_slot = max(slots[0], window.since - OLDEST_SLOT)
            earliest = min(earliest, for_kept_runs, for_latest_slot)
    return earliest - 60


def _with_duration(run: Run) -> Run:
    if run.started and run.ended and not run.has_one_time:
        return replace(run, duration=run.ended - run.started)
    return run
