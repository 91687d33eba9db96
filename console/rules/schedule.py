"""A job's schedule: the union of its expressions."""

from collections.abc import Iterator
from functools import lru_cache
from heapq import merge
from itertools import groupby
from zoneinfo import ZoneInfo

from console.model.job import Job
from console.rules.calendar import Calendar
from console.rules.cron import cron_calendar, explain_cron
from console.rules.words import length, parse_duration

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
                from console.rules.oncalendar import systemd_calendar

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
def schedule_for(expressions: tuple[str, ...], timezone: str) -> Schedule:
    return Schedule(expressions, timezone)


def explain(expressions: tuple[str, ...]) -> str:
    """A schedule in English."""
    return "; ".join(map(_explain, expressions)) or "No schedule"


def _explain(text: str) -> str:
    if text == REBOOT:
        return "At boot"
    if text.lower().startswith("every "):
        schedule = Schedule((text,), "UTC")
        every = length(schedule.interval or 0)
        return f"{every} after each run ends" if schedule.from_end else f"Every {every}"
    if text.lower().startswith(ONCALENDAR):
        from console.rules.oncalendar import explain_oncalendar

        return explain_oncalendar(text[len(ONCALENDAR) :])
    return explain_cron(text)


def schedule_of(job: Job) -> Schedule:
    return schedule_for(job.schedule, job.timezone)
