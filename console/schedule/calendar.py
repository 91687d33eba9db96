"""The times that one calendar expression names, worked out a day at a time.

Cron and systemd differ in how they spell days and in what they do when the clocks change. The rest is here, once.
A `day` is a local date, counted in days from 1970-01-01. A slot is a Unix time.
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

# One day's slots, as a base time and sorted offsets from it, so that ordinary days can all share one list of offsets.
DaySlots = tuple[int, Sequence[int]]


class ClockChangeRule(Enum):
    """What becomes of a time in an hour that the clocks skip or repeat."""

    FIXED = "skipped times run straight after the jump; repeated ones run once"  # cron, at a stated hour and minute
    WILD = "skipped times are lost; repeated ones run twice"  # cron, with a star for hour or minute
    ONCE = "skipped times are lost; repeated ones run once"  # systemd


class Calendar:
    """Certain times of day, on certain dates, in one zone."""

    def __init__(
        self, on_day: Callable[[date], bool], times: Iterable[int], zone: tzinfo, on_clock_change: ClockChangeRule
    ) -> None:
        """Make a calendar that fires on the dates that `on_day` accepts, at `times` seconds after local midnight."""
        self.on_day = on_day
        self.times = sorted(times)
        self.zone = zone
        self.on_clock_change = on_clock_change
        self._fires_on = _cached_by_day(on_day)
        self._slots_of_change_days: dict[int, Sequence[int]] = {}

    def forward(self, after: float) -> Iterator[int]:
        """Yield the slots later than `after`, in order."""
        for day in self._firing_days(after, step=1):
            base, offsets = self._slots_of_day(day)
            for index in range(bisect_right(offsets, after - base), len(offsets)):
                yield base + offsets[index]

    def backward(self, until: float) -> Iterator[int]:
        """Yield the slots at or before `until`, newest first."""
        for day in self._firing_days(until, step=-1):
            base, offsets = self._slots_of_day(day)
            for index in reversed(range(bisect_right(offsets, until - base))):
                yield base + offsets[index]

    def between(self, after: float, until: float) -> Iterator[DaySlots]:
        """Yield the slots in (after, until] a day at a time, as (base, offsets). Each slot is base + offset.

        In this form, years of slots can be counted quickly.
        """
        # A day more at each end, since a local date may differ from the date in UTC.
        first_day = max(int(after // DAY) - 1, 0)
        last_day = min(int(until // DAY) + 1, LAST_DAY - 1)
        for day in range(first_day, last_day + 1):
            base, offsets = self._slots_of_day(day)
            yield base, offsets[bisect_right(offsets, after - base) : bisect_right(offsets, until - base)]

    def _firing_days(self, time: float, step: int) -> Iterator[int]:
        """Yield the days on which the calendar fires, going forwards from `time` if `step` is 1, or backwards if -1.

        The search starts a day early, since the local date may differ from UTC's. It ends after SEARCH_DAYS empty days
        in a row.
        """
        if not self.times:
            return
        day = min(max(int(time // DAY) - step, 0), LAST_DAY - 1)
        empty_days = 0
        while 0 <= day < LAST_DAY and empty_days < SEARCH_DAYS:
            if self._fires_on(day):
                empty_days = 0
                yield day
            else:
                empty_days += 1
            day += step

    def _slots_of_day(self, day: int) -> DaySlots:
        """Return one day's slots as (base, offsets), where each slot is base + offset. No offsets means no slots."""
        if not self._fires_on(day):
            return 0, ()
        midnight = _start_of_ordinary_day(self.zone, day)
        if midnight is not None:
            return midnight, self.times
        if day not in self._slots_of_change_days:
            slots = {slot for second in self.times for slot in self._slots_for_wall_time(day * DAY + second)}
            self._slots_of_change_days[day] = sorted(slots)
        return 0, self._slots_of_change_days[day]

    def _slots_for_wall_time(self, wall_time: int) -> tuple[int, ...]:
        """Return the slots for a time on the local clock, given in seconds from 1970.

        There is usually one slot. A clock change can leave none or two, as `on_clock_change` says.
        """
        local = EPOCH + timedelta(seconds=wall_time)
        by_old_offset = wall_time - _utc_offset(self.zone, local, fold=0)
        by_new_offset = wall_time - _utc_offset(self.zone, local, fold=1)
        is_skipped = by_new_offset < by_old_offset
        is_repeated = by_new_offset > by_old_offset
        if is_skipped and self.on_clock_change is ClockChangeRule.FIXED:
            return (_first_minute_after_jump(self.zone, by_new_offset, by_old_offset),)
        if is_skipped:
            return ()
        if is_repeated and self.on_clock_change is ClockChangeRule.WILD:
            return by_old_offset, by_new_offset
        return (by_old_offset,)


@lru_cache(256)
def _cached_by_day(on_day: Callable[[date], bool]) -> Callable[[int], bool]:
    """Return a cached form of `on_day` that takes days since 1970. Calendars with the same `on_day` share the cache."""

    @lru_cache(512)
    def fires_on(day: int) -> bool:
        return on_day((EPOCH + timedelta(day)).date())

    return fires_on


def _utc_offset(zone: tzinfo, local: datetime, fold: int) -> int:
    """Return the seconds by which a zone is ahead of UTC. At a change of clocks, fold 0 is before it, and 1 after."""
    offset = zone.utcoffset(local.replace(fold=fold)) or timedelta()
    return int(offset.total_seconds())


@lru_cache(4096)
def _start_of_ordinary_day(zone: tzinfo, day: int) -> int | None:
    """Return the Unix time at which a day begins, or None if the clocks change during it."""
    midnight = EPOCH + timedelta(day)
    offset_at_start = _utc_offset(zone, midnight, fold=0)
    offset_at_end = _utc_offset(zone, midnight + timedelta(seconds=DAY - 1), fold=1)
    if offset_at_start != offset_at_end:
        return None
    return day * DAY - offset_at_start


def _first_minute_after_jump(zone: tzinfo, before: int, after: int) -> int:
    """Return the first time, in whole minutes from `before` up to `after`, at which the zone's offset has changed."""
    old_offset = datetime.fromtimestamp(before, zone).utcoffset()
    minutes = range(before, after + 60, 60)
    return next(time for time in minutes if datetime.fromtimestamp(time, zone).utcoffset() != old_offset)
