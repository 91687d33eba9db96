"""The plan that comes before any other reset while a killed one has left a file half-written."""

import os
from collections.abc import Iterator

from msgspec.structs import replace

from console.actions.engine import ActionContext, Proposal, make_plan
from console.actions.reset.guards import not_running
from console.model.plan import Change, Guard, GuardResult, Plan, Request
from console.records import edits
from console.records.torn import AbandonedJournal, FileCondition, abandoned_journals
from console.status.assessment import Assessment
from console.text.words import as_sentence


def plan_mending(examined: Assessment, request: Request) -> Proposal | None:
    """Plan to put each half-written file back as it was, or return None if there is none.

    What is stuck in such a file can't be known until then, so it is left to the next plan.
    """
    job = examined.evidence.job
    judged = [(each, each.inspect_file()) for each in abandoned_journals(job)]
    torn = [each for each, condition in judged if condition is FileCondition.TORN]
    doubtful = [each for each, condition in judged if condition is FileCondition.UNKNOWN]
    if not (torn or doubtful):
        return None
    changes = [_change(each, "half-written", "as it was") for each in torn]
    changes += [_change(each, "may be damaged", "taken as it is") for each in doubtful]
    guards = [not_running(examined, ()), *_doubts(doubtful)]
    plan = make_plan(request, "An earlier reset was killed in the middle of a write.", guards, changes)

    def apply(acting: ActionContext) -> Plan:
        workspace = edits.EditWorkspace(job, acting.backups)
        for each in torn:
            edits.mend(each, workspace)
        for each in doubtful:
            os.unlink(each.journal)
        told = [f"{each.path} is whole again" for each in torn]
        told += [f"{each.path} is taken as it is" for each in doubtful]
        return replace(plan, result=as_sentence("; ".join(told)) + " What is stuck takes a second plan.")

    return Proposal(plan, apply)


def is_mending(plan: Plan) -> bool:
    """Tell whether a plan only mends, so that another reset must follow it."""
    return any(change.kind == "file" for change in plan.changes)


def _change(abandoned: AbandonedJournal, before: str, after: str) -> Change:
    return Change("file", os.path.basename(abandoned.path), before, after, abandoned.path)


def _doubts(doubtful: list[AbandonedJournal]) -> Iterator[Guard]:
    for each in doubtful:
        if each.backup is None:
            why = f"{each.path} can't be read; compare the job's files with the last backup in `runroll audit`"
        else:
            why = f"{each.path} has been rewritten since, so it can't be put back; compare it with {each.backup}"
        yield Guard("half-written", GuardResult.NEEDS_FORCE, f"{why}, and mend any damage by hand first")
