"""The backfill action, as the engine, the command line and the console know it."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from console.actions.options import Option, as_end_of_range, as_start_of_range
from console.actions.protocol import Action, ActionKey, LockSet, Proposal, Suggestion
from console.model.board import JobSummary
from console.model.plan import Request
from console.model.states import State

if TYPE_CHECKING:
    from console.status.assessment import Assessment

BACKFILL_KEY = ActionKey(
    "b", "Backfill", "Plan running every open slot, or the selected gap", footer_position=6, takes_range=True
)


class BackfillAction(Action):
    """Reruns many slots of one job from one plan."""

    help = "Run every open slot, oldest first, and stop at a failure. It outlives your connection."
    example = "runroll backfill billing-export --from 2027-01-01 --to 2027-01-03 --wait"
    keys = (BACKFILL_KEY,)
    options = (
        Option(
            "--from",
            "since",
            "TIME",
            "The first slot or date, or how long ago. With this, slots that were skipped or acknowledged count too.",
            as_start_of_range,
            label="From",
            hint="Optional, like 2027-01-01 or 7d. Empty is every open slot",
        ),
        Option(
            "--to",
            "until",
            "TIME",
            "The last slot. A date includes all of that day.",
            as_end_of_range,
            label="To",
            hint="Optional. A date includes all of that day",
        ),
    )
    starts_work = True
    locks = LockSet.ACTIONS  # each of its reruns keeps runs out for itself
    keeps_backups = False
    runs_detached = True

    def suggest(self, job: JobSummary) -> Iterator[Suggestion]:
        """Offer a backfill of a job that we can start, and that has more than one slot open."""
        open_slots = sum(each.count for each in job.findings if each.open and each.kind in (State.MISSED, State.FAILED))
        if job.job.runnable and job.slots and open_slots > 1 and not job.live_series:
            yield Suggestion(BACKFILL_KEY, "runs every open slot" if job.open_slot else "")

    def plan(self, assessment: "Assessment", request: Request) -> Proposal:
        """Plan a rerun of each slot, to be run in turn."""
        from console.actions.backfill.plan import plan_backfill

        return plan_backfill(assessment, request)
