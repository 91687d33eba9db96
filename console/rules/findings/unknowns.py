"""Finding what can't be known about a job: sources with problems, and runs whose result nothing recorded.

Most of these findings are tied to the latest slot, so that acknowledging one does not hide it for ever.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from console.model.evidence import Evidence
from console.model.job import Job, JobType
from console.model.records import SUCCESSES, Outcome, Run, SourceReport
from console.model.states import State
from console.model.verdict import Finding
from console.rules.facts import JobFacts
from console.rules.findings import unknown_finding
from console.rules.history import is_extra
from console.rules.liveness import SLACK
from console.rules.slots import kept_from, unknown_slots
from console.text.words import short_time


class SourceProblemsRule:
    """Finds the sources that can't be wholly read or trusted, and the files that a killed reset left half-written."""

    needed_to_start = True

    def findings(self, facts: JobFacts) -> Iterator[Finding]:
        """Yield an unknown finding for each source that has a problem, and for each half-written file."""
        latest_due = facts.matched.latest_due
        for report in _sources_with_problems(facts):
            began = facts.earliest_sign(report.changed, latest_due)
            finding = unknown_finding(report.problems[0], where=report.path, at=began, ack_period=facts.ack_period)
            yield replace(finding, count=len(report.problems))
        for path in facts.evidence.torn:
            problem = f"a reset that was killed left a file half-written; `runroll reset {facts.job.name}` mends it"
            yield unknown_finding(problem, where=path, at=facts.earliest_sign(latest_due), ack_period=facts.ack_period)


def _sources_with_problems(facts: JobFacts) -> list[SourceReport]:
    """Return the sources whose problems matter. The scheduler's history does only if there is nothing else to go on."""
    evidence = facts.evidence
    spare_path = None
    if evidence.history and (evidence.records or evidence.wrapped or evidence.heartbeats):
        spare_path = evidence.history.reading.report.path
    return [report for report in facts.sources if report.problems and report.path != spare_path]


def _has_source_problem(facts: JobFacts) -> bool:
    """Return whether `SourceProblemsRule` has found something, which would explain any record that is missing."""
    return bool(facts.evidence.torn or _sources_with_problems(facts))


class UnknownSlotsRule:
    """Finds a sequence's slots that ended with an unknown result, and so may not be done."""

    needed_to_start = True

    def findings(self, facts: JobFacts) -> Iterator[Finding]:
        """Yield an unknown finding for each slot of a sequence job whose result is unknown."""
        for run in _owed_unknown_runs(facts):
            finding = replace(_unknown_result(run), run=run)
            if run is not facts.last_run:
                slot = short_time(run.slot or 0, facts.job.timezone, facts.now)
                finding = replace(finding, message=f"slot {slot}: {finding.message}")
            yield finding


def _owed_unknown_runs(facts: JobFacts) -> list[Run]:
    """Return a sequence job's runs that ended unknown, so that their slots may not be done. Other jobs have none.

    Runs from the job's own files are left out, as a status word that is not understood is reported with its file.
    """
    if facts.job.type is not JobType.SEQUENCE:
        return []
    runs = [run for run in unknown_slots(facts.history.runs) if run.origin in ("own", "scheduler")]
    return [run for run in runs if run.time >= (facts.job.since or 0)]


def _unknown_result(run: Run) -> Finding:
    """Return the open finding about a run whose outcome is unknown."""
    problem = run.reason or f'its last run says "{run.word}"'
    return unknown_finding(problem, where=run.origin, at=run.time, ack_period=run.time)


class UnrecordedStartsRule:
    """Finds the starts that only the scheduler saw, with no result, of a job that should have left a record."""

    needed_to_start = True

    def findings(self, facts: JobFacts) -> Iterator[Finding]:
        """Yield one unknown finding for all the starts that the scheduler logged and the job left no record of."""
        evidence = facts.evidence
        if not (evidence.history and _leaves_records(facts.job)) or _has_source_problem(facts):
            return
        starts = _unrecorded_starts(facts)
        if facts.activity.wait:  # that wrapper will make its record when the wait is over
            starts = [run for run in starts if run.time < (facts.activity.busy_since or 0) - facts.job.allowance]
        if not starts:
            return
        first, last = starts[0], starts[-1]
        where = " or ".join(reading.report.path for reading in evidence.records) or "runroll's own ledger"
        yield Finding(
            kind=State.UNKNOWN,
            open=True,
            at=first.time,
            message=f"started {short_time(last.time, facts.job.timezone, facts.now)}, but left no record",
            evidence=f"Its scheduler logged the start, and no result. Nothing was written to {where}.",
            count=len(starts),
            until=last.time,
            subject=f"@{last.time:.0f}",
            run=last,
        )


