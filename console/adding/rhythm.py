"""Working out a schedule from the times at which a job has run."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import pairwise
from math import ceil
from statistics import median
from zoneinfo import ZoneInfo

from msgspec import Struct

from console.schedule.schedule import parse_schedule
from console.text.words import format_duration

FEWEST_RUNS = 3
MINUTE, HOUR, DAY = 60, 3600, 86400
USUAL_GRACE = 300
_EARLY = 5  # seconds before its slot at which a run still belongs to it
_ANCHORS = 12  # of the latest runs, each of which may show the minute of the slots
_ENOUGH_ON_TIME, _ENOUGH_FILLED = 0.75, 0.7
_MINUTE_STEPS, _HOUR_STEPS = (1, 2, 3, 4, 5, 6, 10, 12, 15, 20, 30), (1, 2, 3, 4, 6, 8, 12)


class Rhythm(Struct, frozen=True):
    """A schedule that fits a job's runs, and the `grace` that they need if the usual is too little."""

    schedule: str
    grace: str | None = None


class _Fit(Struct, frozen=True):
    """How well one expression explains the runs."""

    expression: str
    score: float
    delays: list[float]  # of the runs that began on time


def find_rhythm(times: Sequence[float], zone: str) -> Rhythm | None:
    """Return the schedule that most of these runs kept, or None if they are too few or keep none.

    A few runs by hand, and a few slots that were missed, do not change it.
    """
    times = sorted(set(times))
    gaps = [later - earlier for earlier, later in pairwise(times) if later - earlier >= MINUTE / 2]
    if len(gaps) < FEWEST_RUNS - 1:
        return None
    gap = median(gaps)
    moments = [datetime.fromtimestamp(time + _EARLY, ZoneInfo(zone)) for time in times]
    expressions = list(dict.fromkeys(_expressions(moments, gap)))
    for tolerance in (min(USUAL_GRACE, gap / 2), min(HOUR, gap / 3)):  # some schedulers add a random delay
        fits = list(filter(None, (_fit(expression, times, zone, tolerance) for expression in expressions)))
        if fits:
            best = max(fits, key=lambda fit: (fit.score, -sum(fit.delays) // (MINUTE * len(fit.delays))))
            has_only_dates = all(moment.strftime("%H%M%S") == f"00000{_EARLY}" for moment in moments)
            return Rhythm(best.expression, "23h" if has_only_dates else _grace_for(max(best.delays)))
    return _interval(gaps, gap)


def _expressions(moments: Sequence[datetime], gap: float) -> Iterator[str]:
    """Yield the cron expressions that are worth trying, the plainest first."""
    anchors = sorted(moments[-_ANCHORS:], key=lambda moment: (moment.minute % 5 != 0, moment.minute))
    for days in _days(moments):
        for moment in anchors:
            for minutes, hours in _times_of_day(moment, moments, gap):
                yield f"{minutes} {hours} * * {days}"
    if gap > 20 * DAY:
        yield from (f"{moment.minute} {moment.hour} {moment.day} * *" for moment in anchors)


def _days(moments: Sequence[datetime]) -> list[str]:
    """Return the days of the week to try. A day is left out only if the job has passed it by more than once."""
    seen = sorted({moment.isoweekday() % 7 for moment in moments})
    span = (moments[-1] - moments[0]).days
    choices = ["*"]
    if seen == [1, 2, 3, 4, 5] and span >= 6:
        choices.append("1-5")
    elif len(seen) < 7 and span >= 13:
        regular = Counter(moment.isoweekday() % 7 for moment in moments)
        choices.append(",".join(str(day) for day in seen if regular[day] > 1) or "*")
    return choices


def _times_of_day(moment: datetime, moments: Sequence[datetime], gap: float) -> Iterator[tuple[str, str]]:
    """Yield minutes and hours, as cron spells them, that include one moment and are about a gap apart."""
    counts = Counter(each.hour for each in moments)
    has_several_days = len({each.date() for each in moments}) > 2
    usual_hours = ",".join(str(hour) for hour in sorted(counts) if counts[hour] > 1) if has_several_days else ""
    for step in _MINUTE_STEPS:
        if gap / 2.1 <= step * MINUTE <= gap * 1.5:
            yield _stepped(moment.minute, step, 59), "*"
            if usual_hours:
                yield _stepped(moment.minute, step, 59), f"{min(counts)}-{max(counts)}"
    for step in _HOUR_STEPS:
        if gap / 2.1 <= step * HOUR <= gap * 1.5:
            yield str(moment.minute), _stepped(moment.hour, step, 23)
    if gap > 12 * HOUR:
        yield str(moment.minute), str(moment.hour)
    if usual_hours and gap > HOUR / 2:
        yield str(moment.minute), usual_hours


def _stepped(value: int, step: int, highest: int) -> str:
    """Spell the cron field that has every `step`th number, and has `value` among them."""
    if step == 1:
        return "*"
    return f"*/{step}" if value % step == 0 else f"{value % step}-{highest}/{step}"


def _fit(expression: str, times: Sequence[float], zone: str, tolerance: float) -> _Fit | None:
    """Return how well an expression fits, or None if too many runs are off its slots or too many slots are empty."""
    schedule = parse_schedule((expression,), zone)
    delay_by_slot: dict[int, float] = {}
    for time in times:
        slot = schedule.latest(time + _EARLY)
        if slot is not None and time - slot <= tolerance:
            delay_by_slot.setdefault(slot, max(0, time - slot))
    if len(delay_by_slot) < max(FEWEST_RUNS, _ENOUGH_ON_TIME * len(times)):
        return None
    filled = len(delay_by_slot) / schedule.count(min(delay_by_slot) - 1, max(delay_by_slot))
    if filled < _ENOUGH_FILLED:
        return None
    return _Fit(expression, filled + len(delay_by_slot) / len(times), list(delay_by_slot.values()))


def _interval(gaps: Sequence[float], gap: float) -> Rhythm | None:
    """Return an interval, for a job whose runs are evenly spaced and keep to no time of day."""
    even = [each for each in gaps if abs(each - gap) <= gap / 4]
    if len(even) < max(FEWEST_RUNS, _ENOUGH_ON_TIME * len(gaps)):
        return None
    unit = HOUR if gap >= DAY / 2 else MINUTE
    interval = max(1, round(gap / unit)) * unit
    return Rhythm(f"every {format_duration(interval)}", _grace_for(max(even) - interval))


def _grace_for(delay: float) -> str | None:
    """Return a `grace` with room for this delay, or None if the usual one has."""
    if delay <= USUAL_GRACE * 0.8:
        return None
    return format_duration(ceil(delay * 1.5 / USUAL_GRACE) * USUAL_GRACE)
