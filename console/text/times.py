"""Times as other programs write them. A spelling that could mean two moments is refused, never guessed."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo

from console.text.sanitizing import truncate

EARLIEST = 100_000_000  # 1973; a smaller number is a count or a duration
LATEST = 100_000_000_000  # the year 5138; a larger number is in a finer unit
LONGEST = 100
NO_TIME = frozenset({"", "-", "null", "none", "nil", "n/a", "na", "nan", "nat", "never", "0000-00-00 00:00:00"})

_FIX = 'set time_format, here for 31/01/2027 08:00, with `time_format = "%d/%m/%Y %H:%M"`'
_NUMBER = r"-?[0-9]+(?:\.[0-9]*)?"
_DATE_OUTPUT = r"[A-Z][a-z]{2} ([A-Z][a-z]{2}) +([0-9]{1,2}) ([0-9:]{8}) ([A-Z]{3,5}) ([0-9]{4})"
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
# Only abbreviations that mean one thing. CST, IST, BST and the like count when they are the source's own zone.
_OFFSETS = {"UTC": 0, "UT": 0, "GMT": 0, "Z": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3}
_OFFSETS |= {"EST": -5, "EDT": -4, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "JST": 9, "AEST": 10, "AEDT": 11}


def parse_time(value: object, zone: tzinfo, time_format: str | None = None) -> float | None:
    """Seconds since the epoch, or None for a value that says "no time". `zone` serves times that name none."""
    if value is None:
        return None
    try:
        if isinstance(value, str):
            if not time_format and len(value) < 40 and value[4:5] == "-":
                try:  # nearly every time is ISO 8601, and needs none of the care below
                    return _stamp(datetime.fromisoformat(value), zone)
                except ValueError:
                    pass
            return _from_text(value.strip(), zone, time_format)
        if isinstance(value, datetime):
            return _stamp(value, zone)
        if isinstance(value, date):
            return _stamp(datetime(value.year, value.month, value.day), zone)
        if isinstance(value, int | float) and not isinstance(value, bool):
            return _from_text(str(value), zone, time_format) if time_format and value else _from_number(value, zone)
    except (ArithmeticError, OSError, re.error):
        pass
    raise _refusal(value, "is not a time")


def _refusal(value: object, why: str) -> ValueError:
    shown = repr(value)
    return ValueError(f"{shown if len(shown) <= 50 else truncate(shown, 47) + '...'} {why}")


def _stamp(moment: datetime, zone: tzinfo) -> float | None:
    if moment.year <= 1970:  # the zero value of Go, .NET and Unix
        return None
    seconds = (moment if moment.tzinfo else moment.replace(tzinfo=zone)).timestamp()
    if seconds >= LATEST:
        raise _refusal(moment.isoformat(), "is too far in the future to be a time")
    return seconds


def _from_number(number: float, zone: tzinfo) -> float | None:
    if number == 0:
        return None
    if isinstance(number, int) and 19_700_101 <= number < 22_000_000_000_000:
        digits = str(number)  # as epochs, these lengths and beginnings would be in 1970 or after 2590
        if len(digits) in (8, 12, 14) and digits.startswith("20"):
            try:
                return _stamp(datetime.fromisoformat(f"{digits[:8]}T{digits[8:] or '00'}"), zone)
            except ValueError:
                pass
    for unit in (1, 10**3, 10**6, 10**9):
        if EARLIEST <= number / unit < LATEST:
            return number / unit
    advice = 'name the right field with `fields = { start = "NAME" }`'
    raise _refusal(number, f"is not a time in seconds, ms, us or ns since 1970; {advice}")


def _from_text(text: str, zone: tzinfo, time_format: str | None) -> float | None:
    if len(text) > LONGEST:
        raise _refusal(text, "is too long to be a time")
    if text.lower() in NO_TIME:
        return None
    if time_format and time_format != "%s":
        if not any(code in time_format for code in ("%Y", "%y", "%G", "%c", "%x")):
            raise _refusal(text, f'can\'t be placed by time_format "{time_format}", which has no year')
        try:
            return _stamp(datetime.strptime(text, time_format), zone)
        except ValueError:
            if text == "0":
                return None
            if not re.match(r"[0-9]{4}-[0-9]{2}-[0-9]{2}", text) or time_format.startswith("%Y-%d"):
                raise _refusal(text, f'does not fit time_format "{time_format}"; correct it') from None
    if text[4:5] != "-" and re.fullmatch(_NUMBER, text):
        return _from_number(float(text) if "." in text else int(text), zone)
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        moment = _spelled(text, zone)
    return _stamp(moment, zone)


def _spelled(text: str, zone: tzinfo) -> datetime:
    """Any other spelling that has a whole date and can be read in one way only."""
    if found := re.fullmatch(_DATE_OUTPUT, text):  # the commonest, and dateutil takes thirty times as long
        with suppress(ValueError):
            month, day, clock, name, year = found.groups()
            moment = datetime.fromisoformat(f"{year}-{_MONTHS.index(month) + 1:02}-{day:0>2} {clock}")
            return _in_named_zone(moment, name, zone, text)
    from dateutil import parser

    if re.search(r"^[^0-9]*(?:[0-9:]{4,8} )?[0-9]{1,2}([./-]) ?[0-9]{1,2}\1 ?[0-9]{2,4}(?![0-9:])", text):
        raise _refusal(text, f"does not say which is the day and which the month; {_FIX}")
    if not re.search(r"(?<![0-9+:.,])(?:19|2[0-9])[0-9]{2}", text):
        raise _refusal(text, f"is not a time with a four-digit year; {_FIX}")
    plain = re.sub(r"(?<=[0-9]{4}):(?=[0-9]{2}:)", " ", text.strip("[]"))  # web servers' 04/Jan/2027:08:00:00
    plain = re.sub(r"(?:GMT|UTC) ?(?=[+-][0-9])", "", plain)  # dateutil would turn GMT+1 into -01:00
    plain = re.sub(r"([+-][0-9]{2}:?[0-9]{2}) (?:\(.*\)|[A-Z]{3,5}(?: m=.*)?)$", r"\1", plain)  # the offset says it all
    plain = re.sub(r"^([0-9]{4}-[0-9]{2}-[0-9]{2})[T_ -]([0-9]{2})-([0-9]{2})-([0-9]{2})", r"\1 \2:\3:\4", plain)
    named: list[str] = []

    def note_zone(name: str | None, offset: int | None) -> tzinfo | None:
        if offset is None:
            named.extend([name] if name else [])
            return None
        return timezone(timedelta(seconds=offset))

    try:
        # A part that is missing comes from the default, so two defaults expose it.
        moment, other = (
            parser.parse(plain, default=default, yearfirst=plain[:4].isdigit(), tzinfos=note_zone)
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))
        )
    except (ValueError, TypeError):
        raise _refusal(text, f"is not a time that can be read without guessing; {_FIX}") from None
    numbers = [int(part) for part in re.findall(r"[0-9]+", plain)[:3]]
    in_order = numbers == [moment.year, moment.month, moment.day] or re.match(r"[0-9]{8}", plain)
    if moment != other or not (in_order or moment.strftime("%b").lower() in plain.lower()):
        raise _refusal(text, f"does not give a year, month and day that can be told apart; {_FIX}")
    return _in_named_zone(moment, named[0], zone, text) if named else moment


def _in_named_zone(moment: datetime, name: str, zone: tzinfo, text: str) -> datetime:
    for fold in (0, 1):
        if (local := moment.replace(tzinfo=zone, fold=fold)).tzname() == name:
            return local
    if name not in _OFFSETS:
        advice = 'set `timezone` to the one it means with `timezone = "UTC"`'
        raise _refusal(text, f"is in the zone {name}, which could mean several; {advice}")
    return moment.replace(tzinfo=timezone(timedelta(hours=_OFFSETS[name])) if _OFFSETS[name] else UTC)
