"""Which slots count, and what became of each."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import NamedTuple

from console.model.evidence import Evidence
from console.model.job import Job, JobType
from console.model.records import FAILURES, SUCCESSES, Outcome, Run
from console.model.verdict import Slot
from console.rules.history import RunHistory, first_slot, slot_by_date
from console.rules.liveness import SLACK
from console.schedule.schedule import Schedule, SchedulePeriod, schedule_periods
from console.text.words import format_duration

Stretches = tuple[tuple[float, float], ...]

ALWAYS = ((0.0, float("inf")),)
PREFERENCE = {Outcome.OK: 3, Outcome.ALREADY_DONE: 2, Outcome.SKIPPED: 0}  # any other attempt: 1


class Gap(NamedTuple):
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


class MatchedSlots(NamedTuple):
    slots: list[Slot]
    gaps: list[Gap]
    latest_due: float | None
    is_latest_unseen: bool  # the latest slot that is due falls where nothing can be seen
    deadline: float | None  # when a slot that is now due would be missed


def counts_from(evidence: Evidence, schedule: Schedule, now: float) -> float:
    """Return the earliest time at which a slot of the present kind of schedule can count as missed."""
    job = evidence.job
    changed = schedule_periods(job)[-1].after if job.past_schedules else 0
    return max(history_start(evidence, schedule, now), changed)


def history_start(evidence: Evidence, schedule: Schedule, now: float, beat: float | None = None) -> float:
    """Return the time from which the job is judged. For judging a heartbeat, `beat` counts as a recorded run."""
    firsts = [first_slot(each, schedule, evidence.job.timezone, now) for each in evidence.readings]
    firsts += [schedule.latest(beat + SLACK) or beat] if beat else []
    first = min(filter(None, firsts), default=None)
    seen, awaited = evidence.sightings, evidence.memory.awaited_since
    if first and awaited:  # a first run does not undo the misses before it
        first = min(first, awaited)
    start = evidence.job.since or first or (seen[0].at if seen else now)
    pruned = [evidence.own.pruned_before]
    if first and evidence.records and all(each.latest_only for each in evidence.records) and not evidence.wrapped:
        pruned.append(first)
    return max((start, *pruned))


def kept_from(evidence: Evidence) -> float:
    """What came before this has been rotated away. The wrapper's own record of a run is not."""
    rotated = max((reading.kept_from for reading in evidence.records), default=0)
    return min(rotated, evidence.own.reading.first or rotated) if evidence.wrapped else rotated


def coverage(evidence: Evidence) -> Stretches | None:
    """Where the lack of a record means the lack of a run. None if runs are not what this job is judged by."""
    readings = [evidence.own.reading, *evidence.records] if evidence.wrapped else evidence.records
    if evidence.records or evidence.wrapped:
        return ((kept_from(evidence), float("inf")),) if all(each.report.readable for each in readings) else ()
    if evidence.history and evidence.history.reading.report.readable:
        return evidence.history.covered
    if evidence.heartbeats or evidence.job.monitor_check:
        return None
    awaits_wrapper = evidence.job.runnable and not evidence.history and evidence.own.reading.report.readable
    return ALWAYS if awaits_wrapper else ()


def patience(job: Job, past: RunHistory) -> float:
    """How long a slot may go without a record. A lone time is often written as the run ends."""
    last = next((run for run in reversed(past.runs) if run.started), None)
    return job.allowance + (past.limit if last and last.lone and last.origin != "scheduler" else 0)


def deciding_runs(runs: list[Run]) -> dict[float, Run]:
    """For each slot: its first success, else its latest real attempt, else its skip."""
    deciding: dict[float, Run] = {}
    for run in runs:
        if run.slot is None or run.skip == "unsafe":  # a start that was held back settles nothing
            continue
        other = deciding.setdefault(run.slot, run)
        if other is not run:
            rank, held = PREFERENCE.get(run.outcome, 1), PREFERENCE.get(other.outcome, 1)
            unstated = run.outcome is Outcome.RAN and other.outcome is not Outcome.RAN and run.origin == "scheduler"
            if rank > held or (rank == held < 2 and not unstated):
                deciding[run.slot] = run
    return deciding


