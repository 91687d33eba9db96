"""One history from several sources: open records judged, records of the same run joined, each given its slot."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import accumulate
from operator import attrgetter
from typing import NamedTuple
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from console.model.evidence import Evidence
from console.model.job import Job
from console.model.notes import VoidRecord
from console.model.records import Liveness, Outcome, Reading, Run
from console.rules.liveness import SLACK, LifeProof, run_life
from console.schedule.schedule import Schedule
from console.text.words import dated_time, local_datetime

SKEW = 60  # a record this far ahead was written during the refresh, or by a clock that is a little fast
WORST_FIRST = (
    *(Outcome.CRASHED, Outcome.TIMED_OUT, Outcome.FAILED, Outcome.STALE, Outcome.UNKNOWN, Outcome.RUNNING),
    *(Outcome.SKIPPED, Outcome.ALREADY_DONE, Outcome.OK, Outcome.RAN),
)
DETAILS = ("ended", "slot", "id", "key", "duration", "exit_code", "items", "stage", "entry", "log", "pid", "host")
RUNS_TO_GO_BY = 5
SHORTEST_STALE = 600
NO_WORK = (Outcome.SKIPPED, Outcome.ALREADY_DONE)
DATE_IN_KEY = re.compile(r"(?<![0-9A-Za-z])20\d\d-?\d\d-?\d\d(?:T\d\d:\d\d:\d\d(?:Z|[+-]\d\d:\d\d))?(?![0-9a-f])")
by_time = attrgetter("time")


class RunHistory(NamedTuple):
    runs: list[Run]  # oldest first, each with the slot that it belongs to
    unclosed: list[Run]  # every open record as its own source has it, judged
    named: list[Run]  # successes that themselves name a key or a slot
    future: list[Run]
    usual: float | None
    limit: float
    stale_after: float  # how long a run may stay open with no proof of life
    dates_only: frozenset[str]  # the kinds of source whose records give a date and no time


def usual_duration(runs: Sequence[Run]) -> float | None:
    """The median of the latest successes."""
    good = sorted([run.duration for run in runs if run.duration is not None and run.outcome is Outcome.OK][-20:])
    return good[len(good) // 2] if good else None


def time_limit(job: Job, usual: float | None) -> float:
    return job.timeout or max(3600, 3 * (usual or 0))


def _stale_after(sources: list[list[Run]], limit: float) -> float:
    for runs in sources:
        timed = [run for run in runs[-100:] if run.duration is not None and run.outcome is Outcome.OK]
        if len(timed) >= RUNS_TO_GO_BY:
            return min(limit, max(SHORTEST_STALE, 3 * (usual_duration(timed) or 0)))
    return limit


def was_written_before(one: Run, other: Run) -> bool:
    """Return whether the wrapper recorded one run before the other, whatever the clock said of each."""
    return bool(one.wrapper and other.wrapper and one.serial and other.serial and one.serial < other.serial)


def is_wrapped_work(run: Run) -> bool:
    """Return whether the wrapper made this run, and did not just skip it or find it done."""
    return run.wrapper is not None and run.outcome not in NO_WORK


def run_stamp(run: Run) -> str:
    """Return the text by which a finding's subject, or a note, names a run."""
    return f"{run.id or ''}@{run.time:.0f}"


def void_mark(run: Run) -> str:
    """Return the text by which a note voids one of the job's own records."""
    return f"{run.origin} {run.time:.3f} {run.id or ''}"


def _less_voided(runs: Sequence[Run], voided: Counter[str]) -> list[Run]:
    """Leave out one record for each note, since a true one may be written with the same time when that time comes."""
    kept = []
    for run in runs:
        if voided[mark := void_mark(run)] > 0:
            voided[mark] -= 1
        else:
            kept.append(run)
    return kept


