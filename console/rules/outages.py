"""Stretches that several jobs all missed, which have one cause and are said once."""

from collections.abc import Sequence

from console.model.records import Outcome
from console.model.states import State
from console.model.verdict import JobReport, Outage
from console.text.words import short_time

FEWEST = 2
BOOT_SLACK = 120  # the scheduler starts a little after the kernel


def find_outages(reports: Sequence[JobReport], boot_time: float, zone: str, since: float, now: float) -> list[Outage]:
    """An outage is a stretch in which no job at all started, and several should have."""
    lost = [
        (slot.scheduled, report.job.name)
        for report in reports
        if any(finding.kind in (State.MISSED, State.SKIPPED, State.LATE) for finding in report.findings)
        for slot in report.slots
        if slot.scheduled >= since
        and (
            slot.outcome is Outcome.MISSED
            or (slot.run and (slot.run.skip in ("late", "superseded") or slot.run.trigger in ("catch_up", "replay")))
        )
    ]
    if len({name for _, name in lost}) < FEWEST:
        return []
    starts = [(run.started, "") for report in reports for run in report.runs if run.started and run.started >= since]
    outages = []
    stretch: list[tuple[float, str]] = []
    for time, name in [*sorted(lost + starts), (now, "")]:
        if name:
            stretch.append((time, name))
            continue
        jobs = tuple(sorted({name for _, name in stretch}))
        if len(jobs) >= FEWEST:
            first, last = stretch[0][0], stretch[-1][0]
            when = short_time(first, zone, now) + (f" to {short_time(last, zone, now)}" if last > first else "")
            booted = last - BOOT_SLACK <= boot_time <= time
            cause = (
                f"the host booted at {short_time(boot_time, zone, now)}" if booted else "no job started in that time"
            )
            outages.append(
                Outage(first, boot_time if booted else last, jobs, f"{len(jobs)} jobs missed {when}; {cause}")
            )
        stretch = []
    return outages
