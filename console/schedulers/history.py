"""The schedulers' own history of their jobs, kept fresh at next to no cost."""

import threading
import time
from collections.abc import Callable, Iterable, Sequence
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from console.model.records import Run, TimeWindow
from console.model.scheduler import History, SchedulerEntry
from console.schedulers.history_reader import DAY, LONGEST_LOOK_BACK, HistoryReader, no_history, schedule_of
from console.schedulers.machine import Machine
from console.schedulers.registry import scheduler_for

HOUR = 3600
ReaderKey = tuple[str, int | None]  # a scheduler's name, and whose manager


class _WholeHistory(Struct, frozen=True):
    """All that has been read of one entry."""

    history: History
    version: tuple[HistoryReader, int] | None  # who read it, and that reader's version then


class _HistorySlice(Struct, frozen=True):
    """The last answer that was given about one entry."""

    history: History
    whole: History
    bounds: tuple[int, int]  # of its runs among those of `whole`


class HistoryCache:
    """Caches the schedulers' history of many entries, with one reader for each scheduler and manager. Thread-safe."""

    def __init__(
        self, entries: Iterable[SchedulerEntry], machine: Machine | None = None, clock: Callable[[], float] = time.time
    ) -> None:
        self._machine = machine or Machine()
        self._clock = clock
        self._lock = threading.Lock()
        self._entries: dict[ReaderKey, dict[SchedulerEntry, None]] = {}  # each is an ordered set
        self._readers: dict[ReaderKey, HistoryReader] = {}
        self._refreshed: set[ReaderKey] = set()
        self._wholes: dict[SchedulerEntry, _WholeHistory] = {}
        self._slices: dict[SchedulerEntry, _HistorySlice] = {}
        for entry in entries:
            self._entries.setdefault(_reader_key(entry), {})[entry] = None

    def begin(self) -> None:
        """Begin a refresh, so that the next call to `history` for each scheduler checks for new runs."""
        self._refreshed = set()  # without the lock, which a reader of a dead mount may hold

    def history(self, entry: SchedulerEntry, window: TimeWindow) -> History:
        """Return the entry's runs in the window. It is the very same object for as long as nothing has changed."""
        with self._lock:
            whole = self._whole_history(entry, window)
            bounds = _bounds(whole.reading.items, window)
            cached = self._slices.get(entry)
            if cached is None or cached.whole is not whole or cached.bounds != bounds:
                cached = _HistorySlice(_slice(whole, *bounds), whole, bounds)
                self._slices[entry] = cached
            return cached.history

    def _whole_history(self, entry: SchedulerEntry, window: TimeWindow) -> History:
        """Return all that has been read of the entry, after reading at least as far back as the window needs."""
        cached = self._wholes.get(entry)
        if not entry.installed:
            if cached is None:
                cached = _WholeHistory(_history_of_uninstalled(entry), version=None)
                self._wholes[entry] = cached
            return cached.history
        reader = self._refreshed_reader(entry, window)
        version = (reader, reader.version)
        if cached and cached.version == version:
            return cached.history
        history = reader.history(entry)
        if cached and cached.history == history:  # the news was about another entry
            history = cached.history
        self._wholes[entry] = _WholeHistory(history, version)
        return history

    def _refreshed_reader(self, entry: SchedulerEntry, window: TimeWindow) -> HistoryReader:
        """Return the entry's reader, refreshed if it has not been since `begin`, or has not read far enough back."""
        key = _reader_key(entry)
        entries = self._entries.setdefault(key, {})
        if entry not in entries or key not in self._readers:
            entries[entry] = None
            installed = [other for other in entries if other.installed]
            self._readers[key] = scheduler_for(entry, self._machine).history(installed)
        reader = self._readers[key]
        now = self._clock()
        shared_window = TimeWindow(_shared_since(entry, window, now), window.until, window.keep)
        if key not in self._refreshed or shared_window.since < reader.since:
            self._refreshed.add(key)
            reader.refresh(shared_window, now)
        return reader


def _reader_key(entry: SchedulerEntry) -> ReaderKey:
    return entry.kind, entry.manager_uid


def _history_of_uninstalled(entry: SchedulerEntry) -> History:
    why = f"{entry.origin} is not installed where {entry.kind} looks, so {entry.kind} has no history of it"
    return no_history(entry, why)


def _bounds(runs: Sequence[Run], window: TimeWindow) -> tuple[int, int]:
    """Return the start and end indexes of the runs in the window, widened to hold at least `window.keep` runs."""
    end = len(runs) if window.until is None else sum(run.time <= window.until for run in runs)
    first_in_window = next((index for index, run in enumerate(runs) if run.time >= window.since), end)
    return max(min(first_in_window, end - window.keep), 0), end


def _slice(whole: History, start: int, end: int) -> History:
    """Cut a history down to the runs between two indexes."""
    runs = whole.reading.items
    covered = whole.covered
    if start:  # runs that are left out must not make their slots look missed
        after_left_out = runs[start - 1].time + 1
        covered = tuple((max(since, after_left_out), until) for since, until in covered)
    return replace(whole, reading=replace(whole.reading, items=runs[start:end]), covered=covered)


def _shared_since(entry: SchedulerEntry, window: TimeWindow, now: float) -> float:
    """Return the time from which the entry's reader must read, for all its jobs, to cover this entry's window.

    That is usually a little over a day back. A job with few slots, such as a monthly job, does not move it further,
    since readers search further back for such jobs separately.
    """
    end = window.until or now
    usual = (end - DAY - 2 * HOUR) // HOUR * HOUR
    if window.since >= usual:
        return usual
    schedule = schedule_of(entry)
    has_few_slots = schedule.calendars and min(islice(schedule.backward(end), 3), default=0) < window.since
    if has_few_slots:
        return usual  # jobs with few runs are followed further back anyway
    return window.since or usual - LONGEST_LOOK_BACK