def _leaves_records(job: Job) -> bool:
    """Return whether each run of the job should leave a record that lasts."""
    is_wrapped = job.scheduler is not None and job.scheduler.calls_runroll
    keeps_manifests = any(source.close != "remove" for source in job.manifests)
    return is_wrapped or keeps_manifests or bool(job.ledger)


def _unrecorded_starts(facts: JobFacts) -> list[Run]:
    """Return the scheduler's starts, since the last record, whose own record is overdue."""
    job, runs = facts.job, facts.history.runs
    recorded = [run for run in runs if run.origin != "scheduler"]
    recorded_slots = {run.slot for run in recorded if run.slot}
    after = kept_from(facts.evidence)
    if job.type is JobType.SEQUENCE and recorded_slots:  # a later record does not make up for an earlier slot
        after = max(after, recorded[0].time + SLACK)
    elif recorded:
        after = max(after, recorded[-1].time + SLACK)
    before = facts.now - job.allowance
    settled = {*recorded_slots, *facts.history.marks.by_slot}
    starts = (run for run in runs if run.origin == "scheduler" and run.outcome is Outcome.RAN)
    return [run for run in starts if after < run.time < before and run.slot not in settled]


class UnknownLatestRunRule:
    """Finds a job whose last run has an unknown result, or whose last slot no record could show."""

    needed_to_start = True

    def findings(self, facts: JobFacts) -> Iterator[Finding]:
        """Yield at most one unknown finding."""
        if _has_source_problem(facts):
            return
        last = _last_run_that_counts(facts)
        if last and last.outcome is Outcome.UNKNOWN and last not in _owed_unknown_runs(facts):
            yield _unknown_result(last)
        elif facts.matched.is_latest_unseen:
            yield _unseen_slot_finding(facts)
        elif _has_no_evidence(facts.evidence):
            yield _no_records_finding(facts)


def _last_run_that_counts(facts: JobFacts) -> Run | None:
    """Return the latest run that was neither a skip nor an extra that succeeded, which says nothing of any slot."""
    runs = (run for run in reversed(facts.history.runs) if run.outcome is not Outcome.SKIPPED)
    return next((run for run in runs if not (is_extra(run) and run.outcome in SUCCESSES)), None)


def _unseen_slot_finding(facts: JobFacts) -> Finding:
    """Make the finding that says why no record covers the latest slot."""
    evidence, latest_due = facts.evidence, facts.matched.latest_due
    rotated_until = kept_from(evidence)
    if rotated_until:
        problem = "its last slot's record has been rotated away; keep old generations for longer"
        path, began = evidence.records[-1].report.path, min(rotated_until, latest_due or facts.now)
    elif evidence.history:
        problem = "its scheduler's history does not cover the last slot"
        path, began = evidence.history.reading.report.path, facts.earliest_sign(latest_due)
    else:
        return _no_records_finding(facts)
    return unknown_finding(problem, where=path, at=began, ack_period=facts.ack_period)


def _no_records_finding(facts: JobFacts) -> Finding:
    problem = "nothing records its runs; give it a ledger, manifests, heartbeat or scheduler, or wrap it"
    began = facts.earliest_sign(facts.matched.latest_due)
    return unknown_finding(problem, where=facts.job.name, at=began, ack_period=facts.ack_period)


def _has_no_evidence(evidence: Evidence) -> bool:
    """Return whether the job is expected to run, with nothing that would ever show that it did."""
    job = evidence.job
    if evidence.records or evidence.wrapped or evidence.history or evidence.heartbeats or job.monitor_check:
        return False
    if evidence.stored.reading.items or job.queue or job.is_worker:
        return False
    # One with a command may be waiting for its first `runroll run`, and a lock or `process` shows a run while it lasts.
    return bool(job.logs) or not (job.runnable or job.lock or job.process)
