"""Planning `rerun --downstream`: one slot of a job, and then the undone slots of the jobs behind it, in order."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from console.actions.planning import blocking_guard, doubting_guard, make_plan, passing_guard, without_changes
from console.actions.protocol import ActionContext, ActionResult, Proposal
from console.actions.rerun.guards import UPSTREAM_GUARD
from console.actions.rerun.plan import plan_rerun
from console.actions.series import DONE_GUARD, item_for, lasting_objections, start_series
from console.model.chains import jobs_behind
from console.model.errors import RunrollError, UsageError
from console.model.job import Job, JobType
from console.model.plan import Change, Guard, GuardResult, Plan, Request
from console.rules.facts import JobFacts, UpstreamJob
from console.rules.open_slots import open_slots_by_finding
from console.rules.pauses import describe_pause
from console.rules.upstream import cause_of_block
from console.runner.due_slots import latest_slot
from console.status.assessment import Assessment, assess_afresh
from console.text.words import local_datetime, pluralize

BY_MANAGER = "only its scheduler can start it; use a plain `runroll rerun`, or wrap it in `runroll run`"


class LeftOutError(RunrollError):
    """A slot can't be part of the chain's recovery."""


def plan_downstream(assessment: Assessment, request: Request) -> Proposal:
    """Plan to rerun a job's slot, and then each slot behind it. Work that is done is never repeated."""
    job, series = assessment.evidence.job, assessment.judgement.report.series
    if request.from_step:
        raise UsageError("--from can't be used with --downstream; rerun that step first, and then the chain")
    head = plan_rerun(assessment, replace(request, downstream=False))
    if head.scheduler_verb and not _is_done(head.plan):
        return without_changes(make_plan(request, head.plan.summary, [blocking_guard("manager", BY_MANAGER)]))
    if series and not series.is_over:
        going = blocking_guard("one at a time", f"a {series.action} is going; `runroll stop {job.name}` ends it")
        return without_changes(make_plan(request, head.plan.summary, [going]))

    chain = _Chain(assessment, head.plan)
    for later in jobs_behind(job, assessment.config.chained_jobs):
        chain.add(later)

    def apply(context: ActionContext) -> ActionResult:
        return start_series([item_for(rerun) for rerun in chain.reruns], request, context)

    summary = f"{head.plan.summary} " + (
        f"It would run {chain.describe()}." if chain.reruns else "Nothing is left to run."
    )
    return Proposal(make_plan(request, summary, chain.guards, chain.changes, slot=head.plan.slot), apply)


def _is_done(rerun: Plan) -> bool:
    return any(guard.name == DONE_GUARD for guard in lasting_objections(rerun))


