"""The time fields of a crontab line, rewritten as a strict expression that fires when that cron really does."""

import re
from typing import NamedTuple

from console.model.scheduler import Problem
from console.schedule.cron import MACROS
from console.schedule.schedule import REBOOT
from console.schedulers.machine import CronFlavour


class TimeField(NamedTuple):
    name: str
    low: int
    high: int
    names: tuple[str, ...] = ()
    seconds: int = 0  # in one step of it; 0 for the fields that pick days


FIELDS = (
    TimeField("minute", 0, 59, seconds=60),
    TimeField("hour", 0, 23, seconds=3600),
    TimeField("day-of-month", 1, 31),
    TimeField("month", 1, 12, ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")),
    TimeField("day-of-week", 0, 7, ("sun", "mon", "tue", "wed", "thu", "fri", "sat")),
)
_TERM = re.compile(r"(?:(\*)|([0-9a-z]+)(?:-([0-9a-z]+))?)(?:/([0-9a-z]*))?", re.I | re.ASCII)
_RANDOM = re.compile(r"([0-9a-z]*)~([0-9a-z]*)", re.I | re.ASCII)


class When(NamedTuple):
    expression: str | None  # None if it has no slots that can be known
    jitter: float = 0
    problems: tuple[Problem, ...] = ()


def read_when(fields: list[str], flavour: CronFlavour) -> When:
    """One @word or five fields. Raises ValueError, in cron's own words, where that cron would refuse the line."""
    if len(fields) == 1:
        if fields[0] not in MACROS and fields[0] != REBOOT:
            raise ValueError(f"bad time specifier {fields[0]}")
        return When(fields[0])
    readers = [_Reader(field, flavour) for field in FIELDS]
    minute, hour, day, month, weekday = (reader.read(text) for reader, text in zip(readers, fields, strict=True))
    problems = tuple(problem for reader in readers for problem in reader.problems)
    if any(reader.unknowable for reader in readers):
        return When(None, problems=problems)
    either = "*" not in (fields[2][0], fields[4][0])
    if either and (day or weekday):
        day, weekday = day or "*", weekday or "*"
    if not (minute and hour and day and month and weekday):
        never = Problem("never-fires", f"{' '.join(fields)} never fires", "Write each range from low to high.")
        return When(None, problems=(*problems, never))
    return When(f"{minute} {hour} {day} {month} {weekday}", sum(reader.jitter for reader in readers), problems)


class _Reader:
    def __init__(self, field: TimeField, flavour: CronFlavour) -> None:
        self.field = field
        self.flavour = flavour
        self.problems: list[Problem] = []
        self.jitter = 0
        self.unknowable = False

    def read(self, text: str) -> str:
        """The field without what cron passes over; empty if nothing is left."""
        terms: list[str] = []
        try:
            for index, written in enumerate(text.split(",")):
                term, rest = self._term(written)
                # Cron looks at a field's first character, so a later star must not come to stand first.
                terms.append(
                    term.replace("*", f"{self.field.low}-{self.field.high}") if index and not any(terms) else term
                )
                if rest and self.flavour == "cronie":
                    raise ValueError
                if rest:
                    message = f"cron reads the {self.field.name} {text} as {','.join(filter(None, terms))}"
                    self.problems.append(Problem("cron-syntax", message, f"This cron has no {rest[0]}; remove it."))
                    break
        except ValueError:
            raise ValueError(f"bad {self.field.name} {text}") from None
        return ",".join(filter(None, terms))

    def _term(self, text: str) -> tuple[str, str]:
        if self.flavour == "cronie" and (random := _RANDOM.fullmatch(text)):
            return self._random(random), ""
        match = _TERM.match(text)
        if match is None or (not match[3] and not match[1] and text[match.end() :].startswith("-")):
            raise ValueError
        star, first, last, stride = match.groups()
        low, high = (self.field.low, self.field.high) if star else (self._number(first), self._number(last or first))
        step = 1 if stride is None else int(stride[:9])
        if step < 1 or (stride and not star and not last):
            raise ValueError
        if self.flavour == "cronie" and self.field.high == 7 and high == 0 < low:
            high = 7
        if low > high:
            message = f"the {self.field.name} range {match[0]} runs backwards, so cron finds nothing in it"
            fix = f"Write {low}-{self.field.high},{self.field.low}-{high}".removesuffix(",0-0")
            self.problems.append(Problem("cron-syntax", message, f"{fix}."))
            term = ""
        elif low + step > high and not star:
            term = first if first.isalpha() else str(low)
        else:
            term = match[0] if star or not stride else f"{low}-{high}/{step}"
        return term, text[match.end() :]

    def _random(self, match: re.Match[str]) -> str:
        """cronie picks one value each time that it loads the file, so the slot is the first and the rest is delay."""
        low = self._number(match[1]) if match[1] else self.field.low
        high = self._number(match[2]) if match[2] else self.field.high
        if low > high:
            raise ValueError
        self.jitter = max(self.jitter, (high - low) * self.field.seconds)
        if not self.field.seconds:
            self.unknowable = True
            message = f"the {self.field.name} {match[0]} is picked at random, so a missed run can't be noticed"
            self.problems.append(Problem("cron-syntax", message, "Name the day.", "advice"))
        return str(low)

    def _number(self, text: str) -> int:
        number = int(text[:20]) if text.isdecimal() else self.field.names.index(text.lower()) + self.field.low
        if not self.field.low <= number <= self.field.high:
            raise ValueError
        return number
