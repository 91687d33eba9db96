"""All that launchd remembers of a job: whether it is running, and how it last ended."""

import glob
import os
from collections.abc import Sequence

from msgspec.structs import replace

from console.model.records import Outcome, Run, TimeWindow
from console.model.scheduler import History, SchedulerEntry
from console.schedulers.history_reader import HistoryReader, no_history, schedule_of
from console.schedulers.launchd.jobs import Status, loaded_jobs, own_domain
from console.schedulers.machine import Machine

NO_HISTORY = "launchd keeps no history; point runroll at what the job writes, or wrap it in `runroll run`"
PAUSE = 15


class LaunchdHistory(HistoryReader):
    def __init__(self, machine: Machine, entries: Sequence[SchedulerEntry]) -> None:
        super().__init__(machine, entries)
        self._statuses: dict[str | None, tuple[Status, float]] = {}  # and when it was first seen so

    def load(self, span: TimeWindow, now: float) -> None:
        self.poll(now)

    def stirred(self, now: float) -> bool:
        return now - self.asked_at >= PAUSE

    def poll(self, now: float) -> bool:
        visible = self.machine.is_mac and self.entries[0].manager_uid == own_domain(self.machine)
        loaded = loaded_jobs(self.machine) if visible else {}
        before = self._statuses
        self._statuses = {
            label: before[label] if label in before and before[label][0] == loaded[label] else (loaded[label], now)
            for entry in self.entries
            if (label := entry.unit) in loaded
        }
        self.version += self._statuses != before
        return True

    def history(self, entry: SchedulerEntry) -> History:
        if self.failure or entry.unit not in self._statuses:
            return no_history(entry, NO_HISTORY)
        (pid, code), seen = self._statuses[entry.unit]
        # Status 0 is also what a job has before its first run, so only a failure says anything.
        if pid or not code:
            return replace(no_history(entry, NO_HISTORY), active=bool(pid), pid=pid)
        logs = (path for log in entry.logs for path in glob.glob(self.machine.path(log)) if os.path.exists(path))
        time = max(map(os.path.getmtime, logs), default=None) or schedule_of(entry).latest(seen) or seen
        reason = "launchd gives no time for it"
        failure = Run(
            Outcome.FAILED,
            time,
            lone=True,
            exit_code=code if code > 0 else 128 - code,
            reason=reason,
            origin="scheduler",
        )
        known = self.known([failure], "launchctl list", None, NO_HISTORY)
        return replace(known, reading=replace(known.reading, latest_only=True), active=False)
