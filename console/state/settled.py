"""Passing over the part of a long history that can't bear on a verdict.

A `sequence` job is judged on every slot that it ever had, and one that mostly finds its work done has thousands of rows
between real attempts. But where each slot in turn has just one run, a success, the two ends of the stretch say all
there is to say. They are found in an index, without making a run of each row.
"""

import sqlite3
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from console.model.job import Job
from console.model.records import Run
from console.schedule.schedule import Schedule, schedule_of
from console.state.rows import as_json, select_runs

LATEST = 200  # runs that are always read: no rule that looks at the last few looks further

# Each run in turn, with its slot only if it succeeded and no run that will be read in full has that slot too.
_SLOTS = """
SELECT seq, CASE WHEN outcome IN ({quiet}) AND slot < :before AND slot NOT IN (
    SELECT slot FROM runs WHERE job = :job AND started >= :since AND slot IS NOT NULL
    AND (outcome NOT IN ({quiet}) OR started >= :before)
    UNION ALL SELECT slot FROM runs WHERE job = :job AND outcome = 'running' AND slot IS NOT NULL
) THEN slot END
FROM runs WHERE job = :job AND started >= :since AND started < :before ORDER BY started
"""


class Stretch(NamedTuple):
    first: int  # its rows
    last: int
    last_slot: float | None


def can_settle(job: Job) -> bool:
    """Not if a record elsewhere might have to be joined to an old run."""
    return bool(schedule_of(job).calendars) and not (job.ledger or job.manifests or job.queue)


def outline(connection: sqlite3.Connection, job: Job, since: float, before: float) -> list[Run]:
    """The runs that started in this time, less those inside a stretch. Its first run stands for all of its slots."""
    # Real attempts are left out only of a whole history, and only if no later run can succeed under the same key.
    quiet = "'ok', 'already_done'" if not since and "{slot}" in job.run_key else "'already_done'"
    rows = connection.execute(_SLOTS.format(quiet=quiet), {"job": job.name, "since": since, "before": before})
    reaches: dict[int, float | None] = {}
    for first, last, last_slot in _stretches(rows, schedule_of(job)):
        reaches[first], reaches[last] = last_slot, None
    clause = "WHERE seq IN (SELECT value FROM json_each(?)) ORDER BY seq"
    runs = dict(zip(sorted(reaches), select_runs(connection, clause, as_json(list(reaches))), strict=True))
    return [replace(runs[seq], last_slot=slot) if slot else runs[seq] for seq, slot in reaches.items()]


def _stretches(rows: Iterable[tuple[int, float | None]], schedule: Schedule) -> Iterator[Stretch]:
    first = last = 0
    reached: float | None = None
    upcoming: Iterator[int] = iter(())
    for seq, slot in rows:
        if slot is None or slot != next(upcoming, None):
            if first:
                yield Stretch(first, last, reached)
            first, upcoming = seq, schedule.forward(slot) if slot else iter(())
        last, reached = seq, slot
    if first:
        yield Stretch(first, last, reached)
