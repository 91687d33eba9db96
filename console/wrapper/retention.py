"""Forgetting old history and logs, but nothing that is unresolved and nothing that keeps work from being repeated."""

import os
import time
from contextlib import suppress

from console.logs.run_logs import log_folder, prune_logs
from console.model.notes import Pruned
from console.rules.liveness import SLACK
from console.rules.retention import age_cutoff
from console.state.database import StateError
from console.state.writer import StateWriter
from console.status.assessment import Assessment

PRUNE_EVERY = 86400
FEW_LOGS = 200


def prune(examined: Assessment, key_began: float) -> None:
    """`key_began` is when work on the current key was first tried."""
    if examined.judged.failed_rules:  # what they would have found unresolved is not known
        return
    job, own, now = examined.evidence.job, examined.evidence.own, time.time()
    unresolved = [finding for finding in examined.judged.report.findings if finding.unresolved]
    before = min(
        age_cutoff(job.keep_history, examined.evidence, now),
        key_began - SLACK,
        *(finding.at - SLACK for finding in unresolved),
    )
    marks = own.notes_of(Pruned)
    is_time = all(now - mark.at > min(PRUNE_EVERY, job.keep_history) for mark in marks)
    # A mark that moved back would make the slots that were pruned look as if they had never run.
    is_further = before > own.pruned_before
    if (own.reading.first or now) < before and is_time and is_further:
        with suppress(StateError):
            StateWriter(job.state_dir).prune(job.name, before, now)
    with suppress(OSError):
        # Weighing tens of thousands of logs takes longer than a frequent job does, so a big folder is done less often.
        names = sorted(os.listdir(log_folder(job)))
        if not names:
            return
        newest = os.path.join(log_folder(job), names[-1])
        has_turn = int.from_bytes(os.urandom(4)) % len(names) < FEW_LOGS
        if has_turn or os.path.getsize(newest) > job.max_logs_size / 100:
            spared = {newest, *(finding.run.log for finding in unresolved if finding.run)}
            prune_logs(job, age_cutoff(job.keep_logs, examined.evidence, now), spared)
