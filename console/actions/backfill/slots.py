"""Which slots a backfill is about."""

from collections.abc import Iterator
from heapq import merge
from itertools import groupby, takewhile
from math import inf

from console.model.plan import Request
from console.model.records import UNDONE
from console.rules.open_slots import open_slots_by_finding
from console.schedule.schedule import schedule_of
from console.status.assessment import Assessment


def slots_to_backfill(assessment: Assessment, request: Request) -> Iterator[float]:
    """Yield the open slots in the request's range, oldest first.

    A range with a start also takes in the undone slots that raise no alarm: those that were skipped, acknowledged, or
    passed over by a later run. It never reaches before the job's history, nor to a slot that is marked.
    """
    report, schedule = assessment.judgement.report, schedule_of(assessment.evidence.job)
    sources = list(open_slots_by_finding(report.findings, assessment.judgement.history, schedule))
    if request.since is not None:
        sources.append(slot.scheduled for slot in report.slots if slot.outcome in UNDONE)
    distinct = (slot for slot, _ in groupby(merge(*sources)))
    for slot in takewhile(lambda slot: slot <= (request.until or inf), distinct):
        if slot >= (request.since or 0) and schedule.latest(slot) == slot:
            yield slot
