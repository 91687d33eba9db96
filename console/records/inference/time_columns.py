"""Choosing the columns that say when a run happened."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC
from enum import Enum, auto

from msgspec import Struct

from console.model.fields import UnplacedField
from console.records.field_mapping import MTIME, NOT_BY_NAME, TIME_FIELDS, Placement
from console.records.inference.lexicon import UNKNOWN
from console.records.inference.names import NO_HINTS, Hints, hints_along, hints_in, is_named_as_of
from console.records.inference.questions import time_question
from console.records.inference.sample import Sample
from console.records.values import Column
from console.text.times import parse_time

_CLOCK = r"[0-2]?[0-9]:[0-5][0-9](?::[0-9.,]+)? ?(?:[AaPp][Mm])? ?(?:Z|[A-Z]{3,4}|[+-][0-9:]{2,5})?"
_DAY_OR_MONTH_FIRST = r"[0-9]{1,2}([./-]) ?[0-9]{1,2}\1 ?(?:[0-9]{4}|[0-9]{2}(?= ))(?:,? .{4,20})?"
_YEAR_FIRST = r"\[?(?:19|2[01])[0-9]{2}(?:[-/.年년] ?[0-9]{1,2}[-/.月월]|[01][0-9][0-3][0-9])"
_NAMED_MONTH = r".{0,14}\b(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec).{1,26}\b20[0-9]{2}\b"
_HAS_CLOCK = r"[0-9][:时時][0-9]{2}|[0-9]{8}.?[0-9]{4}|[T_ -][0-9]{2}-[0-9]{2}-[0-9]{2}$|^[0-9.]{9,}$"
_EPOCH = r"[12][0-9]{9}(?:[0-9]{3}){0,3}(?:\.[0-9]+)?"
TIME_HINTS = frozenset({"time", "start", "end", "done", "made", "write", "created", "scheduled", "last"})
_BEST_FIRST = ("made", "run", "write", "success", "last", "created", "time")
_CHECKED_VALUES = 3  # at each end of a column
HOUR, DAY = 3600, 86400


class TimeKind(Enum):
    """How much of a time a value gives."""

    FULL = auto()
    DATE = auto()
    CLOCK = auto()


class _Candidate(Struct, frozen=True):
    """A column of times."""

    column: Column
    kind: TimeKind
    hints: Hints

    @property
    def field(self) -> str:
        """The field of ours that its name suggests."""
        if "start" in self.hints:
            return "start"
        if not self.hints.isdisjoint(("end", "done", "stop")):
            return "end"
        return "scheduled" if "scheduled" in self.hints else "at"

    @property
    def rank(self) -> int:
        """How likely it is to be the run's own time. Lower is likelier."""
        return next((rank for rank, hint in enumerate(_BEST_FIRST) if hint in self.hints), len(_BEST_FIRST))


def is_of_the_run(hints: Hints) -> bool:
    """Return whether a time with such a name may be the run's own, and not its data's, another run's or a setting."""
    return hints.isdisjoint(("period", "future", "past", "setting", "input", "error", "halt", "id"))


def usual_lag_of_as_of(text: str) -> float:
    """Return how long before its file was written an `as_of` may well be. A date may be the last working day's."""
    is_a_day = kind_of_time(text) is TimeKind.DATE or re.search(r"[T ]00:00(?::00|$)", text)
    return 5 * DAY if is_a_day else HOUR


def kind_of_time(text: str, time_format: str | None = None) -> TimeKind | None:
    """Return how much of a time some text gives, or None if it is not a time. `04/01/2027` counts, though unclear."""
    if not 4 <= len(text) <= 60 or not re.search("[0-9]{2}", text):
        return None
    if re.fullmatch(_CLOCK, text):
        return TimeKind.CLOCK
    is_time = bool(re.fullmatch(_EPOCH, text) or re.fullmatch(_DAY_OR_MONTH_FIRST, text))
    if not is_time and (time_format or re.match(_YEAR_FIRST, text) or re.match(_NAMED_MONTH, text)):
        is_time = _is_readable(text, time_format)
    if not is_time:
        return None
    is_dotted_date = text.count(".") == 2 and len(text) <= 10
    return TimeKind.FULL if re.search(_HAS_CLOCK, text) and not is_dotted_date else TimeKind.DATE


def _is_readable(text: str, time_format: str | None) -> bool:
    """Return whether text is a time, even if its zone would need a setting."""
    try:
        return bool(parse_time(re.sub(r"(?<=[0-9]) [A-Z]{3,4}\b(?<!M)", "", text), UTC, time_format))
    except ValueError:
        return False