def build_history(evidence: Evidence, schedule: Schedule, now: float) -> RunHistory:
    job = evidence.job
    sources, future = [], list[Run]()
    voided = Counter(note.record for note in evidence.own.notes_of(VoidRecord))
    for reading in evidence.readings:
        items = _less_voided(reading.items, voided) if voided else reading.items
        present = bisect_right(items, now + SKEW, key=by_time)
        future += items[present:]
        while present and items[present - 1].skip == "superseded":  # the later slot was never started either
            present -= 1
        if present:
            sources.append(list(items[:present]))
    usual = next((usual for runs in sources if (usual := usual_duration(runs[-100:])) is not None), None)
    limit = time_limit(job, usual)
    stale_after = _stale_after(sources, limit)
    unclosed = _judge_open(sources, evidence, stale_after, now)
    runs = sources[0] if sources else []
    for others in sources[1:]:
        runs = _join(runs, others, schedule, job.timezone, now)
    named = [run for run in runs if run.outcome is Outcome.OK and (run.key or run.slot)]
    timed = {each[0].origin for each in sources if not _has_dates_only(each, schedule, job.timezone)}
    dates_only = frozenset(each[0].origin for each in sources) - timed
    runs = _with_slots(runs, schedule, job.timezone, dates_only)
    return RunHistory(runs, unclosed, named, future, usual, limit, stale_after, dates_only)


def _judge_open(sources: list[list[Run]], evidence: Evidence, stale_after: float, now: float) -> list[Run]:
    """Gives each open record its verdict, in place. Our own come first, since they vouch for the others."""
    unclosed = []
    ours = sources[0] if sources and sources[0][0].origin == "own" else []
    for runs in sources:
        newest = next((run for run in reversed(runs) if run.outcome not in NO_WORK), None)
        wrappers = [] if runs is ours else [own for own in ours if own.wrapper and own.outcome not in NO_WORK]
        for index, run in enumerate(runs):
            if run.ended and run.ended > now + SKEW and run.started:
                runs[index] = unended = replace(run, ended=None, duration=None)
                if not evidence.at_present:  # it was still going then
                    runs[index] = replace(
                        unended, outcome=Outcome.RUNNING, exit_code=None, reason="", life=Liveness.ALIVE
                    )
            elif run.outcome is Outcome.RUNNING:
                around = _around(run, wrappers, now)
                life, proof = run_life(run, evidence.job, evidence.signs, newest=run is newest, around=around)
                stale = life is Liveness.UNPROVEN and now - run.time > stale_after
                outcome = Outcome.CRASHED if life is Liveness.DEAD else Outcome.STALE if stale else Outcome.RUNNING
                runs[index] = replace(run, outcome=outcome, life=life, proof=proof)
                unclosed.append(runs[index])
    return unclosed


def _around(run: Run, wrappers: list[Run], now: float) -> LifeProof | None:
    before = bisect_right(wrappers, run.time + 1, key=by_time)
    wrapper = wrappers[before - 1] if before else None
    if wrapper is None or run.time > _last_sign(wrapper, now):
        return None
    if wrapper.life:
        return LifeProof(wrapper.life, wrapper.proof)
    return LifeProof(Liveness.DEAD, "the run that wrote it has ended")


def _last_sign(run: Run, now: float) -> float:
    """The latest time that is known to fall inside the run."""
    if run.life is Liveness.ALIVE and run.origin in ("own", "scheduler"):
        return now + SKEW
    if run.ended and run.outcome is not Outcome.CRASHED:  # a crash's end is only when somebody noticed
        return run.ended + 1  # other records may keep whole seconds
    return (run.steps[-1].started if run.steps else run.time) + SLACK


def _is_closure(run: Run) -> bool:
    """Our record of a manifest that a reset closed. A later run may write a new manifest under the same name."""
    return run.origin == "own" and run.trigger is None


