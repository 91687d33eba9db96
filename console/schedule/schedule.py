"""A job's schedule, which is the union of its expressions, and the schedules that it had before each edit."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from heapq import merge
from itertools import groupby, pairwise
from math import inf
from zoneinfo import ZoneInfo

from msgspec import Struct
from msgspec.structs import replace

from console.model.job import Job, PastSchedule
from console.model.notes import ScheduleSeen
from console.schedule.calendar import DAY, Calendar
from console.schedule.cron import cron_calendar, explain_cron
from console.text.words import format_duration, parse_duration

# Words of the expressions that are not cron's five fields.
EVERY = "every "
AFTER_END = " after end"
ONCALENDAR = "oncalendar:"
REBOOT = "@reboot"

WEEK = 7 * DAY
_NOTE_SEPARATOR = " | "


class Schedule:
    """When a job is due: at fixed slots, at an interval after its last run, both or neither.

    Creating a schedule raises ValueError for an expression that can't be read.
    """

    def __init__(self, expressions: tuple[str, ...], timezone: str) -> None:
        self.calendars: list[Calendar] = []
        self.interval: float | None = None  # the shortest, if there are several
        self.from_end = False  # the interval counts from the end of the last run, not from its start
        for text in expressions:
            if text.lower().startswith(EVERY):
                self._add_interval(text.lower())
            elif text.lower().startswith(ONCALENDAR):
                from console.schedule.oncalendar import systemd_calendar

                self.calendars.append(systemd_calendar(text[len(ONCALENDAR) :], ZoneInfo(timezone)))
            elif text != REBOOT:
                self.calendars.append(cron_calendar(text, ZoneInfo(timezone)))

    def _add_interval(self, text: str) -> None:
        """Set the interval from an expression such as `every 15m`, unless a shorter interval is already set."""
        interval = parse_duration(text.removeprefix(EVERY).removesuffix(AFTER_END))
        if interval < 1:
            raise ValueError("the shortest interval is 1s")
        if self.interval is None or interval < self.interval:
            self.interval = interval
            self.from_end = text.endswith(AFTER_END)

    def forward(self, after: float) -> Iterator[int]:
        """Return the slots later than `after`, in order."""
        if len(self.calendars) == 1:
            return self.calendars[0].forward(after)
        return _without_repeats(merge(*(calendar.forward(after) for calendar in self.calendars)))

    def backward(self, until: float) -> Iterator[int]:
        """Return the slots at or before `until`, newest first."""
        if len(self.calendars) == 1:
            return self.calendars[0].backward(until)
        return _without_repeats(merge(*(calendar.backward(until) for calendar in self.calendars), reverse=True))

    def next(self, after: float) -> int | None:
        """Return the first slot later than `after`, if there is one."""
        return next(self.forward(after), None)

    def latest(self, until: float) -> int | None:
        """Return the last slot at or before `until`, if there is one."""
        return next(self.backward(until), None)

    def between(self, after: float, until: float) -> list[int]:
        """Return the slots later than `after`, up to and including `until`, in order."""
        days = (day for calendar in self.calendars for day in calendar.between(after, until))
        slots = [base + offset for base, offsets in days for offset in offsets]
        if len(self.calendars) == 1:
            return slots
        return sorted(set(slots))

    def count(self, after: float, until: float) -> int:
        """Return how many slots `between` would list, without holding years of them at once."""
        if len(self.calendars) == 1:
            return sum(len(offsets) for _, offsets in self.calendars[0].between(after, until))
        week_starts = range(int(after), int(until), WEEK)
        return sum(len(self.between(start, min(start + WEEK, until))) for start in week_starts)


def _without_repeats(sorted_slots: Iterable[int]) -> Iterator[int]:
    return (slot for slot, _ in groupby(sorted_slots))


@lru_cache(maxsize=4096)
def parse_schedule(expressions: tuple[str, ...], timezone: str) -> Schedule:
    """Return the schedule for these expressions, shared by all who ask. Raise ValueError if one can't be read."""
    return Schedule(expressions, timezone)


# Schedules that have been edited


class SchedulePeriod(Struct, frozen=True):
    """A schedule, and the time in which it was in force."""

    after: float
    until: float
    schedule: Schedule


