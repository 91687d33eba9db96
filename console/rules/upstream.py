"""Whether the jobs that a job is `after` have done what one of its slots needs: the one decision behind `blocked`."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from console.model.chains import needs_its_store, why_closed_to
from console.model.job import Job
from console.model.records import FAILURES, SUCCESSES, Outcome, Run
from console.model.states import State
from console.model.verdict import Cause, Finding
from console.rules.facts import JobFacts, UpstreamJob
from console.rules.history import was_written_before
from console.rules.liveness import SLACK
from console.rules.slots import coverage, is_within
from console.text.words import dated_time

# An unwrapped job starts whatever became of the jobs before it. These are the troubles that it may get from them.
INHERITED_KINDS = (State.FAILED, State.MISSED, State.MISMATCH, State.SILENT, State.SUSPECT)
ENDINGS = {
    Outcome.FAILED: "failed",
    Outcome.TIMED_OUT: "timed out",
    Outcome.CRASHED: "crashed",
    Outcome.STALE: "shows no sign of life",
    Outcome.UNKNOWN: "ended with an unknown result",
    Outcome.RAN: "ran, with no result on record",
}


class Shortfall(NamedTuple):
    """How an upstream job has not succeeded."""

    words: str  # to follow its name, like "failed"
    is_pending: bool = False  # it is due or running, and so worth waiting for
    was_started: bool = True


IS_DUE = Shortfall("is due", is_pending=True)
IS_RUNNING = Shortfall("is running", is_pending=True)
HAS_NOT_RUN = Shortfall("has not run", was_started=False)
IS_PAUSED = Shortfall("was paused")
IS_MARKED_SKIPPED = Shortfall("was marked as skipped")


def cause_of_block(facts: JobFacts, slot: float | None) -> Cause | None:
    """Return what keeps one of a job's slots from going ahead, or None if nothing does. No slot means now.

    A job that has gone wrong is named before one that is only awaited.
    """
    time = facts.now if slot is None else slot
    pending = None
    for upstream in facts.upstream:
        cause = _cause_in(upstream, time)
        if cause and upstream.facts and not upstream.facts.evidence.stored.reading.report.readable:
            cause = _cause_in_users(facts.job, upstream) or cause
        if cause and not cause.is_pending:
            return cause
        pending = pending or cause
    return pending


def cause_in_users(facts: JobFacts) -> Cause | None:
    """Return what will block a job's every start though root, who can read every store, finds nothing wrong."""
    causes = (_cause_in_users(facts.job, upstream) for upstream in facts.upstream)
    return next(filter(None, causes), None)


def _cause_in_users(job: Job, upstream: UpstreamJob) -> Cause | None:
    """Return a cause if the upstream job's runs are in a store that the job's user can't read."""
    why = upstream.facts and why_closed_to(job, upstream.facts.job)
    return Cause((upstream.name,), f"{why}; give both jobs one user") if why else None


def _cause_in(upstream: UpstreamJob, time: float) -> Cause | None:
    """Return why an upstream job has not done its work for this time, followed back to the first job that failed."""
    name, facts = upstream.name, upstream.facts
    if facts is None:
        return Cause((name,), f"{name} can't be judged")
    slot = facts.schedule.latest(time)
    shortfall = _shortfall(upstream, facts, slot, time)
    if shortfall is None:
        return None
    may_be_inherited = not (shortfall.is_pending or (shortfall.was_started and facts.evidence.wrapped))
    if may_be_inherited and (earlier := cause_of_block(facts, slot or time)):
        return Cause((name, *earlier.jobs), earlier.why)
    why = f"{name} {shortfall.words}"
    if slot is not None and slot != facts.schedule.latest(facts.now + SLACK):
        why += f" for {dated_time(slot, facts.job.timezone)}"
    return Cause((name,), why, shortfall.is_pending)


