"""What a job has left to do, by its records."""

from msgspec.structs import replace

from console.model.config import Config
from console.model.job import Job, JobType, OnMissed
from console.rules.history import SKEW, RunHistory
from console.rules.liveness import SLACK
from console.rules.repeat import is_idempotent
from console.rules.slot_choice import SlotChoice, choose_slots, undecided_stretches
from console.rules.slots import counts_from, next_due
from console.runner.work import is_far_ahead
from console.schedule.schedule import schedule_of
from console.status.assessment import Assessment, assess_afresh
from console.text.words import exact_time


def assess_for_run(config: Config, job: Job, *, lock_is_ours: bool = False) -> Assessment:
    """Without the scheduler's history, where the wrapper would find only itself."""
    replays = job.on_missed is OnMissed.REPLAY
    recent = replace(config, window=0)
    return assess_afresh(recent, job, lock_is_ours=lock_is_ours, whole_history=replays, ask_schedulers=False)


def latest_slot(job: Job, now: float) -> float | None:
    return schedule_of(job).latest(now + SLACK)


def why_clock_is_behind(examined: Assessment) -> str | None:
    """Say so if the clock is before all of the job's history, where its slots would look as if they had never run."""
    job, own = examined.evidence.job, examined.evidence.own.reading
    is_harmless = is_idempotent(job) and job.type is not JobType.SEQUENCE and job.on_missed is not OnMissed.REPLAY
    if is_harmless or not own.first or own.first <= examined.at + SKEW or not is_far_ahead(own.items[-1], examined.at):
        return None
    return (
        f"its history begins {exact_time(own.first, job.timezone)}, which is in the future. Set the clock or, "
        f"if it is right, see `runroll void {job.name} --dry-run`"
    )


def _choose(examined: Assessment, past: RunHistory, now: float, *, with_latest: bool) -> SlotChoice:
    evidence, job = examined.evidence, examined.evidence.job
    schedule, latest = schedule_of(job), latest_slot(job, now)
    if latest is None:
        return SlotChoice([], [])
    start = counts_from(evidence, schedule, now)
    if job.on_missed is OnMissed.REPLAY:  # a lost or pruned ledger must not set years of work going again
        start = max(start, min((run.slot for run in past.runs if run.slot), default=latest))
    if not all(reading.report.readable for reading in evidence.readings):
        start = max(start, latest)
    stretches = undecided_stretches(past.runs, job, schedule, min(start, latest) if with_latest else start, latest)
    return choose_slots(job, schedule, stretches, now)


def slots_for_run(examined: Assessment, now: float) -> SlotChoice:
    """For `run`, to which the latest slot counts whenever the job was first seen."""
    return _choose(examined, examined.judged.past, now, with_latest=True)


def slots_for_catchup(examined: Assessment, now: float) -> SlotChoice:
    """A start that found the lock taken settles nothing here, since the one who held it may be this catch-up."""
    job, past = examined.evidence.job, examined.judged.past
    schedule = schedule_of(job)
    past = past._replace(runs=[run for run in past.runs if run.skip != "overlap"])
    if schedule.calendars:
        return _choose(examined, past, now, with_latest=False)
    due = next_due(past, schedule, counts_from(examined.evidence, schedule, now), now)
    return SlotChoice([due] if due is not None and due + job.allowance < now else [], [])
