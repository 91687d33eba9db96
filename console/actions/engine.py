"""What every action goes through: plan, confirm, lock, plan again, record the intent, apply, record the result."""

import os
import time
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from typing import NamedTuple

from msgspec.structs import replace

from console.config.ownership import owner_note
from console.host.locks import LockHeldError, action_lock, idle_lock, own_flock
from console.host.system import hostname
from console.logs.run_logs import mask_unfinished_logs
from console.model.config import Config
from console.model.errors import RunrollError
from console.model.plan import AuditEntry, Change, Guard, GuardResult, Plan, PlanStatus, Request, StepPlan
from console.rules.retention import age_cutoff
from console.state.backups import backup_path, prune_backups
from console.state.database import StateError
from console.state.writer import StateWriter
from console.status.assessment import Assessment, assess_afresh

WRITES_FILES = ("reset", "rerun", "void")  # these keep runs out meanwhile, and make backups
STARTED = "started"  # an audit entry's result until there is another


class ActionContext(NamedTuple):
    """What an action has to work with, once it holds the locks."""

    store: StateWriter
    actor: str
    backups: str  # this action's own folder, made when something is first put there
    release_own_flock: Callable[[], None]
    release_action_lock: Callable[[], None]


class Proposal(NamedTuple):
    plan: Plan
    apply: Callable[[ActionContext], Plan]  # returns the plan with its result


Planner = Callable[[Assessment, Request], Proposal]


def guard(name: str, passed: str, trouble: str | None, result: GuardResult = GuardResult.NEEDS_FORCE) -> Guard:
    return Guard(name, result, trouble) if trouble else Guard(name, GuardResult.PASS, passed)


def make_plan(
    request: Request,
    summary: str,
    guards: Iterable[Guard],
    changes: Iterable[Change] = (),
    steps: Iterable[StepPlan] = (),
    slot: float | None = None,
) -> Plan:
    guards, changes = tuple(guards), tuple(changes)
    results = {each.result for each in guards}
    if GuardResult.BLOCKED in results:
        verdict = PlanStatus.BLOCKED
    elif not changes:
        verdict, guards = PlanStatus.NOTHING_TO_DO, tuple(each for each in guards if each.result is GuardResult.PASS)
    else:
        verdict = PlanStatus.NEEDS_FORCE if GuardResult.NEEDS_FORCE in results else PlanStatus.READY
    return Plan(request, hostname(), verdict, summary, guards, changes, tuple(steps), slot)


def blocked(plan: Plan, name: str, why: str) -> Plan:
    return replace(plan, verdict=PlanStatus.BLOCKED, guards=(Guard(name, GuardResult.BLOCKED, why), *plan.guards))


def propose(planner: Planner, config: Config, request: Request) -> Proposal:
    return _propose(planner, config, _examine(config, request, holding=False), request)


def _examine(config: Config, request: Request, holding: bool) -> Assessment:
    job, since = config.job(request.job), request.since or request.slot
    return assess_afresh(
        config, job, since, lock_is_ours=holding, heard=request.heard, viewer_notes=request.viewer_notes
    )


def _propose(planner: Planner, config: Config, examined: Assessment, request: Request) -> Proposal:
    proposal = planner(examined, request)
    own = examined.evidence.own.reading.report
    if not own.readable:
        return proposal._replace(plan=blocked(proposal.plan, "audit", f"nothing can be recorded: {own.problems[0]}"))
    if config.unusable:
        return proposal._replace(plan=blocked(proposal.plan, "config", config.unusable))
    if config.readonly:
        return proposal._replace(plan=blocked(proposal.plan, "readonly", "runroll is read-only here"))
    return proposal


