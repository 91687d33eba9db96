"""The void action, as the engine, the command line and the console know it."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from console.actions.protocol import Action, ActionKey, LockSet, Proposal, Suggestion
from console.model.board import JobSummary
from console.model.plan import Request

if TYPE_CHECKING:
    from console.status.assessment import Assessment

VOID_KEY = ActionKey("V", "Void", "Plan setting aside records that are dated in the future")


class VoidAction(Action):
    """Sets aside records that are dated in the future."""

    help = "Set aside the records that a wrong clock dated in the future, so that their slots run when they come."
    example = "runroll void billing-export --dry-run"
    keys = (VOID_KEY,)
    locks = LockSet.ACTIONS_AND_RUNS
    keeps_backups = True
    runs_detached = True

    def suggest(self, job: JobSummary) -> Iterator[Suggestion]:
        """Offer a void for a job that has records in the future."""
        if job.has_future_records:
            yield Suggestion(VOID_KEY)

    def plan(self, assessment: "Assessment", request: Request) -> Proposal:
        """Plan to remove our own future records, and to ignore those in the job's files."""
        from console.actions.void.plan import plan_void

        return plan_void(assessment, request)
