"""What a catch-up will do, or an outage would, as text and JSON."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from console.model.job import OnMissed
from console.rules.repeat import unsafe_parts
from console.text.words import iso, local_datetime, pluralize, short_time
from console.views.table import align_columns
from console.wrapper.catchup import OverdueJob


def catchup_text(overdue_jobs: Sequence[OverdueJob], now: float, *, dated: bool = False) -> str:
    """Return a table of the jobs, in order, and what is decided for their slots. With `dated`, each time has a date."""
    rows = [("ORDER", "JOB", "DECISION", "SLOTS")]
    for number, overdue in enumerate(overdue_jobs, 1):
        format_slot = partial(_format_slot, zone=overdue.job.timezone, now=now, dated=dated)
        first, *rest = _decision_rows(overdue, format_slot)
        rows.append((str(number), overdue.job.name, *first))
        rows += [("", "", *row) for row in rest]
    return "\n".join(align_columns(rows))


def _format_slot(slot: float, zone: str, now: float, dated: bool) -> str:
    if dated:
        return f"{local_datetime(slot, zone):%a %Y-%m-%d %H:%M}"
    return short_time(slot, zone, now)


def _decision_rows(overdue: OverdueJob, format_slot: Callable[[float], str]) -> Iterator[tuple[str, str]]:
    """Yield the DECISION and SLOTS cells of each of one job's rows."""
    job, choice = overdue.job, overdue.choice

    def slot_range(first: float, last: float, count: int) -> str:
        if count == 1:
            return format_slot(first)
        return f"{pluralize(count, 'slot')}, {format_slot(first)} to {format_slot(last)}"

    for skip in choice.skips:
        yield "skip", f"{slot_range(skip.first, skip.last, skip.slots)}: {skip.reason}"
    if choice.run:
        yield _decision(overdue).replace("_", " "), slot_range(choice.run[0], choice.run[-1], len(choice.run))
    if choice.deferred:
        yield "later", f"{pluralize(choice.deferred, 'slot')} past max_replay, for the next call"
    if choice.run and job.runnable and unsafe_parts(job):
        note = "not declared safe to repeat"
        if job.steps:
            note += ": " + ", ".join(unsafe_parts(job))
        yield "note", note
    if not overdue.wrapped:
        yield "note", "not wrapped in `runroll run`, so nothing applies this; its scheduler alone decides"


def _decision(overdue: OverdueJob) -> str:
    """Return "skip" if the job has no slot to run, and otherwise "replay" or "catch_up", by its `on_missed`."""
    if not overdue.choice.run:
        return "skip"
    if overdue.job.on_missed is OnMissed.REPLAY:
        return "replay"
    return "catch_up"


def catchup_document(overdue_jobs: Sequence[OverdueJob]) -> list[dict[str, Any]]:
    """Return the jobs as `catchup --json` and `simulate --json` list them."""
    return [_job_document(overdue) for overdue in overdue_jobs]


def _job_document(overdue: OverdueJob) -> dict[str, Any]:
    job, choice = overdue.job, overdue.choice
    return {
        "name": job.name,
        "priority": job.priority,
        "decision": _decision(overdue),
        "run": [iso(slot) for slot in choice.run],
        "skipped": [
            {"first": iso(skip.first), "last": iso(skip.last), "count": skip.slots, "reason": skip.reason}
            for skip in choice.skips
        ],
        "deferred": choice.deferred,
        "not_declared_safe": unsafe_parts(job),
        "wrapped": overdue.wrapped,
    }
