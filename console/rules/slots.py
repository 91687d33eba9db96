"""Which slots count, and what became of each."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from math import inf

from msgspec import Struct
from msgspec.structs import replace

from console.model.evidence import Evidence
from console.model.job import Job, JobType
from console.model.records import FAILURES, SUCCESSES, Outcome, Run
from console.model.verdict import Slot
from console.rules.history import RunHistory, first_slot, is_extra, slot_by_date
from console.rules.liveness import SLACK
from console.rules.marks import describe_mark
from console.schedule.schedule import Schedule, SchedulePeriod, schedule_periods
from console.text.words import format_duration

Stretches = tuple[tuple[float, float], ...]  # the start and the end of each

INSTANT = 1e-3  # moves a bound just past a slot, to take it in or leave it out
ALWAYS = ((0.0, inf),)
ATTEMPT_RANK = 1  # that of any outcome which is not in OUTCOME_RANKS
OUTCOME_RANKS = {Outcome.OK: 3, Outcome.ALREADY_DONE: 2, Outcome.SKIPPED: 0}  # the highest decides its slot


class Gap(Struct, frozen=True):
    """Slots in a row that passed with no run."""

    first: float
    last: float
    slot_count: int
    followed: bool  # a later run happened
    still_owed: bool = False  # they are a sequence's, for which no later run makes up

    @property
    def is_open(self) -> bool:
        """Whether it still needs attention."""
        return self.still_owed or not self.followed


class MatchedSlots(Struct, frozen=True):
    """What became of a job's slots."""

    slots: list[Slot]  # oldest first: the window's, and always the latest that is due
    gaps: list[Gap]  # the window's, and those of any age that are open
    latest_due: float | None
    is_latest_unseen: bool  # the latest slot that is due falls where no record would show a run
    deadline: float | None  # when a slot that is now due would be missed


def counts_from(evidence: Evidence, schedule: Schedule, now: float) -> float:
    """Return the earliest time at which a slot of the present kind of schedule can count as missed."""
    start = history_start(evidence, schedule, now)
    if evidence.job.past_schedules:
        return max(start, schedule_periods(evidence.job)[-1].after)
    return start


def history_start(evidence: Evidence, schedule: Schedule, now: float, beat: float | None = None) -> float:
    """Return the time from which the job is judged: its `since`, else its first record, else when first seen.

    The time is never before runs that were pruned or overwritten. For judging a heartbeat, `beat` counts as a recorded
    run.
    """
    first = _first_recorded(evidence, schedule, now, beat)
    first_seen = evidence.schedules_seen[0].at if evidence.schedules_seen else now
    start = max(evidence.job.since or first or first_seen, evidence.stored.pruned_before)
    if first and _keeps_only_latest_run(evidence):  # whatever `since` says, nothing earlier can be known
        return max(start, first)
    return start


def _first_recorded(evidence: Evidence, schedule: Schedule, now: float, beat: float | None) -> float | None:
    """Return the slot of the job's first record, or None if it has no record. `beat` counts as a record.

    If the job was seen earlier than that with no record, return when it was first seen.
    """
    firsts = [first_slot(reading, schedule, evidence.job.timezone, now) for reading in evidence.readings]
    if beat:
        firsts.append(schedule.latest(beat + SLACK) or beat)
    first = _start_of_first_extra(evidence) or min(filter(None, firsts), default=None)
    if first and evidence.memory.awaited_since:  # a first run does not undo the misses before it
        return min(first, evidence.memory.awaited_since)
    return first


def _start_of_first_extra(evidence: Evidence) -> float | None:
    """Return the time of the job's first record if that is an extra run, which says nothing of the slot before it."""
    own = evidence.stored.reading
    if not (own.items and is_extra(own.items[0])):
        return None
    start = own.items[0].time
    return start if all((reading.first or start) > start - SLACK for reading in evidence.readings) else None


def _keeps_only_latest_run(evidence: Evidence) -> bool:
    """Return whether each run of the job overwrites the only record of the one before."""
    return bool(evidence.records) and all(each.latest_only for each in evidence.records) and not evidence.wrapped


def kept_from(evidence: Evidence) -> float:
    """Return the time before which the job's records have been rotated away, or 0."""
    rotated_until = max((reading.kept_from for reading in evidence.records), default=0)
    first_own = evidence.stored.reading.first
    if first_own and evidence.wrapped:  # the wrapper's own record of a run is not rotated
        return min(rotated_until, first_own)
    return rotated_until


