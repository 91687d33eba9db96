"""A crontab as BusyBox's crond reads it. It shares no code with the other crons, and has rules of its own."""

import re

from console.model.scheduler import Problem
from console.schedule.cron import MACROS, cron_fields
from console.schedule.schedule import REBOOT
from console.schedulers.cron.fields import TIME_FIELDS, CronField, CronTimes
from console.schedulers.cron.syntax import CrontabLine, CrontabMistake, joined_rows

_TERM = re.compile(r"(?:(\*)|([0-9]{1,9}|[a-z]{3})(?:-([0-9]{1,9}|[a-z]{3}))?)(?:/([0-9]{1,9}))?", re.I | re.ASCII)
_MOST_STEPS = 1024  # after these it gives up on a range whose end it never meets, and keeps what it has marked


def parse_busybox_crontab(text: str, variables_read: tuple[str, ...]) -> tuple[list[CrontabLine], list[CrontabMistake]]:
    """Return the jobs in a user's crontab, and the lines that crond passes over."""
    lines = []
    mistakes = []
    env: dict[str, str] = {}
    for number, row in joined_rows(text):
        name, equals, value = row.split()[0].partition("=")
        try:
            if equals and name in variables_read:
                env = env | {name: value}  # a copy, since the lines above keep theirs
            elif re.match(r"\w+\s*=", row):
                fix = "Set it at the start of each command that needs it."
                settings = ", ".join(f"{known}=" for known in variables_read)
                mistakes.append(CrontabMistake(number, f"the only settings that it reads are {settings}", fix))
            else:
                lines.append(_parse_job(number, row, env))
        except ValueError as error:
            mistakes.append(CrontabMistake(number, str(error), "Correct or remove the line."))
    return lines, mistakes


def _parse_job(number: int, row: str, env: dict[str, str]) -> CrontabLine:
    """Read a line that schedules a command. A % means nothing here. Raises ValueError if crond passes it over."""
    if row.startswith("@"):
        macro, *command = row.split(maxsplit=1)
        if (macro not in MACROS and macro != REBOOT) or not command:
            raise ValueError(f"bad time specifier {macro}")
        return CrontabLine(number, CronTimes(macro), None, command[0], None, env, macro)
    *fields, command_text = row.partition("#")[0].rstrip().split(maxsplit=5)
    if len(fields) < 5:
        raise ValueError("it needs five time fields and a command")
    return CrontabLine(number, _parse_times(fields), None, command_text, None, env, " ".join(fields))


def _parse_times(fields: list[str]) -> CronTimes:
    """Return when five fields fire, with a problem if another cron would read them otherwise."""
    written = " ".join(fields)
    minutes, hours, days, months, weekdays = map(_marked_values, fields, TIME_FIELDS)
    day, weekday = _spell_days(days, weekdays)
    minute_field, hour_field, _, month_field, _ = TIME_FIELDS
    parts = (_spell(minutes, minute_field), _spell(hours, hour_field), day, _spell(months, month_field), weekday)
    if not all(parts):
        return CronTimes(None, problems=(Problem("never-fires", f"{written} never fires", "Correct the fields."),))
    expression = " ".join(parts)
    if _means_the_same(written, expression):
        return CronTimes(written)
    message = f"BusyBox's crond reads {written} as {expression}"
    return CronTimes(expression, problems=(Problem("cron-syntax", message, "List the values that are meant."),))


def _spell_days(days: set[int], weekdays: set[int]) -> tuple[str, str]:
    """Spell the two fields that pick days. If both leave some value out, either is enough."""
    _, _, day_field, _, weekday_field = TIME_FIELDS
    day, weekday = _spell(days - {0}, day_field), _spell(weekdays, weekday_field)
    is_either_enough = len(days) <= day_field.high and weekday != "*"
    if is_either_enough and day == "*":
        return "*", "*"
    if is_either_enough and (day or weekday):
        return day or "*", weekday or "*"
    return day, weekday


def _marked_values(text: str, field: CronField) -> set[int]:
    """Return the values that crond marks for a field. Ranges wrap round, and the days of a month count from 0."""
    low = field.low if field.value_names else 0
    size = len(field.value_names) or field.high + 1
    marked: set[int] = set()
    for written in text.split(","):
        term = _TERM.match(written)
        if term is None:
            break
        star, first, last, stride = term.groups()
        try:
            start = 0 if star else _position(first, field, low)
            end = size - 1 if star else _position(last or first, field, low)
        except ValueError:
            break
        length = (end - start) % size + 1 if 0 <= end < size else _MOST_STEPS
        marked |= {(start + offset) % size + low for offset in range(0, length, int(stride or 1) or length)}
        if length == _MOST_STEPS or term.end() < len(written):
            break
    return marked


def _position(word: str, field: CronField, low: int) -> int:
    """Return the place of a number or a name among a field's values. Raises ValueError for an unknown name."""
    return int(word) - low if word.isdecimal() else field.value_names.index(word.lower())


def _spell(values: set[int], field: CronField) -> str:
    """Spell a field's values as `*` or a list, or as "" if there are none."""
    is_every_value = len(values) == (len(field.value_names) or field.high - field.low + 1)
    return "*" if is_every_value else ",".join(map(str, sorted(values)))


def _means_the_same(written: str, expression: str) -> bool:
    """Return whether other crons read the fields as they are written to mean `expression`."""
    _, _, day, _, weekday = written.split()
    needs_both_days = "*" not in (day, weekday) and (day.startswith("*") or weekday.startswith("*"))
    try:
        return not needs_both_days and cron_fields(written) == cron_fields(expression)
    except ValueError:
        return False
