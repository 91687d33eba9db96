"""The stop action, as the engine, the command line and the console know it."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from console.actions.protocol import Action, ActionKey, LockSet, Proposal, Suggestion
from console.model.board import JobSummary
from console.model.plan import Request
from console.model.states import State

if TYPE_CHECKING:
    from console.status.assessment import Assessment

STOP_KEY = ActionKey("s", "Stop", "Plan stopping the live run", footer_position=2)


class StopAction(Action):
    """Ends a live run."""

    help = "End a live run: TERM to all its processes, then KILL."
    example = "runroll stop search-index"
    keys = (STOP_KEY,)
    locks = LockSet.ACTIONS
    keeps_backups = False
    runs_detached = True

    def suggest(self, job: JobSummary) -> Iterator[Suggestion]:
        """Offer to stop a job that is running or being backfilled, and advise it for one that is hung."""
        if job.is_live or job.live_series:
            yield Suggestion(STOP_KEY, "stops it" if job.state is State.HUNG else "")

    def plan(self, assessment: "Assessment", request: Request) -> Proposal:
        """Plan to signal the processes that are certainly the job's, or to ask its scheduler to stop it."""
        from console.actions.stop.plan import plan_stop

        return plan_stop(assessment, request)
