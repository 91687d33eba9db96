"""Finding the queue entries that are in processing with nothing working on them."""

from collections.abc import Iterator

from console.model.records import Entry, Run
from console.model.states import State
from console.model.verdict import Finding
from console.rules.claims import Claims, entries_in_processing
from console.rules.facts import JobFacts
from console.rules.findings import digest
from console.text.words import as_sentence, pluralize

WHAT_IS_WRONG = {
    State.STUCK: "with no live run",
    State.STALE: "with no sign of progress",
    State.HUNG: "past the limit",
}


class StuckEntriesRule:
    """Finds the entries whose worker is dead, has stopped showing signs of life, or has held them for too long."""

    needed_to_start = True

    def findings(self, facts: JobFacts) -> Iterator[Finding]:
        """Yield one finding for all of the job's stuck queue entries, one for the stale, and one for the hung."""
        claimed = entries_in_processing(facts.evidence)
        if not claimed:
            return
        from console.rules.entry_trouble import trouble_with

        claims = Claims(facts.evidence, facts.history)
        troubles = [trouble for entry in claimed if (trouble := trouble_with(entry, claims, facts))]
        troubles = [trouble for trouble in troubles if not _is_in_hand(trouble.entry, claims, facts)]
        for kind in WHAT_IS_WRONG:
            if alike := [trouble for trouble in troubles if trouble.kind is kind]:
                yield _finding(kind, [trouble.entry for trouble in alike], alike[0].proof, claims, facts)


def _finding(kind: State, entries: list[Entry], proof: str, claims: Claims, facts: JobFacts) -> Finding:
    """Make the finding about entries that have the same trouble. `proof` is about the first."""
    first = entries[0]
    run = claims.latest.get(first.id)
    which = f"entry {first.id} is" if len(entries) == 1 else f"{pluralize(len(entries), 'entry', 'entries')} are"
    wrong = "with no live owner" if kind is State.STUCK and facts.job.is_worker else WHAT_IS_WRONG[kind]
    return Finding(
        kind=kind,
        open=True,
        at=_stuck_since(first, run, facts),
        message=f"{which} still {first.status}, {wrong}",
        evidence=as_sentence(proof),
        count=len(entries),
        subject=_subject(entries, run, facts.evidence.resets),
        run=run,
    )


def _is_in_hand(entry: Entry, claims: Claims, facts: JobFacts) -> bool:
    """Return whether a retry that is coming will take the entry up, or a live run of another job on the queue has."""
    failed_try, held = facts.try_awaiting_retry, facts.evidence.process_evidence.held_by_sharers
    if failed_try and claims.was_left_by_try(entry, failed_try):
        return True
    if facts.job.is_worker:  # only its own owner speaks for the entry
        return False
    if entry.location in held.in_live_runs:
        return True
    # If both jobs failed while it was claimed, each would leave it to the other.
    return entry.location in held.awaiting_retry and claims.left_by(entry) is None


def _stuck_since(entry: Entry, run: Run | None, facts: JobFacts) -> float:
    """Return when the entry was claimed or, failing that, when its run started or its queue last changed."""
    if entry.since:
        return entry.since
    if run:
        return run.time
    changed = next(queue.report.changed for queue in facts.evidence.queues if entry in queue.items)
    return facts.earliest_sign(changed)


def _subject(stuck: list[Entry], run: Run | None, resets: dict[str, float]) -> str:
    """Return a subject that changes if other entries stick, or if one that was reset sticks again."""
    run_start = run.time if run else None
    claims = [f"{entry.id}@{entry.since}" for entry in stuck]
    claims += [entry.owner.name for entry in stuck if entry.owner and entry.owner.name]
    reset_times = [resets[entry.id] for entry in stuck if entry.id in resets]
    return digest(run_start, *claims, *reset_times)