def _same_run(one: Run, other: Run, now: float) -> bool:
    if one.started is None or other.started is None:
        return False
    if one.origin == "own" and one.outcome in NO_WORK:  # the job itself was not started, so it wrote nothing
        return other.origin == "scheduler" and abs(one.started - other.started) <= SLACK
    has_exited = one.origin == "own" and one.exit_code and one.ended
    if has_exited and other.life is Liveness.ALIVE and other.started > (one.ended or 0) - 1:  # a new start, just after
        return False
    if _is_closure(one) and other.origin == "manifests":
        return abs(one.started - other.started) < 1e-3
    first, second = (one, other) if one.started <= other.started else (other, one)
    if second.origin == "scheduler" and second.time > first.time + SLACK:  # a further start, whatever came of it
        return False
    is_last_word = second.lone and second.origin != "scheduler" and first.ended  # written just after the run ended
    return second.time <= _last_sign(first, now) + (SLACK - 1 if is_last_word else 0)


def _join(runs: list[Run], others: list[Run], schedule: Schedule, zone: str, now: float) -> list[Run]:
    by_id = {run.id: index for index, run in enumerate(runs) if run.id and not (run.id.isdecimal() or _is_closure(run))}
    for side in (runs, others) if by_id else ():  # an id that several runs share does not say which is meant
        for shared in (
            id for id, count in Counter(run.id for run in side if not _is_closure(run)).items() if id and count > 1
        ):
            by_id.pop(shared, None)
    times = [run.time for run in runs]
    unskipped = list(accumulate((0 if run.skip else index for index, run in enumerate(runs)), max))  # at or before each
    joined, alone = list(runs), []
    named = {by_id.get(other.id or "") for other in others}
    for other in others:
        index = by_id.get(other.id or "")
        if index is None:
            after = bisect_right(times, other.time)
            before = unskipped[after - 1] if after else -1
            near = [i for i in {before, after - 1, after} if 0 <= i < len(runs) and _same_run(runs[i], other, now)]
            near = [i for i in near if i not in named or other.time > times[i] - 1]  # else it was the run before
            index = min(near, key=lambda i: abs(times[i] - other.time), default=None)
        if index is None:
            alone.append(other)
        elif wrong := wrong_slot_reason(joined[index], other, schedule, zone):
            if joined[index].outcome is Outcome.OK:
                joined[index] = replace(joined[index], outcome=Outcome.FAILED, reason=wrong)
            alone.append(other)
        else:
            joined[index] = _combine(joined[index], other)
    return sorted(joined + alone, key=by_time)


def slots_named(run: Run, schedule: Schedule, zone: str) -> list[float]:
    """Return the slot that a record names or, failing that, one for each date or exact time in its key."""
    if run.slot:
        return [named_slot(run.slot, schedule, zone)]
    slots = []
    for text in DATE_IN_KEY.findall(run.key or ""):
        with suppress(ValueError):  # digits that are no date
            named = datetime.fromisoformat(text)
            time = named.replace(tzinfo=named.tzinfo or ZoneInfo(zone)).timestamp()
            slots.append(named_slot(time, schedule, zone))
    return slots


def wrong_slot_reason(ours: Run, theirs: Run, schedule: Schedule, zone: str) -> str | None:
    """Say so if a job that was asked for an older slot has recorded that it did a later one."""
    if ours.trigger not in ("rerun", "replay") or not ours.slot:
        return None
    done = min(slots_named(theirs, schedule, zone), default=None)
    if done is None or done < (schedule.next(ours.slot) or float("inf")):
        return None
    asked, actual = dated_time(ours.slot, zone), dated_time(done, zone)
    return f"it was run for {asked}, but its own record says that it did {actual}; have it read RUNROLL_DATE"


