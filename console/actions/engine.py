"""What every action goes through: plan, confirm, lock, plan again, record the intent, apply, record the result."""

import os
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, suppress

from msgspec.structs import replace

from console.actions.lingering import with_lingering
from console.actions.planning import block_plan, doubt_plan
from console.actions.protocol import ActionContext, LockSet, Proposal, ScheduledRun
from console.actions.registry import load_action
from console.config.ownership import owner_note
from console.host.locks import LockHeldError, action_lock, idle_lock, own_flock
from console.logs.run_logs import mask_unfinished_logs
from console.model.config import Config
from console.model.errors import RunrollError
from console.model.plan import AuditEntry, GuardResult, Plan, PlanStatus, Request
from console.rules.retention import age_cutoff
from console.state.backups import backup_path, prune_backups
from console.state.database import StateError
from console.state.writer import StateWriter
from console.status.assessment import Assessment, assess_afresh

STARTED = "started"  # an audit entry's result until there is another


def propose(config: Config, request: Request) -> Proposal:
    """Plan a request on fresh evidence, taking no lock and changing nothing."""
    return _propose(config, _assess(config, request, holds_own_flock=False), request)


def perform(config: Config, confirmed: Plan, actor: str, run_as_scheduled: ScheduledRun = lambda *_: None) -> Plan:
    """Take the action's locks, plan again, and apply the new plan if it is what the operator confirmed.

    Return the plan as it stood under the locks: applied, or with the reason why not.
    """
    request = confirmed.request
    action, job = load_action(request.action), config.job(request.job)
    if config.readonly:
        return propose(config, request).plan
    # Three stacks, since a rerun lets go of the action lock and the job's own flock, but keeps the run lock.
    with ExitStack() as held_action_lock, ExitStack() as held_run_lock, ExitStack() as held_own_flock:
        holds_own_flock = False
        try:
            held_action_lock.enter_context(action_lock(job.state_dir, job.name))
            if action.locks is not LockSet.ACTIONS:
                may_be_up = job.is_worker and action.locks is LockSet.ACTIONS_AND_STARTS
                no_obstacle = (LockHeldError,) if may_be_up else ()
                with suppress(*no_obstacle):
                    held_run_lock.enter_context(idle_lock(job.state_dir, job.name))
                with suppress(*no_obstacle):
                    holds_own_flock = held_own_flock.enter_context(own_flock(job.lock))
        except LockHeldError as error:
            return replace(block_plan(confirmed, "lock", str(error)), result=f"Nothing was changed: {error}.")
        except OSError as error:
            raise RunrollError(f"nothing was changed: can't lock {error.filename}: {error.strerror}") from None

        assessment = _assess(config, request, holds_own_flock=holds_own_flock)
        proposal = _propose(config, assessment, request, confirmed)
        if not _is_as_confirmed(proposal.plan, confirmed):
            return replace(proposal.plan, result="Nothing was changed: things have moved on since that plan was made.")
        if not _may_apply(proposal.plan.status, request):
            return proposal.plan
        record_owner(config, assessment)

        def release_every_lock() -> None:
            for held in (held_own_flock, held_run_lock, held_action_lock):
                held.close()

        return audit_and_apply(
            config,
            proposal,
            assessment,
            actor,
            release_own_flock=held_own_flock.close,
            release_action_lock=held_action_lock.close,
            release_every_lock=release_every_lock,
            run_as_scheduled=run_as_scheduled,
        )


def _assess(config: Config, request: Request, *, holds_own_flock: bool) -> Assessment:
    """Collect fresh evidence on the request's job, as far back as the request reaches."""
    return assess_afresh(
        config,
        config.job(request.job),
        request.since or request.slot,
        lock_is_ours=holds_own_flock,
        monitor_status=request.monitor_status,
        viewer_notes=request.viewer_notes,
        named_entries=request.entries,
    )


def _propose(config: Config, assessment: Assessment, request: Request, confirmed: Plan | None = None) -> Proposal:
    """Ask the action for its proposal, and add the guards that are common to all actions.

    The plan is blocked if the state database is unreadable, the config is unusable, or runroll is read-only. If a rule
    failed, an action that locks out runs needs force.
    """
    action = load_action(request.action)
    proposal = action.plan_again(assessment, confirmed) if confirmed else action.plan(assessment, request)
    if request.needs_lingering:
        proposal = with_lingering(proposal, assessment.evidence.job.user)
    failed_rules = assessment.judgement.failed_rules
    plan, store_report = proposal.plan, assessment.evidence.stored.reading.report
    if not store_report.readable:
        plan = block_plan(plan, "audit", f"nothing can be recorded: {store_report.problems[0]}")
    elif config.unusable:
        plan = block_plan(plan, "config", config.unusable)
    elif config.readonly:
        plan = block_plan(plan, "readonly", "runroll is read-only here")
    elif failed_rules and action.locks is not LockSet.ACTIONS:
        plan = doubt_plan(plan, "judged", f"the rule {failed_rules[0]} failed, so this plan may rest on too little")
    return proposal._replace(plan=plan)