class _Chain:
    """The reruns of a chain, gathered job by job, with what the operator should know of each."""

    def __init__(self, head: Assessment, head_rerun: Plan) -> None:
        self.reruns: list[Plan] = []
        self.guards: list[Guard] = []
        self.changes: list[Change] = []
        self._head = head
        self._reached: dict[str, set[float | None]] = defaultdict(set)  # by job: its slots in this chain
        self._planned: dict[str, set[float | None]] = defaultdict(set)  # those of them that will be rerun
        job = head.evidence.job
        self._reached[job.name].add(head_rerun.slot)
        if _is_done(head_rerun):
            self.guards.append(passing_guard("left out", f"{job.name}: it is done already"))
        else:
            self._take(job, head_rerun, [guard for guard in head_rerun.guards if guard.result is not GuardResult.PASS])

    def describe(self) -> str:
        """Return words such as "extract, then transform (3 slots), then load"."""
        counts = {name: len(slots) for name, slots in self._planned.items() if slots}
        return ", then ".join(
            name if count == 1 else f"{name} ({pluralize(count, 'slot')})" for name, count in counts.items()
        )

    def add(self, job: Job) -> None:
        """Add a job's slots that follow from those in the chain so far. One that can't be rerun is named instead."""
        try:
            if job.problem:
                raise LeftOutError(job.problem)
            if job.user != self._head.evidence.job.user:
                raise LeftOutError(f"it runs as {job.user}, so it needs a rerun of its own")
            assessment = assess_afresh(self._head.config, job)
            for slot in self._slots_that_follow(assessment):
                self._reached[job.name].add(slot)
                self._add_slot(assessment, slot)
        except RunrollError as error:
            self.guards.append(passing_guard("left out", f"{job.name}: {error}"))

    def _slots_that_follow(self, assessment: Assessment) -> Iterator[float | None]:
        """Yield the job's latest slot, and a sequence's open ones, if they come after a slot in the chain."""
        facts, job = assessment.judgement.facts, assessment.evidence.job
        slots = {latest_slot(job, assessment.at)}
        if job.type is JobType.SEQUENCE:
            findings = assessment.judgement.report.findings
            slots.update(*open_slots_by_finding(findings, facts.history, facts.schedule))
        for slot in sorted(slots, key=lambda slot: slot or 0):
            if any(self._follows(upstream, slot or facts.now) for upstream in facts.upstream):
                yield slot

    def _follows(self, upstream: UpstreamJob, time: float) -> bool:
        """Return whether the slot that a job needs at this time is in the chain, or one that makes up for it is."""
        reached = self._reached[upstream.name]
        if upstream.facts is None or not reached:
            return False
        needed = upstream.facts.schedule.latest(time)
        if upstream.facts.job.type is JobType.SEQUENCE or needed is None:
            return needed in reached
        return needed <= max(slot or 0 for slot in reached)

    def _add_slot(self, assessment: Assessment, slot: float | None) -> None:
        """Add the rerun of one slot, unless it is done. Raise LeftOutError if no force would let it run."""
        job = assessment.evidence.job
        proposal = plan_rerun(assessment, Request("rerun", job.name, slot=slot))
        if _is_done(proposal.plan):
            return
        if pause := assessment.judgement.report.pause:
            raise LeftOutError(f"it is {describe_pause(pause, job.timezone, assessment.at)}")
        if proposal.scheduler_verb:
            raise LeftOutError(BY_MANAGER)
        guards = [guard for guard in lasting_objections(proposal.plan) if guard.name != UPSTREAM_GUARD]
        if obstacle := next((guard for guard in guards if guard.result is GuardResult.BLOCKED), None):
            raise LeftOutError(obstacle.message)
        guards += self._upstream_guards(assessment.judgement.facts, slot)
        self._take(job, replace(proposal.plan, guards=tuple(guards)), guards)

    def _upstream_guards(self, facts: JobFacts, slot: float | None) -> Iterator[Guard]:
        """Judge a slot as if the reruns before it had succeeded. Raise LeftOutError if another job still blocks it."""
        for upstream in facts.upstream:
            planned = self._planned[upstream.name]
            needed = upstream.facts.schedule.latest(slot or facts.now) if upstream.facts else None
            cause = None if needed in planned else cause_of_block(replace(facts, upstream=(upstream,)), slot)
            if cause is None:
                continue
            if not (planned and self._follows(upstream, slot or facts.now)):
                raise LeftOutError(f"{cause.why}, which this would not mend")
            yield doubting_guard(UPSTREAM_GUARD, f"{cause.why}, and only a later slot of it is rerun")

    def _take(self, job: Job, rerun: Plan, objections: list[Guard]) -> None:
        """Add a rerun, with its objections, what it resets first, and a change that says what is forced."""
        if not self._planned[job.name]:
            self.changes += [change for change in rerun.changes if change.kind != "start"]
        self._planned[job.name].add(rerun.slot)
        self.reruns.append(rerun)
        name = job.name
        if rerun.slot:
            name += f" {local_datetime(rerun.slot, job.timezone).isoformat()}"
        self.guards += [replace(guard, message=f"{job.name}: {guard.message}") for guard in objections]
        overrides = item_for(rerun).overrides
        self.changes.append(
            Change("slot", name, "not done", f"run by force ({', '.join(overrides)})" if overrides else "run")
        )
