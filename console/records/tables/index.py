"""Indexing records by job and time, in 16 bytes a record. Records are known by number."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, tzinfo
from math import isnan
from typing import Annotated, Any

import msgspec
from msgspec import Struct

from console.model.records import TimeWindow
from console.records.faults import MOST_HELD, BadRecords, UnreadableSourceError
from console.records.field_mapping import TIME_FIELDS, FieldMapping, on_day
from console.records.order import is_newest_first
from console.records.rows import Group, RowSelection
from console.records.values import Column, Record, as_comparable, value_at
from console.text.times import EARLIEST, parse_time

ROWS_BEFORE = 2  # a window, so that an end row inside it finds its start
ROWS_AFTER = 50  # a window, so that a start row inside it finds its end
MOST_TIED = 1000  # rows with one time that are fetched without first asking which way the file runs
END_SAMPLE = 10  # rows at each end of a group that show which way the file runs
_FAR_FUTURE = 10**10  # times beyond this are parsed one by one
_SORT_CHECK_ROWS = 10_000  # times that are copied at once to check their order

_AWARE_TIMES = list[Annotated[datetime, msgspec.Meta(tz=True)]]
_NAIVE_TIMES = list[Annotated[datetime, msgspec.Meta(tz=False)]]
_DATES = list[date]
_EPOCHS = list[float]

ColumnReader = Callable[[Column], list[Any]]  # returns the value in one column of each record of a batch


class RecordBatch(Struct, frozen=True):
    """Some records, given by column because that is far cheaper than decoding each one whole."""

    numbers: Sequence[int]
    column: ColumnReader
    record: Callable[[int], Record]  # returns one of them whole, by its number


def nested_values(values: list[Any], column: Column) -> list[Any]:
    """Return each record's value in a column such as `("result", "code")`, given each record's "result"."""
    if len(column) == 1:
        return values
    return [value_at({column[0]: value}, column) for value in values]


def epoch_unit(number: float) -> int:
    """Guess a timestamp's unit from its size, and return how many make a second: 1000 for milliseconds."""
    return next((unit for unit in (1, 10**3, 10**6) if number < _FAR_FUTURE * unit), 10**9)


class IndexColumns(Struct, frozen=True):
    """The few columns that are decoded for every record."""

    grouping: tuple[Column, ...]  # say whose it is
    times: tuple[Column, ...]  # the first with a value counts
    zone: tzinfo
    day: tuple[Column, ...] = ()  # the date, if the times are only times of day

    @classmethod
    def of(cls, mapping: FieldMapping, keys: tuple[str, ...]) -> "IndexColumns":
        """Choose the columns for records with these keys."""
        fields = mapping.fields_for(keys)
        times = [field for field in TIME_FIELDS if field in fields.columns and mapping.is_timed]
        zone = fields.zones[times[0]] if times else UTC
        if any(fields.zones[field] is not zone for field in times):
            times = times[:1]
        day = (fields.columns["day"],) if times and "day" in fields.columns and mapping.has_days else ()
        return cls(mapping.grouping(keys), tuple(fields.columns[field] for field in times), zone, day)

    @property
    def essential(self) -> list[Column]:
        """Return the columns that are always needed: the grouping columns, and the first of the time columns."""
        return [*self.grouping, *self.times[:1], *self.day]

    def group_of(self, record: Record) -> Group:
        """Return the group to which a record belongs."""
        return tuple(as_comparable(value_at(record, column)) for column in self.grouping)


class _Series:
    """The times and numbers of one group's records."""

    def __init__(self) -> None:
        self.times = array("d")
        self.numbers = array("q")
        self.faults = BadRecords()
        self._sorted_count = 0

    def sort(self) -> None:
        """Put the records in order of time. Only those added since the last call are checked."""
        starts = range(max(self._sorted_count - 1, 0), len(self.times), _SORT_CHECK_ROWS)
        pieces = (self.times[start : start + _SORT_CHECK_ROWS + 1].tolist() for start in starts)
        if any(piece != sorted(piece) for piece in pieces):
            order = sorted(range(len(self.times)), key=self.times.__getitem__)
            self.times = array("d", map(self.times.__getitem__, order))
            self.numbers = array("q", map(self.numbers.__getitem__, order))
        self._sorted_count = len(self.times)


