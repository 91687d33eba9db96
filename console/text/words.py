"""Durations, times, counts and sentences, as people type and read them.

These are written by hand because `status` and `run` use them, and because humanize has no `1h30m`.
"""

import re
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

_MINUTE = 60
_HOUR = 60 * _MINUTE
_DAY = 24 * _HOUR
_YEAR = 365 * _DAY
_SECONDS_IN = {"s": 1, "m": _MINUTE, "h": _HOUR, "d": _DAY, "w": 7 * _DAY}
_SPELLED_ORDINALS = {2: "second", 3: "third", 4: "fourth", 5: "fifth"}

LONGEST_DURATION = 100 * _YEAR


def parse_duration(text: str) -> float:
    """Return the seconds in a duration such as `90s`, `5m`, `1h30m` or `2d`, or raise ValueError."""
    text = text.strip().lower()
    if not re.fullmatch(r"(?:[0-9]{1,12}(?:\.[0-9]+)? ?[smhdw] ?)+", text):
        raise ValueError("not a duration; write it like 90s, 5m, 1h30m or 2d")
    parts = re.findall(r"([0-9.]+) ?([smhdw])", text)
    seconds = sum(float(number) * _SECONDS_IN[unit] for number, unit in parts)
    if seconds > LONGEST_DURATION:
        raise ValueError("longer than 100 years")
    return seconds


def short_duration(seconds: float) -> str:
    """Format a duration in one unit, rounded down, for a narrow column: `47m`."""
    seconds = abs(seconds)
    if seconds < _MINUTE:
        return f"{int(seconds)}s"
    if seconds < _HOUR:
        return f"{int(seconds // _MINUTE)}m"
    if seconds < 2 * _DAY:
        return f"{int(seconds // _HOUR)}h"
    if seconds < 2 * _YEAR:
        return f"{int(seconds // _DAY)}d"
    return f"{int(seconds // _YEAR)}y"


def format_duration(seconds: float) -> str:
    """Format a duration in at most two units, as a config would spell it: `1h30m`."""
    seconds = abs(seconds)
    whole_seconds = round(seconds)
    for large_unit, small_unit in (("d", "h"), ("h", "m"), ("m", "s")):
        large, rest = divmod(whole_seconds, _SECONDS_IN[large_unit])
        if not large:
            continue
        small = rest // _SECONDS_IN[small_unit]
        if small:
            return f"{large}{large_unit}{small}{small_unit}"
        return f"{large}{large_unit}"
    if 0.05 <= seconds < 0.95:
        return f"{seconds:.1f}s"
    return f"{whole_seconds}s"


def relative_time(time: float, now: float) -> str:
    """Format a time by its distance from now: `in 5m` or `3h ago`."""
    if time > now:
        return f"in {short_duration(time - now)}"
    return f"{short_duration(now - time)} ago"


def local_datetime(time: float, zone: str) -> datetime:
    """Convert seconds since the epoch to a datetime in the named zone."""
    return datetime.fromtimestamp(time, ZoneInfo(zone))


def short_time(time: float, zone: str, now: float) -> str:
    """Format a time with only as much of its date as a reader needs today: `08:04`, `Wed 08:04` or `Jan 4 08:04`."""
    moment = local_datetime(time, zone)
    today = local_datetime(now, zone).date()
    days_away = abs((moment.date() - today).days)
    if days_away == 0:
        return f"{moment:%H:%M}"
    if days_away < 7:
        return f"{moment:%a %H:%M}"
    if days_away < 180:
        return f"{moment:%b} {moment.day} {moment:%H:%M}"
    return f"{moment:%Y-%m-%d %H:%M}"


def dated_time(time: float, zone: str) -> str:
    """Format a time with its weekday and date, and with seconds only if it has any: `Sat 2027-01-02 02:00`."""
    moment = local_datetime(time, zone)
    if moment.second:
        return f"{moment:%a %Y-%m-%d %H:%M:%S}"
    return f"{moment:%a %Y-%m-%d %H:%M}"


def exact_time(time: float, zone: str) -> str:
    """Format a time in full, with its zone: `Sat 2027-01-02 02:00:00 UTC`."""
    return f"{local_datetime(time, zone):%a %Y-%m-%d %H:%M:%S %Z}"


def iso(time: float) -> str:
    """Format a time as ISO 8601 in UTC, to the second: `2027-01-04T13:00:00Z`."""
    return datetime.fromtimestamp(int(time), UTC).isoformat()[:19] + "Z"


def file_stamp(time: float) -> str:
    """Format a time for use in a file's name: `20270104T153000Z`."""
    return iso(time).replace("-", "").replace(":", "")


def pluralize(count: int, one: str, many: str = "") -> str:
    """Format a count with its noun: `1 run` or `1,200 runs`. `one` is the singular, and `many` an irregular plural."""
    if count == 1:
        return f"1 {one}"
    plural = many or f"{one}s"
    return f"{count:,} {plural}"


def ordinal(number: int) -> str:
    """Format a place in a sequence: `second` to `fifth` in words, and others in figures, such as `6th`."""
    if number in _SPELLED_ORDINALS:
        return _SPELLED_ORDINALS[number]
    import humanize  # late, since `status` seldom needs it

    return humanize.ordinal(number)


def as_sentence(text: str) -> str:
    """Give text a capital and a full stop. A path or a name at its start keeps its case."""
    text = text.strip()
    first_word = text.partition(" ")[0]
    if first_word.isalpha() and text[:2].islower():
        text = text[0].upper() + text[1:]
    is_punctuated = text.endswith((".", "?", "!"))
    ends_in_config = text.endswith((" }", " ]"))  # a full stop would be pasted along with it
    if not text or is_punctuated or ends_in_config:
        return text
    return text + "."
