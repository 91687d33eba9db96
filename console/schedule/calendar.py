"""The times that one calendar expression names, worked out a day at a time.

Cron and systemd differ in how they spell days and in what they do when the clocks change. The rest is here, once.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import date, datetime, timedelta, tzinfo
from enum import Enum
from functools import lru_cache

DAY = 86400
EPOCH = datetime(1970, 1, 1)
LAST_DAY = (datetime(2200, 1, 1) - EPOCH).days  # where systemd stops looking
SEARCH_DAYS = 41 * 366  # 29 February falls on a given weekday at least this often


class ClockChangeRule(Enum):
    """What becomes of a time in an hour that the clocks skip or repeat."""

    FIXED = "skipped times run straight after the jump; repeated ones run once"  # cron, at a stated hour and minute
    WILD = "skipped times are lost; repeated ones run twice"  # cron, with a star for hour or minute
    ONCE = "skipped times are lost; repeated ones run once"  # systemd


@lru_cache(256)
def _by_number(on_day: Callable[[date], bool]) -> Callable[[int], bool]:
    """Remembered for all the calendars that name the same days, as most do."""
    return lru_cache(512)(lambda day: on_day((EPOCH + timedelta(day)).date()))


def _offset(zone: tzinfo, moment: datetime, fold: int) -> int:
    return int((zone.utcoffset(moment.replace(fold=fold)) or timedelta()).total_seconds())


@lru_cache(4096)
def _midnight(zone: tzinfo, day: int) -> int | None:
    """When the day begins. None if the clocks change during it."""
    midnight = EPOCH + timedelta(day)
    offset = _offset(zone, midnight, 0)
    return day * DAY - offset if offset == _offset(zone, midnight + timedelta(seconds=DAY - 1), 1) else None


class Calendar:
    def __init__(
        self, on_day: Callable[[date], bool], times: Iterable[int], zone: tzinfo, shift: ClockChangeRule
    ) -> None:
        self.on_day = on_day
        self._is_on = _by_number(on_day)
        self.times = sorted(times)  # seconds since local midnight
        self.zone = zone
        self.shift = shift
        self._changes: dict[int, Sequence[int]] = {}  # the slots of each day on which the clocks change

    def forward(self, after: float) -> Iterator[int]:
        for day in self._span(after, 1):
            base, times = self._day(day)
            for index in range(bisect_right(times, after - base), len(times)):
                yield base + times[index]

    def backward(self, until: float) -> Iterator[int]:
        for day in self._span(until, -1):
            base, times = self._day(day)
            for index in range(bisect_right(times, until - base) - 1, -1, -1):
                yield base + times[index]

    def between(self, after: float, until: float) -> Iterator[tuple[int, Sequence[int]]]:
        """Each day's times in (after, until], as a base and offsets from it, so that years can be counted at once."""
        for day in range(max(int(after // DAY) - 1, 0), min(int(until // DAY) + 2, LAST_DAY)):
            base, times = self._day(day)
            yield base, times[bisect_right(times, after - base) : bisect_right(times, until - base)]

    def _span(self, time: float, step: int) -> Iterator[int]:
        """Days from just the other side of `time`, until so many are empty that the rest must be too."""
        day, empty = min(max(int(time // DAY) - step, 0), LAST_DAY - 1), 0
        while self.times and 0 <= day < LAST_DAY and empty < SEARCH_DAYS:
            empty += 1
            if self._is_on(day):
                empty = 0
                yield day
            day += step

    def _day(self, day: int) -> tuple[int, Sequence[int]]:
        if not self._is_on(day):
            return 0, ()
        if (midnight := _midnight(self.zone, day)) is not None:
            return midnight, self.times
        if day not in self._changes:
            slots = {slot for second in self.times for slot in self._across_change(day * DAY + second)}
            self._changes[day] = sorted(slots)
        return 0, self._changes[day]

    def _across_change(self, wall: int) -> tuple[int, ...]:
        moment = EPOCH + timedelta(seconds=wall)
        first, second = wall - _offset(self.zone, moment, 0), wall - _offset(self.zone, moment, 1)
        if first == second:
            return (first,)
        if first < second:
            return (first, second) if self.shift is ClockChangeRule.WILD else (first,)
        if self.shift is not ClockChangeRule.FIXED:
            return ()
        before = datetime.fromtimestamp(second, self.zone).utcoffset()
        minutes = range(second, first + 60, 60)
        return (next(time for time in minutes if datetime.fromtimestamp(time, self.zone).utcoffset() != before),)
