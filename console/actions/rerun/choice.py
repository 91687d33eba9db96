"""Which slot's work a rerun is about, and whether that may have been done with no record of it."""

import os
from collections.abc import Mapping

from console.model.errors import UsageError
from console.model.evidence import Evidence
from console.model.job import Job
from console.model.records import SUCCESSES, Outcome
from console.model.states import State
from console.rules.history import named_slot
from console.rules.memory import is_stand_in
from console.rules.slots import coverage
from console.runner.due_slots import latest_slot, slots_for_catchup
from console.runner.work import SlotWork, misdated_runs, new_work, was_pruned, work_for_run, work_for_slot
from console.schedule.schedule import schedule_of
from console.status.assessment import Assessment
from console.text.words import exact_time, iso

WEEK = 7 * 86400


def choose_work(assessment: Assessment, wanted: float | None, environment: Mapping[str, str]) -> SlotWork:
    """Return the work of the `wanted` slot, or the job's default work if `wanted` is None.

    The default is a sequence's oldest open slot, else the latest slot or, for a job with no slots, its last run.
    """
    job, open_slot = assessment.evidence.job, assessment.judgement.report.open_slot
    if wanted is None and open_slot:
        return work_for_slot(assessment, open_slot, environment)
    latest = latest_slot(job, assessment.at)
    if latest is None:
        return _choose_work_without_slots(assessment, wanted, environment)
    slot = latest if wanted is None else named_slot(wanted, schedule_of(job), job.timezone)
    _check_slot_has_come(job, slot, latest)
    return work_for_slot(assessment, slot, environment)


def _choose_work_without_slots(
    assessment: Assessment, wanted: float | None, environment: Mapping[str, str]
) -> SlotWork:
    """Return the work of the run that began at the `wanted` time, else of the last run, else new work."""
    job = assessment.evidence.job
    runs = [run for run in assessment.judgement.history.runs if run.outcome is not Outcome.SKIPPED]
    if wanted is not None:
        runs = [run for run in runs if int(wanted) in (int(run.time), run.slot)]
        if not runs:
            when = exact_time(wanted, job.timezone)
            raise UsageError(f"{job.name} has no fixed slots, and no run that began at {when}")
    if runs:
        return work_for_run(assessment, runs[-1], environment)
    return new_work(assessment, assessment.at, environment)


def _check_slot_has_come(job: Job, slot: float, latest: float) -> None:
    """Raise UsageError unless a time is one of the job's slots, up to the latest."""
    schedule = schedule_of(job)
    if slot > latest or schedule.latest(slot) != slot:
        previous = iso(schedule.latest(min(slot, latest)) or latest)
        raise UsageError(f"{iso(slot)} is not a slot of {job.name} that has come; the one before it is {previous}")


def choose_work_to_run(assessment: Assessment, wanted: float | None, environment: Mapping[str, str]) -> SlotWork:
    """Return the work that a rerun should start, which is usually what `choose_work` returns.

    If no time is `wanted`, a job with no slots that is overdue or blocked gets new work, unless its last run failed.
    """
    work = choose_work(assessment, wanted, environment)
    if wanted is not None or work.slot is not None:
        return work
    is_settled = not work.attempts or work.attempts[-1].outcome in (*SUCCESSES, Outcome.RAN)
    was_blocked = any(finding.kind is State.BLOCKED for finding in assessment.judgement.report.findings)
    if is_settled and (was_blocked or slots_for_catchup(assessment, assessment.at).run):
        return new_work(assessment, assessment.at, environment)
    return work


def may_have_run_unrecorded(assessment: Assessment, work: SlotWork) -> bool:
    """Return whether work that no record shows may have been done all the same."""
    evidence = assessment.evidence
    return (
        was_pruned(assessment, work.stands_for)
        or any(is_stand_in(run) and work.stands_for <= run.time for run in evidence.stored.reading.items)
        or any(run.origin != "own" for run in misdated_runs(assessment))
        or _may_run_as_another_account(evidence)
        or _predates_the_records(evidence, work.stands_for)
        or not _would_be_recorded(evidence, work.stands_for)
    )


def _may_run_as_another_account(evidence: Evidence) -> bool:
    """Return whether the job may be run by another account, whose records this account can't read."""
    return not (evidence.job.user_known or evidence.wrapped or evidence.records or os.geteuid() == 0)


def _predates_the_records(evidence: Evidence, time: float) -> bool:
    """Return whether a time is too early for the job's records to show a run then.

    That is over a week before the oldest record or, if a source keeps only its latest run, any time before it.
    """
    oldest = min((reading.first for reading in evidence.readings if reading.first), default=None)
    if not oldest or time >= oldest:
        return False
    return oldest - time > WEEK or any(reading.latest_only for reading in evidence.records)


def _would_be_recorded(evidence: Evidence, time: float) -> bool:
    """Return whether a run at this time would have left a record that we can read."""
    return evidence.wrapped or any(start <= time <= end for start, end in coverage(evidence) or ())