def unknown_slots(runs: Sequence[Run]) -> list[Run]:
    """Return the last run of each slot that ended unknown, and that has not succeeded or failed since."""
    unknown: dict[float | None, Run] = {}
    for run in runs:
        if run.outcome is Outcome.UNKNOWN and run.slot is not None:
            unknown[run.slot] = run
        elif run.slot in unknown and (run.outcome in SUCCESSES or run.outcome in FAILURES):
            del unknown[run.slot]
    return list(unknown.values())


def lateness(run: Run, job: Job, limit: float) -> float:
    """How late it started, or 0 if it was on time."""
    if run.slot is None or run.started is None or run.outcome is Outcome.SKIPPED:
        return 0
    allowed = job.allowance + (limit if run.lone and run.origin != "scheduler" else 0)
    return run.started - run.slot if run.started - run.slot > allowed else 0


def _filled(time: float, run: Run, job: Job, limit: float, judged: bool) -> Slot:
    late = lateness(run, job, limit) if judged else 0
    if not late:
        return Slot(time, run.outcome, False, run.reason, run)
    how = f" ({run.trigger.replace('_', '-')})" if run.trigger not in (None, "schedule") and run.trigger else ""
    return Slot(
        time,
        run.outcome,
        True,
        "; ".join(filter(None, (f"started {format_duration(late)} late{how}", run.reason))),
        run,
    )


def match_slots(
    evidence: Evidence, past: RunHistory, schedule: Schedule, start: float, since: float, now: float, busy: float | None
) -> MatchedSlots:
    """`busy` is when the job began running, if it is running now: slots since then are waiting, not missed."""
    job, covered = evidence.job, coverage(evidence)
    wait = patience(job, past)
    overdue = min(now - wait, busy - wait if busy else now) - 1e-3
    deciding = deciding_runs(past.runs)
    latest_due = schedule.latest(now - wait - 1e-3)
    shown_from = min(since, latest_due or max(deciding, default=since))
    times: list[float] = [] if covered is None else [*schedule.between(max(shown_from, start) - 1e-3, now)]
    folded = [run for run in past.runs if run.last_slot]
    for run in folded:
        for time in times[bisect_left(times, run.slot or 0) : bisect_right(times, run.last_slot or 0)]:
            deciding.setdefault(time, run)

    slots = []
    for time in sorted({*times, *(time for time in deciding if time >= max(shown_from, job.since or 0))}):
        if time in deciding:
            run = deciding[time]
            slots.append(
                _filled(time, run, job, past.limit, time >= start or not schedule.calendars or bool(run.trigger))
            )
        elif time > overdue:
            slots.append(Slot(time, Outcome.DUE, reason="an earlier run is still going" if time < now - wait else ""))
        elif any(begin <= time and time + wait <= end for begin, end in covered or ()):
            slots.append(Slot(time, Outcome.MISSED, reason="never started"))
        else:
            slots.append(Slot(time, Outcome.UNKNOWN, reason="no record that can be read covers it"))
    blind = any(
        slot.scheduled == latest_due and slot.run is None and slot.outcome is Outcome.UNKNOWN for slot in slots[::-1]
    )
    if job.type is not JobType.SEQUENCE and slots and slots[-1].run:  # a later slot has run, and that is what counts
        blind = False
    deadline = min((slot.scheduled + wait for slot in slots if slot.outcome is Outcome.DUE), default=None)

    if schedule.calendars:
        filled = sorted([(time, time) for time in deciding] + [(run.slot or 0, run.last_slot or 0) for run in folded])
        gaps = _gaps(filled, schedule, _known_from(evidence, start, shown_from), overdue, covered or (), wait)
        if schedule.interval and all(gap.followed for gap in gaps):  # the interval too must be kept
            lapses = _interval_gaps(past, schedule, start, overdue, covered or (), wait)
            gaps += [gap for gap in lapses if not gap.followed]
    else:
        gaps = _interval_gaps(past, schedule, start, overdue, covered or (), wait)
        due = next_due(past, schedule, start, now)
        deadline = due and now + (due + wait - now) % (schedule.interval or float("inf"))
        blind = covered is not None and bool(due and due < overdue) and not (gaps and not gaps[-1].followed)
    keep_all = job.type is JobType.SEQUENCE and bool(schedule.calendars)
    gaps = [gap._replace(still_owed=keep_all) for gap in gaps]
    if job.past_schedules:
        gaps += [
            gap for era in schedule_periods(job)[:-1] for gap in _gaps_of_era(evidence, past, era, overdue, wait, now)
        ]
    shown = [gap for gap in gaps if gap.still_owed or not gap.followed or gap.last >= shown_from]
    return MatchedSlots(slots, shown, latest_due, blind, deadline)


