"""Planning an extra run: new work under a key of its own, which stands for no slot."""

import os
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from console.actions.planning import blocking_guard, doubting_guard, make_plan, passing_guard, without_changes
from console.actions.protocol import ActionContext, ActionResult, Proposal
from console.actions.rerun.detach import start_detached
from console.actions.rerun.guards import other_process_guards, start_guards
from console.actions.rerun.plan import environment_and_unmet_requirements, manager_to_ask
from console.actions.reset.guards import not_running_guard
from console.model.job import Job
from console.model.plan import Change, Guard, GuardResult, Request
from console.model.records import EXTRA_TRIGGER
from console.rules.repeat import unsafe_parts
from console.runner.recorder import new_attempt
from console.runner.work import SlotWork, current_claims
from console.status.assessment import Assessment
from console.text.words import iso


def plan_start(assessment: Assessment, request: Request) -> Proposal:
    """Plan to run the job now. Nothing is reset first, and no slot is settled by it."""
    job, summary = assessment.evidence.job, "It would be an extra run, under a key of its own, that uses up no slot."
    if obstacle := _why_we_cannot_start_it(assessment):
        return without_changes(make_plan(request, summary, [blocking_guard("command", obstacle)]))
    environment, unmet = environment_and_unmet_requirements(job)
    work = _extra_work(assessment, environment)
    guards = [*_idle_guards(assessment, work), _safe_to_repeat_guard(job), *start_guards(assessment, work, None, unmet)]

    def apply(context: ActionContext) -> ActionResult:
        context.release_own_flock()  # the job takes it itself
        run = new_attempt(work, EXTRA_TRIGGER, context.actor)
        notice = start_detached(work, run, context, forced_steps=())
        return ActionResult(f"Started run {run.id}.{notice}", run.id)

    steps = [decision.plan for decision in work.decide_steps()]
    change = Change("start", job.name, "not running", "started as an extra")
    return Proposal(make_plan(request, summary, guards, [change], steps=steps), apply)


def _why_we_cannot_start_it(assessment: Assessment) -> str | None:
    job = assessment.evidence.job
    if manager := manager_to_ask(assessment):
        return f"a run by {manager.kind} would count for a slot; use `runroll rerun`, or wrap it in `runroll run`"
    if not job.runnable:
        return "it has no command; give it a `command` or a `scheduler`"
    if torn := assessment.evidence.torn:
        return f"a killed reset left {torn[0]} half-written; `runroll reset {job.name}` mends it"
    return None


def _extra_work(assessment: Assessment, environment: Mapping[str, str]) -> SlotWork:
    """Return new work, whose key no slot and no other run has."""
    job, now = assessment.evidence.job, assessment.at
    return SlotWork(
        job=job,
        slot=None,
        stands_for=now,
        key=f"{job.name}:extra-{os.urandom(4).hex()}:{iso(now)}",
        attempts=[],
        entry=None,
        environment=environment,
        claims=current_claims(assessment),
        why_not_the_latest="this is an extra run, and stands for no slot",
        lost_runs=assessment.evidence.lost_runs,
    )


def _idle_guards(assessment: Assessment, work: SlotWork) -> Iterator[Guard]:
    """Block while anything of the job is running, or may be. No extra run is worth the risk of two at once."""
    yield not_running_guard(assessment)
    for guard in other_process_guards(assessment, work):
        yield replace(guard, result=GuardResult.BLOCKED)


def _safe_to_repeat_guard(job: Job) -> Guard:
    """Return a guard that needs force unless the job is declared safe to run once more, under another key."""
    if unsafe := unsafe_parts(job, new_key=True):
        return doubting_guard("safe to repeat", f"nothing says that {', '.join(unsafe)} is safe to run an extra time")
    return passing_guard("safe to repeat", "it is declared safe to repeat")
