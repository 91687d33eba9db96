"""Finding the stretches that several jobs all missed, which have one cause and are reported once."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from console.model.records import Outcome
from console.model.states import State
from console.model.verdict import JobReport, Outage, Slot
from console.text.words import short_time

FEWEST_JOBS = 2
BOOT_SLACK = 120  # the scheduler starts a little after the kernel


class _LostSlot(NamedTuple):
    """A slot at which a job was not started."""

    time: float
    job: str


def find_outages(reports: Sequence[JobReport], boot_time: float, zone: str, since: float, now: float) -> list[Outage]:
    """Return each stretch since `since` in which no job at all started, and several should have."""
    lost = sorted(slot for report in reports for slot in _lost_slots(report, since))
    if len({slot.job for slot in lost}) < FEWEST_JOBS:
        return []
    outages = []
    for stretch, next_start in _split_at_starts(lost, _run_starts(reports, since), now):
        jobs = tuple(sorted({slot.job for slot in stretch}))
        if len(jobs) < FEWEST_JOBS:
            continue
        first, last = stretch[0].time, stretch[-1].time
        when = short_time(first, zone, now)
        if last > first:
            when += f" to {short_time(last, zone, now)}"
        end, cause = last, "no job started in that time"
        if last - BOOT_SLACK <= boot_time <= next_start:
            end, cause = boot_time, f"the host booted at {short_time(boot_time, zone, now)}"
        outages.append(Outage(first, end, jobs, f"{len(jobs)} jobs missed {when}; {cause}"))
    return outages


def _lost_slots(report: JobReport, since: float) -> list[_LostSlot]:
    """Return the job's slots, from `since` on, that passed with no start."""
    if not any(finding.kind in (State.MISSED, State.SKIPPED, State.LATE) for finding in report.findings):
        return []
    slots = (slot for slot in report.slots if slot.scheduled >= since and _was_not_started(slot))
    return [_LostSlot(slot.scheduled, report.job.name) for slot in slots]


def _was_not_started(slot: Slot) -> bool:
    """Return whether a slot passed with no start, even if it was skipped or caught up afterwards."""
    if slot.outcome is Outcome.MISSED:
        return True
    if slot.run is None:
        return False
    return slot.run.skip in ("late", "superseded") or slot.run.trigger in ("catch_up", "replay")


def _run_starts(reports: Sequence[JobReport], since: float) -> list[float]:
    """Return when each run of any job started, in order."""
    return sorted(run.started for report in reports for run in report.runs if run.started and run.started >= since)


def _split_at_starts(lost: list[_LostSlot], starts: list[float], now: float) -> Iterator[tuple[list[_LostSlot], float]]:
    """Yield each group of lost slots that no start comes between, with the next start after it, or else `now`."""
    for count_before, group in groupby(lost, lambda slot: bisect_right(starts, slot.time)):
        next_start = starts[count_before] if count_before < len(starts) else now
        yield list(group), next_start
