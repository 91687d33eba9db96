"""The rerun action, as the engine, the command line and the console know it."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from console.actions.protocol import Action, ActionKey, LockSet, Proposal, Suggestion
from console.model.board import JobSummary
from console.model.plan import Request
from console.model.states import State

if TYPE_CHECKING:
    from console.status.assessment import Assessment

RERUN_KEY = ActionKey(
    "r", "Rerun", "Plan running the open slot, or the selected one, again", footer_position=3, takes_slot=True
)
DOWNSTREAM_KEY = ActionKey(
    "R",
    "Rerun chain",
    "Plan rerunning this job, and then those that it blocks",
    footer_position=3,
    takes_slot=True,
    options={"downstream": True},
)


class RerunAction(Action):
    """Runs one slot again."""

    help = "Run a slot again, skipping the steps that landed. The run outlives your connection."
    example = "runroll rerun billing-export --slot 2027-01-04 --wait"
    keys = (RERUN_KEY, DOWNSTREAM_KEY)
    locks = LockSet.ACTIONS_AND_RUNS
    keeps_backups = True
    runs_detached = True

    def suggest(self, job: JobSummary) -> Iterator[Suggestion]:
        """Offer a rerun of a job that is idle, and that we or its scheduler can start."""
        has_manager = job.job.scheduler is not None and job.job.scheduler.has_manager
        if (job.job.runnable or has_manager) and not job.is_live:
            yield Suggestion(RERUN_KEY, "" if job.blocks or job.cause else _advice(job))
            if job.blocks and not job.cause:
                yield Suggestion(DOWNSTREAM_KEY, "reruns it, and then what it blocks")

    def plan(self, assessment: "Assessment", request: Request) -> Proposal:
        """Plan to reset what needs it, and then to start the slot's work, or that of a whole chain."""
        if request.downstream:
            from console.actions.rerun.downstream import plan_downstream

            return plan_downstream(assessment, request)
        from console.actions.rerun.plan import plan_rerun

        return plan_rerun(assessment, request)


def _advice(job: JobSummary) -> str:
    """Say what a rerun would do for the job, like "runs it again", or return "" if a rerun would not help."""
    can_skip_steps = job.explaining_run is not None and any(step.runnable for step in job.job.steps)
    runs_again = "reruns what did not land" if can_skip_steps else "runs it again"
    advice = {
        State.CRASHED: f"resets and {runs_again}",
        State.FAILED: runs_again,
        State.MISSED: "runs it now",
        State.MISMATCH: "runs it again",
        State.SILENT: "runs it now",
        State.BLOCKED: "runs it now",
    }
    return advice.get(job.state, "")
