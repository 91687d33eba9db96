"""Finding the queue entries that are in processing with nothing working on them."""

from collections.abc import Iterator

from console.model.records import Entry, Liveness, Run
from console.model.states import State
from console.model.verdict import Finding
from console.rules.claims import Claims, entries_in_processing
from console.rules.facts import JobFacts
from console.rules.findings import digest
from console.text.words import as_sentence, pluralize


class StuckEntriesRule:
    """Finds the entries whose worker is dead, or has shown no sign of life for longer than a run may take."""

    needed_to_start = True

    def findings(self, facts: JobFacts) -> Iterator[Finding]:
        """Yield one stuck finding that covers all of the job's stuck queue entries, if there are any."""
        claimed = entries_in_processing(facts.evidence)
        if not claimed:
            return
        claims = Claims(facts.evidence, facts.history)
        stuck = [each for each in claimed if _is_stuck(each, claims, facts) and not _is_in_hand(each, claims, facts)]
        if not stuck:
            return
        first = stuck[0]
        run = claims.latest.get(first.id)
        which = f"entry {first.id} is" if len(stuck) == 1 else f"{pluralize(len(stuck), 'entry', 'entries')} are"
        yield Finding(
            kind=State.STUCK,
            open=True,
            at=_stuck_since(first, run, facts),
            message=f"{which} still {first.status}, with no live run",
            evidence=as_sentence(claims.liveness(first).proof),
            count=len(stuck),
            subject=_subject(stuck, run, facts.evidence.resets),
            run=run,
        )


def _is_stuck(entry: Entry, claims: Claims, facts: JobFacts) -> bool:
    """Return whether an entry in processing has been abandoned by its worker.

    With no proof that the worker is alive or dead, the entry is stuck if no run in progress may have claimed it, and
    either the claim is old or undated, or the process that the entry names is gone.
    """
    liveness = claims.liveness(entry).liveness
    if liveness is not Liveness.UNPROVEN:
        return liveness is Liveness.DEAD
    if claims.has_running_claimant(entry):
        return False
    is_recent = entry.since is not None and facts.now - entry.since <= facts.history.limit
    return not is_recent or claims.has_lost_its_owner(entry)


def _is_in_hand(entry: Entry, claims: Claims, facts: JobFacts) -> bool:
    """Return whether a retry that is coming will take the entry up, or a live run of another job on the queue has."""
    failed_try, held = facts.try_awaiting_retry, facts.evidence.process_evidence.held_by_sharers
    if failed_try and claims.was_left_by_try(entry, failed_try):
        return True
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
    reset_times = [resets[entry.id] for entry in stuck if entry.id in resets]
    return digest(run_start, *claims, *reset_times)
