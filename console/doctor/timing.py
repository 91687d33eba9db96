"""Schedules that never fire, fire twice, meet a clock change, or are not what the job really keeps."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache
from itertools import islice, pairwise

from console.model.job import Job
from console.model.scheduler import Problem, SchedulerEntry
from console.model.verdict import JobReport
from console.schedule.calendar import DAY, Calendar, ClockChangeRule
from console.schedule.schedule import REBOOT, Schedule, explain_schedule, parse_schedule
from console.text.words import exact_time, format_duration, pluralize

COMPARED = 60  # slots
STEADY = 3  # runs
CROWDED = 0.8  # of the time between slots


def entry_problems(entry: SchedulerEntry, now: float) -> list[Problem]:
    """What reading it found, and what its schedule comes to."""
    zone = entry.timezone or "UTC"
    problems = [*entry.problems, *check_fires(entry.schedule, zone, now)]
    if entry.kind == "cron" and len(entry.schedule) > 1:
        lines = [list(islice(parse_schedule((text,), zone).forward(now), 2000)) for text in entry.schedule]
        slots = sorted(slot for line in lines for slot in line)
        if twice := next((slot for slot, after in pairwise(slots) if slot == after), None):
            message = f"two lines with this command both fire at {exact_time(twice, zone)}, so it starts twice"
            problems.append(Problem("started-twice", message, "Make their times differ, or remove one."))
    return problems


def check_fires(expressions: tuple[str, ...], zone: str, now: float) -> Iterator[Problem]:
    schedule = parse_schedule(expressions, zone)
    if schedule.calendars and not schedule.interval and REBOOT not in expressions and schedule.next(now) is None:
        yield Problem("never-fires", f"{'; '.join(expressions)} names no time to come", "Correct the date.")


def check_agreement(job: Job, entry: SchedulerEntry, now: float) -> Iterator[Problem]:
    zone = entry.timezone or job.timezone
    ours, theirs = parse_schedule(job.schedule, job.timezone), parse_schedule(entry.schedule, zone)
    if entry.schedule and ours is not theirs and not _same(ours, theirs, now):
        message = (
            f"the config says {explain_schedule(job.schedule)} ({job.timezone}), "
            f"but {entry.origin} says {explain_schedule(entry.schedule)} ({zone})"
        )
        yield Problem("disagrees", message, "Remove schedule and timezone from the config, or correct the entry.")
    if entry.user and entry.installed and job.user_known and job.user != entry.user:
        message = f"the config says that it runs as {job.user}, but {entry.origin} runs it as {entry.user}"
        yield Problem("disagrees", message, f'Set user = "{entry.user}"')
    if entry.wraps and entry.wraps != job.name and not job.discovered:
        message = f"{entry.origin} runs the job {entry.wraps}, not this one"
        yield Problem("disagrees", message, "Correct the entry, or the job's scheduler key.")


def _same(one: Schedule, other: Schedule, now: float) -> bool:
    first, second = (list(islice(each.forward(now), COMPARED)) for each in (one, other))
    if bool(one.interval) != bool(other.interval):  # `every 15m` is kept by */15
        gaps = {after - slot for slot, after in pairwise(first or second)}
        return (one.interval or other.interval) in gaps and not (first and second) and len(gaps) <= 3
    half_a_year_on = (each.next(now + 183 * DAY) for each in (one, other))  # zones may agree for one season only
    return first == second and one.interval == other.interval and len(set(half_a_year_on)) == 1


@lru_cache(maxsize=64)
def _clock_changes(zone: tzinfo, today: int) -> list[tuple[datetime, datetime, bool]]:
    """The stretches of wall time that the coming year skips or repeats, and whether each is skipped."""
    changes = []
    days = (datetime.fromtimestamp((today + day) * DAY, UTC) for day in range(367))
    for day, following in pairwise(days):
        before, after = (each.astimezone(zone).utcoffset() or timedelta() for each in (day, following))
        if before != after:
            steps = (day + timedelta(minutes=15 * step) for step in range(97))
            moment = next(step for step in steps if step.astimezone(zone).utcoffset() == after).replace(tzinfo=None)
            changes.append((moment + min(before, after), moment + max(before, after), after > before))
    return changes


def check_clock_changes(job: Job, kind: str | None, now: float) -> Iterator[Problem]:
    for calendar in parse_schedule(job.schedule, job.timezone).calendars:
        if len({time // 3600 for time in calendar.times}) == 24:  # it runs all day, and an hour more or less is nothing
            continue
        for start, end, skipped in _clock_changes(calendar.zone, int(now // DAY)):
            midnight = start.replace(hour=0, minute=0)
            slots = (midnight + timedelta(seconds=time) for time in calendar.times if calendar.on_day(start.date()))
            if (hit := [slot for slot in slots if start <= slot < end]) and (
                fate := _fate(calendar, kind, len(hit), skipped)
            ):
                change = f"{calendar.zone} {'skips' if skipped else 'repeats'} {hit[0]:%H:%M}"
                message = f"on {start:%Y-%m-%d}, {change}: {fate[0]}"
                fix = f"Move it out of {start:%H:%M} to {end:%H:%M}."
                yield Problem("clock-change", message, fix, "fault" if fate[1] else "advice")


def _fate(calendar: Calendar, kind: str | None, slots: int, skipped: bool) -> tuple[str, bool] | None:
    """What becomes of the slots, and whether a run is lost or doubled."""
    if kind == "launchd":
        return "what launchd does then is not documented", False
    if not skipped:
        return ("the job runs in both", True) if calendar.shift is ClockChangeRule.WILD else None
    if calendar.shift is not ClockChangeRule.FIXED:
        return "that run is lost", True
    return (
        (f"cron starts it {slots} times at once, after the jump", True)
        if slots > 1
        else ("it runs after the jump", False)
    )


def check_offset(report: JobReport) -> Iterator[Problem]:
    """Runs that keep their schedule but for whole hours: two things disagree about the zone."""
    job = report.job
    schedule = parse_schedule(job.schedule, job.timezone)
    starts = [run.started for run in report.runs if run.started and run.trigger in (None, "schedule")][-STEADY:]
    shifts = []
    for start in starts if len(starts) == STEADY else ():
        nearest = [start - slot for slot in (schedule.latest(start), schedule.next(start)) if slot is not None]
        gap = min(nearest, key=abs, default=0)
        hours = round(gap / 3600)
        if not hours or abs(hours) > 14 or not -60 <= gap - hours * 3600 <= 600 or abs(gap) <= job.allowance:
            return
        shifts.append(hours)
    if len({hours % 24 for hours in shifts}) == 1:
        off = f"{pluralize(abs(shifts[-1]), 'hour')} {'after' if shifts[-1] > 0 else 'before'}"
        message = f"its last {STEADY} runs each began {off} a slot in {job.timezone}, which points to a time zone"
        fix = "Set the job's timezone to the scheduler's, or its ledger's to the one that the times are written in."
        yield Problem("time-zone", message, fix)


def check_runtime(report: JobReport, locked: bool, now: float) -> Iterator[Problem]:
    schedule = parse_schedule(report.job.schedule, report.job.timezone)
    if not report.usual or schedule.from_end:
        return
    gaps = [after - slot for slot, after in pairwise(islice(schedule.forward(now), COMPARED))]
    gap = schedule.interval or min(gaps, default=0)
    if gap and report.usual >= CROWDED * gap:
        result = "slots will be skipped or late" if locked else "with no lock, runs will overlap"
        usual = format_duration(report.usual)
        message = f"a run usually takes {usual}, and the next is due after {format_duration(gap)}: {result}"
        yield Problem("runtime", message, "Run it less often, or make it quicker.", "advice" if locked else "fault")
