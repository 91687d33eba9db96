"""The guards of a rerun, which keep a slot's work from being done twice."""

from collections.abc import Iterator, Sequence

from console.actions.engine import STARTED
from console.actions.planning import blocking_guard, doubting_guard, passing_guard
from console.actions.reset.guards import TOO_SOON, seconds_to_unlocked_start
from console.host.processes import command_lines
from console.model.job import Job, JobType
from console.model.plan import Guard, ProbeResult
from console.model.records import Liveness, Run
from console.model.scheduler import SchedulerEntry
from console.rules.facts import JobFacts
from console.rules.liveness import SLACK, survivor_proof
from console.rules.marks import describe_mark
from console.rules.pauses import describe_pause
from console.rules.repeat import StepDecision, proof_of_done, started_attempts, unsafe_parts
from console.rules.slot_choice import why_too_late
from console.rules.upstream import cause_of_block
from console.runner.due_slots import latest_slot, why_clock_is_behind
from console.runner.work import SlotWork, live_runs
from console.schedulers.manager import startable_service, wrapper_service
from console.state.reader import StateReader
from console.status.assessment import Assessment
from console.status.matching import running_command
from console.text.words import short_duration, short_time

UPSTREAM_GUARD = "after"
MANAGER_PATIENCE = 30  # seconds that systemd or launchd is given to take a request
AUDIT_ENTRIES_SEARCHED = 20  # for a request that it has not yet answered


def repeat_guards(work: SlotWork, decisions: Sequence[StepDecision], *, requeues_entries: bool) -> Iterator[Guard]:
    """Ask for force if the work is done already, is not safe to repeat, or has a probe that can't tell."""
    job_probe = work.ask_probes(work.job.done_when)
    yield _not_done_guard(work, job_probe)
    yield _safe_to_repeat_guard(work, decisions, requeues_entries=requeues_entries)
    for probe in (job_probe, *(decision.plan.probe for decision in decisions)):
        if probe and probe.done is None and not probe.unfilled:
            yield doubting_guard("probes", f"a probe can't tell: {probe.message}")
            return


def _not_done_guard(work: SlotWork, probe: ProbeResult | None) -> Guard:
    """Return a guard that needs force if a mark, the attempts or the job's probe show the work done."""
    if work.mark:
        return doubting_guard("not done", f"it was {describe_mark(work.mark)}")
    if proof := proof_of_done(work.job, work.attempts, probe):
        return doubting_guard("not done", f"already done: {proof}")
    if probe is None:
        return passing_guard("not done", "no success stands")
    if probe.done:
        return passing_guard("not done", f"its output already exists ({probe.message}), but no success stands")
    return passing_guard("not done", probe.message)


def _safe_to_repeat_guard(work: SlotWork, decisions: Sequence[StepDecision], *, requeues_entries: bool) -> Guard:
    """Return a guard that needs force if the rerun would repeat unsafe work on a step or a requeued entry."""
    name, job = "safe to repeat", work.job
    if unsafe_steps := [decision.plan for decision in decisions if not decision.safe]:
        doubt = unsafe_steps[0].why
        if job.steps:
            doubt = f"{', '.join(step.name for step in unsafe_steps)}: {doubt}"
        return doubting_guard(name, doubt)
    has_started = bool(started_attempts(work.attempts))
    if not (has_started or requeues_entries):
        return passing_guard(name, "none of it has started before")
    if not has_started and (unsafe := unsafe_parts(job, new_key=True)):
        doubt = f"it would take up a half-done entry, and nothing says that {', '.join(unsafe)} is safe to repeat"
        return doubting_guard(name, doubt)
    return passing_guard(name, "all that would run again is safe to repeat")


def other_process_guards(assessment: Assessment, work: SlotWork) -> Iterator[Guard]:
    """Ask for force if some other process may be doing the job's work now."""
    job = work.job
    if run := _stale_run(assessment, work):
        when = short_time(run.time, job.timezone, assessment.at)
        yield doubting_guard("stale run", f"the run of {when} may still be going: {run.proof}")
    if proof := survivor_proof(assessment.evidence):
        yield doubting_guard("leftover process", f"{proof}; `runroll stop {job.name}` ends it")
    if not live_runs(assessment) and (pids := running_command(job, command_lines())):
        yield doubting_guard("started by hand", f"process {pids[0]} is running the command of {job.name}")


def _stale_run(assessment: Assessment, work: SlotWork) -> Run | None:
    """Find an open run that is not proved alive or dead, among the work's attempts and the job's last run.

    Return None if there is no such run.
    """
    runs = assessment.judgement.history.runs
    for run in runs:
        if run.liveness is Liveness.UNPROVEN and (run in work.attempts or run is runs[-1]):
            return run
    return None


