"""The mark action, as the engine, the command line and the console know it."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from console.actions.options import Option, as_time, reason_option
from console.actions.protocol import Action, ActionKey, LockSet, Proposal, Suggestion
from console.model.board import JobSummary
from console.model.plan import Request

if TYPE_CHECKING:
    from console.status.assessment import Assessment

MARK_DONE_KEY = ActionKey(
    "d",
    "Mark slot done",
    "Plan settling the open slot, or the selected one, as done by hand",
    takes_slot=True,
    options={"mark_as": "done"},
)
MARK_SKIPPED_KEY = ActionKey(
    "D",
    "Mark slot skipped",
    "Plan settling the open slot, or the selected one, as not needed",
    takes_slot=True,
    options={"mark_as": "skipped"},
)


class MarkAction(Action):
    """Settles one slot by a person's word."""

    help = "Say that a slot was done by hand, or is not needed, so that nothing runs it."
    example = 'runroll mark billing-export --slot 2027-01-04 --as done --reason "exported by hand"'
    keys = (MARK_DONE_KEY, MARK_SKIPPED_KEY)
    options = (
        Option("--slot", "slot", "TIME", "The slot, or its date. By default the open one, else the latest.", as_time),
        Option("--as", "mark_as", "done|skipped", "What became of it.", choices=("done", "skipped"), is_required=True),
        reason_option("Needed; it is shown with the slot", is_required=True),
    )
    locks = LockSet.ACTIONS_AND_RUNS
    keeps_backups = False
    runs_detached = True

    def suggest(self, job: JobSummary) -> Iterator[Suggestion]:
        """Offer to mark a slot of a job that is idle."""
        if not job.is_live:
            yield from map(Suggestion, self.keys)

    def plan(self, assessment: "Assessment", request: Request) -> Proposal:
        """Plan to store the operator's word on one slot."""
        from console.actions.mark.plan import plan_mark

        return plan_mark(assessment, request)
