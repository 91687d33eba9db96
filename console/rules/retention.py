"""How old history is, counting only the time in which the job was being started.

A clock that jumps ahead looks just like a long outage. Neither makes a record any older.
"""

from itertools import pairwise

from console.model.evidence import Evidence
from console.model.notes import LongGap
from console.schedule.calendar import DAY
from console.schedule.schedule import schedule_of

RUNS_SEARCHED = 20


def unnoted_gaps(evidence: Evidence, now: float) -> list[LongGap]:
    """Return a new note for each recent start that was over a day late, and that has no `LongGap` note yet.

    The present time counts as a start.
    """
    job, schedule = evidence.job, schedule_of(evidence.job)
    noted = {note.last_start for note in evidence.stored.notes_of(LongGap) if note.at <= now}
    starts = [run.time for run in evidence.stored.reading.items[-RUNS_SEARCHED:] if run.time <= now]
    gaps = []
    for start, next_start in pairwise([*starts, now]):
        last_start = f"{start:.0f}"
        if next_start - start <= DAY or last_start in noted:
            continue
        expected = schedule.next(start) or start + (schedule.interval or 0)
        excess = next_start - expected - DAY
        if excess > 0:
            gaps.append(LongGap(job.name, next_start, last_start, excess))
    return gaps


def age_cutoff(age: float, evidence: Evidence, now: float) -> float:
    """Return the time before which a record is older than `age`, leaving long gaps out of the count."""
    gaps = [note for note in evidence.stored.notes_of(LongGap) if note.at <= now]
    cutoff = now - age
    for gap in sorted([*gaps, *unnoted_gaps(evidence, now)], key=lambda note: -note.at):
        if gap.at > cutoff:
            cutoff -= gap.excess
    return cutoff
