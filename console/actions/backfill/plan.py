"""Planning a backfill: a rerun of each slot, gathered in one plan."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice

from msgspec.structs import replace

from console.actions.backfill.slots import slots_to_backfill
from console.actions.planning import blocking_guard, make_plan, passing_guard, without_changes
from console.actions.protocol import ActionContext, ActionResult, Proposal
from console.actions.rerun.plan import plan_rerun
from console.actions.series import DONE_GUARD, item_for, lasting_objections, start_series
from console.model.errors import UsageError
from console.model.plan import Change, Guard, GuardResult, Plan, Request
from console.schedule.schedule import schedule_of
from console.status.assessment import Assessment
from console.text.words import dated_time, local_datetime, pluralize, short_duration

MOST_SLOTS = 1000  # in one plan, since each has its probes asked


def plan_backfill(assessment: Assessment, request: Request) -> Proposal:
    """Plan to rerun each open slot in the range, oldest first. Slots whose work is found done are left out."""
    if request.since and request.until and request.since > request.until:
        raise UsageError("--from is later than --to")
    if obstacle := _obstacle(assessment):
        return without_changes(make_plan(request, "Nothing can be backfilled.", [obstacle]))
    slots = list(islice(slots_to_backfill(assessment, request), MOST_SLOTS + 1))
    proposals = [plan_rerun(assessment, replace(request, action="rerun", slot=slot)) for slot in slots[:MOST_SLOTS]]
    reruns = [each.plan for each in proposals if not _is_done(each.plan)]
    found_done = [each.plan for each in proposals if _is_done(each.plan)]

    zone = assessment.evidence.job.timezone
    guards = [*_objections(reruns, zone), *_notices(reruns, found_done, zone)]
    if any(each.scheduler_verb for each in proposals):
        why = "only its scheduler can start it, one slot at a time; use `runroll rerun`, or wrap it in `runroll run`"
        guards.insert(0, blocking_guard("manager", why))
    summary = _summary(assessment, request, reruns)
    if len(slots) > MOST_SLOTS:
        summary += f" Those are the oldest {MOST_SLOTS:,}; call it again for the rest."

    def apply(context: ActionContext) -> ActionResult:
        return start_series([item_for(rerun) for rerun in reruns], request, context)

    return Proposal(make_plan(request, summary, guards, _changes(reruns, zone)), apply)


def _obstacle(assessment: Assessment) -> Guard | None:
    """Return a guard that blocks any backfill of the job now, or None if there is no such guard."""
    job, series = assessment.evidence.job, assessment.judgement.report.series
    if not schedule_of(job).calendars:
        return blocking_guard("slots", f"it has no fixed slots; `runroll rerun {job.name}` runs it again")
    if series and not series.is_over:
        going = f"a {series.action} is going, and has done {series.done:,} of {series.total:,}"
        return blocking_guard("one at a time", f"{going}; `runroll stop {job.name}` ends it")
    return None


def _is_done(rerun: Plan) -> bool:
    return any(guard.name == DONE_GUARD for guard in lasting_objections(rerun))


def _objections(reruns: Sequence[Plan], zone: str) -> Iterator[Guard]:
    """Yield one guard for each kind of objection to the reruns. It gives the first, and says which slots have one."""
    by_kind: dict[tuple[str, GuardResult], dict[float | None, Guard]] = defaultdict(dict)
    for rerun in reruns:
        for guard in lasting_objections(rerun):
            by_kind[guard.name, guard.result].setdefault(rerun.slot, guard)
    for by_slot in by_kind.values():
        slot, guard = next(iter(by_slot.items()))
        yield replace(guard, message=f"{_name_slots(slot, len(by_slot), zone)}: {guard.message}")


def _notices(reruns: Sequence[Plan], found_done: Sequence[Plan], zone: str) -> Iterator[Guard]:
    """Yield the guards that pass."""
    if found_done:
        which = _name_slots(found_done[0].slot, len(found_done), zone)
        advice = f"`runroll mark {found_done[0].request.job} --as done` settles a slot"
        yield passing_guard("left out", f"{which}: the work is there already; {advice}")
    if reruns:
        yield from (guard for guard in reruns[0].guards if (guard.name, guard.result) == ("unit", GuardResult.PASS))
        yield passing_guard("in turn", "each is checked again just before it runs, and a scheduled run goes first")


def _name_slots(first: float | None, count: int, zone: str) -> str:
    name = dated_time(first or 0, zone)
    return name if count == 1 else f"{name} and {count - 1:,} more"


def _changes(reruns: Sequence[Plan], zone: str) -> list[Change]:
    """Return what the first rerun would reset, and then a change for each slot, which says if it is forced."""
    changes = [change for rerun in reruns[:1] for change in rerun.changes if change.kind != "start"]
    for rerun in reruns:
        overrides = item_for(rerun).overrides
        after = f"run by force ({', '.join(overrides)})" if overrides else "run"
        changes.append(Change("slot", local_datetime(rerun.slot or 0, zone).isoformat(), "not done", after))
    return changes


def _summary(assessment: Assessment, request: Request, reruns: Sequence[Plan]) -> str:
    """Say how many slots would run, from when to when, and about how long that would take."""
    if not reruns and assessment.judgement.report.pause and request.since is None:
        return "No slot is open. Those that pass while it is paused count only with --from."
    if not reruns:
        return "No slot in that range is left to run." if request.since or request.until else "No slot is left to run."
    zone, usual = assessment.evidence.job.timezone, assessment.judgement.history.usual
    summary = f"{pluralize(len(reruns), 'slot')} to run: {dated_time(reruns[0].slot or 0, zone)}"
    if len(reruns) > 1:
        summary += f" to {dated_time(reruns[-1].slot or 0, zone)}, oldest first"
    if usual and usual * len(reruns) >= 1:
        summary += f", about {short_duration(usual * len(reruns))} in all"
    return f"{summary}."
