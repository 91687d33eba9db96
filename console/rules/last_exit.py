"""Placing a failed exit that a scheduler remembers with no time, as launchd does, among the job's dated records."""

from msgspec.structs import replace

from console.model.evidence import Evidence
from console.model.records import Run
from console.rules.liveness import SLACK
from console.schedule.schedule import Schedule


def with_dated_last_exit(evidence: Evidence, schedule: Schedule, now: float) -> Evidence:
    """Return the evidence with such a failure moved to the time of the record that the same run wrote, if any.

    Otherwise that record's "ok" would pass for a later success, as when a Mac runs the job on waking.
    """
    history = evidence.history
    if history is None or not history.reading.latest_only or not history.reading.items:
        return evidence
    failure = history.reading.items[-1]
    records = (run for reading in (evidence.stored.reading, *evidence.records) for run in reading.items)
    times = [run.time for run in records if run.trigger != "rerun" and run.time <= now]
    dated = replace(failure, started=_time_of_same_run(failure, times, schedule))
    return replace(evidence, history=replace(history, reading=replace(history.reading, items=(dated,))))


def _time_of_same_run(failure: Run, times: list[float], schedule: Schedule) -> float:
    """Return which of the records' times is that of the scheduler's last start, or else the failure's own time.

    That start was the first since the last slot. Without slots, any may have been, so the newest is taken.
    """
    if schedule.calendars and not schedule.interval:
        return min((time for time in times if time >= failure.time - SLACK), default=failure.time)
    return max(times, default=failure.time)
