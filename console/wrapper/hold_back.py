"""The reasons for which `run` holds a slot back."""

import os
import time

from console.model.evidence import Evidence
from console.model.job import OnMissed
from console.model.records import SUCCESSES, Liveness
from console.rules.history import is_wrapped_work
from console.rules.liveness import SLACK, survivor_proof
from console.rules.repeat import proof_of_done, started_attempts
from console.rules.slot_choice import why_too_late
from console.runner.work import (
    SlotWork,
    is_far_ahead,
    live_runs,
)
from console.status.assessment import Assessment


def why_still_going(assessment: Assessment) -> str | None:
    """Return a message with the proof that an earlier run is still going, or None if there is no such proof."""
    lock = assessment.evidence.process_evidence.lock
    if lock and lock.held:
        return f"an earlier run is still going: {lock.proof}"
    proof = next((run.proof for run in live_runs(assessment)), None) or survivor_proof(assessment.evidence)
    return f"an earlier run is still going: {proof}" if proof else None


def unread_record_written_since(evidence: Evidence, slot: float) -> str | None:
    """Return the path of a ledger or manifest that can't be read and may show a run by hand in this slot, if any.

    One that was last written before the slot, or by the end of the wrapper's last run, can't show such a run.
    """
    run_ends = (run.ended + SLACK for run in evidence.stored.reading.items if run.ended and is_wrapped_work(run))
    earliest = max([slot, *run_ends])
    reports = (reading.report for reading in evidence.records)
    unread = (report for report in reports if report.exists and not report.readable)
    written = (report.path for report in unread if (report.changed or 0) >= earliest)
    return next(filter(_can_hold_records, written), None)


def _can_hold_records(path: str) -> bool:
    """Return whether a source's path is a glob, or a file that is not empty. A pipe or a device keeps nothing."""
    if os.path.isfile(path):
        return os.path.getsize(path) > 0
    return not os.path.exists(path)


def why_slot_is_blocked(assessment: Assessment, slot: float | None) -> str | None:
    """Say which job before this one has not done what the slot needs, or return None if they all have."""
    if not assessment.evidence.job.after:
        return None
    from console.rules.upstream import cause_of_block

    cause = cause_of_block(assessment.judgement.facts, slot)
    return cause.why if cause else None


def why_not_to_retry(assessment: Assessment, work: SlotWork) -> str | None:
    """Say what has come between a failed try and its retry, or return None if nothing has."""
    if assessment.judgement.report.pause:
        return "it has been paused"
    if torn := assessment.evidence.torn:
        return f"a reset that was killed left {torn[0]} half-written"
    if proof := proof_of_done(work.job, work.attempts, work.ask_probes(work.job.done_when)):
        return proof
    if work.slot is not None and (why := why_too_late(work.job, work.slot, time.time())):
        return why
    return why_slot_is_blocked(assessment, work.slot) or why_not_to_repeat(work, is_retry=True)


def why_not_to_repeat(work: SlotWork, *, is_retry: bool = False) -> str | None:
    """Say why work that was attempted before must wait for an operator, or return None if it may run now."""
    if not work.attempts:
        return None
    started = [run for run in started_attempts(work.attempts) if not is_far_ahead(run, time.time())]
    for run in started:
        if run.liveness is Liveness.UNPROVEN:
            return f"an earlier attempt may still be going: {run.proof}"
    has_failed = bool(started) and started[-1].outcome not in SUCCESSES
    if work.job.on_missed is OnMissed.REPLAY and has_failed and not is_retry:
        return "this slot has failed, and under replay it waits for a rerun"
    for step, is_safe in work.decide_steps():
        if not is_safe:
            return f"step {step.name}: {step.why}" if work.job.steps else step.why
    return None


def with_advice(why: str, work: SlotWork) -> str:
    """Return the reason for not repeating some work, with the command that the operator should try."""
    name = work.job.name
    if all(is_far_ahead(run, time.time()) for run in work.attempts):
        return f"this slot has a run that is dated in the future; see `runroll void {name} --dry-run`"
    return f"{why}; see `runroll rerun {name} --dry-run`"
