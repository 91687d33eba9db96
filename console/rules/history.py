"""One history from several sources: open records judged, records of the same run joined, each given its slot."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import accumulate
from math import inf
from operator import attrgetter
from zoneinfo import ZoneInfo

from msgspec import Struct
from msgspec.structs import replace

from console.model.evidence import Evidence
from console.model.job import Job
from console.model.notes import Pause, VoidRecord
from console.model.records import EXTRA_TRIGGER, RETRY_TRIGGER, Liveness, Outcome, Reading, Run
from console.rules.last_exit import with_dated_last_exit
from console.rules.liveness import SLACK, LifeProof, run_life
from console.rules.marks import Marks, standing_marks
from console.schedule.schedule import Schedule
from console.text.words import dated_time, local_datetime

SKEW = 60  # a record this far ahead was written during the refresh, or by a clock that is a little fast
NO_WORK = (Outcome.SKIPPED, Outcome.ALREADY_DONE)
WORST_FIRST = (
    Outcome.CRASHED,
    Outcome.TIMED_OUT,
    Outcome.FAILED,
    Outcome.STALE,
    Outcome.UNKNOWN,
    Outcome.RUNNING,
    Outcome.SKIPPED,
    Outcome.ALREADY_DONE,
    Outcome.OK,
    Outcome.RAN,
)
# The fields that one record of a run takes from another, where it lacks them.
DETAILS = ("ended", "slot", "id", "key", "duration", "exit_code", "items", "stage", "entry", "log", "pid", "host")
FOR_OLDER_SLOTS = ("rerun", "replay", RETRY_TRIGGER)  # the triggers of runs that may be for an older slot
FEWEST_TIMED_RUNS = 5  # with fewer, the usual duration is not trusted to call a run stale early
SHORTEST_STALE = 600
QUARTER_HOUR = 900  # every zone's midnight is a multiple of this
DATE_IN_KEY = r"(?<![0-9A-Za-z])20\d\d-?\d\d-?\d\d(?:T\d\d:\d\d:\d\d(?:Z|[+-]\d\d:\d\d))?(?![0-9a-f])"
by_time = attrgetter("time")


class RunHistory(Struct, frozen=True):
    """A job's runs from all of its sources, and what they say about how long a run takes."""

    runs: list[Run]  # oldest first, each with the slot that it belongs to
    unclosed: list[Run]  # every open record as its own source has it, judged
    named_successes: list[Run]  # those whose own record names a key or a slot
    future: list[Run]  # records that are dated later than now, and so are not among `runs`
    usual: float | None  # how long a run usually takes
    limit: float  # how long a run may take before it is hung
    stale_after: float  # how long a run may stay open with no proof of life
    dates_only: frozenset[str]  # the kinds of source whose records give a date and no time
    # The starts that a pause turned away. They are kept out of `runs`, where they would seem to follow a miss.
    paused_skips: Sequence[Run] = ()
    pause: Pause | None = None  # the one that holds now
    paused: Sequence[tuple[float, float]] = ()  # the start and end of each time in which it was paused
    excused: Sequence[tuple[float, float]] = ()  # no slot is owed from each start up to its end, because of a pause
    marks: Marks = Marks()


def build_history(evidence: Evidence, schedule: Schedule, now: float) -> RunHistory:
    """Make one history from the records of all the job's sources."""
    job, zone = evidence.job, evidence.job.timezone
    sources, future = _split_at_now(with_dated_last_exit(evidence, schedule, now), now)
    usual = _usual_duration(sources)
    limit = time_limit(job, usual)
    stale_after = _stale_after(sources, limit)
    unclosed = _judge_open_records(sources, evidence, stale_after, now)
    runs = sources[0] if sources else []
    for records in sources[1:]:
        runs = _merge_records(runs, records, schedule, zone, now)
    named_successes = [run for run in runs if run.outcome is Outcome.OK and (run.key or run.slot)]
    dates_only = _origins_with_dates_only(sources, schedule, zone)
    runs = _with_slots(runs, schedule, zone, dates_only)
    return RunHistory(
        runs=runs,
        marks=standing_marks(evidence, runs, now),
        unclosed=unclosed,
        named_successes=named_successes,
        future=future,
        usual=usual,
        limit=limit,
        stale_after=stale_after,
        dates_only=dates_only,
    )


