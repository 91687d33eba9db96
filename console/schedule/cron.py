"""Five-field cron expressions, read as system cron reads them."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, tzinfo
from functools import lru_cache
from typing import NamedTuple, cast

from cronsim.cronsim import CronSim, CronSimError, Field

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

# One item of a field's list: a star or a range, with or without a step, or a number, or a name.
_TERM = re.compile(r"(?:\*|\w+-\w+)(?:/[0-9]+)?|[0-9]+|[A-Z]{3}", re.ASCII)


class CronValues(NamedTuple):
    """The numbers that each field of a cron expression names."""

    minutes: frozenset[int]
    hours: frozenset[int]
    days: frozenset[int]
    months: frozenset[int]
    weekdays: frozenset[int]  # Sunday is 0


def cron_fields(text: str) -> CronValues:
    """Parse a cron expression or a macro such as `@daily`. Raise ValueError if cron would not take it."""
    fields = MACROS.get(text, text).upper().split()
    if len(fields) != 5:
        raise ValueError(f"cron has five fields, not {len(fields)}; other forms are @daily, every 15m and oncalendar:")
    minute, hour, day, month, weekday = fields
    return CronValues(
        _parse_field(Field.MINUTE, minute),
        _parse_field(Field.HOUR, hour),
        _parse_field(Field.DAY, day),
        _parse_field(Field.MONTH, month),
        frozenset(number % 7 for number in _parse_field(Field.DOW, weekday)),
    )


@lru_cache(1024)
def _parse_field(field: Field, text: str) -> frozenset[int]:
    """Return the numbers that one cron field names: {1, 2, 3} for `1-3`. Raise ValueError if cron refuses it."""
    if field is Field.DOW:
        text = _with_final_sunday_as_seven(text)
    if all(map(_is_system_cron_term, text.split(","))):
        with suppress(CronSimError):
            return frozenset(cast(set[int], field.parse(text)))
    raise ValueError(f"{field.msg().lower()} {text.lower()}")


def _is_system_cron_term(term: str) -> bool:
    """Return whether cron takes a term. cronsim also takes 0/5, L and 1#1, which cron refuses or reads otherwise."""
    return bool(_TERM.fullmatch(term)) and not re.search("[0-9]L", term)


def _with_final_sunday_as_seven(text: str) -> str:
    """Turn a range such as `sat-sun` into `sat-7`, since cronsim would take it to run backwards."""
    return re.sub(r"(?i)(?<!sun)-sun", "-7", text)


def cron_calendar(text: str, zone: tzinfo) -> Calendar:
    """Return the calendar of a cron expression in a zone. Raise ValueError if cron would not take it."""
    values = cron_fields(text)
    # Cron looks only at a field's first character, so `*/2` counts as a star.
    any_minute, any_hour, any_day, _, any_weekday = (field[0] == "*" for field in MACROS.get(text, text).split())
    on_day = _date_test(values.days, values.months, values.weekdays, both_must_match=any_day or any_weekday)
    times = [hour * 3600 + minute * 60 for hour in values.hours for minute in values.minutes]
    on_clock_change = ClockChangeRule.WILD if any_minute or any_hour else ClockChangeRule.FIXED
    return Calendar(on_day, times, zone, on_clock_change)


@lru_cache(256)
def _date_test(
    days: frozenset[int], months: frozenset[int], weekdays: frozenset[int], *, both_must_match: bool
) -> Callable[[date], bool]:
    """Return a test for dates in these months whose day of the month, or of the week, or both, are among those given.

    Expressions with the same dates get the same function, so that their calendars share one cache.
    """

    def on_day(day: date) -> bool:
        if day.month not in months:
            return False
        matches_day = day.day in days
        matches_weekday = day.isoweekday() % 7 in weekdays
        if both_must_match:
            return matches_day and matches_weekday
        return matches_day or matches_weekday

    return on_day


def explain_cron(text: str) -> str:
    """Return a cron expression in English, or `Never (EXPRESSION)` if cronsim refuses it, as it does 30 February."""
    expression = MACROS.get(text, text)
    expression = re.sub(r"^\*/(?:[6-9][0-9]|[0-9]{3,}) ", "0 ", expression)  # a step of 60 minutes or more is hourly
    try:
        return CronSim(_with_final_sunday_as_seven(expression), datetime(2000, 1, 1)).explain()
    except CronSimError:
        return f"Never ({text})"
