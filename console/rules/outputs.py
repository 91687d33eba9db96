"""Findings about runs that did not fail, but whose output is not there."""

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from console.model.evidence import Evidence
from console.model.job import Job, JobType
from console.model.memory import RememberedFinding
from console.model.plan import ProbeResult
from console.model.records import SUCCESSES, Outcome, Run
from console.model.states import State
from console.model.verdict import Finding
from console.rules.history import SKEW, RunHistory
from console.rules.memory import FROM_PROBE
from console.rules.run_findings import run_stamp
from console.text.sanitizing import escape_surrogates, sanitize
from console.text.words import as_sentence, short_time

Probe = Callable[[Run], ProbeResult | None]


def output_findings(
    evidence: Evidence, past: RunHistory, last: Run | None, probe: Probe, now: float
) -> Iterator[Finding]:
    """Check the output of the last run, and of each slot of a sequence that an earlier look found without it."""
    job = evidence.job
    finds = probe(last) if last and _should_have_output(last, job, now) else None
    if last and finds and not finds.done:
        yield _without_output(last, job, finds)
    checked = last.slot if last and finds else None
    for old in evidence.memory.findings:
        is_owed = old.origin == FROM_PROBE and (job.since or 0) <= old.at <= now + SKEW
        if is_owed and old.slots[0] != checked and (finding := _checked_again(old, job, past, probe, now)):
            yield finding


def _should_have_output(run: Run, job: Job, now: float) -> bool:
    if run.outcome is Outcome.RAN:
        return run.origin != "scheduler" or now - run.time > job.allowance
    return run.outcome in SUCCESSES


def _without_output(run: Run, job: Job, finds: ProbeResult) -> Finding:
    kind, message = State.UNKNOWN, "can't check its output"
    if finds.done is False:
        verb = "ran" if run.outcome is Outcome.RAN else "succeeded"
        kind, message = State.MISMATCH, f"{verb}, but its output is not there"
    finding = Finding(kind, True, run.time, message, as_sentence(finds.message), subject=run_stamp(run), run=run)
    if job.type is not JobType.SEQUENCE or run.slot is None:
        return finding
    subject, slots = escape_surrogates(finding.subject), (run.slot,)
    kept = RememberedFinding(kind, run.time, run.time, 1, subject, sanitize(message), slots, FROM_PROBE)
    return replace(finding, remembered=kept)


def _checked_again(old: RememberedFinding, job: Job, past: RunHistory, probe: Probe, now: float) -> Finding | None:
    """Return the finding, unless the slot's output is there now or, where a look can't tell, it has been run again."""
    slot = old.slots[0]
    run = next((run for run in reversed(past.runs) if run.slot == slot and _should_have_output(run, job, now)), None)
    finds = probe(run or Run(Outcome.OK, old.at, slot=slot))
    if finds is None or finds.done:
        was_rerun = run is not None and run.outcome in SUCCESSES and run.time > old.at
        has_all_answers = finds is not None and all(each.kind == "file" for each in job.done_when)
        if was_rerun or has_all_answers:
            return None
        finds = ProbeResult(None, "nothing has shown since that it is there")
    message = f"slot {short_time(slot, job.timezone, now)}: {old.message}"
    proof = as_sentence(finds.message)
    return Finding(State(old.kind), True, old.at, message, proof, subject=old.subject, run=run, remembered=old)