class TimeIndex:
    """Knows whose each record is and when it happened, and so which records a time window needs."""

    def __init__(self, mapping: FieldMapping, columns: IndexColumns) -> None:
        self.mapping = mapping
        self.columns = columns
        self.unparsed = BadRecords()  # records that can't be parsed, and so could be anyone's
        self._untimed = BadRecords()  # those of all the groups that have no good time
        self._series: dict[Group, _Series] = {}
        self._series_by_value: dict[Any, _Series] = {}  # by the grouping columns' values as they were written
        self._runs_backwards: bool | None = None

    @property
    def groups(self) -> Collection[Group]:
        """Return the groups that have records."""
        return self._series.keys()

    def add(self, batch: RecordBatch, describe: Callable[[int], str]) -> None:
        """Index some records. `describe` says where one is, for the message about a bad one."""
        count = len(batch.numbers)
        if not count:
            return
        self._runs_backwards = None
        series = self._series_for([batch.column(column) for column in self.columns.grouping])
        values = self._time_values(batch)
        times = self._parse_in_bulk(values) if self.mapping.is_timed else [0.0] * count
        if times is None:
            self._add_one_by_one(batch, series, values, describe)
        elif len(series) == 1:
            series[0].times.fromlist(times)
            series[0].numbers.fromlist(list(batch.numbers))
        else:
            for own, time, number in zip(series, times, batch.numbers, strict=True):
                own.times.append(time)
                own.numbers.append(number)

    def _series_for(self, columns: list[list[Any]]) -> list[_Series]:
        """Return each record's series, or just one if they all share it, given the grouping columns' values."""
        if not columns:
            return [self._series.setdefault((), _Series())]
        is_one_column = len(columns) == 1
        values = columns[0] if is_one_column else list(zip(*columns, strict=True))
        try:
            distinct = set(values)
        except TypeError:  # lists or objects
            return self._series_for([list(map(as_comparable, column)) for column in columns])
        for value in distinct - self._series_by_value.keys():
            group = (as_comparable(value),) if is_one_column else tuple(map(as_comparable, value))
            self._series_by_value[value] = self._series.setdefault(group, _Series())
        if len(distinct) == 1:
            return [self._series_by_value[distinct.pop()]]
        return list(map(self._series_by_value.__getitem__, values))

    def _time_values(self, batch: RecordBatch) -> list[Any]:
        """Return each record's value in the first of the time columns that has one."""
        if not self.columns.times:
            return [None] * len(batch.numbers)
        first, *others = self.columns.times
        values = batch.column(first)
        for column in others:
            if not all(values):
                values = [value or other for value, other in zip(values, batch.column(column), strict=True)]
        for day in self.columns.day:
            values = list(map(on_day, batch.column(day), values))
        return values

    def _parse_in_bulk(self, values: list[Any]) -> list[float] | None:
        """Parse all the values as times at once, or return None if they must be parsed one by one.

        They must all be plausible, and all ISO 8601 or all epochs in one unit.
        """
        if self.mapping.settings.time_format:
            return None
        for parse in (_parse_aware_times, _parse_naive_times, _parse_dates, _parse_epochs):
            try:
                times = parse(values, self.columns.zone)
            except (ValueError, OverflowError):
                continue
            is_plausible = not isnan(sum(times)) and min(times) >= EARLIEST and max(times) < _FAR_FUTURE
            return times if is_plausible else None
        return None

    def _add_one_by_one(
        self, batch: RecordBatch, series: list[_Series], values: list[Any], describe: Callable[[int], str]
    ) -> None:
        """Index a batch by parsing each record's time separately. A record with a bad time is counted as a fault."""
        for position, (number, value) in enumerate(zip(batch.numbers, values, strict=True)):
            own = series[position % len(series)]  # there is one for each record, or one for all
            try:
                time = self._time_of(value, number, batch)
            except ValueError as error:
                why = f"{describe(number)}: {error}"
                own.faults.add(why)
                self._untimed.add(why)
                self._untimed.require_few()
                continue
            if time:
                own.times.append(time)
                own.numbers.append(number)

    def _time_of(self, value: Any, number: int, batch: RecordBatch) -> float | None:
        """Parse a record's time from `value`, or else from the whole record. None if it is still waiting to run.

        Raises ValueError if the time is bad or missing.
        """
        try:
            time = parse_time(value, self.columns.zone, self.mapping.settings.time_format)
        except ValueError:
            time = None
        return time or self.mapping.time_of(batch.record(number))

    def times_of(self, batch: RecordBatch) -> list[float]:
        """Return the times at which `add` would place these records, and 0 for any that it would not."""
        values = self._time_values(batch)
        times = self._parse_in_bulk(values)
        if times is not None:
            return times
        times = [0.0] * len(values)
        for position, (number, value) in enumerate(zip(batch.numbers, values, strict=True)):
            with suppress(ValueError):
                times[position] = self._time_of(value, number, batch) or 0.0
        return times

    def pick(self, groups: Sequence[Group], window: TimeWindow) -> tuple[list[int], RowSelection]:
        """Return the sorted numbers of the records that a window needs, and a `RowSelection` with no rows yet.

        The selection has the counts and the faults. The caller fetches the rows, and adds them to it.
        """
        numbers: list[int] = []
        selection = RowSelection()
        selection.faults.include(self.unparsed)
        for series in filter(None, map(self._series.get, groups)):
            selection.faults.include(series.faults)
            if not series.times:
                continue
            start, end = 0, len(series.times)
            if self.mapping.is_timed:
                start, end = self._range_for(series, window)
                has_one_time = start < end - 1 and series.times[start] == series.times[end - 1]
                if has_one_time:
                    selection.is_newest_first = self._is_newest_first()
            numbers += series.numbers[start:end]
            selection.include(RowSelection(count=len(series.times), first=series.times[0] or None, more=start > 0))
        if len(numbers) > MOST_HELD:
            raise UnreadableSourceError(
                f"more than {MOST_HELD:,} records are needed at once; prune the file, or look less far back"
            )
        return sorted(numbers), selection

    def _range_for(self, series: _Series, window: TimeWindow) -> tuple[int, int]:
        """Sort a series, and return the start and end of the slice of it that a window needs."""
        series.sort()
        times = series.times
        end = len(times) if window.until is None else bisect_right(times, window.until)
        start = min(bisect_left(times, window.since), end - window.keep)
        start = max(0, start - ROWS_BEFORE)
        first_tied = bisect_left(times, times[start])  # which of equal times came last is decided later
        if start - first_tied < MOST_TIED or self._is_newest_first():
            start = first_tied
        return start, min(end + ROWS_AFTER, len(times))

    def _is_newest_first(self) -> bool:
        """Return whether the file lists its newest records first, going by a few from each end of each group."""
        if self._runs_backwards is None:
            sample: dict[int, float] = {}
            for series in self._series.values():
                series.sort()
                for end in (slice(END_SAMPLE), slice(-END_SAMPLE, None)):
                    sample.update(zip(series.numbers[end], series.times[end], strict=True))
            self._runs_backwards = is_newest_first([sample[number] for number in sorted(sample)])
        return self._runs_backwards


def _parse_aware_times(values: list[Any], zone: tzinfo) -> list[float]:
    return list(map(datetime.timestamp, msgspec.convert(values, _AWARE_TIMES)))


def _parse_naive_times(values: list[Any], zone: tzinfo) -> list[float]:
    times = msgspec.convert(values, _NAIVE_TIMES)
    return [datetime.combine(time, time.time(), zone).timestamp() for time in times]


def _parse_dates(values: list[Any], zone: tzinfo) -> list[float]:
    days = msgspec.convert(values, _DATES)
    midnights = {day: parse_time(day, zone) or 0 for day in set(days)}
    return list(map(midnights.__getitem__, days))


def _parse_epochs(values: list[Any], zone: tzinfo) -> list[float]:
    epochs = msgspec.convert(values, _EPOCHS, strict=False)  # so that numbers may be written as text
    unit = epoch_unit(epochs[0])
    if unit == 1:
        return epochs
    return [epoch / unit for epoch in epochs]
