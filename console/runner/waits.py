"""Waiting between attempts, or for another job, in a way that the board can show and that `stop` can end."""

import os
import time
from contextlib import suppress

from console.host.processes import identify_process
from console.model.job import Job
from console.model.notes import Wait, Waiting
from console.rules.liveness import SLACK
from console.runner.child import POLL_INTERVAL, CaughtSignals
from console.schedule.schedule import schedule_of
from console.state.database import StateError
from console.state.writer import StateWriter


def next_start_at(job: Job, began: float) -> float | None:
    """Return when the scheduler will start the job again, after a start at `began`, or None if it never will."""
    schedule = schedule_of(job)
    times: list[float | None] = [schedule.next(began + SLACK)]
    if schedule.interval and not schedule.from_end:
        times.append(began + schedule.interval)
    return min(filter(None, times), default=None)


def note_wait(job: Job, reason: str, until: float, failed_try: str | None = None) -> None:
    """Record that this process holds the job's lock, and waits. If that can't be recorded, it only waits unseen."""
    wait = Wait(identify_process(os.getpid()), reason, until, failed_try)
    with suppress(StateError):
        StateWriter(job.state_dir).add_notes(Waiting(job.name, time.time(), wait))


def sleep_unless_stopped(seconds: float, signals: CaughtSignals) -> None:
    """Sleep for this long, or until the wrapper is sent a signal to stop."""
    deadline = time.monotonic() + seconds
    while not signals.received and (left := deadline - time.monotonic()) > 0:
        time.sleep(min(left, POLL_INTERVAL))