def _shortfall(upstream: UpstreamJob, facts: JobFacts, slot: float | None, time: float) -> Shortfall | None:
    """Return how a job has not done this slot or, if it has no slots, its work as of `time`. None if it has."""
    if not _can_be_read(facts):
        return Shortfall("has records that can't be read")
    if coverage(facts.evidence) is None and not facts.history.runs:
        return _shortfall_by_heartbeat(facts, slot or time)
    if slot is None:
        return None if _is_last_run_marked_done(facts) else _shortfall_without_slots(facts, time)
    return _shortfall_of_slot(upstream, facts, slot)


def _is_last_run_marked_done(facts: JobFacts) -> bool:
    """Return whether a person has marked the last run of a job with no slots as done, and no run is overdue since."""
    mark = facts.last_run and facts.history.marks.settling(facts.last_run)
    return bool(mark and mark.is_done) and all(gap.followed for gap in facts.matched.gaps)


def _shortfall_of_slot(upstream: UpstreamJob, facts: JobFacts, slot: float) -> Shortfall | None:
    """Judge one slot by its mark, or else by its runs. One that a pause excuses is not waited for."""
    if mark := facts.history.marks.by_slot.get(slot):
        return None if mark.is_done else IS_MARKED_SKIPPED
    runs = upstream.runs_by_slot.get(slot) or [run for run in upstream.folded if _stands_for(run, slot)]
    if not runs and is_within(facts.history.excused, slot) and not facts.activity.busy_since:
        return IS_PAUSED
    is_due = facts.now <= slot + facts.job.allowance or slot in upstream.due_slots
    return _shortfall_of_runs(runs, facts, is_due=is_due)


def _stands_for(run: Run, slot: float) -> bool:
    return (run.slot or 0) <= slot <= (run.last_slot or 0)


def _can_be_read(facts: JobFacts) -> bool:
    """Return whether every record of a job's runs was read. Another user's store matters only if it may have them."""
    evidence = facts.evidence
    if not all(reading.report.readable for reading in evidence.records):
        return False
    return evidence.stored.reading.report.readable or not needs_its_store(facts.job)


def _shortfall_by_heartbeat(facts: JobFacts, since: float) -> Shortfall | None:
    """Judge a job that has only a heartbeat: by its last beat in the slot or, with no slots, by its last of all."""
    beats = [beat for beat in facts.heartbeats.beats if beat.origin == "file"]
    due = facts.heartbeats.due
    if facts.schedule.calendars:
        until = facts.schedule.next(since)
        beats = [beat for beat in beats if since - SLACK <= beat.at < (until or facts.now) - SLACK]
        if not beats and facts.now <= since + facts.job.allowance + facts.history.limit:
            return IS_DUE
    elif due is not None and due + facts.job.allowance < facts.now:
        beats = []
    if not beats:
        return Shortfall("has sent no heartbeat", was_started=False)
    return None if beats[-1].ok else Shortfall("failed")


def _shortfall_without_slots(facts: JobFacts, time: float) -> Shortfall | None:
    """Judge a job that has no fixed slots, by its last run up to `time` and any since. A run that is due is awaited."""
    runs = [run for run in facts.history.runs if run.skip != "overlap"]
    earlier = [run for run in runs if run.time <= time + SLACK]
    later = runs[len(earlier) :]
    if any(run.outcome in SUCCESSES for run in later):
        return None
    if not later and (lateness := _shortfall_of_interval(facts, time)):
        return lateness
    shortfall = _shortfall_of_runs(earlier[-1:], facts, is_due=False)
    return _shortfall_of_runs(later[-1:], facts, is_due=False) if shortfall and later else shortfall


def _shortfall_of_interval(facts: JobFacts, time: float) -> Shortfall | None:
    """Return how a run that an interval made due by this time has not come, or None if none was due."""
    if any(gap.first <= time and not gap.followed for gap in facts.matched.gaps):
        return Shortfall("is overdue", was_started=False)
    if facts.next_slot is not None and facts.next_slot <= time and facts.now <= facts.next_slot + facts.job.allowance:
        return IS_DUE
    return None


