"""The reset action, as the engine, the command line and the console know it."""

from typing import TYPE_CHECKING

from console.actions.protocol import Action, LockSet, Proposal
from console.model.plan import Request

if TYPE_CHECKING:
    from console.status.assessment import Assessment


class ResetAction(Action):
    """Puts back what a dead run left behind."""

    help = "Put the entries that a crashed run left in processing back to pending, and close its manifest."
    example = "runroll reset blog --entry t-142 --dry-run"
    locks = LockSet.ACTIONS_AND_RUNS
    keeps_backups = True
    runs_detached = True

    def plan(self, assessment: "Assessment", request: Request) -> Proposal:
        """Plan to requeue the entries in processing, and to close the runs that were left open."""
        from console.actions.reset.plan import plan_reset

        return plan_reset(assessment, request)
