"""All that launchd remembers of a job: whether it is running, and how it last ended."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from console.model.records import Outcome, Run, TimeWindow
from console.model.scheduler import History, SchedulerEntry
from console.schedulers.history_reader import DAY, HistoryReader, no_history, schedule_of
from console.schedulers.launchd.folders import LaunchdStatus, is_listed_for_caller, list_loaded_jobs
from console.schedulers.machine import Machine

NO_HISTORY = "launchd keeps no history; point runroll at what the job writes, or wrap it in `runroll run`"
POLL_SECONDS = 15


class _DatedStatus(NamedTuple):
    status: LaunchdStatus
    first_seen: float


class LaunchdHistory(HistoryReader):
    """Reads the present status of launchd's jobs. It can report a job's last run only, and only if that run failed."""

    def __init__(self, machine: Machine, entries: Sequence[SchedulerEntry]) -> None:
        super().__init__(machine, entries)
        self._statuses: dict[str | None, _DatedStatus] = {}  # by label

    def load(self, window: TimeWindow, now: float) -> None:
        """Ask launchd for each job's present status. The window is ignored, since launchd keeps no history."""
        self.poll(now)

    def may_have_changed(self, now: float) -> bool:
        """Return whether it is time to ask again. launchd gives no cheaper sign of a change."""
        return now - self.asked_at >= POLL_SECONDS

    def poll(self, now: float) -> bool:
        """Ask launchd for each job's status, and note when that status was first seen. Always returns True."""
        can_ask = self.machine.is_mac and is_listed_for_caller(self.entries[0], self.machine)
        loaded = list_loaded_jobs(self.machine) if can_ask else {}
        statuses: dict[str | None, _DatedStatus] = {}
        for entry in self.entries:
            if entry.unit in loaded:
                statuses[entry.unit] = self._dated(entry.unit, loaded[entry.unit], now)
        if statuses != self._statuses:
            self.version += 1
        self._statuses = statuses
        return True

    def history(self, entry: SchedulerEntry) -> History:
        """Return whether the job is running, and its last run if that failed."""
        if self.failure or entry.unit not in self._statuses:
            return no_history(entry, NO_HISTORY)
        status, first_seen = self._statuses[entry.unit]
        # Status 0 is also what a job has before its first run, so only a failure says anything.
        if status.pid or not status.code:
            return replace(no_history(entry, NO_HISTORY), active=bool(status.pid), pid=status.pid)
        failure = Run(
            Outcome.FAILED,
            _failure_time(entry, first_seen),
            has_one_time=True,
            exit_code=status.code if status.code > 0 else 128 - status.code,
            reason="launchd gives no time for it",
            origin="scheduler",
        )
        history = self.build_history([failure], "launchctl list", since=None, limit=NO_HISTORY)
        return replace(history, reading=replace(history.reading, latest_only=True), active=False)

    def _dated(self, label: str, status: LaunchdStatus, now: float) -> _DatedStatus:
        """Return a job's status with the time when it was first seen, which is `now` if the status has changed."""
        previous = self._statuses.get(label)
        if previous and previous.status == status:
            return previous
        return _DatedStatus(status, now)


def _failure_time(entry: SchedulerEntry, first_seen: float) -> float:
    """Return a time to stand for a failure that launchd has not dated: the job's last slot by `first_seen`.

    For a job with no slots it is the start of that day, so that an ack holds from one look to the next.
    """
    return schedule_of(entry).latest(first_seen) or first_seen // DAY * DAY