def _is_as_confirmed(plan: Plan, confirmed: Plan) -> bool:
    """Return whether a plan does just what the operator agreed to, and has no new objection.

    An objection may have gone, since holding the job's lock proves it free.
    """
    return _effects(plan) == _effects(confirmed) and _objections(plan) <= _objections(confirmed)


def _effects(plan: Plan) -> object:
    """Return what a plan would do, in a form that can be compared."""
    return Counter(plan.changes), [(step.name, step.will) for step in plan.steps], plan.slot


def _objections(plan: Plan) -> set[tuple[str, GuardResult]]:
    """Return the name and result of each guard of the plan that blocks or needs force."""
    return {(guard.name, guard.result) for guard in plan.guards if guard.result is not GuardResult.PASS}


def _may_apply(status: PlanStatus, request: Request) -> bool:
    """Return whether a plan is ready, or needs force and was given it with a reason."""
    if status is PlanStatus.NEEDS_FORCE:
        return request.force and bool(request.reason)
    return status is PlanStatus.READY


def record_owner(config: Config, assessment: Assessment) -> None:
    """Record whose job this is, so that a job of the same name in another config can't take its history."""
    job, stored = assessment.evidence.job, assessment.evidence.stored
    if note := owner_note(config, job, stored.notes, assessment.at):
        with suppress(StateError):  # recording the action will fail too, and say why
            StateWriter(job.state_dir).add_notes(note)


def audit_and_apply(
    config: Config,
    proposal: Proposal,
    assessment: Assessment,
    actor: str,
    *,
    release_own_flock: Callable[[], None] = lambda: None,
    release_action_lock: Callable[[], None] = lambda: None,
    release_every_lock: Callable[[], None] = lambda: None,
    run_as_scheduled: ScheduledRun = lambda *_: None,
) -> Plan:
    """Write the intent to the audit, apply a proposal, and write the result. Return the plan, marked as applied.

    The caller must have made the proposal under the action's locks, and must still hold them.
    """
    job, now = assessment.evidence.job, time.time()
    store, backups = StateWriter(job.state_dir), backup_path(job, now)
    audit_id = _record_intent(store, proposal.plan, actor, now, backups)
    releases = release_own_flock, release_action_lock, release_every_lock
    context = ActionContext(store, actor, backups, *releases, audit_id, config, run_as_scheduled)
    try:
        result, run_id, began_series = proposal.apply(context)
    except (RunrollError, OSError) as error:
        with suppress(StateError):  # the first failure is the one to report
            store.record_result(audit_id, f"failed: {error}", _if_created(backups))
        raise RunrollError(str(error)) from None

    backup = _if_created(backups)
    try:
        # An action that has yet to ask the scheduler is not over.
        store.record_result(audit_id, STARTED if proposal.scheduler_verb else result, backup)
    except StateError as error:
        result = f"{result} The audit lacks this result: {error}."
    if backup:
        # Unlike `now`, no jump of the clock moves this.
        steady_now = age_cutoff(job.keep_logs, assessment.evidence, now) + job.keep_logs
        prune_backups(job, steady_now)
    mask_unfinished_logs(assessment.evidence)
    return replace(
        proposal.plan,
        applied=True,
        audit_id=audit_id,
        result=result,
        backup=_if_created(backups),
        scheduler_verb=proposal.scheduler_verb,
        run_id=run_id,
        began_series=began_series,
    )


def _record_intent(store: StateWriter, plan: Plan, actor: str, now: float, backups: str) -> int:
    """Add a plan to the audit as started, and return its id there."""
    request = plan.request
    intent = AuditEntry(
        id=0,
        at=now,
        user=actor,
        action=request.action,
        job=request.job,
        reason=request.reason,
        result=STARTED,
        forced=plan.status is PlanStatus.NEEDS_FORCE,
        changes=plan.changes,
        backup=backups if load_action(request.action).keeps_backups else None,
    )
    try:
        return store.record_intent(intent)
    except RunrollError as error:
        raise RunrollError(f"nothing was changed, since it could not be recorded first: {error}") from None


def _if_created(folder: str) -> str | None:
    """Return a folder's path, or None if it does not exist."""
    return folder if os.path.isdir(folder) else None
