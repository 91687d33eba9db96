"""Reading times as other programs write them. A spelling that could mean two moments is refused, never guessed."""

import re
from contextlib import suppress
from datetime import date, datetime, timedelta, timezone, tzinfo

from console.text.sanitizing import truncate

EARLIEST = 100_000_000  # 1973; a smaller number is a count or a duration
LATEST = 100_000_000_000  # the year 5138; a larger number is in a finer unit
LONGEST = 100  # characters
NO_TIME = frozenset({"", "-", "null", "none", "nil", "n/a", "na", "nan", "nat", "never", "0000-00-00 00:00:00"})

_SET_FORMAT = 'set time_format, here for 31/01/2027 08:00, with `time_format = "%d/%m/%Y %H:%M"`'
_YEAR_CODES = ("%Y", "%y", "%G", "%c", "%x")
_NUMBER = r"-?[0-9]+(?:\.[0-9]*)?"
_DATE_COMMAND_OUTPUT = r"[A-Z][a-z]{2} ([A-Z][a-z]{2}) +([0-9]{1,2}) ([0-9:]{8}) ([A-Z]{3,5}) ([0-9]{4})"
_DAY_OR_MONTH_FIRST = r"^[^0-9]*(?:[0-9:]{4,8} )?[0-9]{1,2}([./-]) ?[0-9]{1,2}\1 ?[0-9]{2,4}(?![0-9:])"
_ONLY_DATE_AND_CLOCK = r"(?ai)\d\d?[./-]\d\d?[./-]\d{2,4}(?:[ ,_T-]+\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]m)?)?"
_FOUR_DIGIT_YEAR = r"(?<![0-9+:.,])(?:19|2[0-9])[0-9]{2}"
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
# Only abbreviations that mean one thing. CST, IST, BST and the like count when they are the source's own zone.
_HOURS_FROM_UTC = {
    "UTC": 0,
    "UT": 0,
    "GMT": 0,
    "Z": 0,
    "WET": 0,
    "WEST": 1,
    "CET": 1,
    "CEST": 2,
    "EET": 2,
    "EEST": 3,
    "EST": -5,
    "EDT": -4,
    "MST": -7,
    "MDT": -6,
    "PST": -8,
    "PDT": -7,
    "JST": 9,
    "AEST": 10,
    "AEDT": 11,
}


def parse_time(value: object, zone: tzinfo, time_format: str | None = None) -> float | None:
    """Convert text, a number, a date or a datetime to seconds since the epoch.

    Return None for a value that says "no time", and raise ValueError for one that can't be read without guessing.
    A time that names no zone is taken to be in `zone`.
    """
    if value is None:
        return None
    try:
        if not isinstance(value, str):
            return _parse_object(value, zone, time_format)
        if not time_format and len(value) < 40 and value[4:5] == "-":
            try:  # nearly every time is ISO 8601, and needs none of the care in _parse_text
                return _to_epoch(datetime.fromisoformat(value), zone)
            except ValueError:
                pass
        return _parse_text(value.strip(), zone, time_format)
    except (ArithmeticError, OSError, re.error):
        pass
    raise _time_error(value, "is not a time")


def _time_error(value: object, problem: str) -> ValueError:
    """Build the error for a value that can't be read, quoting at most 50 characters of it."""
    quoted = repr(value)
    if len(quoted) > 50:
        quoted = truncate(quoted, 47) + "..."
    return ValueError(f"{quoted} {problem}")


def _to_epoch(moment: datetime, zone: tzinfo) -> float | None:
    """Return a datetime as seconds since the epoch, taking it to be in `zone` if it has no zone of its own.

    Returns None for 1970 or earlier, which is how Go, .NET and Unix write "no time".
    """
    if moment.year <= 1970:
        return None
    aware = moment if moment.tzinfo else moment.replace(tzinfo=zone)
    seconds = aware.timestamp()
    if seconds >= LATEST:
        raise _time_error(moment.isoformat(), "is too far in the future to be a time")
    return seconds


def _parse_object(value: object, zone: tzinfo, time_format: str | None) -> float | None:
    """Convert a datetime, a date or a number to seconds since the epoch, or to None if it means "no time"."""
    if isinstance(value, datetime):
        return _to_epoch(value, zone)
    if isinstance(value, date):
        return _to_epoch(datetime(value.year, value.month, value.day), zone)
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise _time_error(value, "is not a time")
    if time_format and value:
        return _parse_text(str(value), zone, time_format)
    return _parse_number(value, zone)


