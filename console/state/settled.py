"""Reading only an outline of the old, settled part of a long history.

A `sequence` job is judged on every slot that it ever had, and one that mostly finds its work done has thousands of rows
between real attempts. But where each slot in turn has just one run, a success, the two ends of that stretch say all
there is to say. They are found in an index, without making a run of each row.
"""

import sqlite3
from collections.abc import Iterable, Iterator
from math import inf

from msgspec import Struct
from msgspec.structs import replace

from console.model.job import Expectations, Job
from console.model.records import Run
from console.schedule.schedule import Schedule, schedule_of
from console.state.rows import as_json, select_runs

LATEST_ALWAYS_READ = 200  # runs; no rule that looks at the last few looks further

# A success that `expect` may make suspect is not settled. This holds only for one that is surely within the limits.
_IS_AS_EXPECTED = """outcome != 'ok' OR (
    coalesce(items, 0) >= :min_items AND ended - started BETWEEN :min_duration AND :max_duration
)"""

# Each run in turn, with its slot only if it is settled and no run that will be read in full has that slot too.
_SELECT_SETTLED_SLOTS = """
SELECT seq, CASE WHEN ({settled}) AND slot < :before AND slot NOT IN (
    SELECT slot FROM runs WHERE job = :job AND started >= :since AND slot IS NOT NULL
    AND (({settled}) IS NOT 1 OR started >= :before)
    UNION ALL SELECT slot FROM runs WHERE job = :job AND outcome = 'running' AND slot IS NOT NULL
) THEN slot END
FROM runs WHERE job = :job AND started >= :since AND started < :before ORDER BY started
"""


class _SettledStretch(Struct, frozen=True):
    """A series of successful runs, one for each slot in turn. Any other run stands alone, with no `last_slot`."""

    first_seq: int
    last_seq: int
    last_slot: float | None


def can_outline(job: Job) -> bool:
    """Return whether `select_outline` may be used to shorten the job's old history.

    The job must have a calendar schedule, and no ledger, manifests or queue whose records might match an old run.
    """
    has_other_records = job.ledger or job.manifests or job.queue
    return bool(schedule_of(job).calendars) and not has_other_records


def select_outline(connection: sqlite3.Connection, job: Job, since: float, before: float) -> list[Run]:
    """Return the runs that started between two times, but of each stretch of successes only the first and the last.

    The first is given a `last_slot`, so that it stands for all the slots of its stretch.
    """
    # Real attempts are left out only of a whole history, and only if no later run can succeed under the same key.
    may_leave_out_attempts = not since and "{slot}" in job.run_key
    settled = "outcome IN ('ok', 'already_done')" if may_leave_out_attempts else "outcome = 'already_done'"
    values: dict[str, object] = {"job": job.name, "since": since, "before": before}
    if job.expect.limits_runs:
        settled += f" AND ({_IS_AS_EXPECTED})"
        values |= _limits_of(job.expect)
    rows = connection.execute(_SELECT_SETTLED_SLOTS.format(settled=settled), values)

    last_slot_by_seq: dict[int, float | None] = {}
    for stretch in _find_stretches(rows, schedule_of(job)):
        last_slot_by_seq[stretch.first_seq] = stretch.last_slot
        last_slot_by_seq[stretch.last_seq] = None  # second, so that a stretch of one run stays as it is

    run_by_seq = _select_runs_by_seq(connection, list(last_slot_by_seq))
    outline = []
    for seq, last_slot in last_slot_by_seq.items():
        run = run_by_seq[seq]
        if last_slot:
            run = replace(run, last_slot=last_slot)
        outline.append(run)
    return outline


def _limits_of(expect: Expectations) -> dict[str, float]:
    """Return the values for `_IS_AS_EXPECTED`. A limit that is not set is one that every run meets."""
    return {
        "min_items": expect.min_items or 0,
        "min_duration": expect.min_duration or 0,
        "max_duration": expect.max_duration or inf,
    }


def _select_runs_by_seq(connection: sqlite3.Connection, seqs: list[int]) -> dict[int, Run]:
    runs = select_runs(connection, "WHERE seq IN (SELECT value FROM json_each(?)) ORDER BY seq", as_json(seqs))
    return dict(zip(sorted(seqs), runs, strict=True))


def _find_stretches(rows: Iterable[tuple[int, float | None]], schedule: Schedule) -> Iterator[_SettledStretch]:
    """Group runs into stretches, and start a new stretch wherever a run's slot is not the next in the schedule.

    Each row is a run's `seq` and its slot. A row whose slot is None makes a stretch of its own.
    """
    first_seq = last_seq = 0
    last_slot: float | None = None
    expected_slots: Iterator[int] = iter(())
    for seq, slot in rows:
        continues_stretch = slot is not None and slot == next(expected_slots, None)
        if not continues_stretch:
            if first_seq:
                yield _SettledStretch(first_seq, last_seq, last_slot)
            first_seq = seq
            expected_slots = schedule.forward(slot) if slot else iter(())
        last_seq = seq
        last_slot = slot
    if first_seq:
        yield _SettledStretch(first_seq, last_seq, last_slot)
