"""Schedules that never fire, fire twice, meet a clock change, or are not what the job really keeps."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache
from itertools import islice, pairwise
from typing import Literal, NamedTuple

from console.model.job import Job
from console.model.scheduler import Problem, SchedulerEntry
from console.model.verdict import JobReport
from console.schedule.calendar import DAY, Calendar, ClockChangeRule
from console.schedule.schedule import REBOOT, Schedule, explain_schedule, parse_schedule
from console.schedulers.registry import scheduler_for
from console.text.words import format_duration, pluralize

HOUR = 3600
SLOTS_COMPARED = 60
RUNS_COMPARED = 3  # this many runs in a row, off by the same hours, point to a time zone
LARGEST_ZONE_OFFSET = 14  # hours
CROWDED_SHARE = 0.8  # a usual run that takes this much of the time between slots is too long


class _ClockChange(NamedTuple):
    """A stretch of wall time that a zone skips or repeats."""

    start: datetime
    end: datetime
    is_skipped: bool


class _ClockChangeEffect(NamedTuple):
    """What becomes of the slots in a clock change. It is a fault if a run is lost or doubled."""

    description: str
    severity: Literal["fault", "advice"]


def entry_problems(entry: SchedulerEntry, now: float) -> list[Problem]:
    """Return the problems found in reading an entry, then those of its schedule and of its scheduler's checks."""
    return [
        *entry.problems,
        *check_fires(entry.schedule, entry.timezone or "UTC", now),
        *scheduler_for(entry).check(entry, now),
    ]


def check_fires(expressions: tuple[str, ...], zone: str, now: float) -> Iterator[Problem]:
    """Report a schedule that will never fire again, because all its dates are past or impossible."""
    schedule = parse_schedule(expressions, zone)
    has_only_dates = schedule.calendars and not schedule.interval and REBOOT not in expressions
    if has_only_dates and schedule.next(now) is None:
        yield Problem("never-fires", f"{'; '.join(expressions)} names no time to come", "Correct the date.")


def check_agreement(job: Job, entry: SchedulerEntry, now: float) -> Iterator[Problem]:
    """Report where the config and the scheduler's entry disagree: on the schedule, the user or the job."""
    zone = entry.timezone or job.timezone
    configured = parse_schedule(job.schedule, job.timezone)
    scheduled = parse_schedule(entry.schedule, zone)
    if entry.schedule and not _are_equivalent(configured, scheduled, now):
        message = (
            f"the config says {explain_schedule(job.schedule)} ({job.timezone}), "
            f"but {entry.origin} says {explain_schedule(entry.schedule)} ({zone})"
        )
        yield Problem("disagrees", message, "Remove schedule and timezone from the config, or correct the entry.")
    both_name_a_user = entry.user and entry.installed and job.user_known
    if both_name_a_user and job.user != entry.user:
        message = f"the config says that it runs as {job.user}, but {entry.origin} runs it as {entry.user}"
        yield Problem("disagrees", message, f'Set user = "{entry.user}"')
    if entry.wraps and entry.wraps != job.name and not job.discovered:
        message = f"{entry.origin} runs the job {entry.wraps}, not this one"
        yield Problem("disagrees", message, "Correct the entry, or the job's scheduler key.")


def _are_equivalent(one: Schedule, other: Schedule, now: float) -> bool:
    """Return whether two schedules fire at the same times, however they are spelled."""
    if one is other:
        return True
    slots = _next_slots(one, now)
    other_slots = _next_slots(other, now)
    if bool(one.interval) != bool(other.interval):  # `every 15m` is kept by */15
        if slots and other_slots:
            return False
        gaps = set(_gaps(slots or other_slots))
        return (one.interval or other.interval) in gaps and len(gaps) <= 3  # clock changes add two more
    in_half_a_year = now + 183 * DAY  # zones may agree for one season only
    agree_later = one.next(in_half_a_year) == other.next(in_half_a_year)
    return slots == other_slots and one.interval == other.interval and agree_later


def _next_slots(schedule: Schedule, now: float) -> list[float]:
    return list(islice(schedule.forward(now), SLOTS_COMPARED))


def _gaps(slots: list[float]) -> list[float]:
    """Return the seconds from each slot to the next."""
    return [following - slot for slot, following in pairwise(slots)]


