"""The stop action, as the engine, the command line and the console know it."""

from typing import TYPE_CHECKING

from console.actions.protocol import Action, LockSet, Proposal
from console.model.plan import Request

if TYPE_CHECKING:
    from console.status.assessment import Assessment


class StopAction(Action):
    """Ends a live run."""

    help = "End a live run: TERM to all its processes, then KILL."
    example = "runroll stop search-index"
    locks = LockSet.ACTIONS
    keeps_backups = False
    runs_detached = True

    def plan(self, assessment: "Assessment", request: Request) -> Proposal:
        """Plan to signal the processes that are certainly the job's, or to ask its scheduler to stop it."""
        from console.actions.stop.plan import plan_stop

        return plan_stop(assessment, request)
