"""Choosing what to reset while a job's other workers go on with their entries."""

from console.actions.reset.leftovers import EntryMove, UnclosedRun
from console.model.records import Liveness, Outcome
from console.rules.claims import Claims
from console.rules.entry_trouble import trouble_with
from console.status.assessment import Assessment


def choose_among_workers(
    assessment: Assessment, entries: list[EntryMove], runs: list[UnclosedRun]
) -> tuple[list[EntryMove], list[UnclosedRun]]:
    """Return the entries and runs that are proved dead or, if there are none, those of this host that are stale.

    So no doubt holds up what is proved, and force never reaches an entry that shows no trouble.
    """
    dead_entries = [move for move in entries if move.liveness is Liveness.DEAD]
    dead_runs = [unclosed for unclosed in runs if unclosed.liveness is Liveness.DEAD]
    if dead_entries or dead_runs:
        return dead_entries, dead_runs
    facts = assessment.judgement.facts
    claims = Claims(facts.evidence, facts.history)
    in_doubt = [move for move in entries if move.liveness is Liveness.UNPROVEN and claims.is_local(move.entry)]
    stale_entries = [move for move in in_doubt if trouble_with(move.entry, claims, facts)]
    return stale_entries, [unclosed for unclosed in runs if unclosed.run.outcome is Outcome.STALE]


def describe_entries_left(claimed: list[EntryMove], chosen: list[EntryMove]) -> list[str]:
    """Return a clause about the entries that stay with live workers, and one about those that lack proof."""
    taken = {move.location for move in chosen}
    left = [move for move in claimed if move.location not in taken]
    clauses = []
    alive = [move for move in left if move.liveness is Liveness.ALIVE]
    if len(alive) == 1:
        clauses.append(f"entry {alive[0].entry.id} stays with its live worker")
    elif alive:
        clauses.append(f"{len(alive):,} entries stay with their live workers")
    if unproven := [move for move in left if move.liveness is not Liveness.ALIVE]:
        first, others = unproven[0], len(unproven) - 1
        which = f"entry {first.entry.id} and {others:,} more stay" if others else f"entry {first.entry.id} stays"
        clauses.append(f"{which} unless named with --entry ({first.proof})")
    return clauses
