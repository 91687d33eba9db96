"""Which of a job's slots are due to be run, by its records."""

from msgspec.structs import replace

from console.model.job import Job, JobType, OnMissed
from console.model.notes import Pause
from console.model.records import Run
from console.rules.facts import JobFacts
from console.rules.history import SKEW, RunHistory, by_time
from console.rules.liveness import SLACK
from console.rules.slot_choice import SkippedSlots, SlotChoice, choose_slots, undecided_stretches
from console.rules.slots import counts_from, next_due
from console.runner.work import is_far_ahead
from console.schedule.schedule import schedule_of
from console.status.assessment import Assessment
from console.text.words import exact_time


def latest_slot(job: Job, now: float) -> float | None:
    """Return the latest slot that has come, or is a moment away. None if the job has no fixed slots."""
    return schedule_of(job).latest(now + SLACK)


def why_clock_is_behind(assessment: Assessment) -> str | None:
    """Return a message if the clock is earlier than all of the job's history, and otherwise None.

    Slots that have run would then look as if they had not. A job for which repeats are harmless always gives None.
    """
    job, stored, now = assessment.evidence.job, assessment.evidence.stored.reading, assessment.at
    is_harmless = job.is_idempotent and job.type is not JobType.SEQUENCE and job.on_missed is not OnMissed.REPLAY
    if is_harmless or not stored.first:
        return None
    if stored.first <= now + SKEW or not is_far_ahead(stored.items[-1], now):
        return None
    return (
        f"its history begins {exact_time(stored.first, job.timezone)}, which is in the future. Set the clock or, "
        f"if it is right, see `runroll void {job.name} --dry-run`"
    )


def slots_for_run(assessment: Assessment, now: float) -> SlotChoice:
    """Choose the slots that `run` should run or skip. The latest slot counts even if it is older than the job."""
    return _choose_slots(assessment, assessment.judgement.history, now, always_with_latest=True)


def slots_for_catchup(assessment: Assessment, now: float) -> SlotChoice:
    """Choose the overdue slots that `catchup` should run or skip.

    A run that was skipped because the lock was taken is ignored, since this catch-up may have held the lock.
    """
    history, pause = assessment.judgement.history, assessment.judgement.report.pause
    history = replace(history, runs=[run for run in history.runs if run.skip != "overlap"])
    if pause is None:
        return _overdue_slots(assessment, history, now)
    return _skip_for_pause(assessment, history, pause, now)


def _skip_for_pause(assessment: Assessment, history: RunHistory, pause: Pause, now: float) -> SlotChoice:
    """Choose no slot to run, and one to skip if the job would be overdue and no start has been turned away since."""
    from console.rules.pauses import describe_pause

    runs = sorted([*history.runs, *history.paused_skips], key=by_time)
    overdue = _overdue_slots(assessment, replace(history, runs=runs, excused=()), now)
    job = assessment.evidence.job
    slot = latest_slot(job, now) or now
    if not (overdue.run or overdue.skips) or any(skip.slot == slot for skip in history.paused_skips):
        return SlotChoice([], [])
    return SlotChoice([], [SkippedSlots(slot, slot, 1, "paused", describe_pause(pause, job.timezone, now))])


def _overdue_slots(assessment: Assessment, history: RunHistory, now: float) -> SlotChoice:
    """Choose the slots to run or skip by this history, or the time at which an overdue interval job fell due."""
    job = assessment.evidence.job
    schedule = schedule_of(job)
    if schedule.calendars:
        return _choose_slots(assessment, history, now, always_with_latest=False)
    due = next_due(history, schedule, counts_from(assessment.evidence, schedule, now), now)
    if due is not None and due + job.allowance < now:
        return SlotChoice([due], [])
    return SlotChoice([], [])


def _choose_slots(assessment: Assessment, history: RunHistory, now: float, *, always_with_latest: bool) -> SlotChoice:
    """Split the slots that have no run or skip on record into slots to run and slots to skip."""
    evidence, job = assessment.evidence, assessment.evidence.job
    schedule, latest = schedule_of(job), latest_slot(job, now)
    if latest is None:
        return SlotChoice([], [])
    start = counts_from(evidence, schedule, now)
    if job.on_missed is OnMissed.REPLAY:  # a lost or pruned ledger must not set years of work going again
        oldest_on_record = min((run.slot for run in (*history.runs, *history.paused_skips) if run.slot), default=latest)
        start = max(start, oldest_on_record)
    elif job.type is JobType.SEQUENCE and history.paused:
        # A skip would settle the slots that passed during a pause, and a sequence still owes those.
        start = max(start, min(history.paused[-1][1], latest))
    if not all(reading.report.readable for reading in evidence.readings):  # it may show that older slots have run
        start = max(start, latest)
    if always_with_latest:
        start = min(start, latest)
    history = replace(history, runs=_without_lifted_blocks(history.runs, assessment.judgement.facts))
    return choose_slots(job, schedule, undecided_stretches(history, job, schedule, start, latest), now)


def _without_lifted_blocks(runs: list[Run], facts: JobFacts) -> list[Run]:
    """Leave out the blocked starts whose slots could go ahead now, so that those slots are due again.

    Slots that are still blocked stay decided, or they would use up `max_replay` and keep later ones from running.
    """
    if not any(run.is_blocked for run in runs):
        return runs
    from console.rules.upstream import cause_of_block

    return [run for run in runs if not run.is_blocked or cause_of_block(facts, run.slot)]
