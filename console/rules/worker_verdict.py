"""How a worker is summed up: what a restart makes good, and what the board says while it is up."""

from collections.abc import Iterator

from msgspec.structs import replace

from console.model.records import Liveness
from console.model.states import State
from console.model.verdict import Finding
from console.rules.claims import Claims, entries_in_processing
from console.rules.facts import JobFacts
from console.rules.owners import is_renewed
from console.rules.workers import oldest_worker_start, worker_life
from console.text.words import pluralize, short_duration


def close_restarted(findings: list[Finding], facts: JobFacts) -> Iterator[Finding]:
    """Close each finding about a worker's ending, once a later one has stayed up for the job's `grace`.

    A worker never ends in the success that would close it. One that keeps dying stays open.
    """
    starts = [run.time for run in facts.history.unclosed if run.liveness is Liveness.ALIVE]
    starts.append(oldest_worker_start(facts.evidence, facts.history) or 0)
    steady_since = max((start for start in starts if facts.now - start >= facts.job.grace), default=0)
    for finding in findings:
        if not (_is_about_an_ending(finding) and (finding.until or finding.at) < steady_since):
            yield finding
        elif steady_since >= facts.since:
            yield replace(finding, open=False)


def _is_about_an_ending(finding: Finding) -> bool:
    """Return whether a finding is open, and says that the worker died. A failure in its own files may be a task's."""
    if not (finding.open and finding.run):
        return False
    if finding.kind is State.CRASHED:
        return finding.run.origin != "manifests"  # which stays open until a reset closes it
    return finding.kind is State.FAILED and finding.run.origin in ("own", "scheduler")


def describe_worker(facts: JobFacts, busy_since: float) -> str:
    """Return the reason shown for a worker that is up, like "up 3d, 2 entries in processing"."""
    since = oldest_worker_start(facts.evidence, facts.history) or busy_since
    count = len(entries_in_processing(facts.evidence))
    text = f"up {short_duration(max(facts.now - since, 0))}"
    if count:
        text += f", {pluralize(count, 'entry', 'entries')} in processing"
    elif facts.job.queue:
        text += ", idle"
    if worker_life(facts.evidence, facts.history).liveness is not Liveness.ALIVE:
        return f"{text}; no proof that it is alive"
    if has_unwatched_entry(facts):
        return f"{text}; no proof of who holds {'it' if count == 1 else 'them'}"
    return text


def has_unwatched_entry(facts: JobFacts) -> bool:
    """Return whether an entry could be lost and never show it, as it has neither a live owner nor any time."""
    undated = [each for each in entries_in_processing(facts.evidence) if not (each.since or is_renewed(each))]
    if not undated:
        return False
    claims = Claims(facts.evidence, facts.history)
    return any(claims.is_local(each) and claims.liveness(each).liveness is Liveness.UNPROVEN for each in undated)
