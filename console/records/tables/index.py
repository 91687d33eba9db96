"""Whose each record is and when it happened, in 16 bytes a record. Records are known by number."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, tzinfo
from typing import Annotated, Any

import msgspec
from msgspec import Struct

from console.model.records import TimeWindow
from console.records.faults import MOST_HELD, BadRecords, UnreadableSourceError
from console.records.field_mapping import TIME_FIELDS, FieldMapping
from console.records.order import is_newest_first
from console.records.rows import Group, Selection
from console.records.values import Column, Record, as_comparable
from console.text.times import EARLIEST, parse_time

MARGIN = 2  # rows before a span, so that an end row inside it finds its start
LATER = 50  # rows after a span, so that a start row inside it finds its end
MOST_TIED = 1000  # rows with one time that are fetched without first asking which way the file runs
ENDS = 10  # rows at each end of a group that show which way the file runs
_FAR = 10**10  # times beyond this take the careful path

_AWARE = list[Annotated[datetime, msgspec.Meta(tz=True)]]
_NAIVE = list[Annotated[datetime, msgspec.Meta(tz=False)]]
_DATES = list[date]


def epoch_unit(number: float) -> int:
    """How many of this epoch's units make a second."""
    return next((unit for unit in (1, 10**3, 10**6) if number < _FAR * unit), 10**9)


class IndexColumns(Struct, frozen=True):
    """The few columns that are decoded for every record."""

    grouping: tuple[Column, ...]
    times: tuple[Column, ...]  # the first with a value counts
    zone: tzinfo

    @classmethod
    def of(cls, layout: FieldMapping, keys: tuple[str, ...]) -> "IndexColumns":
        shape = layout.fields_for(keys)
        fields = [field for field in TIME_FIELDS if field in shape.columns and layout.is_timed]
        zone = shape.zones[fields[0]] if fields else UTC
        if any(shape.zones[field] is not zone for field in fields):
            fields = fields[:1]
        return cls(layout.grouping(keys), tuple(shape.columns[field] for field in fields), zone)


class _Series:
    """One group's records."""

    def __init__(self) -> None:
        self.times = array("d")
        self.numbers = array("q")
        self.faults = BadRecords()
        self._sorted = 0

    def sort(self) -> None:
        starts = range(max(self._sorted - 1, 0), len(self.times), 10_000)
        pieces = (self.times[start : start + 10_001].tolist() for start in starts)
        if any(piece != sorted(piece) for piece in pieces):
            order = sorted(range(len(self.times)), key=self.times.__getitem__)
            self.times = array("d", map(self.times.__getitem__, order))
            self.numbers = array("q", map(self.numbers.__getitem__, order))
        self._sorted = len(self.times)


