"""The schedulers' own history of their jobs, kept fresh at next to no cost."""

import threading
import time
from collections.abc import Callable, Iterable
from itertools import islice

from msgspec.structs import replace

from console.model.records import TimeWindow
from console.model.scheduler import History, SchedulerEntry
from console.schedulers.history_reader import DAY, FARTHEST, HistoryReader, no_history, schedule_of
from console.schedulers.machine import Machine

Desk = tuple[str, int | None]  # a scheduler, and whose manager


class HistoryCache:
    def __init__(
        self, entries: Iterable[SchedulerEntry], machine: Machine | None = None, clock: Callable[[], float] = time.time
    ) -> None:
        self._machine = machine or Machine()
        self._clock = clock
        self._lock = threading.Lock()
        self._entries: dict[Desk, dict[SchedulerEntry, None]] = {}
        self._recorders: dict[Desk, HistoryReader] = {}
        self._refreshed: set[Desk] = set()
        self._whole: dict[SchedulerEntry, tuple[object, History]] = {}
        self._answers: dict[SchedulerEntry, tuple[History, tuple[int, int], History]] = {}
        for entry in entries:
            self._entries.setdefault((entry.kind, entry.manager_uid), {})[entry] = None

    def begin(self) -> None:
        """Starts a refresh: the next question about each scheduler looks for news."""
        self._refreshed = set()  # without the lock, which a reader of a dead mount may hold

    def history(self, entry: SchedulerEntry, span: TimeWindow) -> History:
        """The very same object for as long as nothing has changed."""
        with self._lock:
            whole = self._everything(entry, span)
            runs = whole.reading.items
            end = len(runs) if span.until is None else sum(run.time <= span.until for run in runs)
            start = next((index for index, run in enumerate(runs) if run.time >= span.since), end)
            start = max(min(start, end - span.keep), 0)
            known = self._answers.get(entry)
            if known is None or known[0] is not whole or known[1] != (start, end):
                # Runs that are left out must not make their slots look missed.
                covered = (
                    tuple((max(a, runs[start - 1].time + 1), b) for a, b in whole.covered) if start else whole.covered
                )
                answer = replace(whole, reading=replace(whole.reading, items=runs[start:end]), covered=covered)
                known = self._answers[entry] = (whole, (start, end), answer)
            return known[2]

    def _everything(self, entry: SchedulerEntry, span: TimeWindow) -> History:
        recorder = self._recorder(entry, span) if entry.installed else None
        version = recorder and (recorder, recorder.version)
        known = self._whole.get(entry)
        if known is None or known[0] != version:
            elsewhere = (
                f"{entry.origin} is not installed where {entry.kind} looks, so {entry.kind} has no history of it"
            )
            whole = recorder.history(entry) if recorder else no_history(entry, elsewhere)
            known = self._whole[entry] = (version, known[1] if known and known[1] == whole else whole)
        return known[1]

    def _recorder(self, entry: SchedulerEntry, span: TimeWindow) -> HistoryReader:
        desk = (entry.kind, entry.manager_uid)
        entries = self._entries.setdefault(desk, {})
        if entry not in entries or desk not in self._recorders:
            entries[entry] = None
            self._recorders[desk] = _recorder_type(entry.kind)(self._machine, [e for e in entries if e.installed])
        recorder = self._recorders[desk]
        now = self._clock()
        shared = TimeWindow(_shared_since(entry, span, now), span.until, span.keep)
        if desk not in self._refreshed or shared.since < recorder.since:
            self._refreshed.add(desk)
            recorder.refresh(shared, now)
        return recorder


def _shared_since(entry: SchedulerEntry, span: TimeWindow, now: float) -> float:
    """How far back to read for every job. A monthly one must not have a month of all the others read with it."""
    end = span.until or now
    usual = (end - DAY - 7200) // 3600 * 3600
    if span.since >= usual:
        return usual
    schedule = schedule_of(entry)
    if schedule.calendars and min(islice(schedule.backward(end), 3), default=0) < span.since:
        return usual  # jobs with few runs are followed further back anyway
    return span.since or usual - FARTHEST


def _recorder_type(kind: str) -> type[HistoryReader]:
    if kind == "cron":
        from console.schedulers.cron.history import CronHistory

        return CronHistory
    if kind == "systemd":
        from console.schedulers.systemd.history import SystemdHistory

        return SystemdHistory
    from console.schedulers.launchd.history import LaunchdHistory

    return LaunchdHistory
