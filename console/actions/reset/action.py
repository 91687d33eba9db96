"""The reset action, as the engine, the command line and the console know it."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from console.actions.protocol import Action, ActionKey, LockSet, Proposal, Suggestion
from console.model.board import JobSummary
from console.model.plan import Plan, Request
from console.model.records import Outcome, Phase
from console.model.states import State

if TYPE_CHECKING:
    from console.status.assessment import Assessment

RESET_KEY = ActionKey(
    "x", "Reset", "Plan putting abandoned work back in the queue", footer_position=1, takes_entry=True
)
MARK_DONE_KEY = ActionKey(
    "X",
    "Mark done",
    "Plan marking abandoned work as done, if it did land",
    takes_entry=True,
    options={"new_phase": Phase.OK},
)
SET_ASIDE_KEY = ActionKey(
    "F",
    "Set aside",
    "Plan marking work as failed, so that no run takes it",
    takes_entry=True,
    options={"new_phase": Phase.FAILED},
)
LEFT_OPEN_STATES = (State.CRASHED, State.STALE, State.STUCK)


class ResetAction(Action):
    """Puts back what a dead run left behind."""

    help = "Put the entries that a crashed run left in processing back to pending, and close its manifest."
    example = "runroll reset blog --entry t-142 --dry-run"
    keys = (RESET_KEY, MARK_DONE_KEY, SET_ASIDE_KEY)
    locks = LockSet.ACTIONS_AND_STARTS
    keeps_backups = True
    runs_detached = True

    def suggest(self, job: JobSummary) -> Iterator[Suggestion]:
        """Offer a reset where something was left open, and to mark its entries done or failed if it has any."""
        if not _has_left_something_open(job):
            return
        yield Suggestion(RESET_KEY, _advice(job))
        if job.claimed:
            yield Suggestion(MARK_DONE_KEY, "marks the work done" if job.state is State.STUCK else "")
            yield Suggestion(SET_ASIDE_KEY)

    def plan(self, assessment: "Assessment", request: Request) -> Proposal:
        """Plan to requeue the entries in processing, and to close the runs that were left open."""
        from console.actions.reset.plan import plan_reset

        return plan_reset(assessment, request)

    def plan_again(self, assessment: "Assessment", confirmed: Plan) -> Proposal:
        """Leave out what a worker has lost since the plan, or no reset would land while workers keep dying."""
        from console.actions.reset.plan import plan_reset

        if assessment.evidence.job.is_worker:
            return plan_reset(assessment, confirmed.request, only=frozenset(confirmed.changes))
        return self.plan(assessment, confirmed.request)


def _has_left_something_open(job: JobSummary) -> bool:
    """Return whether a run or an entry is open with nothing at work on it, even if that has been acknowledged."""
    if any(finding.kind in LEFT_OPEN_STATES and (finding.open or finding.acked) for finding in job.findings):
        return True
    return any(manifest.outcome is not Outcome.RUNNING for manifest in job.manifests)


def _advice(job: JobSummary) -> str:
    """Say what a reset would do for the job, like "closes the dead run", or return "" if a reset would not help."""
    if job.state not in LEFT_OPEN_STATES:
        return ""
    if job.state is State.STALE:
        return "resets it, if you know it is dead"
    if job.job.is_worker:  # whose other entries stay, and whose absence no reset mends
        is_stuck = any(finding.kind is State.STUCK and finding.open for finding in job.findings)
        return "puts what is stuck back in the queue" if is_stuck else ""
    if not job.claimed:
        return "closes the dead run"
    which = job.claimed[0] if len(job.claimed) == 1 else f"{len(job.claimed)} entries"
    return f"puts {which} back in the queue"
