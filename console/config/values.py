"""Converters for the simple values that a config holds.

Each takes what TOML gave, and returns it as the program wants it, or raises ValueError to say what it should be.
"""

import re
from collections.abc import Iterable
from datetime import date, datetime, time
from zoneinfo import ZoneInfo

from console.config.tables import Converter, closest_choice, did_you_mean
from console.model.job import Pairs, Scalar
from console.model.scheduler import Command
from console.rules.placeholders import NAMES
from console.schedule.schedule import parse_schedule
from console.text.words import parse_duration

NAME = re.compile(r"\w[\w.@+-]{0,99}")  # of a job; it becomes part of file names
BYTES_PER_UNIT = {"k": 2**10, "m": 2**20, "g": 2**30}


def text(value: object) -> str:
    """Accept text that is not blank."""
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        raise ValueError("must be text in quotes, and not empty")
    return value


def path(value: object) -> str:
    """Accept a path, but not a URL."""
    written = text(value)
    if re.match(r"[A-Za-z][\w+.-]*://", written):
        raise ValueError("must be the path of a file on this host, not a URL")
    return written


def job_name(value: object) -> str:
    """Accept a name that is safe as part of a file's name."""
    name = text(value)
    if not NAME.fullmatch(name):
        raise ValueError("a name has up to 100 letters, digits and . _ - @ +, and starts with a letter or digit")
    return name


def tag(value: object) -> str:
    """Accept one word that can be typed after `--tag`, and return it in lower case."""
    word = text(value).strip().lower()
    if not re.fullmatch(r"\w[\w.@+:=/-]{0,99}", word):
        raise ValueError('a tag is one word, with no spaces or commas; write several like ["db", "nightly"]')
    return word


def one_line(value: object) -> str:
    """Accept text that is not blank, and return it on one line with single spaces."""
    return " ".join(text(value).split())


def flag(value: object) -> bool:
    """Accept true or false."""
    if not isinstance(value, bool):
        raise ValueError("must be true or false, without quotes")
    return value


def integer(value: object) -> int:
    """Accept a whole number, but not true or false."""
    if type(value) is not int:
        raise ValueError("must be a whole number, without quotes")
    return value


def positive_integer(value: object) -> int:
    """Accept a whole number of 1 or more."""
    number = integer(value)
    if number < 1:
        raise ValueError("must be 1 or more")
    return number


def count(value: object) -> int:
    """Accept a whole number of 0 or more."""
    number = integer(value)
    if number < 0:
        raise ValueError("must be 0 or more")
    return number


def duration(value: object) -> float:
    """Convert a duration such as `1h30m` to seconds."""
    return parse_duration(str(value))


def positive_duration(value: object) -> float:
    """Convert a duration to seconds, and refuse one of no length."""
    seconds = duration(value)
    if not seconds:
        raise ValueError("must be longer than no time at all")
    return seconds


def size(value: object) -> int:
    """Convert a size such as `20MB` to bytes."""
    match = re.fullmatch(r"(?P<number>[1-9][0-9]{0,8}) ?(?P<unit>[kmg])i?b", str(value).lower())
    if not match:
        raise ValueError("not a size; write it like 500KB, 20MB or 1GB")
    return int(match["number"]) * BYTES_PER_UNIT[match["unit"]]


def date_or_time(value: object) -> datetime:
    """Convert a date or a time, with or without quotes, to a datetime, which may lack a zone."""
    if isinstance(value, datetime):
        return value
    if isinstance(value, date):
        return datetime.combine(value, time())
    try:
        return datetime.fromisoformat(text(value))
    except ValueError:
        raise ValueError("not a time; write it like 2027-01-04T00:00:00Z") from None


def timezone(value: object) -> str:
    """Accept the name of a time zone that this host knows."""
    try:
        return ZoneInfo(text(value)).key
    except (KeyError, ValueError, OSError):
        raise ValueError(f"not a time zone; {_advice_on_timezone(str(value))}") from None


def _advice_on_timezone(written: str) -> str:
    """Return a hint for an unknown time zone: the zone that was likely meant, or else an example."""
    from zoneinfo import available_timezones

    zone_by_lower_case = {zone.lower(): zone for zone in available_timezones()}
    closest = closest_choice(written, zone_by_lower_case)
    if closest is None:
        return "name one like Europe/Berlin"
    return f"did you mean {zone_by_lower_case[closest]}?"


def schedule(value: object) -> str:
    """Accept one schedule expression, and return it with single spaces."""
    expression = " ".join(text(value).split())
    parse_schedule((expression,), "UTC")
    return expression


def choice(choices: Iterable[str]) -> Converter:
    """Return a converter that accepts one of these words, or members of an enum, in any letter case."""
    options = {str(option): option for option in choices}

    def choose(value: object) -> str:
        word = text(value).lower()
        if word not in options:
            raise ValueError(f"must be one of {', '.join(options)}{did_you_mean(word, options)}")
        return options[word]

    return choose


def command(value: object) -> Command:
    """Accept a shell command, or a list of a program and its arguments."""
    if isinstance(value, str):
        return text(value)
    if isinstance(value, list) and value and all(map(_is_argument, value)):
        program, *arguments = value
        return (text(program), *arguments)
    raise ValueError("must be a shell command in quotes, or a list of a program and its arguments")


def _is_argument(value: object) -> bool:
    return isinstance(value, str) and "\0" not in value


def template(value: object) -> str:
    """Accept text whose placeholders, such as `{date}`, are all known."""
    written = text(value)
    for word in re.findall(r"\{([A-Za-z_]+)\}", written):
        if word not in NAMES:
            raise ValueError(f"{{{word}}} is not a placeholder; they are {', '.join(NAMES)}{did_you_mean(word, NAMES)}")
    return written


def pattern(value: object) -> str:
    """Accept a regular expression that has a named group."""
    written = text(value)
    try:
        compiled = re.compile(written)
    except re.error as error:
        raise ValueError(f"not a regular expression: {error}") from None
    if not compiled.groupindex:
        raise ValueError("must name its parts, like (?P<start>\\S+)")
    return written


def scalar(value: object) -> Scalar:
    """Accept text, a number, true or false."""
    if not isinstance(value, str | int | float):
        raise ValueError("must be text, a number, true or false")
    return value


def pairs(value: object) -> Pairs:
    """Convert a table of scalars to pairs of key and value."""
    if not isinstance(value, dict):
        raise ValueError('must be a table, like { name = "value" }')
    return tuple((key, scalar(item)) for key, item in value.items())


def variable_name(value: object) -> str:
    """Accept the name of an environment variable."""
    name = text(value)
    if not re.fullmatch(r"[^\s=\0]+", name):
        raise ValueError("not the name of a variable")
    return name


def environment(value: object) -> dict[str, str]:
    """Convert a table of scalars to environment variables."""
    variables = {variable_name(key): _as_variable_text(item) for key, item in pairs(value)}
    if any("\0" in item for item in variables.values()):
        raise ValueError("a variable can't hold a NUL")
    return variables


def _as_variable_text(value: Scalar) -> str:
    if isinstance(value, bool):
        return str(value).lower()  # as TOML spells it
    return str(value)
