"""Durations and times, as people type and read them."""

import re
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
LONGEST = 100 * 365 * 86400


def parse_duration(text: str) -> float:
    """Seconds in `90s`, `5m`, `1h30m` or `2d`."""
    spelled = text.strip().lower()
    if not re.fullmatch(r"(?:[0-9]{1,12}(?:\.[0-9]+)? ?[smhdw] ?)+", spelled):
        raise ValueError("not a duration; write it like 90s, 5m, 1h30m or 2d")
    seconds = sum(float(number) * _UNITS[unit] for number, unit in re.findall(r"([0-9.]+) ?([smhdw])", spelled))
    if seconds > LONGEST:
        raise ValueError("longer than 100 years")
    return seconds


def short_duration(seconds: float) -> str:
    """A duration in its largest unit, for a narrow column: `47m`."""
    seconds = abs(seconds)
    for unit, size, below in (("s", 1, 60), ("m", 60, 3600), ("h", 3600, 172800), ("d", 86400, 63072000)):
        if seconds < below:
            return f"{int(seconds // size)}{unit}"
    return f"{int(seconds // 31536000)}y"


def format_duration(seconds: float) -> str:
    """A duration in at most two units, as a config would spell it: `1h30m`."""
    whole = round(abs(seconds))
    for big, small in ("dh", "hm", "ms"):
        if whole >= _UNITS[big]:
            major, rest = divmod(whole, _UNITS[big])
            minor = rest // _UNITS[small]
            return f"{major}{big}{minor}{small}" if minor else f"{major}{big}"
    return f"{abs(seconds):.1f}s" if 0.05 <= abs(seconds) < 0.95 else f"{whole}s"


def relative_time(time: float, now: float) -> str:
    return f"in {short_duration(time - now)}" if time > now else f"{short_duration(now - time)} ago"


def local_datetime(time: float, zone: str) -> datetime:
    return datetime.fromtimestamp(time, ZoneInfo(zone))


def short_time(time: float, zone: str, now: float) -> str:
    """As much of a time as it takes to place it: `08:04`, `Wed 08:04` or `Jan 4 08:04`."""
    then, today = local_datetime(time, zone), local_datetime(now, zone)
    days = abs((then.date() - today.date()).days)
    if days < 7:
        return f"{then:%a %H:%M}" if days else f"{then:%H:%M}"
    return f"{then:%b} {then.day} {then:%H:%M}" if days < 180 else f"{then:%Y-%m-%d %H:%M}"


def dated_time(time: float, zone: str) -> str:
    """Return a time with its weekday and date: `Sat 2027-01-02 02:00`."""
    moment = local_datetime(time, zone)
    return f"{moment:%a %Y-%m-%d %H:%M}" + (f":{moment:%S}" if moment.second else "")


def exact_time(time: float, zone: str) -> str:
    return f"{local_datetime(time, zone):%a %Y-%m-%d %H:%M:%S %Z}"


def iso(time: float) -> str:
    """`2027-01-04T13:00:00Z`"""
    return datetime.fromtimestamp(int(time), UTC).isoformat()[:19] + "Z"


def pluralize(count: int, one: str, many: str = "") -> str:
    return f"1 {one}" if count == 1 else f"{count:,} {many or one + 's'}"


def ordinal(number: int) -> str:
    if 2 <= number <= 5:
        return ("second", "third", "fourth", "fifth")[number - 2]
    import humanize

    return humanize.ordinal(number)


def as_sentence(text: str) -> str:
    """With a capital and a full stop. A path or a name at the start is left as it is."""
    text = text.strip()
    if text.partition(" ")[0].isalpha() and text[:2].islower():
        text = text[0].upper() + text[1:]
    ends_in_config = text.endswith((" }", " ]"))  # a full stop would be pasted along with it
    return text if not text or text[-1] in ".?!" or ends_in_config else text + "."


def file_stamp(time: float) -> str:
    """Return a time as it is written in a file's name, such as 20270104T153000Z."""
    return iso(time).replace("-", "").replace(":", "")
