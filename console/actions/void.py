"""Void: sets aside the records that a wrong clock dated in the future, so that their slots run when they come."""

import os

from msgspec.structs import replace

from console.actions.engine import ActionContext, Proposal, guard, make_plan
from console.actions.reset.guards import not_running
from console.host.locks import make_private_folder
from console.model.job import Job
from console.model.notes import VoidRecord
from console.model.plan import Change, Guard, GuardResult, Plan, Request
from console.model.records import Run
from console.records.edits.backup import write_private
from console.rules.history import NO_WORK, SKEW, void_mark
from console.rules.liveness import survivor_proof
from console.rules.repeat import unsafe_parts
from console.state.last_start import forget_start_after
from console.state.rows import as_json
from console.status.assessment import Assessment
from console.text.words import exact_time, iso, pluralize


def plan_void(examined: Assessment, request: Request) -> Proposal:
    job, future = examined.evidence.job, examined.judged.past.future
    if not future:
        nothing = make_plan(request, "No record is dated in the future.", ())
        return Proposal(nothing, lambda _: nothing)
    latest = exact_time(max(run.time for run in future), job.timezone)
    summary = f"{pluralize(len(future), 'record is', 'records are')} dated in the future, up to {latest}."
    doubt = None
    if unsafe_parts(job) and any(run.outcome not in NO_WORK for run in future):
        doubt = "their slots will run again, and nothing says that the job is safe to repeat"
    guards = [not_running(examined, ()), guard("safe to repeat", "all that would run again is safe to repeat", doubt)]
    if proof := survivor_proof(examined.evidence):  # with its run's record gone, nothing would find it
        guards.append(Guard("leftover process", GuardResult.BLOCKED, f"{proof}; `runroll stop {job.name}` ends it"))
    changes = [Change("record", run.id or iso(run.time), run.outcome, "void") for run in future]
    plan = make_plan(request, summary, guards, changes)
    return Proposal(plan, lambda acting: _apply(plan, job, future, examined.at, acting))


def _apply(plan: Plan, job: Job, future: list[Run], now: float, acting: ActionContext) -> Plan:
    """Remove our own records, after a backup. The job's files are left as they are, and its records there ignored."""
    name = job.name
    ours = [run for run in future if run.origin == "own"]
    if ours:
        write_private(os.path.join(make_private_folder(acting.backups), "void.json"), as_json(ours).encode())
    acting.store.add_notes(*(VoidRecord(name, now, void_mark(run)) for run in future if run.origin != "own"))
    forget_start_after(job, now + SKEW)
    acting.store.remove_after(name, now + SKEW)
    return replace(plan, result=f"Set aside {pluralize(len(future), 'record')}.")
