"""The time fields of a crontab line, rewritten as a strict expression that fires when that cron really does."""

import re
from typing import NamedTuple

from console.model.scheduler import Problem
from console.schedule.cron import MACROS
from console.schedule.schedule import REBOOT
from console.schedulers.cron.dialect import CronDialect

MONTH_NAMES = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_TERM = re.compile(r"(?:(\*)|([0-9a-z]+)(?:-([0-9a-z]+))?)(?:/([0-9a-z]*))?", re.I | re.ASCII)
_RANDOM_TERM = re.compile(r"([0-9a-z]*)~([0-9a-z]*)", re.I | re.ASCII)


class CronField(NamedTuple):
    """One of the five time fields, and the values that it takes."""

    name: str
    low: int
    high: int
    value_names: tuple[str, ...] = ()
    seconds: int = 0  # in one step of it; 0 for the fields that pick days


_WEEKDAY = CronField("day-of-week", 0, 7, ("sun", "mon", "tue", "wed", "thu", "fri", "sat"))
TIME_FIELDS = (
    CronField("minute", 0, 59, seconds=60),
    CronField("hour", 0, 23, seconds=3600),
    CronField("day-of-month", 1, 31),
    CronField("month", 1, 12, MONTH_NAMES),
    _WEEKDAY,
)


class CronTimes(NamedTuple):
    """When a crontab line fires."""

    expression: str | None  # None if it has no slots that can be known
    jitter: float = 0
    problems: tuple[Problem, ...] = ()


def parse_times(fields: list[str], dialect: CronDialect) -> CronTimes:
    """Return when a line fires, given its five time fields or a macro such as `@daily`.

    Raises ValueError, in cron's own words, if this dialect of cron would refuse the line.
    """
    if len(fields) == 1:
        return _parse_macro(fields[0])
    parsers = [_CronFieldParser(field, dialect) for field in TIME_FIELDS]
    strict_fields = [parser.parse(text) for parser, text in zip(parsers, fields, strict=True)]
    problems = tuple(problem for parser in parsers for problem in parser.problems)
    if any(parser.has_random_day for parser in parsers):
        return CronTimes(None, problems=problems)
    expression = _join_fields(strict_fields, written=fields)
    if expression is None:
        never_fires = Problem("never-fires", f"{' '.join(fields)} never fires", "Write each range from low to high.")
        return CronTimes(None, problems=(*problems, never_fires))
    return CronTimes(expression, sum(parser.jitter for parser in parsers), problems)


def _parse_macro(word: str) -> CronTimes:
    if word not in MACROS and word != REBOOT:
        raise ValueError(f"bad time specifier {word}")
    return CronTimes(word)


def _join_fields(strict_fields: list[str], written: list[str]) -> str | None:
    """Join five parsed fields into an expression, or return None if an empty field keeps the line from firing.

    `written` holds the same fields as the crontab spells them.
    """
    minute, hour, day, month, weekday = strict_fields
    either_day_is_enough = not written[2].startswith("*") and not written[4].startswith("*")
    if either_day_is_enough and (day or weekday):  # so an empty one leaves the choice to the other
        day = day or "*"
        weekday = weekday or "*"
    fields = (minute, hour, day, month, weekday)
    return " ".join(fields) if all(fields) else None


class _CronFieldParser:
    """Rewrites one time field in strict form, which keeps only what cron acts on, and collects the field's problems."""

    def __init__(self, field: CronField, dialect: CronDialect) -> None:
        self.field = field
        self.dialect = dialect
        self.problems: list[Problem] = []
        self.jitter = 0
        self.has_random_day = False

    def parse(self, text: str) -> str:
        """Return the field without what cron passes over, or "" if nothing is left. Raises ValueError."""
        try:
            return self._parse_list(text)
        except ValueError:
            raise ValueError(f"bad {self.field.name} {text}") from None

    def _parse_list(self, text: str) -> str:
        """Return a comma-separated field in strict form, up to the first text that cron does not understand."""
        terms: list[str] = []
        for index, written in enumerate(text.split(",")):
            term, unread = self._parse_term(written)
            if index and not terms:
                # cron looks at a field's first character, so a later star must not come to stand first.
                term = term.replace("*", f"{self.field.low}-{self.field.high}")
            if term:
                terms.append(term)
            if not unread:
                continue
            if self.dialect.refuses_text_after_field:
                raise ValueError
            message = f"cron reads the {self.field.name} {text} as {','.join(terms)}"
            self.problems.append(Problem("cron-syntax", message, f"This cron has no {unread[0]}; remove it."))
            break
        return ",".join(terms)

    def _parse_term(self, text: str) -> tuple[str, str]:
        """Return one item of a list in strict form, and the text after it that cron does not understand."""
        if self.dialect.has_random_times and (random_term := _RANDOM_TERM.fullmatch(text)):
            return self._parse_random(random_term), ""
        match = _TERM.match(text)
        if match is None:
            raise ValueError
        star, _, last, stride = match.groups()
        unread = text[match.end() :]
        is_single_value = not star and not last
        if is_single_value and (stride or unread.startswith("-")):  # 0/5, or a range with no end
            raise ValueError
        step = 1 if stride is None else int(stride[:9])
        if step < 1:
            raise ValueError
        if star:
            return match[0], unread
        return self._parse_range(match, step), unread

    def _parse_range(self, match: re.Match[str], step: int) -> str:
        """Return a value or a range in strict form, or "" if cron finds no value in it."""
        _, first, last, stride = match.groups()
        low = self._parse_value(first)
        high = self._parse_value(last or first)
        ends_on_sunday = self.field is _WEEKDAY and high == 0 and low > 0
        if ends_on_sunday and self.dialect.ranges_can_end_on_sunday:
            high = 7
        if low > high:
            message = f"the {self.field.name} range {match[0]} runs backwards, so cron finds nothing in it"
            fix = f"Write {low}-{self.field.high},{self.field.low}-{high}".removesuffix(",0-0")
            self.problems.append(Problem("cron-syntax", message, f"{fix}."))
            return ""
        if low + step > high:  # it holds one value
            return first if first.isalpha() else str(low)
        return f"{low}-{high}/{step}" if stride else match[0]

    def _parse_random(self, match: re.Match[str]) -> str:
        """Return LOW for a random term `LOW~HIGH`, and record the time from LOW to HIGH as `jitter`.

        cronie picks a new value each time it loads the crontab. A random day or month sets `has_random_day` instead.
        """
        low = self._parse_value(match[1] or str(self.field.low))
        high = self._parse_value(match[2] or str(self.field.high))
        if low > high:
            raise ValueError
        self.jitter = max(self.jitter, (high - low) * self.field.seconds)
        if not self.field.seconds:
            self.has_random_day = True
            message = f"the {self.field.name} {match[0]} is picked at random, so a missed run can't be noticed"
            self.problems.append(Problem("cron-syntax", message, "Name the day.", "advice"))
        return str(low)

    def _parse_value(self, text: str) -> int:
        """Read a number, or the name of a month or weekday."""
        field = self.field
        value = int(text[:20]) if text.isdecimal() else field.low + field.value_names.index(text.lower())
        if not field.low <= value <= field.high:
            raise ValueError
        return value
