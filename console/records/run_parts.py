"""Joining the rows for each step, table or model of one run. Each row comes as a `Run` of its own.

The worst part decides, unless that same part later succeeded.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import pairwise

from msgspec.structs import replace

from console.model.records import FAILURES, Outcome, Run

USUAL_PAUSE = 3 * 3600  # seconds between two parts of a run with no id, until the rows show how far apart runs are
LONGEST_PAUSE = 12 * 3600
_WORST_FIRST = (
    *(Outcome.CRASHED, Outcome.TIMED_OUT, Outcome.FAILED, Outcome.UNKNOWN, Outcome.RUNNING),
    *(Outcome.OK, Outcome.RAN, Outcome.SKIPPED),
)
_CARRIED_FIELDS = ("slot", "id", "key", "entry", "log", "pid", "host")


class _Pass:
    """One go through a job's parts, with the row that decides each. The part None is the run as a whole."""

    def __init__(self, owed: Iterable[Run] = ()) -> None:
        self.rows: list[Run] = []
        self.parts: dict[object, Run] = {}
        self._owed = {row.stage: row for row in owed}  # failed in an earlier go at the same run

    def add(self, row: Run, part: object) -> None:
        """Add a row. A skip, or a row with no result, does not make up for its part's failure."""
        self.rows.append(row)
        earlier = self.parts.get(part) or self._owed.get(row.stage)
        is_silent = row.outcome is Outcome.SKIPPED or (row.outcome is Outcome.RAN and earlier and earlier.word)
        self.parts[part] = earlier if earlier and earlier.outcome in FAILURES and is_silent else row
        self._owed.pop(row.stage, None)

    def has_finished(self, part: str | None) -> bool:
        """Return whether this part already has a row that is not open."""
        return part in self.parts and self.parts[part].outcome is not Outcome.RUNNING

    def failures(self) -> list[Run]:
        """Return the rows of the named parts that have failed, and not succeeded since."""
        rows = (*self._owed.values(), *self.parts.values())
        return [row for row in rows if row.outcome in FAILURES and row.stage]

    def as_runs(self, records_own_end: bool) -> list[Run]:
        """Return the run. If it failed while a process of it may still be at work, that open row follows."""
        parts = dict(self.parts)
        if self.has_finished(None) and self.rows[-1].stage is None:  # its end is the end of each part
            parts = {part: row for part, row in parts.items() if row.outcome is not Outcome.RUNNING}
        elif len(parts) > 1 and not records_own_end and not self.has_finished(None):
            parts.pop(None, None)  # a start that no row will ever end
        rows = [*self._owed.values(), *parts.values()]
        run = _joined(self.rows, min(rows, key=lambda row: _WORST_FIRST.index(row.outcome)))
        if len({row.exit_code for row in rows if row.outcome in FAILURES}) > 1:
            run = replace(run, exit_code=None)  # else a code that the job's `exit_codes` allows would excuse them all
        alive = [row for row in rows if row.outcome is Outcome.RUNNING and row.pid]
        return [run] if run.outcome is Outcome.RUNNING else [run, *alive[:1]]


def join_whole_files(rows: list[Run]) -> list[Run]:
    """Make one run of each file's rows, for a source with `one_run`. Rows with no part's name never replace another."""
    passes: dict[object, _Pass] = defaultdict(_Pass)
    for position, row in enumerate(sorted(rows, key=_time)):
        is_start = row.outcome is Outcome.RUNNING
        one = passes[row.location and row.location.path]
        ends_a_start = None in one.parts and not one.has_finished(None)
        one.add(row, row.stage or (None if is_start or ends_a_start else position))
    return sorted((run for one in passes.values() for run in one.as_runs(records_own_end=True)), key=_time)


def join_parts(rows: list[Run], *, has_run_ids: bool, may_be_progress: bool) -> list[Run] | None:
    """Join rows, given in the order of writing, into runs, oldest first. Return None if they are not parts of runs.

    `may_be_progress` is for a field such as `stage`, which may only say how far each whole run got.
    """
    if len({row.stage for row in rows if row.outcome is not Outcome.RUNNING} - {None}) < 2 and may_be_progress:
        return None
    rows = sorted(rows, key=_time)
    passes = _passes_by_id(rows) if has_run_ids else _passes_by_time(rows)
    is_evidence: Callable[[_Pass], bool] = _has_several_results
    if may_be_progress and not has_run_ids:
        is_evidence = _has_several_successes
    if not any(map(is_evidence, passes)):
        return None
    records_own_end = any(one.has_finished(None) for one in passes)
    return sorted((run for one in passes for run in one.as_runs(records_own_end)), key=_time)