def was_written_before(one: Run, other: Run) -> bool:
    """Return whether the wrapper recorded one run before the other, whatever the clock said of each."""
    return bool(one.wrapper and other.wrapper and one.serial and other.serial and one.serial < other.serial)


def is_wrapped_work(run: Run) -> bool:
    """Return whether the wrapper made this run, and did not just skip it or find it done without starting the job."""
    return run.wrapper is not None and (run.outcome not in NO_WORK or bool(run.exit_code))


def retried_runs(runs: Sequence[Run]) -> set[str | None]:
    """Return the ids of the failed tries that the same `run` has tried again. The later try speaks for them."""
    last_try: dict[str | None, Run] = {}
    retried = set()
    for run in runs:
        if run.wrapper is None or run.outcome is Outcome.SKIPPED:
            continue
        earlier = last_try.get(run.key)
        if run.trigger == RETRY_TRIGGER and earlier and earlier.wrapper == run.wrapper:
            retried.add(earlier.id)
        last_try[run.key] = run
    return retried


def is_extra(run: Run) -> bool:
    """Return whether an operator started this run outside the schedule, so that it stands for no slot."""
    return run.trigger == EXTRA_TRIGGER


def skipped_its_first_step(run: Run) -> bool:
    """Return whether the wrapper found a run's first step done and did not start it, as when it resumes an attempt."""
    return any(step.outcome is Outcome.ALREADY_DONE and step.exit_code is None for step in run.steps[:1])


def run_stamp(run: Run) -> str:
    """Return the text by which a finding's subject, or a note, names a run."""
    return f"{run.id or ''}@{run.time:.0f}"


def void_mark(run: Run) -> str:
    """Return the text by which a note voids one of the job's own records."""
    return f"{run.origin} {run.time:.3f} {run.id or ''}"


def _split_at_now(evidence: Evidence, now: float) -> tuple[list[list[Run]], list[Run]]:
    """Return the records up to now, as a list for each source that has any, and the records that are dated later."""
    sources: list[list[Run]] = []
    future: list[Run] = []
    voided = Counter(note.record for note in evidence.stored.notes_of(VoidRecord))
    for reading in evidence.readings:
        records = _without_voided(reading.items, voided)
        end = bisect_right(records, now + SKEW, key=by_time)
        future += records[end:]
        if present := _without_unfollowed_skips(records[:end]):
            sources.append(present)
    return sources, future


def _without_unfollowed_skips(records: Sequence[Run]) -> list[Run]:
    """Return the records without any skip that gave way to a later slot which was never started either."""
    end = len(records)
    while end and (records[end - 1].skip in ("superseded", "paused") or is_extra(records[end - 1])):
        end -= 1
    return [*records[:end], *(run for run in records[end:] if run.skip != "superseded")]


def _without_voided(records: Sequence[Run], voided: Counter[str]) -> Sequence[Run]:
    """Return the records without those that an operator has voided. `voided` counts the notes by `void_mark`.

    Each note removes only one record, and is subtracted from `voided`, since a true record may later be written with
    the same time.
    """
    if not voided:
        return records
    kept = []
    for record in records:
        mark = void_mark(record)
        if voided[mark] > 0:
            voided[mark] -= 1
        else:
            kept.append(record)
    return kept


# How long a run takes


def time_limit(job: Job, usual: float | None) -> float:
    """Return how long a run may take before it is hung: its timeout, else three times the usual, at least an hour."""
    return job.timeout or max(3600, 3 * (usual or 0))


