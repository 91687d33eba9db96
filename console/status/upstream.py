"""The evidence of the jobs that a job is `after`, and the facts that the rules are given about them."""

from collections import defaultdict
from collections.abc import Callable, Mapping

from console.model.evidence import Evidence
from console.model.job import Job
from console.model.records import SUCCESSES, Outcome, Run
from console.rules.facts import JobFacts, OutputProbe, UpstreamJob, build_facts

UpstreamEvidence = Mapping[str, Evidence | None]  # by name, the earliest jobs first; None if it can't be judged


def oldest_time_of_interest(evidence: Evidence, window_start: float) -> float:
    """Return how far back a job may have trouble to explain: to its window's start, or else to its last success."""
    times = [window_start]
    for reading in evidence.readings:
        if reading.items:
            run = next((run for run in reversed(reading.items) if run.outcome in SUCCESSES), reading.items[0])
            times.append(run.slot or run.time)
    return min(times)


def build_upstream(
    job: Job, evidence_by_name: UpstreamEvidence, now: float, probe_for: Callable[[Evidence], OutputProbe]
) -> tuple[UpstreamJob, ...]:
    """Return the facts of each job that a job is after. Each has those of the jobs that it is after in turn."""
    built: dict[str, UpstreamJob] = {}

    def upstream_of(later: Job) -> tuple[UpstreamJob, ...]:
        return tuple(built.get(name) or UpstreamJob(name) for name in later.after)

    for name, evidence in evidence_by_name.items():
        if evidence is not None:
            built[name] = _indexed(build_facts(evidence, now, now, probe_for(evidence), upstream_of(evidence.job)))
    return upstream_of(job)


def _indexed(facts: JobFacts) -> UpstreamJob:
    """Return a job's facts with its runs indexed by slot, since a sequence may ask about thousands of slots."""
    runs_by_slot: dict[float | None, list[Run]] = defaultdict(list)
    for run in facts.history.runs:
        runs_by_slot[run.slot].append(run)
    return UpstreamJob(
        facts.job.name,
        facts,
        runs_by_slot=dict(runs_by_slot),
        folded=[run for run in facts.history.runs if run.last_slot],
        due_slots=frozenset(slot.scheduled for slot in facts.matched.slots if slot.outcome is Outcome.DUE),
    )
