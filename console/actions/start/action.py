"""The start action, as the engine, the command line and the console know it."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from console.actions.protocol import Action, ActionKey, LockSet, Proposal, Suggestion
from console.model.board import JobSummary
from console.model.plan import Request

if TYPE_CHECKING:
    from console.status.assessment import Assessment

START_KEY = ActionKey("S", "Start", "Plan an extra run now, which uses up no slot")


class StartAction(Action):
    """Runs a job once more, outside its schedule."""

    help = "Run a job now, as an extra that uses up no slot. The run outlives your connection."
    example = "runroll start search-index --wait"
    keys = (START_KEY,)
    starts_work = True
    locks = LockSet.ACTIONS_AND_RUNS
    keeps_backups = False
    runs_detached = True

    def suggest(self, job: JobSummary) -> Iterator[Suggestion]:
        """Offer an extra run of a job that is idle, and that we can start."""
        if job.job.runnable and not job.is_live:
            yield Suggestion(START_KEY)

    def plan(self, assessment: "Assessment", request: Request) -> Proposal:
        """Plan to run the job under a new key."""
        from console.actions.start.plan import plan_start

        return plan_start(assessment, request)
