"""A wrapped job as a scheduler is to start it, and its schedule in the terms that cron and launchd share."""

from datetime import UTC, datetime, timedelta, tzinfo
from typing import NamedTuple
from zoneinfo import ZoneInfo

from console.schedule.cron import MACROS
from console.schedule.oncalendar import oncalendar_as_cron, oncalendar_fields
from console.schedule.schedule import ONCALENDAR, Schedule


class Call(NamedTuple):
    argv: tuple[str, ...]
    env: dict[str, str]


class WrappedJob(NamedTuple):
    job: str
    runroll: tuple[str, ...]  # by absolute path, with its config
    env: dict[str, str]  # never a secret
    user: str
    home: str
    system: bool  # for the system's crontab or manager, not the user's own
    schedule: tuple[str, ...]
    timezone: str
    catches_up: bool

    @property
    def run(self) -> Call:
        return Call((*self.runroll, "run", self.job), self.env)

    @property
    def catchup(self) -> Call:
        """It starts other jobs too, so it gets none of this one's variables."""
        return Call((*self.runroll, "catchup"), {})


def interval_of(expression: str) -> tuple[int, bool] | None:
    """Its seconds, and whether they count from the end of a run."""
    schedule = Schedule((expression,), "UTC")
    return None if schedule.interval is None else (round(schedule.interval), schedule.from_end)


def as_cron(expression: str, timezone: str) -> tuple[str, tzinfo]:
    """A calendar expression as five fields, and the zone that they are in. Raises ValueError."""
    zone = ZoneInfo(timezone)
    if not expression.lower().startswith(ONCALENDAR):
        return " ".join(MACROS.get(expression, expression).split()), zone
    text = expression[len(ONCALENDAR) :]
    if (cron := oncalendar_as_cron(text)) is None:
        raise ValueError(f"{expression} names seconds, years, a month's end, or a date together with a weekday")
    return cron, oncalendar_fields(text, zone)[1]


def same_clock(zone: tzinfo, name: str) -> bool:
    """Whether two zones show the same time all through the coming year."""
    days = (datetime.now(UTC) + timedelta(day) for day in range(366))
    return all(day.astimezone(zone).utcoffset() == day.astimezone(ZoneInfo(name)).utcoffset() for day in days)
