"""What a job's own files say of one attempt, which its exit code may not."""

import os
import time
from functools import cached_property, partial
from typing import TYPE_CHECKING

from console.host.processes import group_members, live_process
from console.model.job import Job, OwnLock, Source
from console.model.records import FAILURES, Outcome, Phase, Run, TimeWindow
from console.rules.claims import claim_key
from console.rules.exit_codes import with_declared_outcome
from console.rules.history import FOR_OLDER_SLOTS, slots_named, wrong_slot_reason
from console.schedule.schedule import schedule_of
from console.status.deadline import ReadDeadline

if TYPE_CHECKING:
    from console.records.reader import SourceReader


class JobRecords:
    """Reads what one attempt writes to the job's files. Make it before anything starts, so it knows what was there."""

    def __init__(self, job: Job, attempt_began: float, deadline: ReadDeadline) -> None:
        self._job = job
        self._window = TimeWindow(int(attempt_began), keep=0)
        self._deadline = deadline
        self._lock_changed_before = _last_changed(job.lock)
        # Only a ping needs to know whether these contradict the exit code: the board reads them for itself.
        self._sources_to_check = (*job.manifests, *job.ledger) if job.ping_url else ()
        self._records_before = set(self._records_since_start(self._sources_to_check))

    @cached_property
    def _reader(self) -> "SourceReader":
        from console.records.reader import SourceReader

        return SourceReader()

    def _records_since_start(self, sources: tuple[Source, ...]) -> list[Run]:
        """Read the sources afresh, and return the job's records that are dated since the attempt began."""
        if not sources:
            return []
        self._reader.begin()
        records: list[Run] = []
        for source in sources:
            read = partial(self._reader.runs, source, self._job.name, self._window)
            records += self._deadline.read_source(source, read).items
        recent = (record for record in records if record.time >= self._window.since)
        return [with_declared_outcome(record, self._job.exit_codes) for record in recent]

    def entry_worked_on(self, run_id: str | None) -> str | None:
        """Return the id of the queue entry that the attempt's manifest names, or None if no manifest names an entry."""
        manifests = self._records_since_start(self._job.manifests)
        own_manifests = [manifest for manifest in manifests if manifest.id == run_id] or manifests
        return next((manifest.entry for manifest in reversed(own_manifests) if manifest.entry), None)

    def why_wrong_slot(self, attempt: Run) -> str | None:
        """Return a message if a rerun or replay worked on a later slot than it was asked to, and otherwise None.

        Each record that the job wrote during the attempt, and that names a slot, must show this.
        """
        if attempt.trigger not in FOR_OLDER_SLOTS:
            return None
        job = self._job
        schedule, zone = schedule_of(job), job.timezone
        reasons = [
            wrong_slot_reason(attempt, record, schedule, zone)
            for record in self._records_since_start((*job.manifests, *job.ledger))
            if record.time <= time.time() and slots_named(record, schedule, zone)
        ]
        return reasons[-1] if reasons and all(reasons) else None

    def claim_keys(self) -> list[str]:
        """Return a key for each queue entry that is in processing now."""
        if not self._job.queue:
            return []
        self._reader.begin()
        keys: list[str] = []
        for source in self._job.queue:
            queue = self._deadline.read_source(source, partial(self._reader.entries, source, self._job.name))
            keys += [claim_key(entry) for entry in queue.items if entry.phase is Phase.RUNNING]
        return keys

    def untouched_stale_lock(self) -> str | None:
        """Return the path of the job's pidfile or lock folder if an earlier run left it and this attempt never took it.

        Otherwise return None. A script with `mkdir lock || exit 0` exits 0 in that case without doing its work.
        """
        lock = self._job.lock
        if lock is None or self._lock_changed_before is None or self._lock_changed_before != _last_changed(lock):
            return None
        from console.host.lock_status import inspect_lock

        if inspect_lock(lock).held:  # by our caller
            return None
        return lock.path

    def why_not_a_success(self, attempt: Run) -> str | None:
        """Say how the job's own records contradict its exit code of 0, or return None if they don't.

        Only a job with a `ping_url` is checked, since the answer is for its monitor.
        """
        for record in set(self._records_since_start(self._sources_to_check)) - self._records_before:
            if record.outcome in FAILURES:
                return "it exited 0, but its own record says that it failed"
            if record.outcome is Outcome.RUNNING and not _is_still_going(record, attempt):
                return "it exited 0, but left its own record open"
        return None


def _last_changed(lock: OwnLock | None) -> int | None:
    """Return when a pidfile or lock folder last changed, or None if there is none. A flock's file says nothing."""
    if lock is None or lock.kind == "flock":
        return None
    paths = [lock.path]
    try:
        if lock.kind == "dir":
            paths += [os.path.join(lock.path, name) for name in os.listdir(lock.path)]
        return max(os.lstat(path).st_ctime_ns for path in paths)
    except OSError:
        return None


def _is_still_going(record: Run, attempt: Run) -> bool:
    """Return whether the process that an open record names is alive.

    If the record names no process, return whether any process in the attempt's group is alive.
    """
    if record.pid:
        return live_process(record.pid) is not None
    return attempt.group is not None and bool(group_members(attempt.group.pid))
