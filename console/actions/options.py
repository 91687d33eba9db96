"""The values that an action asks for. Each is declared once, for its command's option and its dialog's field."""

import time
from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from typing import Any, NamedTuple

from console.model.errors import UsageError
from console.text.words import local_datetime, parse_duration

# Is given what was typed and the job's time zone. Raises ValueError with words that follow "That is".
Parser = Callable[[str, str], Any]


def as_text(text: str, _zone: str) -> str:
    """Return the text without the spaces around it."""
    return text.strip()


def as_duration(text: str, _zone: str) -> float:
    """Return the seconds in a duration like 2h."""
    return parse_duration(text)


def as_time(text: str, zone: str) -> float:
    """Return a time, which is taken to be in `zone` unless it names another. A date alone means its start."""
    from zoneinfo import ZoneInfo

    from console.text.times import parse_time

    try:
        moment = parse_time(text, ZoneInfo(zone))
    except ValueError:
        moment = None
    if moment is None:
        raise ValueError("not a time; write it like 2027-01-04 or '2027-01-04 08:00'")
    return moment


def as_start_of_range(text: str, zone: str) -> float:
    """Return a time like `as_time`, or the time that a duration like 7d ago was."""
    try:
        return max(time.time() - parse_duration(text), 1)
    except ValueError:
        return max(as_time(text, zone), 1)


def as_end_of_range(text: str, zone: str) -> float:
    """Return a time like `as_time`, except that a date alone means its last second."""
    moment = as_time(text, zone)
    is_start_of_day = local_datetime(moment - 1, zone).date() != local_datetime(moment, zone).date()
    if ":" in text or not is_start_of_day:
        return moment
    next_day = local_datetime(moment, zone).replace(hour=0, minute=0) + timedelta(days=1)
    return next_day.timestamp() - 1


class Option(NamedTuple):
    """One value that an action takes."""

    flag: str  # on the command line, like "--for"
    field: str  # the field of `Request` that it sets
    metavar: str
    help: str
    parse: Parser = as_text
    label: str = ""  # of its field in the console's dialog; with none, it has no field there
    hint: str = ""  # shown in that field while it is empty
    choices: tuple[str, ...] = ()
    is_required: bool = False


class OptionError(UsageError):
    """What was typed for an option can't be used."""

    def __init__(self, option: Option, text: str, problem: str | None) -> None:
        """Name the option and its `problem`, which is None if the option is required and was left out."""
        if problem is None:
            super().__init__(f"{option.flag} {option.metavar} is needed")
        else:
            super().__init__(f"{option.flag} {text}: {problem}")
        self.option = option
        self.in_dialog = f"That is {problem}." if problem else f"{option.label} can't be empty."


def parse_options(options: Iterable[Option], typed: Mapping[str, str | None], zone: str) -> dict[str, Any]:
    """Return the fields of `Request` that were typed. `typed` has each option's text by field, or None if left out.

    Raises OptionError for the first that is wrong.
    """
    fields = {}
    for option in options:
        text = typed.get(option.field)
        if option.is_required and not (text and text.strip()):
            raise OptionError(option, "", None)
        if text is None:
            continue
        try:
            fields[option.field] = option.parse(text, zone)
        except ValueError as error:
            raise OptionError(option, text, str(error)) from None
    return fields


def reason_option(hint: str, *, label: str = "Reason", is_required: bool = False) -> Option:
    """Return the `--reason` option, for an action that needs one or whose dialog asks for one."""
    help = "Why; it is shown with the job, and goes in the audit." if is_required else "Why; it goes in the audit."
    return Option("--reason", "reason", "TEXT", help, label=label, hint=hint, is_required=is_required)
