"""Finding the time with which a line of a log is stamped, as logging libraries and `date` spell it."""

import re
from datetime import datetime, tzinfo

from console.text.times import parse_time

# How each month's name begins in English, and then in the other languages that `date` most often prints.
_MONTH_BEGINNINGS = (
    "jan|jän|ene|gen",
    "feb|fév|fev",
    "mar|mär|mrt|maa",
    "apr|avr|abr",
    "may|mai|mag|mei|maj",
    "jun|juin|giu",
    "jul|juil|lug",
    "aug|aoû|ago",
    "sep|set",
    "oct|okt|ott|out",
    "nov",
    "dec|dez|déc|dic",
)
_ENGLISH_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_MONTH = rf"\b(?i:{'|'.join(_MONTH_BEGINNINGS)})[a-zéûç]{{0,6}}\.?"
_HALF_DAY = r"(?: ?[AaPp][Mm]\b)?"
_CLOCK = rf"\d?\d:\d\d(?::\d\d(?:[.,]\d+)?)?{_HALF_DAY}"
_ZONE = r"(?:(?:Z|[+-]\d\d:?\d\d|[+-]\d\d| [+-]\d\d:?\d\d| UTC| GMT| (?:[CEW]ES?|[EMP][SD]|JS|AE[SD])T)\b)?"
_ANY_ZONE = r"(?: [A-Z]{3,5}| [+-]\d+)?"
_YEAR = r"20\d\d\b"
TIMESTAMP = re.compile(
    rf"(?P<iso>\d{{4}}[-/.]\d\d[-/.]\d\d(?:[T _:-]| - |, | at |  )(?:{_CLOCK}|\d\d[-.]\d\d[-.]\d\d|\d{{6}}\b){_ZONE})"
    rf"|(?P<basic>(?<!\d)20\d{{6}}[T _-]?\d\d:?\d\d:?\d\dZ?(?!\d))"
    rf"|(?P<spelled>\d\d?\.?[/ -]{_MONTH}[/ -]\d{{4}},?[: ]{_CLOCK}{_ZONE}"  # web servers, mail, `date`
    rf"|(?:\d\d?\.? {_MONTH}|{_MONTH} +\d\d?) {_CLOCK}{_ANY_ZONE} {_YEAR}"  # `date`, ctime
    rf"|{_MONTH} +\d\d?,? \d{{4}},? (?:at )?{_CLOCK}{_ZONE})"  # java.util.logging
    rf"|(?P<yearless>{_MONTH} +\d\d? \d\d:\d\d:\d\d)"  # syslog
    rf"|(?P<ambiguous>(?<!\d)\d\d?[-/.]\d\d?[-/.](?:20)?\d\d(?:[ _]|, | - ){_CLOCK})"  # needs a `time_format`
    r"|^\[?(?P<epoch>[12]\d{9}(?:\d{3}|\.\d+)?)\b"
)
_TIME_FIELD = re.compile(r'(?:"@?|\b)(?:ts|time|timestamp|asctime)(?:": ?|=)"?')
_LATEST_COLUMN = 48  # a time further in than this is part of the message, unless a field names it as the line's
_LONGEST_TIMESTAMP = 48
_YEAR_FIRST = r"(\d{4})\D?(\d\d)\D?(\d\d)\D*(\d\d?)[:.-]?(\d\d)(?:[:.-]?(\d\d))?(.*)"
_PATTERN_BY_CODE = {
    **dict.fromkeys("dmyHIMSj", r" ?\d{1,3}"),
    **dict.fromkeys("aAbBpZ", r"[^\W\d]+"),
    "Y": r"\d{4}",
    "f": r"\d+",
    "s": r"\d{10}",
    "z": r"(?:Z|[+-][\d:]+)",
}


def find_leading_timestamp(text: str) -> re.Match[str] | None:
    """Find a timestamp near the start of a line that is not JSON."""
    if text.startswith("{"):
        return None
    match = TIMESTAMP.search(text[: _LATEST_COLUMN + _LONGEST_TIMESTAMP])
    if match and match.start() <= _LATEST_COLUMN:
        return match
    return None


def find_timestamp_field(text: str) -> re.Match[str] | None:
    """Find a timestamp that is the value of a field such as `ts`, anywhere in a line."""
    field = _TIME_FIELD.search(text)
    if field is None:
        return None
    return TIMESTAMP.match(text[field.end() :])


def pattern_for_format(time_format: str) -> re.Pattern[str]:
    """Return an expression that finds the times that are spelled in a `strptime` format."""
    pieces = re.findall(r"%.|.", time_format)
    return re.compile("".join(_PATTERN_BY_CODE.get(piece[1:]) or re.escape(piece[-1]) for piece in pieces))


def parse_timestamp(match: re.Match[str], zone: tzinfo, modified: float) -> float | None:
    """Convert a match of `TIMESTAMP` to a time. Raise ValueError if there is no such date, or it could be two.

    `modified` is when the log was last written, which gives a syslog line its year.
    """
    text = match[match.lastgroup or 0]
    if match["iso"] or match["basic"]:
        return parse_time(_as_iso(text), zone)
    if match["yearless"]:
        return _parse_without_year(text, zone, modified)
    if match["spelled"]:
        text = re.sub(_MONTH, lambda name: _ENGLISH_MONTHS[_month_number(name[0]) - 1], text, count=1)
        text = re.sub(r"^(\d\d?)\. ", r"\1 ", text)
    return parse_time(text, zone)


def _as_iso(text: str) -> str:
    """Respell a time that begins with its year, whatever parts its numbers, as ISO 8601."""
    parts = re.fullmatch(_YEAR_FIRST, text)
    assert parts is not None
    year, month, day, hour, minute, second, rest = parts.groups("00")
    return f"{year}-{month}-{day} {hour:0>2}:{minute}:{second}{rest}"


def _month_number(name: str) -> int:
    return next(number for number, names in enumerate(_MONTH_BEGINNINGS, 1) if re.match(names, name.lower()))


def _parse_without_year(text: str, zone: tzinfo, modified: float) -> float | None:
    """Convert a syslog timestamp, in the latest year that does not make the line newer than its file."""
    latest = datetime.fromtimestamp(modified + 2 * 86400, zone)
    name, digits, clock = text.split()
    month, day = _month_number(name), int(digits)
    year = latest.year
    if (month, day) > (latest.month, latest.day):
        year -= 1
    return parse_time(f"{year}-{month:02}-{day:02} {clock}", zone)
