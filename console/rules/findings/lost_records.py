"""Finding the failures and misses whose records have been emptied, trimmed or removed since an earlier look.

This is no `Rule`, since it goes by what the rules did not find. It runs after them.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from math import inf

from console.model.job import JobType
from console.model.memory import RememberedFinding
from console.model.records import FAILURES, SUCCESSES, Run
from console.model.states import State
from console.model.verdict import Finding
from console.rules.facts import JobFacts
from console.rules.history import SKEW, by_time, is_extra
from console.rules.liveness import SLACK
from console.rules.memory import ABOUT_A_RUN, FROM_PROBE, are_runs_readable
from console.rules.slots import kept_from
from console.text.words import dated_time, pluralize

RECORDS_GONE = "The records that showed this are no longer there."


def recall_lost_findings(facts: JobFacts, shown: Sequence[Finding]) -> list[Finding]:
    """Return a finding for each trouble that the records no longer show, and that no run has made good.

    `shown` are the findings that the rules gave.
    """
    present = _PresentRecords(facts, shown)
    lost = [remembered for remembered in facts.evidence.memory.findings if _is_lost(remembered, facts, present)]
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


def _is_lost(remembered: RememberedFinding, facts: JobFacts, present: "_PresentRecords") -> bool:
    """Return whether a remembered finding still stands, though the records no longer show it."""
    is_sequence = facts.job.type is JobType.SEQUENCE
    if remembered.origin == FROM_PROBE or remembered.until < (facts.job.since or 0):
        return False
    counts_from = remembered.at if is_sequence else remembered.until
    if counts_from > facts.now + SKEW:  # the clock has gone back
        return False
    if is_sequence and remembered.slots:
        return not present.account_for_slots(remembered)
    if remembered.kind == State.MISSED:
        return not present.account_for_miss(remembered)
    return not present.account_for_failure(remembered)


class _PresentRecords:
    """What the records show now, indexed on first use, since a crash may leave thousands of findings to look up."""

    def __init__(self, facts: JobFacts, shown: Sequence[Finding]) -> None:
        self._facts = facts
        self._shown = shown

    def account_for_slots(self, remembered: RememberedFinding) -> bool:
        """Return whether a sequence's slots are still within the records, have since succeeded, or are still shown."""
        first, last = remembered.slots[0], remembered.slots[-1]
        if self._is_hidden_by_its_own_run(remembered):
            return False
        if first >= self._records_start:
            return True
        done = self._done_slots[bisect_left(self._done_slots, first) : bisect_right(self._done_slots, last)]
        is_only_slot_done = first == last and bool(done)  # it may have failed more than once
        return is_only_slot_done or len(done) >= remembered.count or remembered.subject in self._shown_subjects

    def _is_hidden_by_its_own_run(self, failure: RememberedFinding) -> bool:
        """Return whether a failure's record is gone, and its slot looks done only because that very run exited 0."""
        if failure.kind not in (State.FAILED, State.CRASHED) or failure.subject in self._shown_subjects:
            return False
        slot = failure.slots[-1]
        if slot not in self._success_times or slot in self._facts.history.marks.by_slot:
            return False
        is_same_run = self._success_times[slot] <= failure.until
        return is_same_run and not self._has_record_of(failure)

    def account_for_miss(self, remembered: RememberedFinding) -> bool:
        """Return whether a miss is still shown, or the job has run since."""
        open_misses = (finding for finding in self._shown if finding.kind is State.MISSED and finding.open)
        if any((finding.until or 0) >= remembered.until for finding in open_misses):
            return True
        history = self._facts.history
        if any(slot >= remembered.at for slot in history.marks.by_slot):
            return True
        return any((run.slot or run.time) >= remembered.at and not is_extra(run) for run in history.runs)

    def account_for_failure(self, remembered: RememberedFinding) -> bool:
        """Return whether a later run has failed or succeeded, a mark has settled it, or its record is still there."""
        failed_at = remembered.until
        mark = self._facts.history.marks.settling_slot(remembered.slots[-1] if remembered.slots else failed_at)
        if mark and mark.at >= failed_at:
            return True
        if self._latest_open_failure >= failed_at - SLACK or self._has_later_success(remembered):
            return True
        return self._has_record_of(remembered)

    def _has_record_of(self, remembered: RememberedFinding) -> bool:
        """Return whether the source that showed a failure still has a record of that time."""
        failed_at = remembered.until
        times = self._record_times[remembered.origin]
        logged = self._facts.evidence.history
        if logged and remembered.origin == "scheduler" and remembered.kind == State.FAILED:
            # systemd logs a run that a signal ended as a success, and forgets the signal at the next boot.
            times = [run.time for run in logged.reading.items if run.outcome in FAILURES]
        return bisect_left(times, failed_at) < bisect_right(times, failed_at + SLACK)

    def _has_later_success(self, failure: RememberedFinding) -> bool:
        """Return whether a run succeeded after a failure, and was not the rerun of an older slot."""
        first_later = bisect_right(self._successes, failure.until, key=by_time)
        if first_later == len(self._successes):
            return False
        return not failure.slots or self._newest_slot_from[first_later] >= failure.slots[-1]

    @cached_property
    def _records_start(self) -> float:
        """The time from which the records would show every run."""
        facts = self._facts
        if not are_runs_readable(facts.evidence):
            return facts.now
        return max(facts.counts_from, kept_from(facts.evidence))

    @cached_property
    def _successes(self) -> list[Run]:
        runs = self._facts.history.runs
        return sorted((run for run in runs if run.outcome in SUCCESSES and not is_extra(run)), key=by_time)

    @cached_property
    def _newest_slot_from(self) -> list[float]:
        """For each success, the newest slot of it and all later ones. A run with no slot stands for any."""
        return list(accumulate((run.slot or inf for run in reversed(self._successes)), max))[::-1]

    @cached_property
    def _success_times(self) -> dict[float, float]:
        """When each slot that has succeeded last did so."""
        return {run.slot: run.time for run in self._successes if run.slot}

    @cached_property
    def _done_slots(self) -> list[float]:
        return sorted({*self._success_times, *self._facts.history.marks.by_slot})

    @cached_property
    def _shown_subjects(self) -> set[str]:
        # A slot that was late or skipped has the same subject as the misses that end with it, and says nothing of them.
        return {finding.subject for finding in self._shown if not finding.decision}

    @cached_property
    def _latest_open_failure(self) -> float:
        failures = (finding for finding in self._shown if finding.open and finding.kind in ABOUT_A_RUN)
        return max((finding.until or finding.at for finding in failures), default=-inf)

    @cached_property
    def _record_times(self) -> dict[str, list[float]]:
        """The sorted times of the records that are not our own, by their origin."""
        times: dict[str, list[float]] = defaultdict(list)
        records = (run for reading in self._facts.evidence.readings[1:] for run in reading.items)
        for run in sorted(records, key=by_time):
            times[run.origin].append(run.time)
        return times


def _unjudged_slots(facts: JobFacts) -> Iterator[RememberedFinding]:
    """Yield one unknown finding for a sequence's slots whose records were lost before they had been judged."""
    job, judged_until = facts.job, facts.evidence.memory.judged_until
    if judged_until is None or job.type is not JobType.SEQUENCE or not are_runs_readable(facts.evidence):
        return
    lost_until = min(kept_from(facts.evidence), facts.matched.latest_due or 0)
    if judged_until >= lost_until:
        return
    recorded = {run.slot for run in facts.history.runs} | facts.history.marks.by_slot.keys()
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
