"""Arguments that are times or durations."""

import click

from console.model.errors import UsageError
from console.text.words import parse_duration


def parse_duration_option(_: click.Context, __: click.Parameter, text: str | None) -> float | None:
    try:
        return None if text is None else parse_duration(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def parse_time_option(option: str, text: str, zone: str, also: str = "") -> float:
    """A time with no zone of its own is taken to be in `zone`."""
    from zoneinfo import ZoneInfo

    from console.text.times import parse_time

    try:
        time = parse_time(text, ZoneInfo(zone))
    except ValueError:
        time = None
    if time is None:
        raise UsageError(f"{option} {text}: not a time; write it like 2027-01-04T13:00:00Z or '2027-01-04 08:00'{also}")
    return time


def parse_since_option(text: str, now: float, zone: str) -> float:
    try:
        return max(now - parse_duration(text), 0)
    except ValueError:
        return parse_time_option("--since", text, zone, ", or give a duration like 7d")
