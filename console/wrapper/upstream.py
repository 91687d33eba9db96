"""Before a run: waiting for the jobs that it is `after`, while they are due or running."""

import os
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from console.logs.run_logs import print_notice
from console.model.job import Job
from console.model.verdict import Cause
from console.rules.liveness import SLACK
from console.rules.slot_choice import max_lateness
from console.rules.upstream import cause_of_block
from console.runner.child import catching_signals
from console.runner.waits import next_start_at, note_wait, sleep_unless_stopped
from console.schedule.calendar import DAY
from console.status.assessment import Assessment

# Seconds between two looks at the jobs, which grow further apart as the wait goes on.
SHORTEST_POLL = 0.2
LONGEST_POLL = 10.0
LONGEST_WAIT = DAY


class WaitEnding(NamedTuple):
    """How things stand after a wait."""

    assessment: Assessment
    stopped_at: Cause | None = None  # what was awaited, if a signal ended the wait


def wait_for_upstream(
    assessment: Assessment, slots: Sequence[float | None], assess: Callable[[], Assessment]
) -> WaitEnding:
    """Wait until no job is awaited for any of these slots, or until the job's next slot or its lateness is near."""
    job, began = assessment.evidence.job, assessment.at
    deadline = _deadline(job, slots, began)
    noted = None
    with catching_signals() as signals:
        while (awaited := _awaited(assessment, slots)) and time.time() < deadline:
            if awaited.root != noted:
                noted = awaited.root
                note_wait(job, f"waiting for {noted}", deadline)
                if os.isatty(2):
                    print_notice(f"runroll: {job.name}: waiting, since {awaited.why}")
            interval = min(SHORTEST_POLL + abs(time.time() - began) / 10, LONGEST_POLL)
            sleep_unless_stopped(min(interval, deadline - time.time()), signals)
            assessment = assess()
            if signals.received:
                return WaitEnding(assessment, awaited)
    return WaitEnding(assessment)


def _awaited(assessment: Assessment, slots: Sequence[float | None]) -> Cause | None:
    """Return a job that is worth waiting for, or None if there is none, or if this job has been paused meanwhile."""
    if assessment.judgement.report.pause:
        return None
    causes = (cause_of_block(assessment.judgement.facts, slot) for slot in slots)
    return next((cause for cause in causes if cause and cause.is_pending), None)


def _deadline(job: Job, slots: Sequence[float | None], began: float) -> float:
    """Return when to give up: in time for the next start to take the lock, and before the slot is too late to run."""
    ends = [began + LONGEST_WAIT]
    if next_start := next_start_at(job, began):
        ends.append(next_start - 2 * SLACK)
    limit, latest = max_lateness(job), slots[-1]
    if limit is not None and latest is not None:
        ends.append(latest + limit - SLACK)
    return min(ends)