class TimeIndex:
    def __init__(self, layout: FieldMapping, plan: IndexColumns) -> None:
        self.layout, self.plan = layout, plan
        self.series: dict[Group, _Series] = {}
        self.broken = BadRecords()  # records that can't be parsed, and so could be anyone's
        self._untimed = BadRecords()
        self._by_value: dict[Any, _Series] = {}
        self._direction: bool | None = None

    def add(
        self,
        numbers: Sequence[int],
        column: Callable[[Column], list[Any]],
        record: Callable[[int], Record],
        describe: Callable[[int], str],
    ) -> None:
        """Index some records, given their values by column. One is fetched whole only if these don't place it."""
        if not numbers:
            return
        self._direction = None
        series = self._series_for([column(name) for name in self.plan.grouping], len(numbers))
        values = self._time_values(column, len(numbers))
        times = self._in_bulk(values) if self.layout.is_timed else [0.0] * len(numbers)
        if times is None:
            self._add_singly(numbers, series, values, record, describe)
        elif len(series) == 1:
            series[0].times.fromlist(times)
            series[0].numbers.fromlist(list(numbers))
        else:
            for one, time, number in zip(series, times, numbers, strict=True):
                one.times.append(time)
                one.numbers.append(number)

    def _series_for(self, columns: list[list[Any]], count: int) -> list[_Series]:
        """Each record's series, or just one if they all share it."""
        values = columns[0] if len(columns) == 1 else list(zip(*columns, strict=True)) or [()]
        try:
            distinct = set(values)
        except TypeError:  # lists or objects
            return self._series_for([list(map(as_comparable, column)) for column in columns], count)
        for value in distinct - self._by_value.keys():
            group = (as_comparable(value),) if len(columns) == 1 else tuple(map(as_comparable, value))
            self._by_value[value] = self.series.setdefault(group, _Series())
        return list(map(self._by_value.__getitem__, values if len(distinct) > 1 else distinct))

    def _time_values(self, column: Callable[[Column], list[Any]], count: int) -> list[Any]:
        values = column(self.plan.times[0]) if self.plan.times else [None] * count
        for name in self.plan.times[1:]:
            if not all(values):
                values = [value or other for value, other in zip(values, column(name), strict=True)]
        return values

    def _in_bulk(self, values: list[Any]) -> list[float] | None:
        """The times, if they are all ISO 8601 or all epochs in one unit."""
        if self.layout.settings.time_format:
            return None
        zone = self.plan.zone
        kinds: tuple[Any, ...] = (_AWARE, _NAIVE, _DATES, list[float])
        for kind in kinds:
            try:
                times: Any = msgspec.convert(values, kind, strict=kind != list[float])
                if kind is _AWARE:
                    times = list(map(datetime.timestamp, times))
                elif kind is _NAIVE:
                    times = [datetime.combine(time, time.time(), zone).timestamp() for time in times]
                elif kind is _DATES:
                    midnights = {day: parse_time(day, zone) or 0 for day in set(times)}
                    times = list(map(midnights.__getitem__, times))
                elif (unit := epoch_unit(times[0])) > 1:
                    times = [time / unit for time in times]
            except (ValueError, OverflowError):
                continue
            total = sum(times)  # differs from itself if any is NaN
            return times if total == total and min(times) >= EARLIEST and max(times) < _FAR else None
        return None

    def _add_singly(
        self,
        numbers: Sequence[int],
        series: list[_Series],
        values: list[Any],
        record: Callable[[int], Record],
        describe: Callable[[int], str],
    ) -> None:
        for position, (number, value) in enumerate(zip(numbers, values, strict=True)):
            one = series[position % len(series)]
            try:
                time = self._time_of(value, number, record)
            except ValueError as error:
                time = None
                for faults in (one.faults, self._untimed):
                    faults.add(f"{describe(number)}: {error}")
                self._untimed.check()
            if time:
                one.times.append(time)
                one.numbers.append(number)

    def _time_of(self, value: Any, number: int, record: Callable[[int], Record]) -> float | None:
        try:
            time = parse_time(value, self.plan.zone, self.layout.settings.time_format)
        except ValueError:
            time = None
        return time or self.layout.time_of(record(number))

    def times_of(
        self, numbers: Sequence[int], column: Callable[[Column], list[Any]], record: Callable[[int], Record]
    ) -> list[float]:
        """Return the times at which `add` would place these records, and 0 for any that it would not."""
        values = self._time_values(column, len(numbers))
        if (times := self._in_bulk(values)) is not None:
            return times
        times = [0.0] * len(numbers)
        for position, (number, value) in enumerate(zip(numbers, values, strict=True)):
            with suppress(ValueError):
                times[position] = self._time_of(value, number, record) or 0.0
        return times

    def pick(self, groups: Sequence[Group], span: TimeWindow) -> tuple[list[int], Selection]:
        """The numbers of the records that a span needs, in order, and a selection that lacks only their rows."""
        numbers: list[int] = []
        selection = Selection()
        selection.faults.include(self.broken)
        for one in filter(None, map(self.series.get, groups)):
            selection.faults.include(one.faults)
            if not one.times:
                continue
            low, high = 0, len(one.times)
            if self.layout.is_timed:
                one.sort()
                if span.until is not None:
                    high = bisect_right(one.times, span.until)
                low = max(0, min(bisect_left(one.times, span.since), high - span.keep) - MARGIN)
                tied = bisect_left(one.times, one.times[low])  # which of equal times came last is decided later
                if low - tied < MOST_TIED or self._is_newest_first():
                    low = tied
                last = min(high + LATER, len(one.times)) - 1
                if low < last and one.times[low] == one.times[last]:
                    selection.is_newest_first = self._is_newest_first()
            numbers += one.numbers[low : high + LATER]
            selection.include(Selection([], len(one.times), one.times[0] or None, low > 0))
        if len(numbers) > MOST_HELD:
            raise UnreadableSourceError(
                f"more than {MOST_HELD:,} records are needed at once; prune the file, or look less far back"
            )
        return sorted(numbers), selection

    def _is_newest_first(self) -> bool:
        """Judge the whole file's direction by a few records from each end of each group."""
        if self._direction is None:
            sample: dict[int, float] = {}
            for one in self.series.values():
                one.sort()
                for end in (slice(ENDS), slice(-ENDS, None)):
                    sample.update(zip(one.numbers[end], one.times[end], strict=True))
            self._direction = is_newest_first([sample[number] for number in sorted(sample)])
        return self._direction
