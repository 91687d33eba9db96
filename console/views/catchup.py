"""What a catch-up will do, or an outage would, as text and JSON."""

from collections.abc import Iterator, Sequence
from typing import Any

from console.model.job import OnMissed
from console.rules.repeat import unsafe_parts
from console.text.words import iso, local_datetime, pluralize, short_time
from console.views.table import align_columns
from console.wrapper.catchup import OverdueJob


def _decision(owed: OverdueJob) -> str:
    if not owed.choice.run:
        return "skip"
    return "replay" if owed.job.on_missed is OnMissed.REPLAY else "catch_up"


def _lines(owed: OverdueJob, now: float, dated: bool) -> Iterator[tuple[str, str]]:
    job, choice = owed.job, owed.choice

    def when(time: float) -> str:
        return (
            f"{local_datetime(time, job.timezone):%a %Y-%m-%d %H:%M}" if dated else short_time(time, job.timezone, now)
        )

    def span(first: float, last: float, count: int) -> str:
        return when(first) if count == 1 else f"{pluralize(count, 'slot')}, {when(first)} to {when(last)}"

    for skip in choice.skips:
        yield "skip", f"{span(skip.first, skip.last, skip.slots)}: {skip.reason}"
    if choice.run:
        yield _decision(owed).replace("_", " "), span(choice.run[0], choice.run[-1], len(choice.run))
    if choice.deferred:
        yield "later", f"{pluralize(choice.deferred, 'slot')} past max_replay, for the next call"
    if choice.run and job.runnable and (risky := unsafe_parts(job)):
        yield "note", "not declared safe to repeat" + (f": {', '.join(risky)}" if job.steps else "")
    if not owed.wrapped:
        yield "note", "not wrapped in `runroll run`, so nothing applies this; its scheduler alone decides"


def catchup_text(owed: Sequence[OverdueJob], now: float, *, dated: bool = False) -> str:
    rows = [("ORDER", "JOB", "DECISION", "SLOTS")]
    for number, each in enumerate(owed, 1):
        first, *rest = _lines(each, now, dated)
        rows += [(str(number), each.job.name, *first), *(("", "", *line) for line in rest)]
    return "\n".join(align_columns(rows))


def catchup_document(owed: Sequence[OverdueJob]) -> list[dict[str, Any]]:
    return [
        {
            "name": each.job.name,
            "priority": each.job.priority,
            "decision": _decision(each),
            "run": list(map(iso, each.choice.run)),
            "skipped": [
                {"first": iso(skip.first), "last": iso(skip.last), "count": skip.slots, "reason": skip.reason}
                for skip in each.choice.skips
            ],
            "deferred": each.choice.deferred,
            "not_declared_safe": unsafe_parts(each.job),
            "wrapped": each.wrapped,
        }
        for each in owed
    ]