def _has_several_results(one: _Pass) -> bool:
    return sum(map(one.has_finished, {row.stage for row in one.rows})) > 1


def _has_several_successes(one: _Pass) -> bool:
    return len({row.stage for row in one.rows if row.outcome in (Outcome.OK, Outcome.RAN)} - {None}) > 1


def _passes_by_id(rows: list[Run]) -> list[_Pass]:
    """Group rows by their run's id. An id that is used again begins a new run, which owes what failed before."""
    passes: list[_Pass] = []
    latest: dict[str | None, _Pass] = {}
    for row in rows:
        one = latest.get(row.id) if row.id else None
        if one is None or _begins_again(one, row):
            one = latest[row.id] = _Pass(one.failures() if one else ())
            passes.append(one)
        one.add(row, row.stage)
    return passes


def _begins_again(one: _Pass, row: Run) -> bool:
    """Return whether a row with a run's id is of another go at it: it repeats a part, long after or from the top."""
    if not one.has_finished(row.stage):
        return False
    has_succeeded = one.parts[row.stage].outcome not in FAILURES
    is_from_the_top = row.stage == one.rows[0].stage and len(one.parts) > 1
    return (has_succeeded and is_from_the_top) or _pause_between(one.rows[-1], row) > USUAL_PAUSE


def _passes_by_time(rows: list[Run]) -> list[_Pass]:
    """Group rows that have no run's id. A run ends at a long pause, or when one of its parts comes again."""
    pause = _longest_pause(rows)
    passes: list[_Pass] = []
    for row in rows:
        if not passes or _pause_between(passes[-1].rows[-1], row) > pause:
            passes.append(_Pass())
        elif passes[-1].has_finished(row.stage):
            passes.append(_Pass(passes[-1].failures()))
        passes[-1].add(row, row.stage)
    return passes


def _longest_pause(rows: list[Run]) -> float:
    """Return the longest pause within a run: half the usual one before a part that has succeeded comes again."""
    pauses, done = [], set()
    for previous, row in pairwise(rows):
        if previous.outcome in (Outcome.OK, Outcome.RAN):
            done.add(previous.stage)
        if row.stage in done:
            pauses.append(_pause_between(previous, row))
            done.clear()
    if pauses:
        return min(_median(pauses) / 2, LONGEST_PAUSE)
    return _pause_without_repeats([_pause_between(previous, row) for previous, row in pairwise(rows)])


def _pause_without_repeats(pauses: list[float]) -> float:
    """Return the longest pause within a run, from the pauses between rows of which no two are of one part."""
    if not pauses:
        return USUAL_PAUSE
    usual = _median(pauses)
    between_bursts = [pause for pause in pauses if pause > max(20 * usual, 120)]
    if len(between_bursts) > 1:
        return min(_median(between_bursts) / 2, USUAL_PAUSE)
    is_even = 2 * sum(abs(pause - usual) <= usual / 5 for pause in pauses) > len(pauses)
    is_like_a_schedule = usual >= 55 if len(pauses) >= 12 else usual >= 290 and len(pauses) >= 4
    return 0 if is_even and is_like_a_schedule else USUAL_PAUSE  # with 0, each row is a run


def _median(numbers: list[float]) -> float:
    return sorted(numbers)[len(numbers) // 2]


def _pause_between(previous: Run, row: Run) -> float:
    return max(0, row.time - (previous.ended or previous.time))


def _joined(rows: list[Run], worst: Run) -> Run:
    """Make one run of its rows, with the result of the worst and the times of all."""
    if len(rows) == 1 and rows[0] is worst:
        return worst
    carried = {
        name: next(filter(None, (getattr(row, name) for row in (worst, *rows))), None) for name in _CARRIED_FIELDS
    }
    started, ended = rows[0].time, max(row.ended or row.time for row in rows)
    is_dated_once = started == ended and rows[0].has_one_time
    run = replace(worst, started=started, ended=None, duration=None, has_one_time=is_dated_once, **carried)
    if worst.outcome is Outcome.RUNNING or is_dated_once:
        return run
    stage = worst.stage if worst.outcome in (*FAILURES, Outcome.UNKNOWN) else None
    return replace(run, ended=ended, duration=ended - started, stage=stage, has_one_time=rows[0].has_one_time)


def _time(run: Run) -> float:
    return run.time
