"""Rerun: reset if needed, then run one slot again, detached from whoever asked."""

from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from console.actions.engine import ActionContext, Proposal, guard, make_plan
from console.actions.rerun.detach import detach
from console.actions.rerun.guards import could_have_run, is_being_started, is_older, repeat_guards, timing_guards
from console.actions.reset.guards import SHARED, UNREADABLE, shared_queue_guards
from console.actions.reset.mend import is_mending
from console.actions.reset.plan import plan_reset
from console.config.environment import job_environment
from console.config.secrets import hide_variables
from console.model.errors import RunrollError, UsageError
from console.model.job import Job
from console.model.plan import Change, Guard, GuardResult, Plan, Request
from console.model.records import FAILURES, SUCCESSES, Outcome, Run
from console.model.scheduler import SchedulerEntry
from console.rules.claims import entries_in_processing
from console.rules.findings.failed_runs import describe_failure
from console.rules.history import named_slot
from console.rules.repeat import runs_steps, started_attempts
from console.runner.due_slots import latest_slot, slots_for_catchup
from console.runner.requirements import unmet_requirements
from console.runner.work import SlotWork, new_work, work_for, work_of
from console.schedule.schedule import schedule_of
from console.schedulers.manager import start_command
from console.status.assessment import Assessment
from console.text.words import as_sentence, dated_time, exact_time, iso


def chosen_work(examined: Assessment, wanted: float | None, environment: Mapping[str, str]) -> SlotWork:
    """Return the work that every action and probe aims at, unless another slot is `wanted`.

    That is a sequence's oldest open slot, else the latest slot or, for a job with no slots, its last run.
    """
    job = examined.evidence.job
    schedule, latest = schedule_of(job), latest_slot(job, examined.at)
    if wanted is None and (owed := examined.judged.report.open_slot):
        return work_for(examined, owed, owed, environment)
    if latest is None:
        runs = [run for run in examined.judged.past.runs if run.outcome is not Outcome.SKIPPED]
        runs = [run for run in runs if wanted is None or int(wanted) in (int(run.time), run.slot)]
        if wanted is not None and not runs:
            raise UsageError(
                f"{job.name} has no fixed slots, and no run that began at {exact_time(wanted, job.timezone)}"
            )
        return work_of(examined, runs[-1], environment) if runs else new_work(examined, examined.at, environment)
    slot = latest if wanted is None else named_slot(wanted, schedule, job.timezone)
    if slot > latest or schedule.latest(slot) != slot:
        near = iso(schedule.latest(min(slot, latest)) or latest)
        raise UsageError(f"{iso(slot)} is not a slot of {job.name} that has come; the one before it is {near}")
    return work_for(examined, slot, slot, environment)


def _work_to_run(examined: Assessment, wanted: float | None, environment: Mapping[str, str]) -> SlotWork:
    """Where an interval has passed since a run that did not fail, what is owed is a new run, not that one again."""
    work = chosen_work(examined, wanted, environment)
    settled = all(run.outcome in (*SUCCESSES, Outcome.RAN) for run in work.attempts[-1:])
    if wanted is None and work.slot is None and settled and slots_for_catchup(examined, examined.at).run:
        return new_work(examined, examined.at, environment)
    return work


def _summary(work: SlotWork) -> str:
    when = dated_time(work.stands_for, work.job.timezone)
    what = f"the slot of {when}" if work.slot else f"the run of {when}"
    if not work.attempts:
        return as_sentence(f"{what} never started" if work.slot else "it would be a new run")
    last = (started_attempts(work.attempts) or work.attempts)[-1]
    if last.outcome in FAILURES and work.attempts[-1].outcome not in SUCCESSES:
        return as_sentence(f"{what} did not finish: {describe_failure(last)}")
    if any(run.outcome in SUCCESSES for run in work.attempts):
        return as_sentence(f"{what} has already succeeded")
    return as_sentence(f"{what} {'is still open' if last.life else 'may have run, with no result on record'}")