def _combine(base: Run, other: Run) -> Run:
    """A stated result beats none, and the worse beats the better; but while a run lives, it has no result yet."""
    alive = [run for run in (base, other) if run.life is Liveness.ALIVE]
    worst = alive[0] if alive else min(base, other, key=lambda run: (WORST_FIRST.index(run.outcome), run.life is None))
    details = {name: getattr(other, name) for name in DETAILS if getattr(base, name) is None}
    if worst.life or worst.outcome is Outcome.CRASHED:
        details |= {"ended": worst.ended, "duration": None}
    if other.stage and len(base.steps) < 2:
        details["stage"] = other.stage
    if other.origin == "manifests":
        details["location"] = other.location
    starts = [run.started for run in (base, other) if run.started and not run.lone]
    return replace(
        base,
        **details,
        started=base.started if base.origin == "own" else min(starts, default=base.started),
        lone=base.lone and other.lone,
        outcome=worst.outcome,
        word=worst.word,
        reason=worst.reason or base.reason or other.reason,
        life=worst.life,
        proof=worst.proof,
    )


def _with_slots(runs: list[Run], schedule: Schedule, zone: str, dates_only: frozenset[str]) -> list[Run]:
    if not schedule.calendars:
        return runs
    placed = []
    slot: float | None = None
    upcoming: Iterator[int] = iter(())
    following: float = 0
    for run in runs:
        if run.slot is not None:
            began_at_it = run.slot % 60 == 0 and not run.lone and 0 <= (run.started or 0) - run.slot < 60  # so no date
            is_exact = run.origin == "own" or began_at_it
            placed.append(run if is_exact else replace(run, slot=named_slot(run.slot, schedule, zone)))
            continue
        if run.origin in dates_only and (days_slot := slot_by_date(run, schedule, zone)):
            placed.append(replace(run, slot=days_slot))
            continue
        time = run.time + SLACK
        if time >= following:  # usually by one slot, so try that before a search
            slot, following = following, next(upcoming, 0)
            if time >= following:
                slot, upcoming = schedule.latest(time), schedule.forward(time)
                following = next(upcoming, float("inf"))
        placed.append(replace(run, slot=slot))
    return placed


def slot_by_date(run: Run, schedule: Schedule, zone: str) -> float | None:
    """Return the slot of a record that gives only a date: that day's first, else the last before it."""
    day = _day_named(run, zone)
    return day and (_first_of_day(day, schedule, zone) or schedule.latest(day))


def first_slot(reading: Reading[Run], schedule: Schedule, zone: str, now: float) -> float | None:
    """Return the slot of a source's first record, or its time if it has none."""
    first = reading.first
    if not first or first > now:
        return None
    if reading.items and _has_dates_only(reading.items, schedule, zone):
        slot = slot_by_date(Run(Outcome.RAN, first, lone=True), schedule, zone)
        return slot or schedule.latest(first) or first
    return schedule.latest(first + SLACK) or first


def _day_named(run: Run, zone: str) -> float | None:
    """The job's midnight, if the record's only time is a midnight there or, as SQLite's dates are read, in UTC."""
    if not run.lone or run.time % 900 or run.origin == "scheduler":
        return None
    if _is_midnight(run.time, zone):
        return run.time
    if _is_midnight(run.time, "UTC"):
        return local_datetime(run.time, "UTC").replace(tzinfo=local_datetime(run.time, zone).tzinfo).timestamp()
    return None


def _has_dates_only(runs: Sequence[Run], schedule: Schedule, zone: str) -> bool:
    """One midnight among other times is just a time, and so is a midnight at which the schedule fires."""
    return all(_day_named(run, zone) and schedule.latest(run.time) != run.time for run in reversed(runs))


def _is_midnight(time: float, zone: str) -> bool:
    return time % 900 == 0 and local_datetime(time, zone).strftime("%H%M") == "0000"


def _first_of_day(midnight: float, schedule: Schedule, zone: str) -> float | None:
    first = schedule.next(midnight - 1)
    return first if first and local_datetime(first, zone).date() == local_datetime(midnight, zone).date() else None


def named_slot(slot: float, schedule: Schedule, zone: str) -> float:
    """A record that names only a date means that day's slot; one that names a moment just after a slot, that slot."""
    slot = int(slot)
    if _is_midnight(slot, zone):
        return _first_of_day(slot, schedule, zone) or slot
    if slot % 60 and (latest := schedule.latest(slot)) and slot - latest < 60:
        return latest
    return slot
