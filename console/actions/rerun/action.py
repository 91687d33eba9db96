"""The rerun action, as the engine, the command line and the console know it."""

from typing import TYPE_CHECKING

from console.actions.protocol import Action, LockSet, Proposal
from console.model.plan import Request

if TYPE_CHECKING:
    from console.status.assessment import Assessment


class RerunAction(Action):
    """Runs one slot again."""

    help = "Run a slot again, skipping the steps that landed. The run outlives your connection."
    example = "runroll rerun billing-export --slot 2027-01-04 --wait"
    locks = LockSet.ACTIONS_AND_RUNS
    keeps_backups = True
    runs_detached = True

    def plan(self, assessment: "Assessment", request: Request) -> Proposal:
        """Plan to reset what needs it, and then to start the slot's work."""
        from console.actions.rerun.plan import plan_rerun

        return plan_rerun(assessment, request)
