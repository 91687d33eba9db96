"""Forgetting old history and logs, but nothing that is unresolved and nothing that keeps work from being repeated."""

import os
import time
from contextlib import suppress

from console.logs.run_logs import log_folder, prune_logs
from console.model.evidence import Evidence
from console.model.job import Job
from console.model.notes import Pause, Pruned
from console.model.verdict import Finding
from console.rules.liveness import SLACK
from console.rules.retention import age_cutoff
from console.state.database import StateError
from console.state.writer import StateWriter
from console.status.assessment import Assessment

PRUNE_EVERY = 86400
FEW_LOGS = 200
PAUSED_SKIPS_KEPT = 200


def prune(assessment: Assessment, key_first_tried: float) -> None:
    """Remove the job's old runs and logs, except those that an unresolved finding needs.

    Runs since `key_first_tried`, when work on the current run key began, are kept too.
    """
    now = time.time()
    unresolved = [finding for finding in assessment.judgement.report.findings if finding.unresolved]
    needed_from = min([key_first_tried, *(finding.at for finding in unresolved)]) - SLACK
    with suppress(StateError):
        _prune_history(assessment.evidence, needed_from, now)
    with suppress(OSError):
        _prune_logs(assessment.evidence, unresolved, now)


def thin_paused_skips(assessment: Assessment, pause: Pause) -> None:
    """Remove all but the first and the latest skips of a long pause, which every look would otherwise have to read.

    Nothing else is pruned during a pause. The pause itself says which slots it covered.
    """
    skips = [skip for skip in assessment.judgement.history.paused_skips if (skip.slot or skip.time) >= pause.at]
    if len(skips) > 2 * PAUSED_SKIPS_KEPT:
        job = assessment.evidence.job
        with suppress(StateError):
            StateWriter(job.state_dir).remove_runs(job.name, skips[1:-PAUSED_SKIPS_KEPT])


def _prune_history(evidence: Evidence, needed_from: float, now: float) -> None:
    """Remove the runs that are older than both `keep_history` and `needed_from`, at most once a day."""
    job, stored = evidence.job, evidence.stored
    cutoff = min(age_cutoff(job.keep_history, evidence, now), needed_from)
    has_older_runs = (stored.reading.first or now) < cutoff
    is_due = all(now - note.at > min(PRUNE_EVERY, job.keep_history) for note in stored.notes_of(Pruned))
    # A cutoff that moved back would make the slots that were pruned look as if they had never run.
    moves_forward = cutoff > stored.pruned_before
    if has_older_runs and is_due and moves_forward:
        StateWriter(job.state_dir).prune(job.name, cutoff, now)


def _prune_logs(evidence: Evidence, unresolved: list[Finding], now: float) -> None:
    """Remove the job's old logs, except the newest log and the log of any run with an unresolved finding."""
    job = evidence.job
    names = sorted(os.listdir(log_folder(job)))
    if not names:
        return
    newest = os.path.join(log_folder(job), names[-1])
    if _is_worth_pruning(job, len(names), newest):
        spared = {newest, *(finding.run.log for finding in unresolved if finding.run)}
        prune_logs(job, age_cutoff(job.keep_logs, evidence, now), spared)


def _is_worth_pruning(job: Job, log_count: int, newest_log: str) -> bool:
    """Return whether to go through the logs this time.

    Going through tens of thousands takes longer than a frequent job does. So a big folder is done only now and then,
    by chance, or when its newest log is large.
    """
    is_drawn = int.from_bytes(os.urandom(4)) % log_count < FEW_LOGS
    return is_drawn or os.path.getsize(newest_log) > job.max_logs_size / 100
