"""What a job's own files say of one attempt, which its exit code may not."""

import os
import time
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from console.host.processes import group_members, live_process
from console.model.job import Job, OwnLock, Source
from console.model.records import FAILURES, Outcome, Phase, Run, TimeWindow
from console.rules.claims import claim_key
from console.rules.history import slots_named, wrong_slot_reason
from console.schedule.schedule import schedule_of

if TYPE_CHECKING:
    from console.records.reader import SourceReader


def _last_touched(lock: OwnLock | None) -> int | None:
    """For a pidfile or lock folder that is there. A flock's file says nothing."""
    if lock is None or lock.kind == "flock":
        return None
    with suppress(OSError):
        inside = [os.path.join(lock.path, name) for name in os.listdir(lock.path)] if lock.kind == "dir" else []
        return max(os.lstat(path).st_ctime_ns for path in (lock.path, *inside))
    return None


class JobRecords:
    """Made before the attempt starts anything, so as to tell what it writes from what was there."""

    def __init__(self, job: Job, began: float) -> None:
        self._job, self._span = job, TimeWindow(int(began), keep=0)
        self._lock_before = _last_touched(job.lock)
        self._watched = (*job.manifests, *job.ledger) if job.ping_url else ()  # the board reads them for itself
        self._before = set(self._records(self._watched))

    @cached_property
    def _reader(self) -> "SourceReader":
        from console.records.reader import SourceReader

        return SourceReader()

    def _records(self, sources: tuple[Source, ...]) -> list[Run]:
        if not sources:
            return []
        self._reader.begin()
        runs = (run for source in sources for run in self._reader.runs(source, self._job.name, self._span).items)
        return [run for run in runs if run.time >= self._span.since]

    def entry(self, run_id: str | None) -> str | None:
        """The queue entry that the attempt's manifest names, for {entry} and RUNROLL_ENTRY."""
        manifests = self._records(self._job.manifests)
        ours = [run for run in manifests if run.id == run_id] or manifests
        return next((run.entry for run in reversed(ours) if run.entry), None)

    def another_slot(self, attempt: Run) -> str | None:
        """Say so if the job's own record of this attempt names a later slot than the one that it was asked for."""
        job = self._job
        if attempt.trigger not in ("rerun", "replay"):
            return None
        fresh = [run for run in self._records((*job.manifests, *job.ledger)) if run.time <= time.time()]
        schedule, zone = schedule_of(job), job.timezone
        said = [wrong_slot_reason(attempt, run, schedule, zone) for run in fresh if slots_named(run, schedule, zone)]
        return said[-1] if said and all(said) else None

    def claimed(self) -> list[str]:
        """Return a key for each queue entry that is in processing now."""
        if not self._job.queue:
            return []
        self._reader.begin()
        entries = (entry for source in self._job.queue for entry in self._reader.entries(source, self._job.name).items)
        return [claim_key(entry) for entry in entries if entry.phase is Phase.RUNNING]

    def stale_lock(self) -> str | None:
        """The path of a lock that was left behind and not taken over: `mkdir lock || exit 0` does nothing then."""
        lock = self._job.lock
        if lock is None or self._lock_before is None or self._lock_before != _last_touched(lock):
            return None
        from console.host.lock_status import inspect_lock

        return None if inspect_lock(lock).held else lock.path  # one that is held is our caller's

    def objection(self, attempt: Run) -> str | None:
        """Why the monitor should not be told of a success, though the job exited 0."""
        for run in set(self._records(self._watched)) - self._before:
            if run.outcome in FAILURES:
                return "it exited 0, but its own record says that it failed"
            if run.outcome is Outcome.RUNNING and not _goes_on(run, attempt):
                return "it exited 0, but left its own record open"
        return None


def _goes_on(record: Run, attempt: Run) -> bool:
    return bool(live_process(record.pid) if record.pid else attempt.group and group_members(attempt.group.pid))