class EditedSchedule(Schedule):
    """The slots of several schedules, each for the time in which it was in force."""

    def __init__(self, periods: Sequence[SchedulePeriod]) -> None:
        current = periods[-1].schedule
        self.calendars = current.calendars
        self.interval = current.interval
        self.from_end = current.from_end
        self._periods = [replace(periods[0], after=-inf), *periods[1:]]

    def forward(self, after: float) -> Iterator[int]:
        for period in self._periods:
            if period.until <= after:
                continue
            for slot in period.schedule.forward(max(after, period.after)):
                if slot > period.until:
                    break
                yield slot

    def backward(self, until: float) -> Iterator[int]:
        for period in reversed(self._periods):
            if period.after >= until:
                continue
            for slot in period.schedule.backward(min(until, period.until)):
                if slot <= period.after:
                    break
                yield slot

    def between(self, after: float, until: float) -> list[int]:
        periods = self._periods_cut_to(after, until)
        return [slot for period in periods for slot in period.schedule.between(period.after, period.until)]

    def count(self, after: float, until: float) -> int:
        periods = self._periods_cut_to(after, until)
        return sum(period.schedule.count(period.after, period.until) for period in periods)

    def _periods_cut_to(self, after: float, until: float) -> Iterator[SchedulePeriod]:
        """Yield the part of each period that lies between two times."""
        for period in self._periods:
            part = SchedulePeriod(max(after, period.after), min(until, period.until), period.schedule)
            if part.after < part.until:
                yield part


def schedule_of(job: Job) -> Schedule:
    """Return the job's schedule, with the slots that it had before each edit."""
    if job.past_schedules:
        return schedule_periods(job)[-1].schedule
    return parse_schedule(job.schedule, job.timezone)


def schedule_periods(job: Job) -> tuple[SchedulePeriod, ...]:
    """Return the job's schedules, oldest first, each with the time in which it was in force.

    Consecutive schedules that differ only in their fixed slots are joined into one period.
    """
    current = PastSchedule(job.schedule, job.timezone, until=inf)
    return _merged_periods((*job.past_schedules, current))


@lru_cache(maxsize=4096)
def _merged_periods(schedules: tuple[PastSchedule, ...]) -> tuple[SchedulePeriod, ...]:
    """Return a period for each schedule, joining consecutive schedules that differ only in their fixed slots."""
    periods = []
    after = 0.0
    for past in schedules:
        periods.append(SchedulePeriod(after, past.until, parse_schedule(past.schedule, past.timezone)))
        after = past.until
    return tuple(_merge(list(alike)) for _, alike in groupby(periods, _kind_of_schedule))


def _kind_of_schedule(period: SchedulePeriod) -> object:
    """Return a value that is equal for periods that differ only in when their fixed slots are."""
    return bool(period.schedule.calendars), period.schedule.interval


def _merge(periods: list[SchedulePeriod]) -> SchedulePeriod:
    """Join consecutive periods into one period, whose schedule has each part's slots for that part's time."""
    if len(periods) == 1:
        return periods[0]
    return SchedulePeriod(periods[0].after, periods[-1].until, EditedSchedule(periods))


def schedule_as_text(job: Job) -> str:
    """Return the job's schedule and zone as one text, as they are kept in a `ScheduleSeen` note."""
    return _NOTE_SEPARATOR.join((*sorted(job.schedule), job.timezone))


def with_past_schedules(job: Job, schedules_seen: Sequence[ScheduleSeen]) -> Job:
    """Return the job with `past_schedules` filled in from the notes of its schedule, which are given oldest first."""
    past: list[PastSchedule] = []
    for earlier, later in pairwise(schedules_seen):
        if earlier.schedule == later.schedule:
            continue
        *expressions, zone = earlier.schedule.split(_NOTE_SEPARATOR)
        if later.seen_at is None:
            # Such a note is dated by when the edit was seen, which is too late to say what was owed before it.
            past = [PastSchedule((), zone, until=later.at)]
        else:
            past.append(PastSchedule(tuple(expressions), zone, until=later.at))
    if not past:
        return job
    return replace(job, past_schedules=tuple(past))


# Schedules in English


def explain_schedule(expressions: tuple[str, ...]) -> str:
    """Return a schedule in English, such as `At 06:00 on Monday; Every 2h`."""
    return "; ".join(map(_explain_expression, expressions)) or "No schedule"


def _explain_expression(text: str) -> str:
    if text == REBOOT:
        return "At boot"
    if text.lower().startswith(EVERY):
        return _explain_interval(text)
    if text.lower().startswith(ONCALENDAR):
        from console.schedule.oncalendar import explain_oncalendar

        return explain_oncalendar(text[len(ONCALENDAR) :])
    return explain_cron(text)


def _explain_interval(text: str) -> str:
    schedule = Schedule((text,), "UTC")
    interval = format_duration(schedule.interval or 0)
    if schedule.from_end:
        return f"{interval} after each run ends"
    return f"Every {interval}"
