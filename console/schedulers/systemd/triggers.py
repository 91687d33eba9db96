"""When a timer fires."""

from collections.abc import Iterator
from datetime import UTC
from difflib import get_close_matches
from typing import NamedTuple

from console.model.scheduler import Problem
from console.schedule.schedule import AFTER_END, ONCALENDAR, REBOOT
from console.schedulers.entries import interval_expression
from console.schedulers.systemd.syntax import UnitSetting, fill_specifiers, is_true, name_specifiers, parse_time_span
from console.schedulers.systemd.units import Unit
from console.text.words import LONGEST_DURATION

_INTERVAL_SUFFIXES = {"OnUnitActiveSec": "", "OnUnitInactiveSec": AFTER_END}
_TRIGGER_KEYS = ("OnCalendar", "OnActiveSec", "OnBootSec", "OnStartupSec", *_INTERVAL_SUFFIXES)
_DEFAULT_DELAYS = {"AccuracySec": 60.0, "RandomizedDelaySec": 0.0, "RandomizedOffsetSec": 0.0}
_EVENT_KEYS = ("OnClockChange", "OnTimezoneChange")
_OTHER_KEYS = ("Unit", "Persistent", "WakeSystem", "RemainAfterElapse", "FixedRandomDelay", "DeferReactivation")


class TimerTriggers(NamedTuple):
    """When a timer fires, and what is wrong with the settings that say so."""

    schedule: tuple[str, ...]  # as a config spells it
    jitter: float
    problems: tuple[Problem, ...]


def parse_triggers(timer: Unit, *, service_starts_itself: bool) -> TimerTriggers:
    """Read a timer's schedule and delays. `service_starts_itself` says that its service is enabled too."""
    expressions: list[str] = []
    delays = dict(_DEFAULT_DELAYS)
    problems = []
    for setting in timer.settings:
        try:
            if setting.section != "Timer":
                _refuse_misplaced_trigger(setting)
            elif setting.key in _TRIGGER_KEYS and not setting.value:
                expressions.clear()  # an empty one clears those of every kind
            elif setting.key in _TRIGGER_KEYS:
                expressions.append(_as_expression(setting, timer.name))
            elif setting.key in delays:
                delays[setting.key] = min(parse_time_span(setting.value), LONGEST_DURATION)
            else:
                _refuse_unknown_key(setting.key)
        except ValueError as error:
            message = f"systemd ignores {setting.key}={setting.value} at {setting.where}: {error}"
            problems.append(Problem("ignored", message, "Correct the line, then run `systemctl daemon-reload`."))
    problems += _never_fires_problems(timer, expressions, service_starts_itself=service_starts_itself)
    return TimerTriggers(tuple(dict.fromkeys(expressions)), sum(delays.values()), tuple(problems))


def _refuse_misplaced_trigger(setting: UnitSetting) -> None:
    """Raise ValueError if a setting from outside [Timer] is a trigger, such as OnCalendar=."""
    if setting.key in _TRIGGER_KEYS:
        raise ValueError("it belongs under [Timer]")


def _refuse_unknown_key(key: str) -> None:
    if key.startswith("X-") or key in _EVENT_KEYS or key in _OTHER_KEYS:
        return
    if similar := get_close_matches(key, (*_TRIGGER_KEYS, *_DEFAULT_DELAYS, *_OTHER_KEYS), n=1):
        raise ValueError(f"did you mean {similar[0]}?")
    raise ValueError("timers have no such setting")


def _never_fires_problems(timer: Unit, expressions: list[str], *, service_starts_itself: bool) -> Iterator[Problem]:
    """Report a timer that has no trigger, or only intervals that nothing sets going."""
    if not expressions:
        if not any(is_true(timer.value("Timer", key)) for key in _EVENT_KEYS):
            yield Problem("never-fires", f"{timer.name} has no trigger", "Add OnCalendar= under [Timer].")
    elif all(expression.startswith("every ") for expression in expressions) and not service_starts_itself:
        message = f"{timer.name} counts only from the last run, and nothing starts the first one after a boot"
        yield Problem("never-fires", message, "Add OnActiveSec=1min under [Timer].")


def _as_expression(setting: UnitSetting, timer_name: str) -> str:
    """Spell one trigger as a config does. Raises ValueError if systemd would ignore it."""
    value = fill_specifiers(setting.value, name_specifiers(timer_name))
    if setting.key == "OnCalendar":
        return _calendar_expression(value)
    seconds = min(parse_time_span(value), LONGEST_DURATION)
    if setting.key in _INTERVAL_SUFFIXES:
        return interval_expression(seconds) + _INTERVAL_SUFFIXES[setting.key]
    return REBOOT


def _calendar_expression(value: str) -> str:
    """Return an OnCalendar= value as a config spells it: `oncalendar:daily`. Raises ValueError if it is not valid."""
    from console.schedule.oncalendar import oncalendar_fields

    if "#" in value:
        raise ValueError("a comment needs a line of its own")
    value = " ".join(value.split())
    oncalendar_fields(value, UTC)  # only for the ValueError that a bad one raises
    return ONCALENDAR + value
