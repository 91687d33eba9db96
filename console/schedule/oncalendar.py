"""systemd's OnCalendar expressions, read as systemd reads them."""

import re
from datetime import UTC, date, datetime, tzinfo
from zoneinfo import ZoneInfo

from oncalendar import BaseIterator, OnCalendarError

from console.schedule.calendar import Calendar, ClockChangeRule
from console.schedule.cron import explain_cron

# Spellings that systemd takes, and the library does not.
_SYNONYMS = {
    "anually": "yearly",
    "semi-annually": "semiannually",
    "biannually": "semiannually",
    "bi-annually": "semiannually",
}
_EVERY_YEAR_COUNT = 230  # 1970 to 2199


def oncalendar_fields(text: str, default_zone: tzinfo) -> tuple[BaseIterator, tzinfo]:
    """Parse an expression, or raise ValueError if systemd would not take it.

    Returns the library's sets of years, months, days, weekdays, hours, minutes and seconds, and the zone they are in.
    """
    text, zone = _split_zone(text.strip(), default_zone)
    if re.fullmatch(r"@[0-9]{1,10}", text):  # a Unix time
        text = f"{datetime.fromtimestamp(int(text[1:]), UTC):%Y-%m-%d %H:%M:%S}"
        zone = UTC
    text = _SYNONYMS.get(text.lower(), text)
    text = re.sub(r"(:[^: ]*:[^: ]*?[0-9])\.[0-9]+", r"\1", text)  # slots are whole seconds, so drop any fraction
    _require_steps_to_repeat(text)
    try:
        return BaseIterator(text, datetime(2000, 1, 1)), zone
    except OnCalendarError as error:
        raise ValueError(f"{str(error).lower()} in OnCalendar expression") from None


def _split_zone(text: str, default_zone: tzinfo) -> tuple[str, tzinfo]:
    """Return an expression without the zone at its end, and that zone or else the default."""
    expression, _, last_word = text.rpartition(" ")
    if not expression or not last_word[0].isalpha():
        return text, default_zone
    if last_word.upper() == "UTC":
        return expression, UTC
    try:
        return expression, ZoneInfo(last_word)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{last_word} is not a time zone; name one like Europe/Berlin") from None


def _require_steps_to_repeat(text: str) -> None:
    """Raise ValueError if a step in the time of day is too large to reach a second value, as in minute `0/60`."""
    if ":" not in text:
        return
    time_fields = text.split()[-1].split(":")
    for field, limit in zip(time_fields, (24, 60, 60), strict=False):
        for start, step in re.findall(r"(?:^|,)([0-9]+)/([0-9]+)", field):
            if int(start) + int(step) >= limit:
                raise ValueError(f"systemd refuses {start}/{step}, which never repeats")


def systemd_calendar(text: str, default_zone: tzinfo) -> Calendar:
    """Return the calendar of an expression. Raise ValueError if systemd would not take it."""
    fields, zone = oncalendar_fields(text, default_zone)

    def on_day(day: date) -> bool:
        is_in_month = day.year in fields.years and day.month in fields.months
        return is_in_month and fields.match_dow(day) and fields.match_dom(day)

    minute_starts = (hour * 3600 + minute * 60 for hour in fields.hours for minute in fields.minutes)
    times = (start + second for start in minute_starts for second in fields.seconds)
    return Calendar(on_day, times, zone, ClockChangeRule.ONCE)


def oncalendar_as_cron(text: str) -> str | None:
    """Return the cron expression with the same days and times, or None if there is none. Any zone is left out."""
    fields, _ = oncalendar_fields(text, UTC)
    has_seconds = fields.seconds != {0}
    counts_from_month_end = min(fields.days) < 0
    limits_years = len(fields.years) < _EVERY_YEAR_COUNT
    limits_day_and_weekday = len(fields.days) < 31 and len(fields.weekdays) < 7  # systemd wants both; cron, either
    if has_seconds or counts_from_month_end or limits_years or limits_day_and_weekday:
        return None
    weekdays_from_sunday = {(day + 1) % 7 for day in fields.weekdays}
    cron_fields = (
        _as_cron_field(fields.minutes, range(60)),
        _as_cron_field(fields.hours, range(24)),
        _as_cron_field(fields.days, range(1, 32)),
        _as_cron_field(fields.months, range(1, 13)),
        _as_cron_field(weekdays_from_sunday, range(7)),
    )
    return " ".join(cron_fields)


def _as_cron_field(values: set[int], possible: range) -> str:
    """Return the shortest of a star, a step, a range and a list that names these values."""
    ordered = sorted(values)
    if ordered == list(possible):
        return "*"
    if len(ordered) > 2:
        step = ordered[1] - ordered[0]
        # In a field of days, cron would take the star of `*/2` to mean every day when it combines the two kinds.
        is_time_of_day = possible.start == 0 and len(possible) > 7
        if is_time_of_day and ordered == list(possible[::step]):
            return f"*/{step}"
        if ordered == list(range(ordered[0], ordered[-1] + 1)):
            return f"{ordered[0]}-{ordered[-1]}"
    return ",".join(map(str, ordered))


def explain_oncalendar(text: str) -> str:
    """Return an OnCalendar expression in English, or as `On calendar EXPRESSION` if cron has no equivalent."""
    cron_expression = oncalendar_as_cron(text)
    if cron_expression is None:
        return f"On calendar {text}"
    without_zone, _ = _split_zone(text.strip(), UTC)
    zone_suffix = text.strip().removeprefix(without_zone)
    return explain_cron(cron_expression) + zone_suffix
