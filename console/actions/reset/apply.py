"""Applying a reset: changing the queues, closing the manifests, and recording each crash."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from msgspec.structs import replace

from console.actions.protocol import ActionContext, ActionResult
from console.actions.reset.leftovers import EntryMove, MergedRuns, UnclosedRun, entry_edit
from console.config.environment import job_environment
from console.model.errors import RunrollError
from console.model.job import Source
from console.model.notes import EntryReset
from console.model.plan import Request
from console.model.records import Entry, Outcome, Phase, Run, StepRecord
from console.records import edits
from console.records.edits.status_word import WordBasis
from console.records.edits.update import OutcomeUnknownError
from console.records.field_mapping import as_read_at
from console.status.assessment import Assessment
from console.text.words import as_sentence, pluralize

ENTRIES_NAMED = 3  # in a result; the rest are counted
NOTED_MOVES = {  # by an entry's old and new phase
    (Phase.RUNNING, Phase.WAITING): EntryReset.REQUEUED,
    (Phase.RUNNING, Phase.FAILED): EntryReset.SET_ASIDE,
    (Phase.FAILED, Phase.WAITING): EntryReset.RETRIED,
}


def apply_reset(
    assessment: Assessment,
    request: Request,
    entries: Sequence[EntryMove],
    runs: Sequence[UnclosedRun],
    context: ActionContext,
) -> ActionResult:
    """Change the entries' status, then close the runs, and say what was done.

    The entries come first: while a manifest is open, a second reset can still prove that their run died.
    """
    job = assessment.evidence.job
    workspace = edits.EditWorkspace(job, context.backups, partial(job_environment, job))
    edits.discard_spent_journals(job)
    changed = _change_queues(request, entries, workspace, context)
    results = _describe_changed_entries(changed, planned=len(entries))
    if runs:
        results.append(_close_runs(assessment, runs, workspace, context))
    assumed_words = [move.new_status.word for move in changed if move.new_status.basis is WordBasis.ASSUMED]
    if assumed_words:
        results.append(f'the word "{assumed_words[0]}" was assumed')
    return ActionResult(as_sentence("; ".join(results)))


def _change_queues(
    request: Request, entries: Sequence[EntryMove], workspace: edits.EditWorkspace, context: ActionContext
) -> list[EntryMove]:
    """Give the entries their new status, queue by queue, and return the entries that were changed.

    Each entry that may be claimed again gets an EntryReset note, even if this then raises.
    """
    changed: list[EntryMove] = []
    try:
        for source in dict.fromkeys(move.source for move in entries):
            _change_entries([move for move in entries if move.source == source], workspace, changed)
    except RunrollError as error:
        if changed and not isinstance(error, OutcomeUnknownError):
            raise RunrollError(f"{error}; {_count_entries(len(changed))} had been changed") from None
        raise
    finally:
        if notes := list(_reset_notes(request, changed)):
            context.store.add_notes(*notes)
    return changed


def _reset_notes(request: Request, changed: Sequence[EntryMove]) -> Iterator[EntryReset]:
    """Yield a note for each change after which the proof that the entry's last worker died must not be used again."""
    for move in changed:
        noted = NOTED_MOVES.get((move.entry.phase, request.new_phase))
        if noted is not None:
            yield EntryReset(request.job, time.time(), move.entry.id, noted)


def _change_entries(entries: Sequence[EntryMove], workspace: edits.EditWorkspace, changed: list[EntryMove]) -> None:
    """Give the entries of one queue their new status, and raise RunrollError if any still has its old one.

    Each entry that was changed, and stayed changed, is appended to `changed`, even if this raises.
    """
    edit = entry_edit(entries)
    batch = edits.EditBatch(edit, workspace)
    targets = [edit.target(move.entry) for move in entries]
    identities = [(move, target.identity) for move, target in zip(entries, targets, strict=True)]
    stuck = set()
    try:
        stuck = {target.identity for target in batch.apply(targets)}
    finally:
        held = batch.changed - stuck
        changed += [move for move, identity in identities if identity in held]
    if stuck_entries := [move.entry for move, identity in identities if identity in stuck]:
        raise RunrollError(_describe_stuck_entries(stuck_entries, was_undone=not stuck.isdisjoint(batch.changed)))