def _usual_duration(sources: list[list[Run]], fewest: int = 1) -> float | None:
    """Return the median duration of the latest successes, from the first source that has timed at least `fewest`.

    Return None if no source has that many.
    """
    for records in sources:
        durations = [run.duration for run in records[-100:] if run.duration is not None and run.outcome is Outcome.OK]
        if len(durations) >= fewest:
            latest = sorted(durations[-20:])
            return latest[len(latest) // 2]
    return None


def _stale_after(sources: list[list[Run]], limit: float) -> float:
    """Return how long a run may stay open with no proof of life."""
    usual = _usual_duration(sources, FEWEST_TIMED_RUNS)
    if usual is None:
        return limit
    return min(limit, max(SHORTEST_STALE, 3 * usual))


# Records that have no end


def _judge_open_records(sources: list[list[Run]], evidence: Evidence, stale_after: float, now: float) -> list[Run]:
    """Mark each open record, in place, as running, stale or crashed, and return those records.

    The wrapper's records are judged first, since a record written during a wrapped run lives or dies with that run.
    """
    unclosed = []
    for records in sources:
        newest = next((run for run in reversed(records) if run.outcome not in NO_WORK), None)
        wrapped = _wrapped_runs_beside(records, sources)
        for index, run in enumerate(records):
            if run.ended and run.ended > now + SKEW and run.started:
                records[index] = _without_future_end(run, at_present=evidence.at_present)
            elif run.outcome is Outcome.RUNNING:
                around = _life_of_run_around(run, wrapped, now)
                liveness, proof = run_life(
                    run, evidence.job, evidence.process_evidence, newest=run is newest, around=around
                )
                outcome = _outcome_of_open(liveness, is_old=now - run.time > stale_after)
                records[index] = replace(run, outcome=outcome, liveness=liveness, proof=proof)
                unclosed.append(records[index])
    return unclosed


def _wrapped_runs_beside(records: list[Run], sources: list[list[Run]]) -> list[Run]:
    """Return the wrapper's runs, during which `records` may have been written.

    The list is empty if `records` are themselves from the state database, or if that has no runs.
    """
    first = sources[0]
    if records is first or first[0].origin != "own":
        return []
    return list(filter(is_wrapped_work, first))


def _without_future_end(run: Run, *, at_present: bool) -> Run:
    """Return a run without its end time, which lies in the future.

    With `at_present`, that time is simply wrong. Otherwise the board is of a past time, so the run is marked as still
    running.
    """
    run = replace(run, ended=None, duration=None)
    if at_present:
        return run
    return replace(run, outcome=Outcome.RUNNING, exit_code=None, reason="", liveness=Liveness.ALIVE)


def _outcome_of_open(liveness: Liveness, *, is_old: bool) -> Outcome:
    """Return the outcome of a run with no end: crashed if dead, stale if unproven and old, else running."""
    if liveness is Liveness.DEAD:
        return Outcome.CRASHED
    if liveness is Liveness.UNPROVEN and is_old:
        return Outcome.STALE
    return Outcome.RUNNING


def _life_of_run_around(record: Run, wrapped: list[Run], now: float) -> LifeProof | None:
    """Return whether the wrapper's run during which a record was written is alive. None if there was no such run."""
    count_before = bisect_right(wrapped, record.time + 1, key=by_time)
    if not count_before:
        return None
    run = wrapped[count_before - 1]
    if record.time > _last_time_inside(run, now):
        return None
    if run.liveness:
        return LifeProof(run.liveness, run.proof)
    return LifeProof(Liveness.DEAD, "the run that wrote it has ended")


def _last_time_inside(run: Run, now: float) -> float:
    """Return the latest time that is known to fall inside the run."""
    if run.liveness is Liveness.ALIVE and run.origin in ("own", "scheduler"):
        return now + SKEW
    if run.ended and run.outcome is not Outcome.CRASHED:  # a crash's end is only when somebody noticed
        return run.ended + 1  # other records may keep whole seconds
    if run.steps:
        return run.steps[-1].started + SLACK
    return run.time + SLACK


# Records of the same run


def _merge_records(runs: list[Run], records: list[Run], schedule: Schedule, zone: str, now: float) -> list[Run]:
    """Return the runs with another source's records merged in, oldest first.

    A record that describes one of the runs is combined with that run. Any other record becomes a new run.
    """
    finder = _RunFinder(runs, records, now)
    joined, unmatched = list(runs), []
    for record in records:
        index = finder.index_of(record)
        if index is None:
            unmatched.append(record)
        elif reason := wrong_slot_reason(joined[index], record, schedule, zone):
            if joined[index].outcome is Outcome.OK:
                joined[index] = replace(joined[index], outcome=Outcome.FAILED, reason=reason)
            unmatched.append(record)
        else:
            joined[index] = _combine(joined[index], record)
    return sorted(joined + unmatched, key=by_time)


class _RunFinder:
    """Finds which of a job's runs another source's record describes: by its id, or else by its time."""

    def __init__(self, runs: list[Run], records: list[Run], now: float) -> None:
        self._runs, self._now = runs, now
        self._times = [run.time for run in runs]
        self._by_id = _index_by_id(runs, records)
        self._matched_by_id = {self._by_id.get(record.id or "") for record in records}
        # For each run: the index of the last run, up to and including it, that was not a skip.
        self._last_unskipped = list(accumulate((0 if run.skip else index for index, run in enumerate(runs)), max))

    def index_of(self, record: Run) -> int | None:
        """Return the index of the run that a record describes, or None if it is of another run."""
        if record.id in self._by_id:
            return self._by_id[record.id]
        time = record.time
        candidates = [index for index in self._neighbours(time) if self._may_describe(record, index)]
        return min(candidates, key=lambda index: abs(self._times[index] - time), default=None)

    def _neighbours(self, time: float) -> set[int]:
        """Return the indexes of the runs on either side of a time, and of the last before it that was not a skip."""
        after = bisect_right(self._times, time)
        last_unskipped = self._last_unskipped[after - 1] if after else -1
        return {last_unskipped, after - 1, after}

    def _may_describe(self, record: Run, index: int) -> bool:
        """Return whether, going by their times, the record could be of the run at this index."""
        if not 0 <= index < len(self._runs) or not _is_same_run(self._runs[index], record, self._now):
            return False
        # If another record names this run, one from before its start is of the run before.
        return index not in self._matched_by_id or record.time > self._times[index] - 1


def _index_by_id(runs: list[Run], records: list[Run]) -> dict[str, int]:
    """Return the index in `runs` of each run, by its id, leaving out ids that may not identify one run.

    Those are ids that repeat in `runs` or in `records`, bare numbers, and the ids of manifests that a reset closed.
    """
    by_id = {run.id: index for index, run in enumerate(runs) if run.id and not (run.id.isdecimal() or _is_closure(run))}
    if by_id:
        for shared in (*_shared_ids(runs), *_shared_ids(records)):
            by_id.pop(shared, None)
    return by_id


def _shared_ids(runs: list[Run]) -> list[str]:
    """Return the ids that several runs have, and that therefore do not say which is meant."""
    counts = Counter(run.id for run in runs if not _is_closure(run))
    return [run_id for run_id, count in counts.items() if run_id and count > 1]


def _is_closure(run: Run) -> bool:
    """Return whether this is our record of a manifest that a reset closed. A later run may reuse its name."""
    return run.origin == "own" and run.trigger is None


def _is_same_run(run: Run, record: Run, now: float) -> bool:
    """Return whether the times of a run, and of another source's record, show them to be one."""
    if run.started is None or record.started is None:
        return False
    if run.origin == "own":
        if run.outcome in NO_WORK and not run.exit_code:  # the job itself was not started, so it wrote nothing
            return record.origin == "scheduler" and abs(run.started - record.started) <= SLACK
        if record.liveness is Liveness.ALIVE and run.exit_code:  # joined, the live one would hide the failure
            return False
        if record.origin == "manifests" and _is_closure(run):
            return abs(run.started - record.started) < 1e-3
    if run.started <= record.started:
        return _starts_inside(record, run, now)
    return _starts_inside(run, record, now)


def _starts_inside(later: Run, earlier: Run, now: float) -> bool:
    """Return whether the later of two records was begun during the run that the earlier describes."""
    end = _last_time_inside(earlier, now)
    if later.origin == "scheduler":
        if later.time > earlier.time + SLACK:  # a further start, whatever came of it
            return False
    elif later.has_one_time and earlier.ended:  # its only time may have been written just after the run ended
        end += SLACK - 1
    return later.time <= end


def _combine(base: Run, other: Run) -> Run:
    """Make one run from two records of it. `base` is from the source that is trusted more."""
    deciding = _deciding_record(base, other)
    details = {name: getattr(other, name) for name in DETAILS if getattr(base, name) is None}
    if deciding.liveness or deciding.outcome is Outcome.CRASHED:  # it never reached the end that the other may give
        details |= {"ended": deciding.ended, "duration": None}
    if other.stage and len(base.steps) < 2:
        details["stage"] = other.stage
    if other.origin == "manifests":
        details["location"] = other.location
    return replace(
        base,
        **details,
        started=_combined_start(base, other),
        has_one_time=base.has_one_time and other.has_one_time,
        outcome=deciding.outcome,
        word=deciding.word,
        reason=deciding.reason or base.reason or other.reason,
        liveness=deciding.liveness,
        proof=deciding.proof,
    )


def _deciding_record(base: Run, other: Run) -> Run:
    """Return whichever of two records of one run gives the run its outcome.

    A stated result beats none, and the worse beats the better. But while a run lives, it has no result yet.
    """
    if base.liveness is Liveness.ALIVE or base.is_blocked:  # its scheduler saw only the wrapper's exit code
        return base
    if other.liveness is Liveness.ALIVE:
        return other
    return min(base, other, key=lambda run: (WORST_FIRST.index(run.outcome), run.liveness is None))


def _combined_start(base: Run, other: Run) -> float | None:
    """Return the start time for two records of one run: the wrapper's, else the earliest that is surely a start."""
    if base.origin == "own":
        return base.started
    return min((run.started for run in (base, other) if run.started and not run.has_one_time), default=base.started)


# The slot of a record


def _with_slots(runs: list[Run], schedule: Schedule, zone: str, dates_only: frozenset[str]) -> list[Run]:
    """Give each run its slot: the one that it names, else that of its date, else the last before it started."""
    if not schedule.calendars:
        return runs
    placed = []
    slot: float | None = None
    next_slot: float = 0
    upcoming: Iterator[int] = iter(())
    for run in runs:
        if run.trigger == EXTRA_TRIGGER:  # whatever slot the job's own record of it names
            placed.append(replace(run, slot=None))
            continue
        if run.slot is not None:
            placed.append(_with_named_slot(run, run.slot, schedule, zone))
            continue
        if run.origin in dates_only:
            slot_of_date = slot_by_date(run, schedule, zone)
            if slot_of_date:
                placed.append(replace(run, slot=slot_of_date))
                continue
        time = run.time + SLACK
        if time >= next_slot:  # usually by one slot, so try that before a search
            slot, next_slot = next_slot, next(upcoming, 0)
            if time >= next_slot:
                slot, upcoming = schedule.latest(time), schedule.forward(time)
                next_slot = next(upcoming, inf)
        if slot and slot > run.time and run.origin == "scheduler":
            placed.append(replace(run, slot=_slot_just_fired(run, schedule) or slot))
            continue
        placed.append(replace(run, slot=slot))
    return placed


def _slot_just_fired(run: Run, schedule: Schedule) -> float | None:
    """Return the slot that came a moment before a scheduler started a run, which the next may follow within SLACK."""
    slot = schedule.latest(run.time)
    return slot if slot and run.time - slot < SLACK / 2 else None


def _with_named_slot(run: Run, slot: float, schedule: Schedule, zone: str) -> Run:
    """Return the run with `slot`, the time that its record gives, turned into a real slot by `named_slot`.

    The run is unchanged if it is the wrapper's, or if it started within a minute after that time.
    """
    if run.origin == "own":
        return run
    began_at_slot = slot % 60 == 0 and not run.has_one_time and 0 <= (run.started or 0) - slot < 60
    if began_at_slot:  # so it names a time, and not a date
        return run
    return replace(run, slot=named_slot(slot, schedule, zone))


def named_slot(slot: float, schedule: Schedule, zone: str) -> float:
    """Return the slot that a record means when it gives this time as its slot.

    Midnight, as from a bare date, means that day's first slot. A time some seconds after a slot, such as 03:00:07,
    means that slot. Any other time is returned in whole seconds.
    """
    slot = int(slot)
    if _is_midnight(slot, zone):
        return _first_of_day(slot, schedule, zone) or slot
    if slot % 60:
        latest = schedule.latest(slot)
        if latest and slot - latest < 60:
            return latest
    return slot


def slots_named(run: Run, schedule: Schedule, zone: str) -> list[float]:
    """Return the slot that a record names or, failing that, one for each date or exact time in its key."""
    if run.slot:
        return [named_slot(run.slot, schedule, zone)]
    slots = []
    for text in re.findall(DATE_IN_KEY, run.key or ""):
        with suppress(ValueError):  # digits that are no date
            named = datetime.fromisoformat(text)
            time = named.replace(tzinfo=named.tzinfo or ZoneInfo(zone)).timestamp()
            slots.append(named_slot(time, schedule, zone))
    return slots


def wrong_slot_reason(ours: Run, theirs: Run, schedule: Schedule, zone: str) -> str | None:
    """Return a message if we reran or replayed an old slot, but the job's own record says that it did a later one.

    Otherwise return None. `ours` is the wrapper's record of the run, and `theirs` is the job's.
    """
    if ours.trigger not in FOR_OLDER_SLOTS or not ours.slot:
        return None
    slot_done = min(slots_named(theirs, schedule, zone), default=None)
    if slot_done is None or slot_done < (schedule.next(ours.slot) or inf):
        return None
    asked, done = dated_time(ours.slot, zone), dated_time(slot_done, zone)
    return f"it was run for {asked}, but its own record says that it did {done}; have it read RUNROLL_DATE"


def first_slot(reading: Reading[Run], schedule: Schedule, zone: str, now: float) -> float | None:
    """Return the slot of a source's first record, or that record's time if it has no slot.

    Return None if the source has no record up to now.
    """
    first = reading.first
    if not first or first > now:
        return None
    if reading.items and _has_dates_only(reading.items, schedule, zone):
        slot = slot_by_date(Run(Outcome.RAN, first, has_one_time=True), schedule, zone)
        return slot or schedule.latest(first) or first
    return schedule.latest(first + SLACK) or first


def slot_by_date(run: Run, schedule: Schedule, zone: str) -> float | None:
    """Return the slot of a record that gives only a date: that day's first slot, else the last before that day.

    Return None if the record gives a time of day, or if there is no such slot.
    """
    midnight = _date_of(run, zone)
    if not midnight:
        return None
    return _first_of_day(midnight, schedule, zone) or schedule.latest(midnight)


def _origins_with_dates_only(sources: list[list[Run]], schedule: Schedule, zone: str) -> frozenset[str]:
    """Return the origins, such as "ledger", whose records all give only a date and no time of day."""
    origins = frozenset(records[0].origin for records in sources)
    return origins - {records[0].origin for records in sources if not _has_dates_only(records, schedule, zone)}


def _has_dates_only(runs: Sequence[Run], schedule: Schedule, zone: str) -> bool:
    """Return whether every record gives a date and no time. A midnight at which the schedule fires is a time."""
    return all(_date_of(run, zone) and schedule.latest(run.time) != run.time for run in reversed(runs))


def _date_of(run: Run, zone: str) -> float | None:
    """Return the midnight, in `zone`, that begins the date of a date-only record. Return None for other records.

    A record is date-only if its one time is a midnight in `zone` or, as SQLite's dates are, in UTC.
    """
    if not run.has_one_time or run.time % QUARTER_HOUR or run.origin == "scheduler":
        return None
    if _is_midnight(run.time, zone):
        return run.time
    if _is_midnight(run.time, "UTC"):
        job_zone = local_datetime(run.time, zone).tzinfo
        return local_datetime(run.time, "UTC").replace(tzinfo=job_zone).timestamp()
    return None


def _is_midnight(time: float, zone: str) -> bool:
    return time % QUARTER_HOUR == 0 and local_datetime(time, zone).strftime("%H%M") == "0000"


def _first_of_day(midnight: float, schedule: Schedule, zone: str) -> float | None:
    """Return the first slot of the day that begins at this midnight, if it has any."""
    first = schedule.next(midnight - 1)
    if first and local_datetime(first, zone).date() == local_datetime(midnight, zone).date():
        return first
    return None