def _shortfall_of_runs(runs: Sequence[Run], facts: JobFacts, *, is_due: bool) -> Shortfall | None:
    """Judge one piece of a job's work by its runs, oldest first. `is_due` says that one may yet come."""
    attempt = _deciding_attempt(runs)
    if attempt and attempt.outcome is not Outcome.RAN:
        return _shortfall_of_attempt(attempt, facts)
    if facts.activity.wait and not facts.activity.wait.failed_try:  # its wrapper is waiting for a job before it
        return IS_RUNNING
    if skips := [run for run in runs if run.outcome is Outcome.SKIPPED and run.skip != "overlap"]:
        return Shortfall("was blocked" if skips[-1].is_blocked else "was skipped", was_started=False)
    if attempt:
        return _shortfall_of_bare_start(attempt, facts)
    return _shortfall_before_start(facts, is_due=is_due)


def _shortfall_of_attempt(attempt: Run, facts: JobFacts) -> Shortfall | None:
    """Judge an attempt that is running or has a result. A failure that is about to be retried counts as running."""
    if attempt.outcome is Outcome.RUNNING:
        return IS_RUNNING if facts.now - attempt.time <= facts.history.limit else Shortfall("is hung")
    if attempt.outcome in SUCCESSES:
        output = facts.probe(attempt)
        return Shortfall("succeeded, but its output is not there") if output and not output.done else None
    wait = facts.activity.wait
    if wait and attempt.wrapper and wait.failed_try == attempt.id:
        return IS_RUNNING
    return Shortfall(ENDINGS[attempt.outcome])


def _shortfall_before_start(facts: JobFacts, *, is_due: bool) -> Shortfall:
    """Judge work that has no attempt. It is awaited while it is due, unless what holds it up has hung."""
    busy_since = facts.activity.busy_since
    if busy_since and facts.now - busy_since > facts.history.limit:
        return Shortfall("is hung")
    return IS_DUE if is_due else HAS_NOT_RUN


def _deciding_attempt(runs: Sequence[Run]) -> Run | None:
    """Return the last attempt that has a result, else the last that has none. A later failure cancels a success."""
    attempts = [run for run in runs if run.outcome is not Outcome.SKIPPED]
    stated = [run for run in attempts if run.outcome is not Outcome.RAN]
    if not stated:
        return next(reversed(attempts), None)
    failures = (run for run in stated if run.outcome in FAILURES and was_written_before(stated[-1], run))
    return next(failures, stated[-1])


def _shortfall_of_bare_start(start: Run, facts: JobFacts) -> Shortfall | None:
    """Judge a run with no result. Its output may show that it succeeded, and its own record may be yet to come."""
    may_be_running = start.origin == "scheduler" and not start.ended and facts.now - start.time <= facts.history.limit
    if may_be_running and (facts.evidence.records or facts.evidence.wrapped or facts.activity.busy_since):
        return IS_RUNNING
    output = facts.probe(start)
    if output and may_be_running and (not output.done or facts.now - start.time <= facts.job.allowance):
        return IS_RUNNING
    return None if output and output.done else Shortfall(ENDINGS[Outcome.RAN])


def with_causes(findings: list[Finding], facts: JobFacts) -> list[Finding]:
    """Return an unwrapped job's findings, each with a `cause` if the jobs before it explain all of that finding."""
    return [replace(finding, cause=_cause_of_finding(finding, facts)) for finding in findings]


def _cause_of_finding(finding: Finding, facts: JobFacts) -> Cause | None:
    """Return the cause of a finding's last occurrence, or None unless its first occurrence has a cause too."""
    is_about_queue = finding.kind is State.SUSPECT and finding.run is None
    if finding.cause or not finding.open or finding.kind not in INHERITED_KINDS or is_about_queue:
        return finding.cause
    first = finding.scheduled_from or _slot_at(finding.at, facts)
    last = _slot_at(finding.until or finding.at, facts)
    if finding.run and finding.run.slot:
        last = finding.run.slot
    elif finding.kind is State.SILENT:  # which goes on until the next beat
        last = facts.matched.latest_due or facts.now
    return cause_of_block(facts, min(first, last)) and cause_of_block(facts, last)


def _slot_at(time: float, facts: JobFacts) -> float:
    return facts.schedule.latest(time + SLACK) or time
