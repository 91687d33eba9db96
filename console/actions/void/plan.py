"""Planning and applying a void: the records that a wrong clock dated in the future are set aside."""

import os
from collections.abc import Iterator
from functools import partial

from console.actions.planning import blocking_guard, doubting_guard, make_plan, passing_guard, without_changes
from console.actions.protocol import ActionContext, ActionResult, Proposal
from console.actions.reset.guards import not_running_guard
from console.host.locks import make_private_folder
from console.model.notes import VoidRecord
from console.model.plan import Change, Guard, Request
from console.records.edits.backup import write_private
from console.rules.history import NO_WORK, SKEW, void_mark
from console.rules.liveness import survivor_proof
from console.rules.repeat import unsafe_parts
from console.state.last_start import forget_start_after
from console.state.rows import as_json
from console.status.assessment import Assessment
from console.text.words import exact_time, iso, pluralize


def plan_void(assessment: Assessment, request: Request) -> Proposal:
    """Plan to set aside every record of the job that is dated in the future."""
    job, future_runs = assessment.evidence.job, assessment.judgement.history.future
    if not future_runs:
        return without_changes(make_plan(request, "No record is dated in the future."))
    latest = exact_time(max(run.time for run in future_runs), job.timezone)
    summary = f"{pluralize(len(future_runs), 'record is', 'records are')} dated in the future, up to {latest}."
    changes = [Change("record", run.id or iso(run.time), run.outcome, "void") for run in future_runs]
    return Proposal(make_plan(request, summary, _guards(assessment), changes), partial(_set_aside, assessment))


def _guards(assessment: Assessment) -> Iterator[Guard]:
    """Yield a void's guards: block if the job has a live process, and ask for force if unsafe work would repeat."""
    job = assessment.evidence.job
    yield not_running_guard(assessment)
    has_done_work = any(run.outcome not in NO_WORK for run in assessment.judgement.history.future)
    if has_done_work and unsafe_parts(job):
        doubt = "their slots will run again, and nothing says that the job is safe to repeat"
        yield doubting_guard("safe to repeat", doubt)
    else:
        yield passing_guard("safe to repeat", "all that would run again is safe to repeat")
    if proof := survivor_proof(assessment.evidence):  # with its run's record gone, nothing would find it
        yield blocking_guard("leftover process", f"{proof}; `runroll stop {job.name}` ends it")


def _set_aside(assessment: Assessment, context: ActionContext) -> ActionResult:
    """Back up and remove runroll's own runs that are dated in the future.

    Future records in the job's own files stay there, and each gets a note that marks it as void.
    """
    job, future_runs, now = assessment.evidence.job, assessment.judgement.history.future, assessment.at
    if own_runs := [run for run in future_runs if run.origin == "own"]:
        write_private(os.path.join(make_private_folder(context.backups), "void.json"), as_json(own_runs).encode())
    context.store.add_notes(*(VoidRecord(job.name, now, void_mark(run)) for run in future_runs if run.origin != "own"))
    forget_start_after(job, now + SKEW)
    context.store.remove_after(job.name, now + SKEW)
    return ActionResult(f"Set aside {pluralize(len(future_runs), 'record')}.")
