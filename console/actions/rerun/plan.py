"""Planning a rerun: reset if needed, then run one slot again, detached from whoever asked."""

from msgspec.structs import replace

from console.actions.planning import blocking_guard, doubting_guard, make_plan, without_changes
from console.actions.protocol import ActionContext, ActionResult, Proposal
from console.actions.rerun.choice import choose_work_to_run, may_have_run_unrecorded
from console.actions.rerun.detach import start_detached
from console.actions.rerun.guards import (
    other_process_guards,
    repeat_guards,
    start_guards,
    timing_guards,
    upstream_guards,
)
from console.actions.reset.guards import READABLE_GUARD, SHARED_QUEUE_GUARD, not_running_guard, shared_queue_guards
from console.actions.reset.mend import is_mending
from console.actions.reset.plan import plan_reset
from console.config.environment import job_environment
from console.config.secrets import hide_variables
from console.model.errors import RunrollError, UsageError
from console.model.job import Job
from console.model.plan import Change, Guard, Plan, Request
from console.model.records import FAILURES, SUCCESSES, Outcome, Run
from console.model.scheduler import SchedulerEntry
from console.rules.claims import entries_in_processing
from console.rules.findings.failed_runs import describe_failure
from console.rules.repeat import StepDecision, runs_steps, started_attempts
from console.runner.recorder import new_attempt
from console.runner.requirements import unmet_requirements
from console.runner.work import SlotWork
from console.schedulers.manager import start_command
from console.status.assessment import Assessment
from console.text.words import as_sentence, dated_time


def plan_rerun(assessment: Assessment, request: Request) -> Proposal:
    """Plan to reset what the job has left behind, and then to start one slot's work, ourselves or by its manager."""
    job, manager = assessment.evidence.job, manager_to_ask(assessment)
    environment, unmet = environment_and_unmet_requirements(job)
    work = choose_work_to_run(assessment, request.slot, environment)
    start = _start_change(work, manager)
    work, summary = _account_for_unrecorded_run(assessment, work)

    reset = plan_reset(assessment, replace(request, action="reset"))
    guards = _guards_from_reset(assessment, reset.plan)
    if not (job.runnable or manager):
        no_command = blocking_guard("command", "it has no command; give it a `command` or a `scheduler`")
        return without_changes(make_plan(request, summary, [no_command, *guards]))

    if manager:  # it runs the unit's own command from the top, whatever steps the config lists
        job = replace(job, steps=tuple(replace(step, command=None) for step in job.steps))
    work = replace(work, job=job, claims={}, from_step=request.from_step)  # the reset leaves no entry in processing
    _check_from_step(work)
    decisions = work.decide_steps()
    requeues_entries = any(change.kind == "entry" for change in reset.plan.changes)
    guards += repeat_guards(work, decisions, requeues_entries=requeues_entries)
    guards += other_process_guards(assessment, work)
    guards += upstream_guards(assessment.judgement.facts, work.slot)
    guards += timing_guards(assessment, work)
    guards += start_guards(assessment, work, manager, unmet)

    steps = [decision.plan for decision in decisions]
    plan = make_plan(request, summary, guards, [*reset.plan.changes, start], steps=steps, slot=work.slot)
    if manager:
        return Proposal(plan, lambda context: ActionResult(_clear_the_way(reset, context)), scheduler_verb="start")
    return _proposal_to_start_detached(plan, reset, work, decisions)


def _proposal_to_start_detached(plan: Plan, reset: Proposal, work: SlotWork, decisions: list[StepDecision]) -> Proposal:
    """Return the proposal to apply the reset, and then to run the work in a process of our own."""
    forced_steps = {decision.plan.name for decision in decisions if not decision.safe}

    def apply(context: ActionContext) -> ActionResult:
        reset_result = _clear_the_way(reset, context)
        run = new_attempt(work, "rerun", context.actor)
        notice = start_detached(work, run, context, forced_steps)
        return ActionResult(f"{reset_result}Started run {run.id}.{notice}", run.id)

    return Proposal(plan, apply)