def _environment(job: Job) -> tuple[dict[str, str], str | None]:
    """What the job would be given, and what it needs that is not there."""
    try:
        environment = job_environment(job)
    except RunrollError as error:
        return {}, str(error)
    hide_variables(environment)
    return environment, unmet_requirements(job, environment)


def _manager(examined: Assessment) -> SchedulerEntry | None:
    entry = examined.evidence.job.scheduler
    return entry if entry and not examined.evidence.wrapped and start_command(entry) else None


def _start_guards(examined: Assessment, work: SlotWork, needs: str | None) -> Iterator[Guard]:
    job, manager = work.job, _manager(examined)
    if needs or not manager:
        yield guard(
            "environment", f"as {job.user}, in {job.cwd}, with its scheduler's variables", needs, GuardResult.BLOCKED
        )
    if manager and is_older(work, examined.at):
        why = f"{manager.kind} can't be told which slot to run; wrap the job in `runroll run`"
        yield Guard("manager", GuardResult.BLOCKED, why)
    elif manager and examined.evidence.own.reading.report.readable and is_being_started(job, examined.at):
        yield Guard("manager", GuardResult.BLOCKED, f"another rerun is asking {manager.kind} to start it")


def _check_from_step(work: SlotWork) -> None:
    if work.from_step is None:
        return
    if not runs_steps(work.job):
        raise UsageError(f"{work.job.name} has no steps that runroll starts one by one, so it can only run whole")
    names = [step.name for step in work.job.steps]
    if work.from_step not in names:
        raise UsageError(f"{work.job.name} has no step {work.from_step}; its steps are {', '.join(names)}")


def plan_rerun(examined: Assessment, request: Request) -> Proposal:
    job, manager = examined.evidence.job, _manager(examined)
    environment, needs = _environment(job)
    work = _work_to_run(examined, request.slot, environment)
    subject = work.key if work.slot or work.attempts else job.name  # a new run's key changes by the second
    summary = _summary(work)
    if not work.attempts and could_have_run(examined, work):
        work = work._replace(attempts=[Run(Outcome.RAN, work.stands_for)])
        summary = _summary(work) if work.slot else "It would be a new run; nothing records when the last one was."
    reset = plan_reset(examined, replace(request, action="reset"))
    # The job may be the one that creates its queue, so one that can't be read is only a doubt.
    guards = [replace(g, result=GuardResult.NEEDS_FORCE) if g.name == UNREADABLE else g for g in reset.plan.guards]
    if is_mending(reset.plan):
        guards.append(
            Guard("half-written", GuardResult.BLOCKED, "a killed reset left a file half-written; reset first")
        )
    guards = [each for each in guards if each.name != SHARED]
    guards += shared_queue_guards(examined, entries_in_processing(examined.evidence), only_with_steps=False)
    if not (job.runnable or manager):
        nothing = Guard("command", GuardResult.BLOCKED, "it has no command; give it a `command` or a `scheduler`")
        return Proposal(make_plan(request, summary, [nothing, *guards]), reset.apply)

    # A manager runs the unit's own command from the top, whatever steps the config lists.
    whole = replace(job, steps=tuple(replace(step, command=None) for step in job.steps)) if manager else job
    work = work._replace(job=whole, claims={}, from_step=request.from_step)  # its reset leaves no entry in processing
    _check_from_step(work)
    verdicts = work.steps()
    guards += repeat_guards(work, verdicts, requeues=any(change.kind == "entry" for change in reset.plan.changes))
    guards += [*timing_guards(examined, work), *_start_guards(examined, work, needs)]
    start = Change("start", subject, "not running", f"started by {manager.kind}" if manager else "started")
    plan = make_plan(request, summary, guards, [*reset.plan.changes, start], (v.plan for v in verdicts), work.slot)

    def apply(acting: ActionContext) -> Plan:
        told = reset.apply(acting).result + " " if reset.plan.changes else ""
        acting.release_own_flock()  # the job takes that itself
        if manager:
            return replace(plan, via_manager=True, result=told)
        run_id = detach(work, acting, forced={each.plan.name for each in verdicts if not each.safe})
        return replace(plan, run_id=run_id, result=f"{told}Started run {run_id}.")

    return Proposal(plan, apply)