def upstream_guards(facts: JobFacts, slot: float | None) -> Iterator[Guard]:
    """Ask for force if a job that this one is `after` has not done what the slot needs."""
    if cause := cause_of_block(facts, slot):
        advice = "" if cause.is_pending else f"; see `runroll rerun {cause.root} --downstream`"
        yield doubting_guard(UPSTREAM_GUARD, cause.why + advice)
    elif facts.upstream:
        yield passing_guard(UPSTREAM_GUARD, f"{', '.join(each.name for each in facts.upstream)} succeeded")


def timing_guards(assessment: Assessment, work: SlotWork) -> Iterator[Guard]:
    """Ask for force if the clock is wrong, the slot's time has passed, or the scheduler may start the job too."""
    job, now = work.job, assessment.at
    if why := why_clock_is_behind(assessment):
        yield doubting_guard("clock", why)
    if work.slot is not None and (why := why_too_late(job, work.slot, now)):
        yield doubting_guard("lateness", why)
    if _is_older_slot(work, now) and job.type is not JobType.SEQUENCE:
        yield doubting_guard(
            "older slot", "a later slot has come, and only a sequence promises to work on an older one"
        )
    if why := _why_scheduler_may_start_it(assessment, work):
        yield doubting_guard("overlap", f"{why}, and it does not take our lock")


def _is_older_slot(work: SlotWork, now: float) -> bool:
    """Return whether a later slot than this work's has come."""
    return work.slot is not None and work.slot < (latest_slot(work.job, now) or 0)


def _why_scheduler_may_start_it(assessment: Assessment, work: SlotWork) -> str | None:
    """Say why the scheduler may start an unwrapped job during this rerun, or return None if that is not expected."""
    if assessment.evidence.wrapped:
        return None
    seconds = seconds_to_unlocked_start(assessment)
    usual_length = max(assessment.judgement.history.usual or TOO_SOON, SLACK)
    if seconds is not None and seconds < usual_length:
        return f"its next slot is {short_duration(seconds)} away, within its usual run"
    jitter = work.job.scheduler.jitter if work.job.scheduler else 0
    if work.slot and not work.attempts and assessment.at < work.slot + SLACK + jitter:
        return "its scheduler may yet start this slot"
    return None


def start_guards(
    assessment: Assessment, work: SlotWork, manager: SchedulerEntry | None, unmet_requirements: str | None
) -> Iterator[Guard]:
    """Yield guards that block a rerun if the job's requirements are unmet, or its manager can't be asked now.

    `manager` is the systemd or launchd entry that would start the job, or None if runroll starts the job itself.
    """
    job = work.job
    if pause := assessment.judgement.report.pause:
        paused = describe_pause(pause, job.timezone, assessment.at)
        yield passing_guard("pause", f"this runs it even so, and it stays {paused}")
    if unmet_requirements:
        yield blocking_guard("environment", unmet_requirements)
    elif manager is None:
        yield passing_guard("environment", f"as {job.user}, in {job.cwd}, with its scheduler's variables")
    if manager is None:
        yield from _unit_guards(job)
        return
    if _is_older_slot(work, assessment.at):
        why = f"{manager.kind} can't be told which slot to run; wrap the job in `runroll run`"
        yield blocking_guard("manager", why)
    elif assessment.evidence.stored.reading.report.readable and is_being_started(job, assessment.at):
        yield blocking_guard("manager", f"another rerun is asking {manager.kind} to start it")


def _unit_guards(job: Job) -> Iterator[Guard]:
    """Say which service will run the work, or object if the work would run without the safeguards of its unit."""
    entry = job.scheduler
    if service := startable_service(job):
        yield passing_guard("unit", f"{service.name} starts it, with its own conditions and settings")
    elif entry and entry.installed and entry.safeguards:
        settings = ", ".join(entry.safeguards)
        if entry.manager_uid is None and wrapper_service(job):
            yield blocking_guard("unit", f"it needs the {settings} of {entry.unit}, which only root can start")
        else:
            yield doubting_guard("unit", f"{entry.unit} can't be given the work, so it would run without {settings}")


def is_being_started(job: Job, now: float) -> bool:
    """Return whether another rerun is waiting for systemd or launchd to start the job.

    A manager is asked after the locks are released, so until it has answered only the audit shows the request.
    """
    for entry in StateReader(job.state_dir).audit(AUDIT_ENTRIES_SEARCHED):
        is_unanswered = (entry.job, entry.action, entry.result) == (job.name, "rerun", STARTED)
        if is_unanswered and abs(now - entry.at) < MANAGER_PATIENCE:
            return True
    return False
