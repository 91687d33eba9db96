"""Building guards and plans."""

from collections.abc import Iterable

from msgspec.structs import replace

from console.actions.protocol import ActionResult, Proposal
from console.host.system import hostname
from console.model.plan import Change, Guard, GuardResult, Plan, PlanStatus, Request, StepPlan
from console.model.scheduler import SchedulerVerb


def passing_guard(name: str, evidence: str) -> Guard:
    """Return a guard that has no objection."""
    return Guard(name, GuardResult.PASS, evidence)


def doubting_guard(name: str, doubt: str) -> Guard:
    """Return a guard that the operator may override, with force and a reason."""
    return Guard(name, GuardResult.NEEDS_FORCE, doubt)


def blocking_guard(name: str, objection: str) -> Guard:
    """Return a guard that nothing overrides."""
    return Guard(name, GuardResult.BLOCKED, objection)


def make_plan(
    request: Request,
    summary: str,
    guards: Iterable[Guard] = (),
    changes: Iterable[Change] = (),
    *,
    steps: Iterable[StepPlan] = (),
    slot: float | None = None,
) -> Plan:
    """Build a plan, whose status follows from its guards and from whether it changes anything."""
    guards, changes = tuple(guards), tuple(changes)
    status = _status_of(guards, changes)
    if status is PlanStatus.NOTHING_TO_DO:  # then there is nothing to override
        guards = tuple(guard for guard in guards if guard.result is GuardResult.PASS)
    return Plan(request, hostname(), status, summary, guards, changes, tuple(steps), slot)


def _status_of(guards: tuple[Guard, ...], changes: tuple[Change, ...]) -> PlanStatus:
    """Return the first status that fits a plan: blocked, nothing to do, needs force, or ready."""
    results = {guard.result for guard in guards}
    if GuardResult.BLOCKED in results:
        return PlanStatus.BLOCKED
    if not changes:
        return PlanStatus.NOTHING_TO_DO
    if GuardResult.NEEDS_FORCE in results:
        return PlanStatus.NEEDS_FORCE
    return PlanStatus.READY


def block_plan(plan: Plan, name: str, objection: str) -> Plan:
    """Return the plan as blocked, with a guard in front that says why."""
    return replace(plan, status=PlanStatus.BLOCKED, guards=(blocking_guard(name, objection), *plan.guards))


def doubt_plan(plan: Plan, name: str, doubt: str) -> Plan:
    """Return the plan with one more guard, which needs force."""
    guards = (doubting_guard(name, doubt), *plan.guards)
    return make_plan(plan.request, plan.summary, guards, plan.changes, steps=plan.steps, slot=plan.slot)


def without_changes(plan: Plan, scheduler_verb: SchedulerVerb | None = None) -> Proposal:
    """Wrap a plan in a proposal whose `apply` does nothing.

    This is for a plan that is blocked or empty, or that only asks the scheduler to do `scheduler_verb`.
    """
    return Proposal(plan, lambda _: ActionResult(), scheduler_verb)
