"""What is wrong, if anything, with one queue entry that is in processing."""

from typing import NamedTuple

from console.model.records import Entry, Liveness
from console.model.states import State
from console.rules.claims import Claims
from console.rules.facts import JobFacts
from console.rules.liveness import LifeProof
from console.rules.owners import describe_lapse, is_renewed, queue_time
from console.text.words import format_duration, short_duration


class EntryTrouble(NamedTuple):
    """An entry that is stuck, stale or hung, and the words that say how that is known."""

    entry: Entry
    kind: State
    proof: str


def trouble_with(entry: Entry, claims: Claims, facts: JobFacts) -> EntryTrouble | None:
    """Return what is wrong with an entry, or None if it may simply be being worked on."""
    life = claims.liveness(entry)
    if life.liveness is Liveness.DEAD:
        return EntryTrouble(entry, State.STUCK, life.proof)
    if lapse := describe_lapse(entry, facts.evidence, facts.now):
        return EntryTrouble(entry, State.STALE, f"{lapse}, which is no proof of death: {life.proof}")
    if facts.job.is_worker:
        return _held_too_long(entry, life, claims, facts)
    if life.liveness is Liveness.UNPROVEN and _seems_abandoned(entry, claims, facts):
        return EntryTrouble(entry, State.STUCK, life.proof)
    return None


def _held_too_long(entry: Entry, life: LifeProof, claims: Claims, facts: JobFacts) -> EntryTrouble | None:
    """Judge a worker's entry by its age. A heartbeat or lease that is kept up outlasts any limit but a `timeout`."""
    if life.liveness is Liveness.UNPROVEN and claims.has_lost_its_owner(entry):
        return EntryTrouble(entry, State.STALE, life.proof)
    if entry.since is None or (is_renewed(entry) and not facts.job.timeout):
        return None
    age, limit = queue_time(entry, facts.evidence, facts.now) - entry.since, facts.history.limit
    if age <= limit:
        return None
    kind = State.HUNG if life.liveness is Liveness.ALIVE else State.STALE
    return EntryTrouble(entry, kind, f"claimed {short_duration(age)} ago, limit {format_duration(limit)}; {life.proof}")


def _seems_abandoned(entry: Entry, claims: Claims, facts: JobFacts) -> bool:
    """Return whether an entry is stuck though nothing proves its worker alive or dead.

    It is if no run in progress may have claimed it, and either the claim is old or undated and is not being renewed,
    or the process that the entry names is gone.
    """
    if claims.has_running_claimant(entry):
        return False
    is_recent = entry.since is not None and facts.now - entry.since <= facts.history.limit
    return not (is_recent or is_renewed(entry)) or claims.has_lost_its_owner(entry)