class TimeChoice:
    """Works out a sample's times. `placements` are for the mapping, and `unplaced` is what must be asked."""

    def __init__(self, sample: Sample) -> None:
        self._sample = sample
        self.placements: list[Placement] = []
        self.unplaced: list[UnplacedField] = []
        columns = sample.fields.columns
        self._named = {field: columns[field] for field in TIME_FIELDS if field in sample.fields.names}
        reusable = ("day",) if self._named else ("id",)
        others = [*sample.unplaced(), *(columns[field] for field in reusable if field in columns)]
        self._others = list(filter(None, map(self._candidate, others)))
        if self._others or self._may_name_a_bare_date():
            self._choose()

    def _may_name_a_bare_date(self) -> bool:
        """Return whether several times are found by name, and one of them is too short to be a whole time."""
        if len(self._named) < 2:
            return False
        last_values = (text for column in self._named.values() for text in self._sample.distinct(column)[-1:])
        return any(len(text) < len("2027-01-04 08:00") for text in last_values)

    def _candidate(self, column: Column) -> _Candidate | None:
        """Return a column as a candidate, or None unless most of its values are times."""
        values = self._sample.distinct(column)
        checked = dict.fromkeys(values[:_CHECKED_VALUES] + values[-_CHECKED_VALUES:])
        kinds = [kind_of_time(text, self._sample.mapping.settings.time_format) for text in checked]
        times = [kind for kind in kinds if kind]
        if not times or 2 * len(times) < len(kinds):
            return None
        hints = hints_along(column)
        is_measure = not hints.isdisjoint(("count", "total", "duration", "id")) and hints.isdisjoint(TIME_HINTS)
        if is_measure and values[-1].replace(".", "").replace(":", "").isdecimal():
            return None
        return _Candidate(column, TimeKind.FULL if TimeKind.FULL in times else times[0], hints)

    def _choose(self) -> None:
        """Keep the times that are found by name if they are whole. Else look for better ones."""
        named = {field: self._candidate(column) for field, column in self._named.items() if field != "scheduled"}
        whole = {field: each for field, each in named.items() if each and each.kind is TimeKind.FULL}
        if whole:
            self._complete(whole)
            self._release(field for field, each in named.items() if field not in whole and (each or field == "at"))
        elif self._replace(list(filter(None, named.values()))):
            self._release(field for field, each in named.items() if each or self._is_no_time(field))

    def _replace(self, named: list[_Candidate]) -> bool:
        """Place the best times that there are, given those that are found by name. Return whether any are better."""
        candidates = [*named, *self._others]
        dates = [each for each in named if each.kind is TimeKind.DATE]
        if self._choose_whole_time(candidates, dates[0] if dates else None) or self._choose_date_and_clock(candidates):
            return True
        if named:
            return False
        if dates := self._of_the_run(self._others, TimeKind.DATE):
            return self._choose_date(dates)
        return self._choose_any()

    def _is_no_time(self, field: str) -> bool:
        """Return whether a field that is found by name, and is no candidate, has values or members."""
        column = self._named[field]
        return column not in self._sample.columns or bool(self._sample.distinct(column))

    def _release(self, fields: Iterable[str]) -> None:
        """Stop these fields from being found by their usual names, unless their columns have been placed again."""
        placed = {column for _, column in self.placements}
        self.placements += [(NOT_BY_NAME, self._named[field]) for field in fields if self._named[field] not in placed]

    def _complete(self, whole: dict[str, _Candidate]) -> None:
        """Add the start of a run whose end is named, or the end of one whose start or time is."""
        known = next(iter(whole.values()))
        missing = {"start", "at"} if whole.keys() == {"end"} else {"end"} - whole.keys()
        for each in sorted(self._of_the_run(self._others, TimeKind.FULL), key=lambda each: each.rank):
            is_of_this_run = "last" not in each.hints - known.hints and (each.field != "at" or "run" in each.hints)
            if each.field in missing and is_of_this_run:
                gaps = self._gaps(known, each) if each.field == "end" else self._gaps(each, known)
                if gaps and all(0 <= gap < DAY for gap in gaps):
                    self.placements.append((each.field, each.column))
                    missing.remove(each.field)

    def _choose_whole_time(self, candidates: list[_Candidate], date: _Candidate | None) -> bool:
        """Place the columns that have both a date and a time of day. Return whether there are any.

        `date` is a bare date that was found by name, which a mere number must agree with to displace it.
        """
        whole = self._of_the_run(candidates, TimeKind.FULL)
        numbers = list(filter(self._is_bare_number, whole))
        whole = [each for each in whole if each not in numbers]
        whole = whole or [each for each in numbers if date is None or self._agree(each, date, 2 * DAY)]
        if not whole:
            return False
        best = self._place_best(whole)
        if best.field == "at" and best.rank >= _BEST_FIRST.index("time"):
            self._ask_if_unclear(best, [each for each in whole if each.field == "at" and each.rank == best.rank], date)
        return True

    def _ask_if_unclear(self, best: _Candidate, rivals: list[_Candidate], date: _Candidate | None) -> None:
        """Ask about a time whose name says little, if it disagrees with its like, with the date or with the mtime."""
        if not all(self._agree(best, each, HOUR) for each in rivals):
            self._ask(rivals)
        elif date and "time" not in best.hints and not self._agree(best, date, 4 * DAY):
            self._ask([best, date])
        elif best.hints == NO_HINTS and not self._is_near_mtime(best, HOUR):
            self._ask([best])

    def _choose_date_and_clock(self, candidates: list[_Candidate]) -> bool:
        """Place a date with the times of day that go with it. Return whether there are both."""
        dates = self._of_the_run(candidates, TimeKind.DATE)
        clocks = [each for each in self._of_the_run(candidates, TimeKind.CLOCK) if "duration" not in each.hints]
        if not (dates and clocks):
            return False
        self.placements.append(("day", min(dates, key=lambda each: (each.field == "end", each.rank)).column))
        self._place_best(clocks)
        return True

    def _choose_date(self, dates: list[_Candidate]) -> bool:
        """Place a bare date, unless it may be the data's and the file's mtime bears it out. Return whether it was."""
        is_of_data = all(UNKNOWN in each.hints and each.rank > _BEST_FIRST.index("last") for each in dates)
        if is_of_data and MTIME in self._sample.keys and self._is_near_mtime(dates[0], 4 * DAY):
            return False
        self._place_best(dates)
        return True

    def _choose_any(self) -> bool:
        """Place the only times that there are, whatever their names. Return whether anything was placed.

        A file that is one record has its mtime, which is better than a time of its data.
        """
        has_another_time = not self._sample.fields.columns.keys().isdisjoint(("at", "scheduled"))
        if has_another_time and "at" not in self._named:
            self._ask_about_old_as_of()
            return False
        rest = [each for each in self._others if each.kind is not TimeKind.CLOCK]
        rest = [each for each in rest if each.hints.isdisjoint(("future", "past"))]
        rest = [each for each in rest if each.kind is TimeKind.FULL] or rest
        if len(rest) > 1 and not all(self._agree(rest[0], each, HOUR) for each in rest):
            self._ask(rest)
        self.placements += [("at", each.column) for each in rest[:1]]
        return bool(rest)

    def _ask_about_old_as_of(self) -> None:
        """Ask about an `as_of` that is far from the mtime, in a state file that has no other time."""
        if self._sample.mapping.settings.role != "ledger":
            return
        for each in self._others:
            lag = usual_lag_of_as_of(self._sample.distinct(each.column)[-1])
            if is_named_as_of(each.column) and not self._is_near_mtime(each, lag):
                self._ask([each])

    def _place_best(self, candidates: list[_Candidate]) -> _Candidate:
        """Place the likeliest column for each of our times, and return the one that dates the run."""
        best: dict[str, _Candidate] = {}
        for each in sorted(candidates, key=lambda each: (-self._filled(each), each.rank)):
            best.setdefault(each.field, each)
        is_open_ended = "start" in best or ("at" in best and "last" not in best["at"].hints)
        if "end" in best and "at" in best and not is_open_ended:
            del best["end"]  # two facts of a state file, which may be of different runs
        self.placements += [(field, each.column) for field, each in best.items()]
        return next(best[field] for field in TIME_FIELDS if field in best)

    def _filled(self, candidate: _Candidate) -> bool:
        """Return whether most records have a value in a column."""
        texts = self._sample.texts(candidate.column)
        return 2 * texts.count("") < len(texts)

    def _is_near_mtime(self, candidate: _Candidate, within: float) -> bool:
        """Return whether a column's times are near those at which the files were written, if each is one record."""
        mtime = _Candidate((MTIME,), TimeKind.FULL, NO_HINTS)
        return MTIME not in self._sample.keys or self._agree(candidate, mtime, within)

    def _is_bare_number(self, candidate: _Candidate) -> bool:
        """Return whether a column may only happen to hold numbers as large as a time."""
        is_named = not hints_in(candidate.column[-1]).isdisjoint(TIME_HINTS)
        return not is_named and bool(re.fullmatch(_EPOCH, self._sample.distinct(candidate.column)[-1]))

    @staticmethod
    def _of_the_run(candidates: list[_Candidate], kind: TimeKind) -> list[_Candidate]:
        return [each for each in candidates if each.kind is kind and is_of_the_run(each.hints)]

    def _agree(self, one: _Candidate, other: _Candidate, within: float) -> bool:
        """Return whether two columns never differ by so many seconds."""
        return one is other or all(abs(gap) < within for gap in self._gaps(one, other))

    def _gaps(self, first: _Candidate, second: _Candidate) -> list[float]:
        """Return by how much the second column's time follows the first's, in the last records that have both."""
        mapping, gaps = self._sample.mapping, []
        pairs = zip(self._sample.texts(first.column), self._sample.texts(second.column), strict=True)
        for pair in list(filter(all, pairs))[-2 * _CHECKED_VALUES :]:
            with suppress(ValueError):
                before, after = (parse_time(text, mapping.zone, mapping.settings.time_format) for text in pair)
                if before and after:
                    gaps.append(after - before)
        return gaps

    def _ask(self, rivals: list[_Candidate]) -> None:
        self.unplaced.append(time_question(self._sample, [each.column for each in rivals]))