def _gaps_of_era(
    evidence: Evidence, past: RunHistory, era: SchedulePeriod, overdue: float, wait: float, now: float
) -> list[Gap]:
    """Return the gaps that are still open from a time when the job had another kind of schedule."""
    schedule, covered = era.schedule, coverage(evidence) or ()
    start = max(history_start(evidence, schedule, now), era.after)
    overdue = min(overdue, era.until)
    is_sequence = evidence.job.type is JobType.SEQUENCE and bool(schedule.calendars)
    if not is_sequence and any(run.time > era.until for run in past.runs[-1:]):
        return []
    if not schedule.calendars:
        return [gap for gap in _interval_gaps(past, schedule, start, overdue, covered, wait) if not gap.followed]
    filled = []
    for run in past.runs:
        slot = run.slot if run.origin == "own" else schedule.latest(run.time + SLACK)
        if run.origin in past.dates_only:
            slot = slot_by_date(run, schedule, evidence.job.timezone) or slot
        if slot is not None:
            filled.append((slot, run.last_slot or slot))
    gaps = _gaps(sorted(filled), schedule, start, overdue, covered, wait)
    return [gap._replace(still_owed=is_sequence) for gap in gaps if is_sequence or not gap.followed]


def _known_from(evidence: Evidence, start: float, shown_from: float) -> float:
    """Before the window we hold only each source's last few runs, so a gap there may be only in what we hold."""
    if evidence.job.type is JobType.SEQUENCE:
        return start
    cut = [
        each.items[0].time
        for each in evidence.readings
        if each.items and each.first and each.first < each.items[0].time
    ]
    return max(start, min(shown_from, max(cut, default=start)))


def _gaps(
    filled: list[tuple[float, float]],
    schedule: Schedule,
    start: float,
    overdue: float,
    covered: Stretches,
    wait: float,
) -> list[Gap]:
    gaps = []
    after = start - 1e-3
    upcoming = schedule.forward(after)
    expected = next(upcoming, None)
    for first, last in [*filled, (float("inf"), float("inf"))]:
        if expected is None or expected > overdue:
            break
        if first == last == expected:
            after, expected = last, next(upcoming, None)
        elif last > after:
            for begin, end in covered if expected < first else ():
                low, high = max(after, begin - 1e-3), min(first - 1e-3, overdue, end - wait)
                if count := schedule.count(low, high) if low < high else 0:
                    gaps.append(Gap(schedule.next(low) or 0, schedule.latest(high) or 0, count, first < float("inf")))
            after, upcoming = last, schedule.forward(min(last, overdue))
            expected = next(upcoming, None)
    return gaps


def _counted_from(run: Run, schedule: Schedule) -> float:
    return (run.ended or run.time) if schedule.from_end else run.time


def next_due(past: RunHistory, schedule: Schedule, start: float, now: float) -> float | None:
    """The next slot or, for an interval, when the next run is or was due."""
    times: list[float | None] = [schedule.next(now)]
    if schedule.interval:
        times.append(max(start, _counted_from(past.runs[-1], schedule) if past.runs else 0) + schedule.interval)
    return min(filter(None, times), default=None)


def _interval_gaps(
    past: RunHistory, schedule: Schedule, start: float, overdue: float, covered: Stretches, wait: float
) -> list[Gap]:
    every = schedule.interval
    if not every:
        return []
    gaps = []
    runs = past.runs
    froms = [_counted_from(run, schedule) for run in runs] or [start]
    for index, last in enumerate(froms):
        followed = index + 1 < len(runs)
        first = max(last, start) + every
        until = runs[index + 1].time - wait if followed else overdue
        for begin, end in covered if first < until else ():
            low, high = max(first, begin + every), min(until, end)
            if low < high:
                count = int((high - low) // every) + 1
                gaps.append(Gap(low, low + (count - 1) * every, count, followed))
    return gaps
