"""Reset: entries that a dead run left in processing go back to waiting, and what it left open is closed."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache

from msgspec.structs import replace

from console.actions.engine import ActionContext, Proposal, make_plan
from console.actions.reset.guards import STEPS_AGAIN, reset_guards, unsafe_claimants
from console.actions.reset.leftovers import Close, Leftover, Requeue, entries_left, records_left, whole_runs
from console.actions.reset.mend import plan_mending
from console.actions.reset.word_guards import word_guards
from console.model.errors import RunrollError
from console.model.job import Source
from console.model.notes import EntryReset
from console.model.plan import Plan, Request
from console.model.records import Liveness, Outcome, Run
from console.records import edits
from console.records.edits.status_word import WordBasis
from console.rules.claims import Claims
from console.rules.findings.failed_runs import describe_failure
from console.status.assessment import Assessment
from console.text.words import as_sentence, pluralize, short_time

NAMED = 3  # entries that a result names; the rest are counted


def plan_reset(examined: Assessment, request: Request, wanted: Callable[[Run | None], bool] | None = None) -> Proposal:
    """With `wanted`, only what has provably died, and only where it approves of the run behind it."""
    if mending := plan_mending(examined, request):
        return mending
    requeues, closes = list(entries_left(examined, request)), list(records_left(examined, request))
    if wanted:
        claims, whole = Claims(examined.evidence, examined.judged.past), whole_runs(examined)
        approves = cache(lambda run: wanted(run and whole(run)))
        requeues = [each for each in requeues if each.life is Liveness.DEAD and approves(claims.claimant(each.entry))]
        requeues = [each for each in requeues if not unsafe_claimants(examined, claims, each.entry)]
        closes = [each for each in closes if each.life is Liveness.DEAD and approves(each.run)]
    leftovers: list[Leftover] = [*requeues, *closes]
    guards = reset_guards(examined, leftovers, [] if request.to_done else [each.entry for each in requeues])
    if wanted:  # which has judged the steps, knowing the key that the entries will be taken up under
        guards = (each for each in guards if each.name != STEPS_AGAIN)
    all_guards = [*guards, *word_guards(examined.evidence.job, request, requeues)]
    plan = make_plan(request, _summary(examined, requeues, closes), all_guards, (each.change for each in leftovers))
    return Proposal(plan, lambda acting: _apply(plan, examined, requeues, closes, acting))


def _summary(examined: Assessment, requeues: list[Requeue], closes: list[Close]) -> str:
    job, parts = examined.evidence.job, []
    if closes:
        run = max((close.run for close in closes), key=lambda run: (run.time // 5, run.stage is not None))
        fate = describe_failure(run) if run.life is Liveness.DEAD else "is still open, with no sign of life"
        parts.append(f"the run of {short_time(run.time, job.timezone, examined.at)} {fate}")
    if len(requeues) == 1:
        parts.append(f"entry {requeues[0].entry.id} is still {requeues[0].entry.status}")
    elif requeues:
        parts.append(f"{len(requeues):,} entries are still in processing")
    return as_sentence(", and ".join(parts)) or "No entry is left in processing, and no run is left open."


def _apply(
    plan: Plan, examined: Assessment, requeues: list[Requeue], closes: list[Close], acting: ActionContext
) -> Plan:
    """Change the entries first: while a manifest is open, a second reset can still prove that their run died."""
    job = examined.evidence.job
    workspace = edits.EditWorkspace(job, acting.backups)
    edits.discard_spent_journals(job)
    moved: list[Requeue] = []
    try:
        for source in dict.fromkeys(each.source for each in requeues):
            _requeue([each for each in requeues if each.source == source], workspace, moved)
    except RunrollError as error:
        raise RunrollError(f"{error}; {_entries(len(moved))} had been changed" if moved else error) from None
    finally:
        if moved and not plan.request.to_done:
            acting.store.add_notes(*(EntryReset(job.name, time.time(), each.entry.id) for each in moved))

    told = [f"entry {each.entry.id} is {each.status.word}" for each in moved[:NAMED]]
    if len(moved) > NAMED:
        told.append(f"{len(moved) - NAMED:,} more")
    if len(moved) < len(requeues):
        told.append(f"{_entries(len(requeues) - len(moved))} had moved on, and stayed as found")
    if closes:
        manifests = _close(examined, closes, workspace, acting)
        told.append(f"closed {pluralize(manifests, 'manifest') if manifests else pluralize(len(closes), 'run')}")
    if assumed := next((each.status.word for each in moved if each.status.basis is WordBasis.ASSUMED), None):
        told.append(f'the word "{assumed}" was assumed')
    return replace(plan, result=as_sentence("; ".join(told)))


def _requeue(requeues: Sequence[Requeue], workspace: edits.EditWorkspace, moved: list[Requeue]) -> None:
    """Change the entries of one queue, and add to `moved` those whose change held. Raise if any is still stuck."""
    edit = edits.EntryEdit(requeues[0].source, requeues[0].status.word)
    batch, targets = edits.EditBatch(edit, workspace), [edit.target(each.entry) for each in requeues]
    left = set()
    try:
        left = {target.identity for target in batch.apply(targets)}
    finally:
        held = batch.changed - left
        moved += [each for each, target in zip(requeues, targets, strict=True) if target.identity in held]
    stuck = [each.entry for each, target in zip(requeues, targets, strict=True) if target.identity in left]
    if not stuck:
        return
    which = f"entry {stuck[0].id} is" if len(stuck) == 1 else f"{_entries(len(stuck))} are"
    where = f"{stuck[0].status} in {stuck[0].location.path}"
    if left.isdisjoint(batch.changed):
        raise RunrollError(f"{which} still {where}, which keeps changing; reset again")
    raise RunrollError(
        f"{which} again {where}: another writer undid the reset, or a worker was quick to claim;"
        " check that none is at work, then reset again"
    )


def _close(examined: Assessment, closes: Sequence[Close], workspace: edits.EditWorkspace, acting: ActionContext) -> int:
    """Record each crash and close its manifest, then our own open runs. Return how many manifests were closed."""
    job, now, whole = examined.evidence.job, time.time(), whole_runs(examined)
    stored = {run.id: run for run in examined.evidence.own.reading.items}
    by_source: dict[Source | None, list[Run]] = defaultdict(list)
    for close in closes:
        by_source[close.source].append(close.run)
    closed = 0
    for source, runs in by_source.items():
        acting.store.save_runs(job.name, *(_as_crash(run, whole(run), stored, acting.actor, now) for run in runs))
        if source is None:
            continue
        edit = edits.ManifestEdit(source, now)
        batch = edits.EditBatch(edit, workspace)
        if left := batch.apply([edit.target(run) for run in runs]):
            which = f"{pluralize(len(left), 'manifest')} in {left[0].location.path}"
            raise RunrollError(f"{which} stayed open, since another writer undid the change; reset again")
        closed += len(batch.changed)
    return closed


def _entries(count: int) -> str:
    return pluralize(count, "entry", "entries")


def _as_crash(record: Run, whole: Run, stored: dict[str | None, Run], actor: str, now: float) -> Run:
    """The row that keeps the crash in our history, whatever becomes of its manifest."""
    row = stored.get(whole.id) if whole.origin == "own" else None
    if row is None:
        name = record.id if record.id and record.id not in stored else f"{record.id or 'manifest'}@{record.time:.0f}"
        row = replace(record, id=name, started=record.time, slot=whole.slot, origin="own", actor=actor)
    steps = [replace(step, outcome=Outcome.CRASHED) if step.outcome is Outcome.RUNNING else step for step in row.steps]
    return replace(
        row, outcome=Outcome.CRASHED, ended=row.ended or now, stage=whole.stage, entry=whole.entry,
        reason=f"{record.proof}; reset by {actor}", steps=tuple(steps),
    )  # fmt: skip
