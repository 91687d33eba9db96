"""Planning to restore the files that a killed reset left half-written, which must come before any other reset."""

import os

from console.actions.planning import doubting_guard, make_plan
from console.actions.protocol import ActionContext, ActionResult, Proposal
from console.actions.reset.guards import not_running_guard
from console.model.plan import Change, Guard, Plan, Request
from console.records import edits
from console.records.torn import AbandonedJournal, FileCondition, abandoned_journals
from console.status.assessment import Assessment
from console.text.words import as_sentence


def plan_mending(assessment: Assessment, request: Request) -> Proposal | None:
    """Plan to put each half-written file back as it was, or return None if there is none.

    What is stuck in such a file can't be known until then, so it is left to the next plan.
    """
    job = assessment.evidence.job
    conditions = [(write, write.inspect_file()) for write in abandoned_journals(job)]
    torn = [write for write, condition in conditions if condition is FileCondition.TORN]
    doubtful = [write for write, condition in conditions if condition is FileCondition.UNKNOWN]
    if not (torn or doubtful):
        return None
    changes = [_file_change(write, "half-written", "as it was") for write in torn]
    changes += [_file_change(write, "may be damaged", "taken as it is") for write in doubtful]
    guards = [not_running_guard(assessment), *map(_damaged_file_guard, doubtful)]
    plan = make_plan(request, "An earlier reset was killed in the middle of a write.", guards, changes)

    def apply(context: ActionContext) -> ActionResult:
        workspace = edits.EditWorkspace(job, context.backups)
        for write in torn:
            edits.mend(write, workspace)
        for write in doubtful:
            os.unlink(write.journal)
        results = [f"{write.path} is whole again" for write in torn]
        results += [f"{write.path} is taken as it is" for write in doubtful]
        return ActionResult(as_sentence("; ".join(results)) + " What is stuck takes a second plan.")

    return Proposal(plan, apply)


def is_mending(plan: Plan) -> bool:
    """Return whether a plan only repairs half-written files, so that another reset must follow it."""
    return any(change.kind == "file" for change in plan.changes)


def _file_change(write: AbandonedJournal, before: str, after: str) -> Change:
    return Change("file", os.path.basename(write.path), before, after, write.path)


def _damaged_file_guard(write: AbandonedJournal) -> Guard:
    """Ask for force to accept a file that can't be put back as it was."""
    if write.backup is None:
        why = f"{write.path} can't be read; compare the job's files with the last backup in `runroll audit`"
    else:
        why = f"{write.path} has been rewritten since, so it can't be put back; compare it with {write.backup}"
    return doubting_guard("half-written", f"{why}, and mend any damage by hand first")