def _parse_number(number: float, zone: tzinfo) -> float | None:
    """Convert a number to seconds since the epoch, or to None if it is 0.

    The number is a date written as digits, such as 20270104, or else a count of seconds, ms, us or ns since 1970.
    """
    if number == 0:
        return None
    if isinstance(number, int) and 19_700_101 <= number < 22_000_000_000_000:
        digits = str(number)  # as epochs, these lengths and beginnings would be in 1970 or after 2590
        if len(digits) in (8, 12, 14) and digits.startswith("20"):
            day, time_of_day = digits[:8], digits[8:] or "00"
            with suppress(ValueError):
                return _to_epoch(datetime.fromisoformat(f"{day}T{time_of_day}"), zone)
    for units_per_second in (1, 10**3, 10**6, 10**9):
        seconds = number / units_per_second
        if EARLIEST <= seconds < LATEST:
            return seconds
    advice = 'name the right field with `fields = { start = "NAME" }`'
    raise _time_error(number, f"is not a time in seconds, ms, us or ns since 1970; {advice}")


def _parse_text(text: str, zone: tzinfo, time_format: str | None) -> float | None:
    """Convert text to seconds since the epoch, by `time_format` if given. Text such as "never" or "-" gives None."""
    if len(text) > LONGEST:
        raise _time_error(text, "is too long to be a time")
    if text.lower() in NO_TIME:
        return None
    if time_format and time_format != "%s":
        return _parse_with_format(text, zone, time_format)
    return _parse_without_format(text, zone)


def _parse_with_format(text: str, zone: tzinfo, time_format: str) -> float | None:
    """Convert text to seconds since the epoch by a strptime format, or to None if it means "no time".

    Text that does not fit the format is still read if it starts with an ISO 8601 date.
    """
    if not any(code in time_format for code in _YEAR_CODES):
        raise _time_error(text, f'can\'t be placed by time_format "{time_format}", which has no year')
    try:
        return _to_epoch(datetime.strptime(text, time_format), zone)
    except ValueError:
        pass
    if text == "0":
        return None
    looks_like_iso = re.match(r"[0-9]{4}-[0-9]{2}-[0-9]{2}", text)
    has_day_before_month = time_format.startswith("%Y-%d")
    if not looks_like_iso or has_day_before_month:
        raise _time_error(text, f'does not fit time_format "{time_format}"; correct it')
    return _parse_without_format(text, zone)


def _parse_without_format(text: str, zone: tzinfo) -> float | None:
    """Convert text to seconds since the epoch, or to None if it means "no time".

    The text is a number, ISO 8601, or any other spelling that has a whole date and can be read in one way only.
    """
    if text[4:5] != "-" and re.fullmatch(_NUMBER, text):
        number = float(text) if "." in text else int(text)
        return _parse_number(number, zone)
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        moment = _parse_date_command_output(text, zone) or _parse_with_dateutil(text, zone)
    return _to_epoch(moment, zone)


def _parse_date_command_output(text: str, zone: tzinfo) -> datetime | None:
    """Read a time as `date` prints it, such as `Mon Jan 4 08:00:00 UTC 2027`. Return None for any other text.

    This is the commonest spelling, and dateutil takes 30 times as long over it.
    """
    match = re.fullmatch(_DATE_COMMAND_OUTPUT, text)
    if match is None:
        return None
    month_name, day, time_of_day, zone_name, year = match.groups()
    try:
        month = _MONTHS.index(month_name) + 1
        moment = datetime.fromisoformat(f"{year}-{month:02}-{day:0>2} {time_of_day}")
        return _in_named_zone(moment, zone_name, zone, text)
    except ValueError:
        return None


