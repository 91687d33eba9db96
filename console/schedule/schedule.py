"""A job's schedule: the union of its expressions."""

from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from heapq import merge
from itertools import groupby, pairwise, takewhile
from math import inf
from operator import ge, lt
from typing import NamedTuple
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from console.model.job import Job, PastSchedule
from console.model.notes import ScheduleSeen
from console.schedule.calendar import Calendar
from console.schedule.cron import cron_calendar, explain_cron
from console.text.words import format_duration, parse_duration

ONCALENDAR = "oncalendar:"
AFTER_END = " after end"
REBOOT = "@reboot"


class Schedule:
    """Fixed slots, an interval between runs, both or neither. Raises ValueError for an expression it can't read."""

    def __init__(self, expressions: tuple[str, ...], timezone: str) -> None:
        self.calendars: list[Calendar] = []
        self.interval: float | None = None
        self.from_end = False  # the interval counts from the end of the last run, not from its start
        for text in expressions:
            if text.lower().startswith("every "):
                self._add_interval(text.lower())
            elif text.lower().startswith(ONCALENDAR):
                from console.schedule.oncalendar import systemd_calendar

                self.calendars.append(systemd_calendar(text[len(ONCALENDAR) :], ZoneInfo(timezone)))
            elif text != REBOOT:
                self.calendars.append(cron_calendar(text, ZoneInfo(timezone)))

    def _add_interval(self, text: str) -> None:
        interval = parse_duration(text.removeprefix("every ").removesuffix(AFTER_END))
        if interval < 1:
            raise ValueError("the shortest interval is 1s")
        if self.interval is None or interval < self.interval:
            self.interval, self.from_end = interval, text.endswith(AFTER_END)

    def forward(self, after: float) -> Iterator[int]:
        """Slots later than `after`, in order."""
        if len(self.calendars) == 1:
            return self.calendars[0].forward(after)
        return (slot for slot, _ in groupby(merge(*(each.forward(after) for each in self.calendars))))

    def backward(self, until: float) -> Iterator[int]:
        """Slots at or before `until`, newest first."""
        if len(self.calendars) == 1:
            return self.calendars[0].backward(until)
        return (slot for slot, _ in groupby(merge(*(each.backward(until) for each in self.calendars), reverse=True)))

    def next(self, after: float) -> int | None:
        return next(self.forward(after), None)

    def latest(self, until: float) -> int | None:
        return next(self.backward(until), None)

    def between(self, after: float, until: float) -> list[int]:
        """Slots later than `after`, up to and including `until`."""
        slots = [base + time for each in self.calendars for base, times in each.between(after, until) for time in times]
        return slots if len(self.calendars) == 1 else sorted(set(slots))

    def count(self, after: float, until: float) -> int:
        """How many slots `between` would list, without listing years of them."""
        if len(self.calendars) == 1:
            return sum(len(times) for _, times in self.calendars[0].between(after, until))
        week = 7 * 86400
        starts = range(int(after), int(until), week)
        return sum(len(self.between(start, min(start + week, until))) for start in starts)


@lru_cache(maxsize=4096)
def parse_schedule(expressions: tuple[str, ...], timezone: str) -> Schedule:
    return Schedule(expressions, timezone)


class SchedulePeriod(NamedTuple):
    """A schedule, and the time in which it was in force."""

    after: float
    until: float
    schedule: Schedule


class EditedSchedule(Schedule):
    """The slots of several schedules, each for the time in which it was in force."""

    def __init__(self, eras: Sequence[SchedulePeriod]) -> None:
        current = eras[-1].schedule
        self.calendars, self.interval, self.from_end = current.calendars, current.interval, current.from_end
        self._eras = [eras[0]._replace(after=-inf), *eras[1:]]

    def forward(self, after: float) -> Iterator[int]:
        for era in self._eras:
            if era.until > after:
                yield from takewhile(partial(ge, era.until), era.schedule.forward(max(after, era.after)))

    def backward(self, until: float) -> Iterator[int]:
        for era in reversed(self._eras):
            if era.after < until:
                yield from takewhile(partial(lt, era.after), era.schedule.backward(min(until, era.until)))

    def between(self, after: float, until: float) -> list[int]:
        return [slot for era in self._within(after, until) for slot in era.schedule.between(era.after, era.until)]

    def count(self, after: float, until: float) -> int:
        return sum(era.schedule.count(era.after, era.until) for era in self._within(after, until))

    def _within(self, after: float, until: float) -> list[SchedulePeriod]:
        cut = (SchedulePeriod(max(after, era.after), min(until, era.until), era.schedule) for era in self._eras)
        return [era for era in cut if era.after < era.until]


def schedule_periods(job: Job) -> tuple[SchedulePeriod, ...]:
    """Return the job's schedules, oldest first. Neighbours that differ only in their fixed slots are made one."""
    return _eras((*job.past_schedules, PastSchedule(job.schedule, job.timezone, inf)))


@lru_cache(maxsize=4096)
def _eras(schedules: tuple[PastSchedule, ...]) -> tuple[SchedulePeriod, ...]:
    starts = (0.0, *(each.until for each in schedules))
    eras = [
        SchedulePeriod(after, each.until, parse_schedule(each.schedule, each.timezone))
        for after, each in zip(starts, schedules, strict=False)
    ]
    merged = []
    for _, group in groupby(eras, lambda era: (bool(era.schedule.calendars), era.schedule.interval)):
        alike = list(group)
        schedule = EditedSchedule(alike) if len(alike) > 1 else alike[0].schedule
        merged.append(SchedulePeriod(alike[0].after, alike[-1].until, schedule))
    return tuple(merged)


def schedule_of(job: Job) -> Schedule:
    """Return the job's schedule, with the slots that it had before each edit."""
    return schedule_periods(job)[-1].schedule if job.past_schedules else parse_schedule(job.schedule, job.timezone)


def schedule_as_text(job: Job) -> str:
    """Return the job's schedule and zone as one text, as they are kept in a note."""
    return " | ".join((*sorted(job.schedule), job.timezone))


def with_past_schedules(job: Job, sightings: Sequence[ScheduleSeen]) -> Job:
    """Add the schedules that the notes, oldest first, show the job to have had."""
    past: list[PastSchedule] = []
    for before, after in pairwise(sightings):
        if before.schedule != after.schedule:
            *expressions, zone = before.schedule.split(" | ")
            # Such a note is dated by when the edit was seen, which is too late to say what was owed.
            if after.seen_at is None:
                past, expressions = [], []
            past.append(PastSchedule(tuple(expressions), zone, after.at))
    return replace(job, past_schedules=tuple(past)) if past else job


def explain_schedule(expressions: tuple[str, ...]) -> str:
    """A schedule in English."""
    return "; ".join(map(_explain, expressions)) or "No schedule"


def _explain(text: str) -> str:
    if text == REBOOT:
        return "At boot"
    if text.lower().startswith("every "):
        schedule = Schedule((text,), "UTC")
        every = format_duration(schedule.interval or 0)
        return f"{every} after each run ends" if schedule.from_end else f"Every {every}"
    if text.lower().startswith(ONCALENDAR):
        from console.schedule.oncalendar import explain_oncalendar

        return explain_oncalendar(text[len(ONCALENDAR) :])
    return explain_cron(text)
