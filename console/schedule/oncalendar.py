"""systemd's OnCalendar expressions, read as systemd reads them."""

import re
from datetime import UTC, date, datetime, tzinfo
from zoneinfo import ZoneInfo

from oncalendar import BaseIterator, OnCalendarError

from console.schedule.calendar import Calendar, ClockChangeRule

_SYNONYMS = {
    "anually": "yearly",
    "semi-annually": "semiannually",
    "biannually": "semiannually",
    "bi-annually": "semiannually",
}


def _split_zone(text: str, default: tzinfo) -> tuple[str, tzinfo]:
    head, _, last = text.rpartition(" ")
    if not head or not last[0].isalpha():
        return text, default
    if last.upper() == "UTC":
        return head, UTC
    try:
        return head, ZoneInfo(last)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{last} is not a time zone; name one like Europe/Berlin") from None


def oncalendar_fields(text: str, default: tzinfo) -> tuple[BaseIterator, tzinfo]:
    """The library's sets of years, months, days, weekdays, hours, minutes and seconds, and the zone they are in."""
    text, zone = _split_zone(text.strip(), default)
    if re.fullmatch(r"@[0-9]{1,10}", text):
        text, zone = f"{datetime.fromtimestamp(int(text[1:]), UTC):%Y-%m-%d %H:%M:%S}", UTC
    text = re.sub(
        r"(:[^: ]*:[^: ]*?[0-9])\.[0-9]+", r"\1", _SYNONYMS.get(text.lower(), text)
    )  # slots are whole seconds
    for part, size in zip(text.split()[-1].split(":") if ":" in text else (), (24, 60, 60), strict=False):
        for start, step in re.findall(r"(?:^|,)([0-9]+)/([0-9]+)", part):
            if int(start) + int(step) >= size:
                raise ValueError(f"systemd refuses {start}/{step}, which never repeats")
    try:
        return BaseIterator(text, datetime(2000, 1, 1)), zone
    except OnCalendarError as error:
        raise ValueError(f"{str(error).lower()} in OnCalendar expression") from None


def systemd_calendar(text: str, default: tzinfo) -> Calendar:
    spec, zone = oncalendar_fields(text, default)

    def on_day(day: date) -> bool:
        return day.year in spec.years and day.month in spec.months and spec.match_dow(day) and spec.match_dom(day)

    times = (
        hour * 3600 + minute * 60 + second for hour in spec.hours for minute in spec.minutes for second in spec.seconds
    )
    return Calendar(on_day, times, zone, ClockChangeRule.ONCE)


def as_cron_field(values: set[int], whole: range) -> str:
    """The shortest of a star, a step, a range and a list that names these values."""
    ordered = sorted(values)
    if ordered == list(whole):
        return "*"
    if len(ordered) > 2:
        step = ordered[1] - ordered[0]
        if ordered == list(whole[::step]) and whole.start == 0 and len(whole) > 7:
            return f"*/{step}"
        if ordered == list(range(ordered[0], ordered[-1] + 1)):
            return f"{ordered[0]}-{ordered[-1]}"
    return ",".join(map(str, ordered))


def oncalendar_as_cron(text: str) -> str | None:
    """The cron expression with the same days and times, if there is one. Its zone is left out."""
    spec, _ = oncalendar_fields(text, UTC)
    limits_both = len(spec.days) < 31 and len(spec.weekdays) < 7  # systemd wants both to match; cron, either
    if spec.seconds != {0} or min(spec.days) < 0 or len(spec.years) < 230 or limits_both:
        return None
    weekdays = {(day + 1) % 7 for day in spec.weekdays}
    sets = (spec.minutes, spec.hours, spec.days, spec.months, weekdays)
    return " ".join(map(as_cron_field, sets, (range(60), range(24), range(1, 32), range(1, 13), range(7))))


def explain_oncalendar(text: str) -> str:
    from console.schedule.cron import explain_cron

    cron = oncalendar_as_cron(text)
    if cron is None:
        return f"On calendar {text}"
    expression, _ = _split_zone(text.strip(), UTC)
    return explain_cron(cron) + text.strip().removeprefix(expression)