def _parse_with_dateutil(text: str, zone: tzinfo) -> datetime:
    """Read text with dateutil, and refuse it wherever dateutil would have to guess."""
    from dateutil import parser

    if re.search(_DAY_OR_MONTH_FIRST, text):
        raise _time_error(text, f"does not say which is the day and which the month; {_advise_format(text)}")
    if not re.search(_FOUR_DIGIT_YEAR, text):
        raise _time_error(text, f"is not a time with a four-digit year; {_SET_FORMAT}")
    tidied = _tidy_for_dateutil(text)
    zone_names: list[str] = []

    def zone_for(name: str | None, offset: int | None) -> tzinfo | None:
        """Give dateutil the zone for an offset. A name with no offset is set aside, to be resolved by our rules."""
        if offset is not None:
            return timezone(timedelta(seconds=offset))
        if name:
            zone_names.append(name)
        return None

    def parse(default: datetime) -> datetime:
        return parser.parse(tidied, default=default, yearfirst=tidied[:4].isdigit(), tzinfos=zone_for)

    try:
        moment = parse(datetime(2000, 1, 1))
        # A part that is missing comes from the default, so a second default exposes it.
        is_whole_date = moment == parse(datetime(2004, 3, 3))
    except (ValueError, TypeError):
        raise _time_error(text, f"is not a time that can be read without guessing; {_SET_FORMAT}") from None
    if not is_whole_date or not _is_month_certain(moment, tidied):
        raise _time_error(text, f"does not give a year, month and day that can be told apart; {_SET_FORMAT}")
    if zone_names:
        return _in_named_zone(moment, zone_names[0], zone, text)
    return moment


def _tidy_for_dateutil(text: str) -> str:
    """Rewrite the spellings that dateutil would refuse or misread."""
    text = text.strip("[]")
    text = re.sub(r"^([0-9]{4}) ?[年년] ?([0-9]{1,2}) ?[月월] ?([0-9]{1,2}) ?[日일] ?", r"\1/\2/\3 ", text)
    text = re.sub(r"([0-9]{1,2})[时時]([0-9]{1,2})分(?:([0-9]{1,2})秒)?$", r"\1h\2m0\3s", text)
    text = re.sub(r"(?<=[0-9]{4}):(?=[0-9]{2}:)", " ", text)  # web servers' 04/Jan/2027:08:00:00
    text = re.sub(r"(?:GMT|UTC) ?(?=[+-][0-9])", "", text)  # dateutil would turn GMT+1 into -01:00
    text = re.sub(r"([+-][0-9]{2}:?[0-9]{2}) (?:\(.*\)|[A-Z]{3,5}(?: m=.*)?)$", r"\1", text)  # the offset says it all
    return re.sub(r"^([0-9]{4}-[0-9]{2}-[0-9]{2})[T_ -]([0-9]{2})-([0-9]{2})-([0-9]{2})", r"\1 \2:\3:\4", text)


def _is_month_certain(moment: datetime, text: str) -> bool:
    """Return whether the text names the month, or gives year, month and day in that order."""
    first_numbers = [int(digits) for digits in re.findall(r"[0-9]+", text)[:3]]
    if first_numbers == [moment.year, moment.month, moment.day] or re.match(r"[0-9]{8}", text):
        return True
    return moment.strftime("%b").lower() in text.lower()


def _in_named_zone(moment: datetime, abbreviation: str, zone: tzinfo, text: str) -> datetime:
    """Give a datetime the zone that an abbreviation stands for, trying the source's own `zone` first."""
    for fold in (0, 1):  # the abbreviation tells apart the two readings of an hour that is repeated
        local = moment.replace(tzinfo=zone, fold=fold)
        if local.tzname() == abbreviation:
            return local
    if abbreviation not in _HOURS_FROM_UTC:
        advice = 'set `timezone` to the one it means with `timezone = "UTC"`'
        raise _time_error(text, f"is in the zone {abbreviation}, which could mean several; {advice}")
    offset = timedelta(hours=_HOURS_FROM_UTC[abbreviation])
    return moment.replace(tzinfo=timezone(offset))


def format_like(text: str, *, is_day_first: bool) -> str:
    """Return the `strptime` format of a time that is spelled like 04/01/2027 08:00."""
    numbers = re.findall(r"\d+", text)
    half_day = re.search(r"(?i)[ap]m$", text)
    year, hour = "%Y" if len(numbers[2]) == 4 else "%y", "%I" if half_day else "%H"
    codes = iter([*(("%d", "%m") if is_day_first else ("%m", "%d")), year, hour, "%M", "%S", "%f"])
    return re.sub(r"(?i)[ap]m$", "%p", re.sub(r"\d+", lambda _: next(codes), text))


def _advise_format(text: str) -> str:
    """Offer a format that fits a time whose day and month may be either way round."""
    if not re.fullmatch(_ONLY_DATE_AND_CLOCK, text):
        return _SET_FORMAT
    is_day_first = int(re.findall(r"\d+", text)[1]) <= 12
    first = "day" if is_day_first else "month"
    time_format = format_like(text, is_day_first=is_day_first)
    return f'set time_format, here for the {first} first, with `time_format = "{time_format}"`'
