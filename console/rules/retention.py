"""How old history is, counting only the time in which the job was being started.

A clock that jumps ahead looks just like a long outage. Neither makes a record any older.
"""

from console.model.evidence import Evidence
from console.model.records import Note
from console.schedule.calendar import DAY
from console.schedule.schedule import schedule_of

RUNS_SEARCHED = 20


def unnoted_gaps(evidence: Evidence, now: float) -> list[Note]:
    """Return a note for each recent time that the job started over a day later than it should have."""
    job, schedule = evidence.job, schedule_of(evidence.job)
    noted = {note.subject for note in evidence.own.notes if note.kind == "gap" and note.at <= now}
    starts = [run.time for run in evidence.own.reading.items[-RUNS_SEARCHED:] if run.time <= now]
    gaps = []
    for start, following in zip(starts, [*starts[1:], now], strict=False):
        if following - start > DAY and f"{start:.0f}" not in noted:
            expected = schedule.next(start) or start + (schedule.interval or 0)
            if (excess := following - expected - DAY) > 0:
                gaps.append(Note(job.name, "gap", following, f"{start:.0f}", number=excess))
    return gaps


def older_than(age: float, evidence: Evidence, now: float) -> float:
    """Return the time before which a record is older than `age`."""
    gaps = [note for note in evidence.own.notes if note.kind == "gap" and note.at <= now]
    cutoff = now - age
    for gap in sorted([*gaps, *unnoted_gaps(evidence, now)], key=lambda note: -note.at):
        if gap.at > cutoff:
            cutoff -= gap.number or 0
    return cutoff