def coverage(evidence: Evidence) -> Stretches | None:
    """Return the stretches in which the lack of a record means the lack of a run.

    The answer is None for a job that is judged by its heartbeats, and not by its runs.
    """
    if evidence.records or evidence.wrapped:
        return _coverage_of_records(evidence)
    if evidence.history and evidence.history.reading.report.readable:
        return evidence.history.covered
    if evidence.heartbeats or evidence.job.monitor_check:
        return None
    awaits_wrapper = evidence.job.runnable and not evidence.history and evidence.stored.reading.report.readable
    return ALWAYS if awaits_wrapper else ()


def _coverage_of_records(evidence: Evidence) -> Stretches:
    """Return all the time for which records are kept, unless one of the sources can't be read."""
    readings = list(evidence.records)
    if evidence.wrapped:
        readings.append(evidence.stored.reading)
    if all(reading.report.readable for reading in readings):
        return ((kept_from(evidence), inf),)
    return ()


def unknown_slots(runs: Sequence[Run]) -> list[Run]:
    """Return the last run of each slot that ended unknown, and that has not succeeded or failed since."""
    unknown: dict[float | None, Run] = {}
    for run in runs:
        if run.outcome is Outcome.UNKNOWN and run.slot is not None:
            unknown[run.slot] = run
        elif run.slot in unknown and (run.outcome in SUCCESSES or run.outcome in FAILURES):
            del unknown[run.slot]
    return list(unknown.values())


def next_due(history: RunHistory, schedule: Schedule, start: float, now: float) -> float | None:
    """Return the next slot or, for an interval, when the next run is or was due. None if no run is ever due.

    An interval is counted from the last run, or from `start` if that is later.
    """
    times: list[float | None] = [schedule.next(now)]
    if schedule.interval:
        if last := next((run for run in reversed(history.runs) if not is_extra(run)), None):
            start = max(start, _interval_start(last, schedule))
        overdue = _outside_for_interval(history.excused, start + schedule.interval, inf, schedule.interval)
        times.append(next((due for due, _ in overdue), None))
    return min(filter(None, times), default=None)


def _interval_start(run: Run, schedule: Schedule) -> float:
    """Return the time from which the interval after a run is counted."""
    if schedule.from_end and run.ended:
        return run.ended
    return run.time


def match_slots(
    evidence: Evidence,
    history: RunHistory,
    schedule: Schedule,
    *,
    start: float,
    since: float,
    now: float,
    busy_since: float | None,
) -> MatchedSlots:
    """Give each slot its run, and find the gaps in which there was none.

    No slot before `start` can be missed, and the window begins at `since`. If the job is running now, slots after
    `busy_since` are waiting, and not missed.
    """
    matcher = _SlotMatcher(evidence, history, schedule, start=start, since=since, now=now, busy_since=busy_since)
    if schedule.calendars:
        return matcher.for_calendar()
    return matcher.for_interval()


