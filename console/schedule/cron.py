"""Five-field cron expressions, read as system cron reads them."""

import re
from collections.abc import Callable
from datetime import date, tzinfo
from functools import lru_cache
from typing import cast

from cronsim.cronsim import CronSimError, Field

from console.schedule.calendar import Calendar, ClockChangeRule

MACROS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
FIELDS = (Field.MINUTE, Field.HOUR, Field.DAY, Field.MONTH, Field.DOW)
_TERM = re.compile(r"(?:\*|\w+-\w+)(?:/[0-9]+)?|[0-9]+|[A-Z]{3}", re.ASCII)


@lru_cache(1024)
def _values(field: Field, text: str) -> frozenset[int]:
    # cronsim also takes 0/5, L and 1#1, which cron refuses or reads in another way.
    if field is Field.DOW:
        text = re.sub(r"(?<!SUN)-SUN", "-7", text)
    try:
        if all(_TERM.fullmatch(term) and not re.search("[0-9]L", term) for term in text.split(",")):
            return frozenset(cast(set[int], field.parse(text)))
    except CronSimError:
        pass
    raise ValueError(f"{field.msg().lower()} {text.lower()}")


def cron_fields(text: str) -> list[frozenset[int]]:
    """The minutes, hours, days, months and weekdays (Sunday is 0) that an expression names."""
    parts = MACROS.get(text, text).upper().split()
    if len(parts) != 5:
        raise ValueError(f"cron has five fields, not {len(parts)}; other forms are @daily, every 15m and oncalendar:")
    *rest, weekdays = map(_values, FIELDS, parts)
    return [*rest, frozenset(day % 7 for day in weekdays)]


@lru_cache(256)
def _day_test(
    days: frozenset[int], months: frozenset[int], weekdays: frozenset[int], both: bool
) -> Callable[[date], bool]:
    def on_day(day: date) -> bool:
        by_date, by_weekday = day.day in days, day.isoweekday() % 7 in weekdays
        return day.month in months and ((by_date and by_weekday) if both else (by_date or by_weekday))

    return on_day


def cron_calendar(text: str, zone: tzinfo) -> Calendar:
    minutes, hours, days, months, weekdays = cron_fields(text)
    # cron looks only at a field's first character
    any_minute, any_hour, any_day, _, any_weekday = (part[0] == "*" for part in MACROS.get(text, text).split())
    on_day = _day_test(days, months, weekdays, any_day or any_weekday)
    times = [hour * 3600 + minute * 60 for hour in hours for minute in minutes]
    return Calendar(on_day, times, zone, ClockChangeRule.WILD if any_minute or any_hour else ClockChangeRule.FIXED)


def explain_cron(text: str) -> str:
    from datetime import datetime

    from cronsim import CronSim

    expression = re.sub(r"^\*/(?:[6-9][0-9]|[0-9]{3,}) ", "0 ", MACROS.get(text, text))  # */90 fires hourly
    try:
        return CronSim(re.sub(r"(?i)(?<!sun)-sun", "-7", expression), datetime(2000, 1, 1)).explain()
    except CronSimError:
        return f"Never ({text})"
