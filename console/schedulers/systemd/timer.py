"""When a timer fires."""

from datetime import UTC
from difflib import get_close_matches
from typing import NamedTuple

from console.model.scheduler import Problem
from console.schedule.schedule import AFTER_END, ONCALENDAR, REBOOT
from console.schedulers.systemd.syntax import UnitSetting, fill_specifiers, is_true, name_specifiers, parse_span
from console.schedulers.systemd.units import Unit
from console.text.words import LONGEST_DURATION

_INTERVALS = {"OnUnitActiveSec": "", "OnUnitInactiveSec": AFTER_END}
_TRIGGERS = ("OnCalendar", "OnActiveSec", "OnBootSec", "OnStartupSec", *_INTERVALS)
_DELAYS = {"AccuracySec": 60.0, "RandomizedDelaySec": 0.0, "RandomizedOffsetSec": 0.0}
_EVENTS = ("OnClockChange", "OnTimezoneChange")
_OTHERS = ("Unit", "Persistent", "WakeSystem", "RemainAfterElapse", "FixedRandomDelay", "DeferReactivation")


class Timing(NamedTuple):
    schedule: tuple[str, ...]
    jitter: float
    problems: tuple[Problem, ...]


def spell_interval(seconds: float) -> str:
    """Exactly, as a config writes it."""
    rest, text = min(max(round(seconds), 1), LONGEST_DURATION), ""
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60), ("s", 1)):
        count, rest = divmod(rest, size)
        text += f"{count}{unit}" if count else ""
    return f"every {text}"


def timing(timer: Unit, *, service_starts_itself: bool) -> Timing:
    triggers: list[str] = []
    delays, problems = dict(_DELAYS), []
    for setting in timer.settings:
        try:
            if setting.key in _TRIGGERS and setting.section != "Timer":
                raise ValueError("it belongs under [Timer]")
            if setting.section != "Timer" or setting.key.startswith("X-"):
                continue
            if setting.key in _TRIGGERS:
                triggers = [*triggers, _trigger(setting, timer.name)] if setting.value else []
            elif setting.key in delays:
                delays[setting.key] = min(parse_span(setting.value), LONGEST_DURATION)
            elif setting.key not in (*_EVENTS, *_OTHERS):
                near = get_close_matches(setting.key, (*_TRIGGERS, *_DELAYS, *_OTHERS), n=1)
                raise ValueError(f"did you mean {near[0]}?" if near else "timers have no such setting")
        except ValueError as error:
            message = f"systemd ignores {setting.key}={setting.value} at {setting.where}: {error}"
            problems.append(Problem("ignored", message, "Correct the line, then run `systemctl daemon-reload`."))
    if not triggers and not any(is_true(timer.value("Timer", key)) for key in _EVENTS):
        problems.append(Problem("never-fires", f"{timer.name} has no trigger", "Add OnCalendar= under [Timer]."))
    elif triggers and all(text.startswith("every ") for text in triggers) and not service_starts_itself:
        message = f"{timer.name} counts only from the last run, and nothing starts the first one after a boot"
        problems.append(Problem("never-fires", message, "Add OnActiveSec=1min under [Timer]."))
    return Timing(tuple(dict.fromkeys(triggers)), sum(delays.values()), tuple(problems))


def _trigger(setting: UnitSetting, timer: str) -> str:
    value = fill_specifiers(setting.value, name_specifiers(timer))
    if setting.key != "OnCalendar":
        seconds = min(parse_span(value), LONGEST_DURATION)
        return spell_interval(seconds) + _INTERVALS[setting.key] if setting.key in _INTERVALS else REBOOT
    from console.schedule.oncalendar import oncalendar_fields

    if "#" in value:
        raise ValueError("a comment needs a line of its own")
    value = " ".join(value.split())
    oncalendar_fields(value, UTC)
    return ONCALENDAR + value