def _clear_the_way(reset: Proposal, context: ActionContext) -> str:
    """Apply the reset if it changes anything, and release the job's own flock, which the job takes itself.

    Return the reset's message with a space after it, or "" if there was nothing to reset.
    """
    result = f"{reset.apply(context).message} " if reset.plan.changes else ""
    context.release_own_flock()
    return result


def manager_to_ask(assessment: Assessment) -> SchedulerEntry | None:
    """Return the scheduler entry through which to start the job, or None if we start it ourselves."""
    entry = assessment.evidence.job.scheduler
    if entry and not assessment.evidence.wrapped and start_command(entry):
        return entry
    return None


def environment_and_unmet_requirements(job: Job) -> tuple[dict[str, str], str | None]:
    """Return the job's environment variables, and a message on what the job lacks (None if it lacks nothing)."""
    try:
        environment = job_environment(job)
    except RunrollError as error:
        return {}, str(error)
    hide_variables(environment)
    return environment, unmet_requirements(job, environment)


def _start_change(work: SlotWork, manager: SchedulerEntry | None) -> Change:
    """Return the change that stands for starting the work."""
    is_new_run = not (work.slot or work.attempts)
    subject = work.job.name if is_new_run else work.key  # a new run's key changes by the second
    return Change("start", subject, "not running", f"started by {manager.kind}" if manager else "started")


def _account_for_unrecorded_run(assessment: Assessment, work: SlotWork) -> tuple[SlotWork, str]:
    """Return the work and the plan's summary. Work that may have run unrecorded is given a made-up attempt."""
    if work.attempts or not may_have_run_unrecorded(assessment, work):
        return work, summarise_work(work)
    work = replace(work, attempts=[Run(Outcome.RAN, work.stands_for)])
    if work.slot:
        return work, summarise_work(work)
    return work, "It would be a new run; nothing records when the last one was."


def summarise_work(work: SlotWork) -> str:
    """Say in a sentence what has become of the work so far."""
    if not (work.slot or work.attempts):
        return "It would be a new run."
    noun = "slot" if work.slot else "run"
    return as_sentence(
        f"the {noun} of {dated_time(work.stands_for, work.job.timezone)} {_describe_attempts(work.attempts)}"
    )


def _describe_attempts(attempts: list[Run]) -> str:
    """Say how the attempts went, as the end of a sentence, like "never started" or "has already succeeded"."""
    if not attempts:
        return "never started"
    last = (started_attempts(attempts) or attempts)[-1]
    if last.outcome in FAILURES and attempts[-1].outcome not in SUCCESSES:
        return f"did not finish: {describe_failure(last)}"
    if any(run.outcome in SUCCESSES for run in attempts):
        return "has already succeeded"
    if last.liveness:
        return "is still open"
    return "may have run, with no result on record"


def _guards_from_reset(assessment: Assessment, reset: Plan) -> list[Guard]:
    """Return the guards of the reset that comes first, as they apply to a rerun."""
    is_worker = assessment.evidence.job.is_worker  # whose reset lets it go on
    guards = [not_running_guard(assessment)] if is_worker else []
    for guard in reset.guards:
        if guard.name == READABLE_GUARD:  # only a doubt, since the job may be the one that creates its queue
            guards.append(doubting_guard(guard.name, guard.message))
        elif guard.name != SHARED_QUEUE_GUARD:  # asked again below, of jobs with no steps too
            guards.append(guard)
    if is_mending(reset):
        guards.append(blocking_guard("half-written", "a killed reset left a file half-written; reset first"))
    guards += shared_queue_guards(assessment, entries_in_processing(assessment.evidence), only_with_steps=False)
    return guards


def _check_from_step(work: SlotWork) -> None:
    """Raise UsageError if the operator chose a step at which the job can't be started."""
    if work.from_step is None:
        return
    if not runs_steps(work.job):
        raise UsageError(f"{work.job.name} has no steps that runroll starts one by one, so it can only run whole")
    names = [step.name for step in work.job.steps]
    if work.from_step not in names:
        raise UsageError(f"{work.job.name} has no step {work.from_step}; its steps are {', '.join(names)}")
