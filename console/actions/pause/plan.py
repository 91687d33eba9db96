"""Planning a pause and its end. Both only store a note, which `run` and `catchup` then obey."""

import time
from collections.abc import Iterator

from console.actions.planning import blocking_guard, doubting_guard, make_plan, passing_guard, without_changes
from console.actions.protocol import ActionContext, ActionResult, Proposal
from console.model.errors import UsageError
from console.model.evidence import Evidence
from console.model.job import Job, JobType
from console.model.notes import Note, Pause, Resume
from console.model.plan import Change, Guard, Request
from console.rules.pauses import describe_pause
from console.status.assessment import Assessment
from console.text.words import as_sentence, exact_time, format_duration

STARTED_BY_GUARD = "started by"


def plan_pause(assessment: Assessment, request: Request) -> Proposal:
    """Plan to pause a job for a time, until a time, or until it is resumed."""
    job, earlier = assessment.evidence.job, assessment.judgement.report.pause
    _check_end(request, job, assessment.at)
    after = f"paused {_describe_end(request, job)}"
    change = Change("pause", job.name, _describe_state(earlier, job), after)
    guards = [_wrapped_guard(assessment.evidence), *_clock_guards(assessment), *_notices(assessment)]

    def apply(context: ActionContext) -> ActionResult:
        now = time.time()
        until = now + request.pause_for if request.pause_for else request.until
        notes: list[Note] = [Pause(job.name, now, context.actor, request.reason, until)]
        if earlier:
            notes.append(Resume(job.name, now, context.actor, earlier.at))
        context.store.add_notes(*notes)
        return ActionResult(as_sentence(after))

    summary = "`run` and `catchup` would record a skip, and start nothing."
    return Proposal(make_plan(request, summary, guards, [change]), apply)


def plan_resume(assessment: Assessment, request: Request) -> Proposal:
    """Plan to end a job's pause."""
    job, pause = assessment.evidence.job, assessment.judgement.report.pause
    if pause is None:
        return without_changes(make_plan(request, "It is not paused."))
    result = "Resumed. Nothing was started."
    if job.type is JobType.SEQUENCE:
        result += f" Any slot that passed is still owed: see `runroll backfill {job.name} --dry-run`."

    def apply(context: ActionContext) -> ActionResult:
        context.store.add_notes(Resume(job.name, time.time(), context.actor, pause.at))
        return ActionResult(result)

    summary = as_sentence(f"it is {describe_pause(pause, job.timezone, assessment.at)}")
    change = Change("pause", job.name, _describe_state(pause, job), "resumed")
    return Proposal(make_plan(request, summary, changes=[change]), apply)


def _check_end(request: Request, job: Job, now: float) -> None:
    """Raise UsageError if the pause is given two ends, or one that has come already."""
    if request.pause_for is not None and request.until is not None:
        raise UsageError("give --for or --until, not both")
    if request.pause_for == 0:
        raise UsageError(f"a pause of no length does nothing; `runroll resume {job.name}` ends one")
    if request.until is not None and request.until <= now:
        raise UsageError(f"a pause can't end at {exact_time(request.until, job.timezone)}, which has passed")


def _describe_end(request: Request, job: Job) -> str:
    if request.pause_for:
        return f"for {format_duration(request.pause_for)}"
    if request.until:
        return f"until {exact_time(request.until, job.timezone)}"
    return "until it is resumed"


def _describe_state(pause: Pause | None, job: Job) -> str:
    if pause is None:
        return "not paused"
    return f"paused since {exact_time(pause.at, job.timezone)}"


def _wrapped_guard(evidence: Evidence) -> Guard:
    """Return a guard that blocks unless it is `runroll run` that starts the job, since nothing else obeys a pause."""
    job, entry = evidence.job, evidence.job.scheduler
    advice = f"turn it off there and mute it with `runroll ack {job.name} --for 2h`, or wrap it"
    if entry and not entry.calls_runroll:
        if evidence.wrapped and job.command != entry.command:
            return doubting_guard(STARTED_BY_GUARD, f"a pause holds only if {entry.ref} ends up in `runroll run`")
        return blocking_guard(STARTED_BY_GUARD, f"{entry.ref} starts it without `runroll run`; {advice}")
    has_run = any(each.items for each in evidence.records) or any(each.items for each in evidence.heartbeats)
    if (has_run and not evidence.wrapped) or not job.runnable:
        return blocking_guard(STARTED_BY_GUARD, f"its scheduler starts it without `runroll run`; {advice}")
    return passing_guard(STARTED_BY_GUARD, "`runroll run`, which obeys a pause")


def _clock_guards(assessment: Assessment) -> Iterator[Guard]:
    """Ask for force if the clock may be behind, since the pause would then seem to cover slots from before it."""
    if any(run.origin == "own" for run in assessment.judgement.history.future):
        yield doubting_guard("clock", "it has runs dated later than now; if the clock is behind, set that first")


def _notices(assessment: Assessment) -> Iterator[Guard]:
    """Yield a guard that passes for each thing that an operator might expect a pause to stop, and that it does not."""
    job, report = assessment.evidence.job, assessment.judgement.report
    if report.busy:
        yield passing_guard("live run", f"the run that is going is left alone; `runroll stop {job.name}` ends it")
    if report.attention:
        yield passing_guard("findings", "what is open now stays open")
    if job.type is JobType.SEQUENCE:
        yield passing_guard("sequence", "the slots that pass are owed once the pause ends")
    if job.ping_url or job.monitor_check:
        yield passing_guard("monitor", "it will hear of no success, so pause its check there too")