def check_clock_changes(job: Job, entry: SchedulerEntry | None, now: float) -> Iterator[Problem]:
    """Report the job's slots in the coming year that fall in an hour which the clocks skip or repeat."""
    for calendar in parse_schedule(job.schedule, job.timezone).calendars:
        runs_all_day = len({time // HOUR for time in calendar.times}) == 24
        if runs_all_day:  # then an hour more or less is nothing
            continue
        for change in _clock_changes(calendar.zone, int(now // DAY)):
            yield from _check_clock_change(calendar, change, entry)


def _check_clock_change(calendar: Calendar, change: _ClockChange, entry: SchedulerEntry | None) -> Iterator[Problem]:
    """Report the calendar's slots that one clock change skips or repeats, unless each still runs once as usual."""
    if not calendar.on_day(change.start.date()):
        return
    midnight = change.start.replace(hour=0, minute=0)
    slots_that_day = (midnight + timedelta(seconds=time) for time in calendar.times)
    slots = [slot for slot in slots_that_day if change.start <= slot < change.end]
    if not slots:
        return
    effect = _effect_of(change, calendar, entry, slot_count=len(slots))
    if effect is None:
        return
    verb = "skips" if change.is_skipped else "repeats"
    message = f"on {change.start:%Y-%m-%d}, {calendar.zone} {verb} {slots[0]:%H:%M}: {effect.description}"
    fix = f"Move it out of {change.start:%H:%M} to {change.end:%H:%M}."
    yield Problem("clock-change", message, fix, effect.severity)


def _effect_of(
    change: _ClockChange, calendar: Calendar, entry: SchedulerEntry | None, *, slot_count: int
) -> _ClockChangeEffect | None:
    """Say what becomes of the slots in a clock change, or return None if each simply runs once."""
    if entry and not scheduler_for(entry).traits.documents_clock_changes:
        return _ClockChangeEffect(f"what {entry.kind} does then is not documented", "advice")
    if not change.is_skipped:
        if calendar.on_clock_change is ClockChangeRule.WILD:
            return _ClockChangeEffect("the job runs in both", "fault")
        return None
    if calendar.on_clock_change is not ClockChangeRule.FIXED:
        return _ClockChangeEffect("that run is lost", "fault")
    if slot_count > 1:
        return _ClockChangeEffect(f"cron starts it {slot_count} times at once, after the jump", "fault")
    return _ClockChangeEffect("it runs after the jump", "advice")


@lru_cache(maxsize=64)
def _clock_changes(zone: tzinfo, today: int) -> list[_ClockChange]:
    """Return a zone's clock changes in the year from `today`, which is counted in days since 1970."""
    changes = []
    days = (datetime.fromtimestamp((today + day) * DAY, UTC) for day in range(367))
    for day, next_day in pairwise(days):
        before = _utc_offset(day, zone)
        after = _utc_offset(next_day, zone)
        if before == after:
            continue
        quarter_hours = (day + timedelta(minutes=15 * count) for count in range(97))
        moment = next(time for time in quarter_hours if _utc_offset(time, zone) == after).replace(tzinfo=None)
        start = moment + min(before, after)
        end = moment + max(before, after)
        changes.append(_ClockChange(start, end, is_skipped=after > before))
    return changes


def _utc_offset(moment: datetime, zone: tzinfo) -> timedelta:
    return moment.astimezone(zone).utcoffset() or timedelta()


def check_hour_offset(report: JobReport) -> Iterator[Problem]:
    """Report a job whose latest runs all began the same whole hours off their slots, as a wrong time zone causes."""
    job = report.job
    starts = [run.started for run in report.runs if run.started and run.trigger in (None, "schedule")]
    if len(starts) < RUNS_COMPARED:
        return
    offsets = [_whole_hours_off(start, job) for start in starts[-RUNS_COMPARED:]]
    if not all(offsets) or len({hours % 24 for hours in offsets}) > 1:
        return
    direction = "after" if offsets[-1] > 0 else "before"
    offset = f"{pluralize(abs(offsets[-1]), 'hour')} {direction}"
    message = f"its last {RUNS_COMPARED} runs each began {offset} a slot in {job.timezone}, which points to a time zone"
    fix = "Set the job's timezone to the scheduler's, or its ledger's to the one that the times are written in."
    yield Problem("time-zone", message, fix)


def _whole_hours_off(start: float, job: Job) -> int:
    """Return by how many whole hours a start follows its nearest slot; negative if the start is earlier.

    Returns 0 if the run was on time, or if a wrong time zone would not explain the gap.
    """
    schedule = parse_schedule(job.schedule, job.timezone)
    gaps = [start - slot for slot in (schedule.latest(start), schedule.next(start)) if slot is not None]
    gap = min(gaps, key=abs, default=0)
    hours = round(gap / HOUR)
    is_whole_hours = -60 <= gap - hours * HOUR <= 600  # a run may start a little early, or rather more late
    is_on_time = abs(gap) <= job.allowance
    if is_whole_hours and not is_on_time and abs(hours) <= LARGEST_ZONE_OFFSET:
        return hours
    return 0


def check_runtime(report: JobReport, now: float, *, is_locked: bool) -> Iterator[Problem]:
    """Report a job whose usual run takes nearly all the time until its next slot. With no lock, it is a fault."""
    schedule = parse_schedule(report.job.schedule, report.job.timezone)
    if not report.usual or schedule.from_end:
        return
    gap = schedule.interval or min(_gaps(_next_slots(schedule, now)), default=0)
    if not gap or report.usual < CROWDED_SHARE * gap:
        return
    cause = f"a run usually takes {format_duration(report.usual)}, and the next is due after {format_duration(gap)}"
    fix = "Run it less often, or make it quicker."
    if is_locked:
        yield Problem("runtime", f"{cause}: slots will be skipped or late", fix, "advice")
    else:
        yield Problem("runtime", f"{cause}: with no lock, runs will overlap", fix)
