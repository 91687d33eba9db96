"""Finding the runs that did not fail, but whose output is not there."""

from collections.abc import Iterator

from msgspec.structs import replace

from console.model.job import Job, JobType
from console.model.memory import RememberedFinding
from console.model.plan import ProbeResult
from console.model.records import SUCCESSES, Outcome, Run
from console.model.states import State
from console.model.verdict import Finding
from console.rules.facts import JobFacts
from console.rules.history import SKEW, run_stamp
from console.rules.memory import FROM_PROBE
from console.text.sanitizing import escape_surrogates, sanitize
from console.text.words import as_sentence, short_time


class MissingOutputRule:
    """Checks the output of the last run, of the newest slot, and of a sequence's slots that were seen without it."""

    needed_to_start = True

    def findings(self, facts: JobFacts) -> Iterator[Finding]:
        """Yield a mismatch for output that is not there, and an unknown finding for output that can't be checked."""
        checked_slots = set()
        for run in _runs_to_check(facts):
            result = facts.probe(run)
            if result:
                checked_slots.add(run.slot)
            if result and not result.done:
                yield _missing_output_finding(run, facts.job, result)
        for remembered in facts.evidence.memory.findings:
            if _is_still_owed(remembered, facts) and remembered.slots[0] not in checked_slots:
                yield from _check_again(remembered, facts)


def _runs_to_check(facts: JobFacts) -> list[Run]:
    """Return the runs whose output to probe: the last run and, if that was for an older slot, the newest slot's.

    A run that is not expected to have output is left out.
    """
    last = facts.last_run
    if last is None:
        return []
    filled = (slot.run for slot in reversed(facts.matched.slots) if slot.run and slot.outcome is not Outcome.SKIPPED)
    newest = next(filled, last)
    runs = [last]
    if (newest.slot or 0) > (last.slot or 0):
        attempts = (run for run in reversed(facts.history.runs) if run.slot == newest.slot and not run.skip)
        runs.insert(0, next(attempts, newest))
    return [run for run in runs if _should_have_output(run, facts)]


def _should_have_output(run: Run, facts: JobFacts) -> bool:
    """Return whether a run succeeded, or ran with no recorded result and has had time to write its output."""
    if run.outcome is Outcome.RAN:  # a start that the scheduler has only just logged may still be at work
        return run.origin != "scheduler" or facts.now - run.time > facts.job.allowance
    return run.outcome in SUCCESSES


def _is_still_owed(remembered: RememberedFinding, facts: JobFacts) -> bool:
    """Return whether a remembered finding is about output, and falls in the time for which the job is judged."""
    return remembered.origin == FROM_PROBE and (facts.job.since or 0) <= remembered.at <= facts.now + SKEW


def _missing_output_finding(run: Run, job: Job, result: ProbeResult) -> Finding:
    """Return a mismatch finding for a run whose output is missing, or an unknown one if the probe can't tell.

    For a sequence job the finding is marked to be remembered, as no later run makes up for it.
    """
    if result.done is None:
        kind, message = State.UNKNOWN, "can't check its output"
    elif run.outcome is Outcome.RAN:
        kind, message = State.MISMATCH, "ran, but its output is not there"
    else:
        kind, message = State.MISMATCH, "succeeded, but its output is not there"
    finding = Finding(kind, True, run.time, message, as_sentence(result.message), subject=run_stamp(run), run=run)
    if job.type is not JobType.SEQUENCE or run.slot is None:
        return finding
    remembered = RememberedFinding(
        kind=kind,
        at=run.time,
        until=run.time,
        count=1,
        subject=escape_surrogates(finding.subject),
        message=sanitize(message),
        slots=(run.slot,),
        origin=FROM_PROBE,
    )
    return replace(finding, remembered=remembered)


def _check_again(remembered: RememberedFinding, facts: JobFacts) -> Iterator[Finding]:
    """Probe a slot whose output was missing before, and yield the remembered finding again unless it is resolved.

    It is resolved if the probes all look at files and find the output, or if the slot has since succeeded again and no
    probe objects.
    """
    job, slot = facts.job, remembered.slots[0]
    runs = (run for run in reversed(facts.history.runs) if run.slot == slot and _should_have_output(run, facts))
    run = next(runs, None)
    result = facts.probe(run or Run(Outcome.OK, remembered.at, slot=slot))
    if result is None or result.done:
        was_rerun = run is not None and run.outcome in SUCCESSES and run.time > remembered.at
        has_all_answers = result is not None and all(probe.kind == "file" for probe in job.done_when)
        if was_rerun or has_all_answers:
            return
        result = ProbeResult(None, "nothing has shown since that it is there")
    yield Finding(
        kind=State(remembered.kind),
        open=True,
        at=remembered.at,
        message=f"slot {short_time(slot, job.timezone, facts.now)}: {remembered.message}",
        evidence=as_sentence(result.message),
        subject=remembered.subject,
        run=run,
        remembered=remembered,
    )
