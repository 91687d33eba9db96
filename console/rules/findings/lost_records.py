"""Finding the failures and misses whose records have been emptied, trimmed or removed since an earlier look.

This is no `Rule`, since it goes by what the rules did not find. It runs after them.
"""

from collections.abc import Iterator, Sequence

from console.model.job import JobType
from console.model.memory import RememberedFinding
from console.model.records import SUCCESSES, Run
from console.model.states import State
from console.model.verdict import Finding
from console.rules.facts import JobFacts
from console.rules.history import SKEW
from console.rules.liveness import SLACK
from console.rules.memory import ABOUT_A_RUN, FROM_PROBE, are_runs_readable
from console.rules.slots import kept_from
from console.text.words import dated_time, pluralize

RECORDS_GONE = "The records that showed this are no longer there."


def recall_lost_findings(facts: JobFacts, shown: Sequence[Finding]) -> list[Finding]:
    """Return a finding for each trouble that the records no longer show, and that no run has made good.

    `shown` are the findings that the rules gave.
    """
    lost = [remembered for remembered in facts.evidence.memory.findings if _is_lost(remembered, facts, shown)]
    lost += _unjudged_slots(facts)
    return [
        Finding(
            kind=State(remembered.kind),
            open=True,
            at=remembered.at,
            message=remembered.message,
            evidence=RECORDS_GONE,
            count=remembered.count,
            until=remembered.until,
            subject=remembered.subject,
            remembered=remembered,
        )
        for remembered in lost
    ]


def _is_lost(remembered: RememberedFinding, facts: JobFacts, shown: Sequence[Finding]) -> bool:
    """Return whether a remembered finding still stands, though the records no longer show it."""
    is_sequence = facts.job.type is JobType.SEQUENCE
    if remembered.origin == FROM_PROBE or remembered.until < (facts.job.since or 0):
        return False
    counts_from = remembered.at if is_sequence else remembered.until
    if counts_from > facts.now + SKEW:  # the clock has gone back
        return False
    if is_sequence and remembered.slots:
        return not _are_slots_accounted_for(remembered, facts, shown)
    if remembered.kind == State.MISSED:
        return not _is_miss_accounted_for(remembered, facts.history.runs, shown)
    return not _is_failure_accounted_for(remembered, facts, shown)


def _are_slots_accounted_for(remembered: RememberedFinding, facts: JobFacts, shown: Sequence[Finding]) -> bool:
    """Return whether the records still reach back to a sequence's slots, or those slots have since succeeded."""
    first, last = remembered.slots[0], remembered.slots[-1]
    records_start = facts.now
    if are_runs_readable(facts.evidence):
        records_start = max(facts.counts_from, kept_from(facts.evidence))
    if first >= records_start:
        return True
    done = {run.slot for run in facts.history.runs if run.outcome in SUCCESSES and first <= (run.slot or 0) <= last}
    is_only_slot_done = first == last and done == {first}  # it may have failed more than once
    if is_only_slot_done or len(done) >= remembered.count:
        return True
    # A slot that was late or skipped has the same subject as the misses that end with it, and says nothing of them.
    return any(finding.subject == remembered.subject and not finding.decision for finding in shown)


def _is_miss_accounted_for(remembered: RememberedFinding, runs: list[Run], shown: Sequence[Finding]) -> bool:
    """Return whether the miss is still shown, or the job has run since."""
    open_misses = (finding for finding in shown if finding.kind is State.MISSED and finding.open)
    if any((finding.until or 0) >= remembered.until for finding in open_misses):
        return True
    return any((run.slot or run.time) >= remembered.at for run in runs)


def _is_failure_accounted_for(remembered: RememberedFinding, facts: JobFacts, shown: Sequence[Finding]) -> bool:
    """Return whether a later run has failed or succeeded, or the failed run's record is still there."""
    failed_at = remembered.until
    open_failures = (finding for finding in shown if finding.open and finding.kind in ABOUT_A_RUN)
    if any((finding.until or finding.at) >= failed_at - SLACK for finding in open_failures):
        return True
    if any(_makes_up_for(run, remembered) for run in facts.history.runs):
        return True
    records = (run for reading in facts.evidence.readings[1:] for run in reading.items)
    return any(failed_at <= run.time <= failed_at + SLACK for run in records if run.origin == remembered.origin)


def _makes_up_for(run: Run, failure: RememberedFinding) -> bool:
    """Return whether a run is a later success, and not the rerun of an older slot."""
    if run.outcome not in SUCCESSES or run.time <= failure.until:
        return False
    return not (run.slot and failure.slots) or run.slot >= failure.slots[-1]


def _unjudged_slots(facts: JobFacts) -> Iterator[RememberedFinding]:
    """Yield one unknown finding for a sequence's slots whose records were lost before they had been judged."""
    job, judged_until = facts.job, facts.evidence.memory.judged_until
    if judged_until is None or job.type is not JobType.SEQUENCE or not are_runs_readable(facts.evidence):
        return
    lost_until = min(kept_from(facts.evidence), facts.matched.latest_due or 0)
    if judged_until >= lost_until:
        return
    recorded = {run.slot for run in facts.history.runs}
    after = max(judged_until, (job.since or 0) - 1)
    slots = [slot for slot in facts.schedule.between(after, lost_until) if slot not in recorded]
    if not slots:
        return
    first, last = slots[0], slots[-1]
    yield RememberedFinding(
        kind=State.UNKNOWN,
        at=first,
        until=last,
        count=len(slots),
        subject=f"@{last}",
        message=f"the records of {pluralize(len(slots), 'slot')} from {dated_time(first, job.timezone)} are lost",
        slots=(first, last),
        origin="ledger",
    )
