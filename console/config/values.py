"""The kinds of value that a config holds. Each takes what TOML gave, and raises ValueError saying what it wants."""

import re
from collections.abc import Iterable
from datetime import date, datetime, time
from zoneinfo import ZoneInfo

from console.config.tables import Convert, did_you_mean
from console.model.job import Pairs, Scalar
from console.model.scheduler import Command
from console.rules.placeholders import NAMES
from console.schedule.schedule import parse_schedule
from console.text.words import parse_duration

NAME = re.compile(r"\w[\w.@+-]{0,99}")  # names become file names
SIZES = {"kb": 2**10, "mb": 2**20, "gb": 2**30}


def text(value: object) -> str:
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        raise ValueError("must be text in quotes, and not empty")
    return value


def path(value: object) -> str:
    if re.match(r"[A-Za-z][\w+.-]*://", text(value)):
        raise ValueError("must be the path of a file on this host, not a URL")
    return text(value)


def name(value: object) -> str:
    if not NAME.fullmatch(text(value)):
        raise ValueError("a name has up to 100 letters, digits and . _ - @ +, and starts with a letter or digit")
    return text(value)


def flag(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError("must be true or false, without quotes")
    return value


def integer(value: object) -> int:
    if type(value) is not int:
        raise ValueError("must be a whole number, without quotes")
    return value


def count(value: object) -> int:
    if integer(value) < 1:
        raise ValueError("must be 1 or more")
    return integer(value)


def duration(value: object) -> float:
    return parse_duration(str(value))


def positive_duration(value: object) -> float:
    if not duration(value):
        raise ValueError("must be longer than no time at all")
    return duration(value)


def size(value: object) -> int:
    match = re.fullmatch(r"([1-9][0-9]{0,8}) ?([kmg])i?b", str(value).lower())
    if not match:
        raise ValueError("not a size; write it like 500KB, 20MB or 1GB")
    return int(match[1]) * SIZES[match[2] + "b"]


def moment(value: object) -> datetime:
    """A date or time, which may lack a zone."""
    if isinstance(value, datetime):
        return value
    if isinstance(value, date):
        return datetime.combine(value, time())
    try:
        return datetime.fromisoformat(text(value))
    except ValueError:
        raise ValueError("not a time; write it like 2027-01-04T00:00:00Z") from None


def zone(value: object) -> str:
    try:
        return ZoneInfo(text(value)).key
    except (KeyError, ValueError, OSError):
        from zoneinfo import available_timezones

        known = {key.lower(): key for key in available_timezones()}
        near = did_you_mean(str(value), known).removeprefix("; did you mean ").removesuffix("?")
        hint = f"did you mean {known[near]}?" if near else "name one like Europe/Berlin"
        raise ValueError(f"not a time zone; {hint}") from None


def schedule(value: object) -> str:
    spelled = " ".join(text(value).split())
    parse_schedule((spelled,), "UTC")
    return spelled


def choice(choices: Iterable[str]) -> Convert:
    options = {str(option): option for option in choices}

    def pick(value: object) -> str:
        if text(value).lower() not in options:
            raise ValueError(f"must be one of {', '.join(options)}{did_you_mean(str(value), options)}")
        return options[text(value).lower()]

    return pick


def command(value: object) -> Command:
    if isinstance(value, list) and value and all(isinstance(part, str) and "\0" not in part for part in value):
        return (text(value[0]), *value[1:])
    if not isinstance(value, str):
        raise ValueError("must be a shell command in quotes, or a list of a program and its arguments")
    return text(value)


def template(value: object) -> str:
    for word in re.findall(r"\{([A-Za-z_]+)\}", text(value)):
        if word not in NAMES:
            raise ValueError(f"{{{word}}} is not a placeholder; they are {', '.join(NAMES)}{did_you_mean(word, NAMES)}")
    return text(value)


def pattern(value: object) -> str:
    try:
        if not re.compile(text(value)).groupindex:
            raise ValueError("must name its parts, like (?P<start>\\S+)")
    except re.error as error:
        raise ValueError(f"not a regular expression: {error}") from None
    return text(value)


def scalar(value: object) -> Scalar:
    if not isinstance(value, str | int | float):
        raise ValueError("must be text, a number, true or false")
    return value


def pairs(value: object) -> Pairs:
    if not isinstance(value, dict):
        raise ValueError('must be a table, like { name = "value" }')
    return tuple((key, scalar(item)) for key, item in value.items())


def variable(value: object) -> str:
    if not re.fullmatch(r"[^\s=\0]+", text(value)):
        raise ValueError("not the name of a variable")
    return text(value)


def environment(value: object) -> dict[str, str]:
    spelled = {variable(key): str(item).lower() if isinstance(item, bool) else str(item) for key, item in pairs(value)}
    if any("\0" in item for item in spelled.values()):
        raise ValueError("a variable can't hold a NUL")
    return spelled
