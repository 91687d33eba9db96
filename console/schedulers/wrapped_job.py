"""A wrapped job as a scheduler is to start it, and helpers for putting its schedule in a scheduler's terms."""

import re
from datetime import UTC, datetime, timedelta, tzinfo
from typing import NamedTuple
from zoneinfo import ZoneInfo

from console.model.scheduler import SchedulerEntry
from console.schedule.cron import MACROS
from console.schedule.oncalendar import oncalendar_as_cron, oncalendar_fields
from console.schedule.schedule import ONCALENDAR, Schedule

SET_BY_SCHEDULER = re.compile(r"HOME|LOGNAME|USER|SHELL|PATH|MAIL\w+|CRON_TZ|RANDOM_DELAY|XDG_RUNTIME_DIR|DBUS_\w+")


class RunrollCall(NamedTuple):
    """A call to runroll that a generated entry makes."""

    argv: tuple[str, ...]
    env: dict[str, str]


class WrappedJob(NamedTuple):
    """All that a scheduler needs to know to write the entry that calls `runroll run` for a job."""

    name: str
    runroll: tuple[str, ...]  # by absolute path, with its config
    env: dict[str, str]  # never a secret
    user: str
    home: str
    is_system: bool  # for the system's crontab or manager, not the user's own
    schedule: tuple[str, ...]
    timezone: str
    catches_up: bool
    present: SchedulerEntry | None = None  # the entry that it has now, if that is this scheduler's
    inherits_command: bool = False  # its command is that entry's

    @property
    def keeps_schedule(self) -> bool:
        """Return whether the present entry fires just when the job is due."""
        return self.present is not None and (self.present.schedule, self.present.timezone) == (
            self.schedule,
            self.timezone,
        )

    @property
    def run_call(self) -> RunrollCall:
        """Return the call that runs the job."""
        return RunrollCall((*self.runroll, "run", self.name), self.env)

    @property
    def catchup_call(self) -> RunrollCall:
        """Return the call that catches up after a boot. It starts other jobs too, so it lacks this job's variables."""
        return RunrollCall((*self.runroll, "catchup"), {})


class RepeatInterval(NamedTuple):
    """The meaning of a schedule such as `every 15m`."""

    seconds: int
    from_end: bool  # they count from the end of a run, rather than its start


def interval_of(expression: str) -> RepeatInterval | None:
    """Return the interval that an expression names, or None if it names times."""
    schedule = Schedule((expression,), "UTC")
    if schedule.interval is None:
        return None
    return RepeatInterval(round(schedule.interval), schedule.from_end)


def as_cron(expression: str, timezone: str) -> tuple[str, tzinfo]:
    """Return a calendar expression as five cron fields, and the zone that they are in. Raises ValueError."""
    zone = ZoneInfo(timezone)
    if not expression.lower().startswith(ONCALENDAR):
        return " ".join(MACROS.get(expression, expression).split()), zone
    text = expression[len(ONCALENDAR) :]
    fields = oncalendar_as_cron(text)
    if fields is None:
        raise ValueError(f"{expression} names seconds, years, a month's end, or a date together with a weekday")
    _, own_zone = oncalendar_fields(text, zone)
    return fields, own_zone


def needs_date_and_weekday(cron: str) -> bool:
    """Return whether cron needs both the date and the weekday to match, as it does if either starts with a star."""
    _, _, date, _, weekday = cron.split()
    return date.startswith("*") or weekday.startswith("*")


def is_same_clock(zone: tzinfo, other_name: str) -> bool:
    """Return whether two zones show the same time all through the coming year."""
    other = ZoneInfo(other_name)
    days = (datetime.now(UTC) + timedelta(day) for day in range(366))
    return all(day.astimezone(zone).utcoffset() == day.astimezone(other).utcoffset() for day in days)