def _within(plan: Plan, confirmed: Plan) -> bool:
    """Whether the operator agreed to this. A doubt may have gone, since holding the job's lock proves it free."""

    def deeds(each: Plan) -> object:
        return Counter(each.changes), [(step.name, step.will) for step in each.steps], each.slot

    def doubts(each: Plan) -> set[tuple[str, GuardResult]]:
        return {(guard.name, guard.result) for guard in each.guards if guard.result is not GuardResult.PASS}

    return deeds(plan) == deeds(confirmed) and doubts(plan) <= doubts(confirmed)


def perform(planner: Planner, config: Config, confirmed: Plan, actor: str) -> Plan:
    """Returns the plan as it stood under the lock: applied, or with the reason why not."""
    request, job = confirmed.request, config.job(confirmed.request.job)
    if config.readonly:
        return propose(planner, config, request).plan
    with ExitStack() as action, ExitStack() as idle, ExitStack() as own:
        holding = False
        try:
            action.enter_context(action_lock(job.state_dir, job.name))
            if request.action in WRITES_FILES:
                idle.enter_context(idle_lock(job.state_dir, job.name))
                holding = own.enter_context(own_flock(job.lock))
        except LockHeldError as error:
            return replace(blocked(confirmed, "lock", str(error)), result=f"Nothing was changed: {error}.")
        except OSError as error:
            raise RunrollError(f"nothing was changed: can't lock {error.filename}: {error.strerror}") from None
        examined = _examine(config, request, holding)
        proposal = _propose(planner, config, examined, request)
        plan = proposal.plan
        if not _within(plan, confirmed):
            return replace(plan, result="Nothing was changed: things have moved on since that plan was made.")
        overridden = plan.verdict is PlanStatus.NEEDS_FORCE and request.force and request.reason
        if plan.verdict is not PlanStatus.READY and not overridden:
            return plan
        record_owner(config, examined)
        return audit_and_apply(proposal, examined, actor, own.close, action.close)


def record_owner(config: Config, examined: Assessment) -> None:
    """Record whose job this is, so that a job of the same name in another config can't take its history."""
    job, own = examined.evidence.job, examined.evidence.own
    if note := owner_note(config, job, own.notes, examined.at):
        with suppress(StateError):  # recording the action will fail too, and say why
            StateWriter(job.state_dir).add_notes(note)


def audit_and_apply(
    proposal: Proposal,
    examined: Assessment,
    actor: str,
    release_own_flock: Callable[[], None] = lambda: None,
    release_action_lock: Callable[[], None] = lambda: None,
) -> Plan:
    """For one who holds the locks, and a plan that was made under them."""
    job = examined.evidence.job
    plan, store, now = proposal.plan, StateWriter(job.state_dir), time.time()
    request, backups = plan.request, backup_path(job, now)
    intent = AuditEntry(
        0, now, actor, request.action, job.name, request.reason, STARTED,
        forced=plan.verdict is PlanStatus.NEEDS_FORCE, changes=plan.changes,
        backup=backups if request.action in WRITES_FILES else None,
    )  # fmt: skip
    try:
        audit_id = store.record_intent(intent)
    except RunrollError as error:
        raise RunrollError(f"nothing was changed, since it could not be recorded first: {error}") from None

    def kept() -> str | None:
        return backups if os.path.isdir(backups) else None

    try:
        done = proposal.apply(ActionContext(store, actor, backups, release_own_flock, release_action_lock))
    except (RunrollError, OSError) as error:
        with suppress(StateError):  # the first failure is the one to tell
            store.record_result(audit_id, f"failed: {error}", kept())
        raise RunrollError(str(error)) from None
    try:
        store.record_result(audit_id, STARTED if done.via_manager else done.result, kept())
    except StateError as error:
        done = replace(done, result=f"{done.result} The audit lacks this result: {error}.")
    if kept():  # as of a time that a jump of the clock does not move
        prune_backups(job, age_cutoff(job.keep_logs, examined.evidence, now) + job.keep_logs)
    mask_unfinished_logs(examined.evidence)
    return replace(done, applied=True, audit_id=audit_id, backup=kept())