class _SlotMatcher:
    """The steps of `match_slots`, and the times that they share."""

    def __init__(
        self,
        evidence: Evidence,
        history: RunHistory,
        schedule: Schedule,
        *,
        start: float,
        since: float,
        now: float,
        busy_since: float | None,
    ) -> None:
        self.evidence = evidence
        self.job = evidence.job
        self.history = history
        self.schedule = schedule
        self.start = start
        self.now = now
        self.is_sequence = self.job.type is JobType.SEQUENCE
        self.covered = coverage(evidence)
        self.wait = _wait_for_record(self.job, history)
        self.overdue_until = min(now, busy_since or now) - self.wait - INSTANT  # a later slot may yet get its run
        self.latest_due = schedule.latest(now - self.wait - INSTANT)
        self.deciding = _deciding_runs(history.runs)
        self.marks = history.marks.by_slot if schedule.calendars else {}
        self.paused_skips = {run.slot: run for run in history.paused_skips}
        self.folded = [run for run in history.runs if run.last_slot]  # each of these stands for several slots
        self.shown_from = min(since, self.latest_due or max(self.deciding, default=since))
        self.expected: list[float] = []
        if self.covered is not None:
            self.expected += schedule.between(max(self.shown_from, start) - INSTANT, now)
        self._assign_folded_runs()

    def for_calendar(self) -> MatchedSlots:
        """Match a schedule that has fixed slots, and perhaps an interval as well."""
        slots = self._slots()
        filled = [(time, time) for time in {*self.deciding, *self.marks}]
        filled += [(run.slot or 0, run.last_slot or 0) for run in self.folded]
        gaps = self._calendar_gaps(self.schedule, sorted(filled), self._held_from(), self.overdue_until)
        if self.schedule.interval and all(gap.followed for gap in gaps):  # the interval too must be kept
            gaps += _not_followed(self._interval_gaps(self.schedule, self.start, self.overdue_until))
        if self.is_sequence:
            gaps = _as_owed(gaps)
        deadline = min((slot.scheduled + self.wait for slot in slots if slot.outcome is Outcome.DUE), default=None)
        return MatchedSlots(slots, self._gaps_to_show(gaps), self.latest_due, self._is_latest_unseen(slots), deadline)

    def for_interval(self) -> MatchedSlots:
        """Match a schedule that has only an interval between runs, or nothing at all."""
        gaps = self._interval_gaps(self.schedule, self.start, self.overdue_until)
        due = next_due(self.history, self.schedule, self.start, self.now)
        deadline = None
        if due:
            deadline = self.now + (due + self.wait - self.now) % (self.schedule.interval or inf)
        is_overdue = due is not None and due < self.overdue_until
        is_reported = bool(gaps) and not gaps[-1].followed
        is_unseen = is_overdue and self.covered is not None and not is_reported
        return MatchedSlots(self._slots(), self._gaps_to_show(gaps), self.latest_due, is_unseen, deadline)

    def _assign_folded_runs(self) -> None:
        """Let a run that stands for several slots decide each of them that has no run of its own."""
        for run in self.folded:
            first = bisect_left(self.expected, run.slot or 0)
            last = bisect_right(self.expected, run.last_slot or 0)
            for time in self.expected[first:last]:
                self.deciding.setdefault(time, run)

    def _slots(self) -> list[Slot]:
        """Return the slots to show: those that the schedule expects, and any other that has a run."""
        earliest = max(self.shown_from, self.job.since or 0)
        times = {*self.expected, *(time for time in (*self.deciding, *self.marks) if time >= earliest)}
        slots = []
        for time in sorted(times):
            if mark := self.marks.get(time):
                slots.append(Slot(time, Outcome.MARKED, reason=describe_mark(mark), mark=mark))
            elif time in self.deciding:
                slots.append(self._filled_slot(time, self.deciding[time]))
            else:
                slots.append(self._empty_slot(time))
        return slots

    def _filled_slot(self, time: float, run: Run) -> Slot:
        """Return the slot at `time` with the outcome of its run, marked late if the run started late."""
        # Before `start`, only the wrapper's own record says for sure which slot a run was for.
        can_be_late = time >= self.start or not self.schedule.calendars or run.trigger
        lateness = _lateness(run, self.job, self.history.limit) if can_be_late else 0
        if not lateness:
            return Slot(time, run.outcome, False, run.reason, run)
        reason = f"started {format_duration(lateness)} late"
        if run.trigger and run.trigger != "schedule":
            reason += f" ({run.trigger.replace('_', '-')})"
        if run.reason:
            reason += f"; {run.reason}"
        return Slot(time, run.outcome, True, reason, run)

    def _empty_slot(self, time: float) -> Slot:
        """Return a slot that has no run: due if a run may yet come, missed if records would show one, else unknown.

        One that a pause excuses is skipped, whether or not a start was there to be turned away.
        """
        skip = self.paused_skips.get(time)
        if self.history.excused and is_within(self.history.excused, time):
            return Slot(time, Outcome.SKIPPED, reason=skip.reason if skip else "the job was paused", run=skip)
        if time > self.overdue_until:
            is_held_up = time < self.now - self.wait
            return Slot(time, Outcome.DUE, reason="an earlier run is still going" if is_held_up else "")
        if any(begin <= time and time + self.wait <= end for begin, end in self.covered or ()):
            return Slot(time, Outcome.MISSED, reason="never started; the job was paused" if skip else "never started")
        return Slot(time, Outcome.UNKNOWN, reason="no record that can be read covers it")

    def _is_latest_unseen(self, slots: list[Slot]) -> bool:
        """Return whether the latest slot that is due has no run, and no record that would have shown one."""
        if not self.is_sequence and slots and (slots[-1].run or slots[-1].mark):  # a later slot is what counts
            return False
        latest = next((slot for slot in reversed(slots) if slot.scheduled == self.latest_due), None)
        return latest is not None and latest.run is None and latest.outcome is Outcome.UNKNOWN

    def _held_from(self) -> float:
        """Return the time from which the history that was read has every run.

        Before the window only each source's last few runs are read, so what looks like a gap there may not be one.
        """
        if self.is_sequence:  # its whole history is read
            return self.start
        cut_at = [
            reading.items[0].time
            for reading in self.evidence.readings
            if reading.items and reading.first and reading.first < reading.items[0].time
        ]
        return max(self.start, min(self.shown_from, max(cut_at, default=self.start)))

    def _gaps_to_show(self, gaps: list[Gap]) -> list[Gap]:
        """Leave out the closed gaps from before the window, and add the open ones of earlier schedules."""
        shown = [gap for gap in gaps if gap.is_open or gap.last >= self.shown_from]
        if self.job.past_schedules:
            for period in schedule_periods(self.job)[:-1]:
                shown += self._open_gaps_of(period)
        return shown

    def _open_gaps_of(self, period: SchedulePeriod) -> list[Gap]:
        """Return the gaps that are still open from a time when the job had another kind of schedule."""
        schedule, runs = period.schedule, self.history.runs
        owes_every_slot = self.is_sequence and bool(schedule.calendars)
        has_run_since = any(run.time > period.until and not is_extra(run) for run in reversed(runs))
        has_run_since |= any(slot > period.until for slot in self.history.marks.by_slot)
        if has_run_since and not owes_every_slot:
            return []
        start = max(history_start(self.evidence, schedule, self.now), period.after)
        until = min(self.overdue_until, period.until)
        if not schedule.calendars:
            return _not_followed(self._interval_gaps(schedule, start, until))
        gaps = self._calendar_gaps(schedule, sorted(self._filled_under(schedule)), start, until)
        if owes_every_slot:
            return _as_owed(gaps)
        return _not_followed(gaps)

    def _filled_under(self, schedule: Schedule) -> Iterator[tuple[float, float]]:
        """Yield the first and last slot that each run or mark stands for under an earlier schedule."""
        yield from ((slot, slot) for slot in self.history.marks.by_slot)
        for run in self.history.runs:
            slot = run.slot if run.origin == "own" else schedule.latest(run.time + SLACK)
            if run.origin in self.history.dates_only:
                slot = slot_by_date(run, schedule, self.job.timezone) or slot
            if slot is not None:
                yield slot, run.last_slot or slot

    def _calendar_gaps(
        self, schedule: Schedule, filled: Sequence[tuple[float, float]], start: float, until: float
    ) -> list[Gap]:
        """Return the gaps from `start` to `until`. `filled` has the first and last slot of each run, in order."""
        gaps: list[Gap] = []
        after = start - INSTANT
        upcoming = schedule.forward(after)
        expected = next(upcoming, None)
        for first, last in [*filled, (inf, inf)]:
            if expected is None or expected > until:
                break
            if first == last == expected:  # the usual case, which needs no search of the calendar
                after, expected = last, next(upcoming, None)
            elif last > after:
                if expected < first:
                    gaps += self._covered_gaps(schedule, after, min(first - INSTANT, until), followed=first < inf)
                after, upcoming = last, schedule.forward(min(last, until))
                expected = next(upcoming, None)
        return gaps

    def _covered_gaps(self, schedule: Schedule, after: float, until: float, *, followed: bool) -> Iterator[Gap]:
        """Yield the gaps between `after` and `until`, a time with no runs, but only where records would show a run.

        `followed` says that the job ran later.
        """
        for begin, end in self.covered or ():
            for low, high in _outside(self.history.excused, max(after, begin - INSTANT), min(until, end - self.wait)):
                if count := schedule.count(low, high):
                    yield Gap(schedule.next(low) or 0, schedule.latest(high) or 0, count, followed)

    def _interval_gaps(self, schedule: Schedule, start: float, until: float) -> list[Gap]:
        """Return the gaps from `start` to `until` in which more than the interval passed with no run."""
        interval = schedule.interval
        if not interval:
            return []
        runs = [run for run in self.history.runs if not is_extra(run)]
        gaps = []
        interval_starts = [_interval_start(run, schedule) for run in runs] or [start]
        for next_index, counted_from in enumerate(interval_starts, start=1):
            followed = next_index < len(runs)
            due = max(counted_from, start) + interval
            missed_until = runs[next_index].time - self.wait if followed else until
            if due >= missed_until:
                continue
            for begin, end in self.covered or ():
                overdue = max(due, begin + interval), min(missed_until, end)
                for low, high in _outside_for_interval(self.history.excused, *overdue, interval):
                    count = int((high - low) // interval) + 1
                    gaps.append(Gap(low, low + (count - 1) * interval, count, followed))
        return gaps


def _not_followed(gaps: list[Gap]) -> list[Gap]:
    """Return the gaps after which the job has not run."""
    return [gap for gap in gaps if not gap.followed]


def _as_owed(gaps: list[Gap]) -> list[Gap]:
    """Return the gaps marked as still owed, so that a later run does not close them."""
    return [replace(gap, still_owed=True) for gap in gaps]


def _deciding_runs(runs: list[Run]) -> dict[float, Run]:
    """Return the run that decides each slot: its first success, else its latest real attempt, else its skip."""
    deciding: dict[float, Run] = {}
    for run in runs:
        if run.slot is None or run.skip == "unsafe":  # a start that was held back settles nothing
            continue
        earlier = deciding.setdefault(run.slot, run)
        if earlier is not run and _outranks(run, earlier):
            deciding[run.slot] = run
    return deciding


def _outranks(run: Run, earlier: Run) -> bool:
    """Return whether a run decides its slot in place of an earlier one."""
    rank = OUTCOME_RANKS.get(run.outcome, ATTEMPT_RANK)
    earlier_rank = OUTCOME_RANKS.get(earlier.outcome, ATTEMPT_RANK)
    if rank != earlier_rank:
        return rank > earlier_rank
    if run.outcome in SUCCESSES:
        return False
    is_bare_start = run.outcome is Outcome.RAN and run.origin == "scheduler"
    return not is_bare_start or earlier.outcome is Outcome.RAN  # a bare start does not replace a stated result


def _may_be_dated_by_its_end(run: Run) -> bool:
    """Return whether a run's record has only one time, which jobs often write as they end."""
    return run.has_one_time and run.origin != "scheduler"


def _wait_for_record(job: Job, history: RunHistory) -> float:
    """Return how many seconds after a slot its run's record may appear, before the slot counts as missed."""
    last = next((run for run in reversed(history.runs) if run.started), None)
    if last and _may_be_dated_by_its_end(last):
        return job.allowance + history.limit
    return job.allowance


def _lateness(run: Run, job: Job, limit: float) -> float:
    """Return how long after its slot a run started, or 0 if it was on time."""
    if run.slot is None or run.started is None:
        return 0
    delay = run.started - run.slot
    if delay <= job.grace or run.outcome is Outcome.SKIPPED:
        return 0
    allowed = job.allowance
    if _may_be_dated_by_its_end(run):
        allowed += limit
    return delay if delay > allowed else 0


def is_within(times: Sequence[tuple[float, float]], slot: float) -> bool:
    """Return whether a slot is in any of these times, each of which includes its start and not its end."""
    return any(start <= slot < end for start, end in times)


def _outside(times: Sequence[tuple[float, float]], after: float, until: float) -> Iterator[tuple[float, float]]:
    """Yield the parts, from just after `after` up to `until`, that are in none of these times, which are in order."""
    for start, end in times:
        if after < min(start - INSTANT, until):
            yield after, min(start - INSTANT, until)
        after = max(after, end - INSTANT / 2)
    if after < until:
        yield after, until


def _outside_for_interval(
    times: Sequence[tuple[float, float]], due: float, until: float, interval: float
) -> Iterator[tuple[float, float]]:
    """Yield the parts of the time from `due` to `until` in which a run was overdue, given the times that are excused.

    If a run fell due in one of those, the next is due an interval after its end.
    """
    for start, end in times:
        if due < min(start, until):
            yield due, min(start, until)
        if due < end:
            due = end + interval
    if due < until:
        yield due, until
