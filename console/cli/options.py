"""Arguments that are times or durations."""

import click

from console.model.errors import UsageError
from console.text.words import parse_duration


def parse_duration_option(_context: click.Context, _parameter: click.Parameter, text: str | None) -> float | None:
    """Convert an option such as `--stagger 2s` to seconds. This is a callback for click."""
    if text is None:
        return None
    try:
        return parse_duration(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def parse_time_option(option: str, text: str, zone: str, more_advice: str = "") -> float:
    """Convert an option's text to a time, or raise UsageError. A time that names no zone is taken to be in `zone`."""
    from zoneinfo import ZoneInfo

    from console.text.times import parse_time

    try:
        time = parse_time(text, ZoneInfo(zone))
    except ValueError:
        time = None
    if time is None:
        advice = f"write it like 2027-01-04T13:00:00Z or '2027-01-04 08:00'{more_advice}"
        raise UsageError(f"{option} {text}: not a time; {advice}")
    return time


def parse_since_option(text: str, now: float, zone: str) -> float:
    """Convert `--since`, which is either a duration before `now` or a time, to a time."""
    try:
        return max(now - parse_duration(text), 0)
    except ValueError:
        return parse_time_option("--since", text, zone, more_advice=", or give a duration like 7d")
