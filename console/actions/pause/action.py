"""The pause and resume actions, as the engine, the command line and the console know them."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from console.actions.options import Option, as_duration, as_time, reason_option
from console.actions.protocol import Action, ActionKey, LockSet, Proposal, Suggestion
from console.model.board import JobSummary
from console.model.plan import Request

if TYPE_CHECKING:
    from console.status.assessment import Assessment

PAUSE_KEY = ActionKey("p", "Pause", "Plan keeping the job from starting, for a time or until it is resumed")
RESUME_KEY = ActionKey("u", "Resume", "Plan ending the job's pause", footer_position=5)


class PauseAction(Action):
    """Keeps `run` and `catchup` from starting a job."""

    help = "Keep run and catchup from starting a job. A run that is going is left alone."
    example = 'runroll pause billing-export --reason "moving the database" --for 2h'
    keys = (PAUSE_KEY,)
    options = (
        reason_option("Needed; everyone who looks at the job sees it", is_required=True),
        Option(
            "--for", "pause_for", "DURATION", "End the pause after this long.", as_duration, "For", "Optional, like 2h"
        ),
        Option(
            "--until", "until", "TIME", "End the pause then.", as_time, "Or until", "Optional, like 2027-01-04 18:00"
        ),
    )
    takes_several_jobs = True
    locks = LockSet.ACTIONS
    keeps_backups = False
    runs_detached = False

    def suggest(self, job: JobSummary) -> Iterator[Suggestion]:
        """Offer to pause a job that runroll could start."""
        if job.job.runnable:
            yield Suggestion(PAUSE_KEY)

    def plan(self, assessment: "Assessment", request: Request) -> Proposal:
        """Plan to begin a pause, in place of any that holds now."""
        from console.actions.pause.plan import plan_pause

        return plan_pause(assessment, request)


class ResumeAction(Action):
    """Ends a job's pause."""

    help = "End a pause. Nothing starts until the job's scheduler next calls it."
    example = "runroll resume billing-export"
    keys = (RESUME_KEY,)
    takes_several_jobs = True
    locks = LockSet.ACTIONS
    keeps_backups = False
    runs_detached = False

    def suggest(self, job: JobSummary) -> Iterator[Suggestion]:
        """Offer to resume a job that is paused."""
        if job.pause:
            yield Suggestion(RESUME_KEY, "resumes it")

    def plan(self, assessment: "Assessment", request: Request) -> Proposal:
        """Plan to end the pause that holds now."""
        from console.actions.pause.plan import plan_resume

        return plan_resume(assessment, request)