def _describe_stuck_entries(entries: Sequence[Entry], *, was_undone: bool) -> str:
    """Say which entries still have their old status after a reset, and what to do about it."""
    first = entries[0]
    which = f"entry {first.id} is" if len(entries) == 1 else f"{_count_entries(len(entries))} are"
    where = f"{first.status} in {first.location.path}"
    if not was_undone:
        return f"{which} still {where}, which keeps changing; reset again"
    return (
        f"{which} again {where}: another writer undid the reset, or a worker was quick to claim;"
        " check that none is at work, then reset again"
    )


def _describe_changed_entries(changed: Sequence[EntryMove], planned: int) -> list[str]:
    """Return clauses that name the first few entries that were changed, and count the rest and the unchanged."""
    clauses = [f"entry {move.entry.id} is {move.new_status.word}" for move in changed[:ENTRIES_NAMED]]
    if len(changed) > ENTRIES_NAMED:
        clauses.append(f"{len(changed) - ENTRIES_NAMED:,} more")
    if len(changed) < planned:
        clauses.append(f"{_count_entries(planned - len(changed))} had moved on, and stayed as found")
    return clauses


def _count_entries(count: int) -> str:
    return pluralize(count, "entry", "entries")


def _close_runs(
    assessment: Assessment, runs: Sequence[UnclosedRun], workspace: edits.EditWorkspace, context: ActionContext
) -> str:
    """Record each run as crashed, and close its manifest if it has one. Return a clause like "closed 2 runs"."""
    job, now, merged_runs = assessment.evidence.job, time.time(), MergedRuns(assessment)
    stored_runs = {run.id: run for run in assessment.evidence.stored.reading.items}
    records_by_source: dict[Source | None, list[Run]] = defaultdict(list)
    for unclosed in runs:
        records_by_source[unclosed.source].append(unclosed.run)
    manifests_closed = 0
    for source, records in records_by_source.items():
        crashes = [_crash_row(each, merged_runs.run_of(each), stored_runs, context.actor, now) for each in records]
        context.store.save_runs(job.name, *crashes)
        if source is not None:
            manifests_closed += _close_manifests(source, records, workspace, now)
    if manifests_closed:
        return f"closed {pluralize(manifests_closed, 'manifest')}"
    return f"closed {pluralize(len(runs), 'run')}"


def _close_manifests(source: Source, manifests: Sequence[Run], workspace: edits.EditWorkspace, now: float) -> int:
    """Close the manifests of one source, and return how many were changed. Raise if any stays open."""
    edit = edits.ManifestEdit(as_read_at(source, manifests[0].location), now)
    batch = edits.EditBatch(edit, workspace)
    if still_open := batch.apply([edit.target(manifest) for manifest in manifests]):
        which = f"{pluralize(len(still_open), 'manifest')} in {still_open[0].location.path}"
        raise RunrollError(f"{which} stayed open, since another writer undid the change; reset again")
    return len(batch.changed)


def _crash_row(record: Run, merged: Run, stored_runs: Mapping[str | None, Run], actor: str, now: float) -> Run:
    """Return the run to save in our store, so that a crash stays in the history even if its manifest is removed.

    `record` is the open record, and `merged` is the same run with what the job's other records say of it.
    """
    if merged.origin == "own" and merged.id in stored_runs:
        row = stored_runs[merged.id]
    else:
        run_id = _unused_run_id(record, stored_runs)
        row = replace(record, id=run_id, started=record.time, slot=merged.slot, origin="own", actor=actor)
    return replace(
        row,
        outcome=Outcome.CRASHED,
        ended=row.ended or now,
        stage=merged.stage,
        entry=merged.entry,
        reason=f"{record.proof}; reset by {actor}",
        steps=tuple(map(_crashed_if_running, row.steps)),
    )


def _unused_run_id(record: Run, stored_runs: Mapping[str | None, Run]) -> str:
    """Return a manifest's own id or, if it has none or our store has that already, one made from its time."""
    if record.id and record.id not in stored_runs:
        return record.id
    return f"{record.id or 'manifest'}@{record.time:.0f}"


def _crashed_if_running(step: StepRecord) -> StepRecord:
    if step.outcome is Outcome.RUNNING:
        return replace(step, outcome=Outcome.CRASHED)
    return step
