"""Joining a run's start row to its end row."""

from collections import Counter

from msgspec.structs import replace

from console.model.records import Outcome, Run

_STARTS = ("start", "started")
_CARRIED = ("slot", "id", "key", "exit_code", "items", "stage", "entry", "log", "pid", "host")


def pair(rows: list[Run], by_id: bool, appended: bool) -> list[Run]:
    """Runs, oldest first, from rows in the order in which they were written.

    `by_id` is false when ids only number the rows. `appended` is for formats whose rows are never updated.
    """
    if not any(row.outcome is Outcome.RUNNING for row in rows):
        return sorted(rows, key=lambda row: row.time)
    runs: list[Run] = []
    open_at: dict[str | None, int] = {}
    latest: str | None = None
    for row in _in_time_order(rows, by_id):
        id = row.id if by_id else None
        is_open = row.outcome is Outcome.RUNNING
        # If only one of the two rows has an id, the end belongs to the latest start.
        opener = latest if id not in open_at and not is_open and None in (id, latest) else id
        position = open_at.get(opener)
        if position is not None and _continues(runs[position], row, bool(id and opener), appended):
            runs[position] = _joined(runs[position], row)
            if not is_open:
                del open_at[opener]
            continue
        if is_open:
            open_at[id], latest = len(runs), id
        runs.append(row)
    return runs


def _in_time_order(rows: list[Run], by_id: bool) -> list[Run]:
    """Sort by time, then as written. An id's only start goes before its end, which may be in an older file."""
    starts = Counter(row.id for row in rows if by_id and row.id and row.outcome is Outcome.RUNNING)
    first_at: dict[tuple[str | None, float], int] = {}
    keys: list[tuple[float, float]] = []
    for position, row in enumerate(rows):
        time, place = row.time, float(position)
        if row.id and starts[row.id] == 1:
            first = first_at.setdefault((row.id, time), position)
            if row.outcome is Outcome.RUNNING:
                place = first - 0.5
        keys.append((time, place))
    return [rows[position] for position in sorted(range(len(rows)), key=keys.__getitem__)]


def _continues(start: Run, row: Run, same_id: bool, appended: bool) -> bool:
    if row.outcome is Outcome.RUNNING:  # a report of progress, unless it says that it is a start
        return same_id and (row.word or "start").lower() not in _STARTS
    if same_id or row.lone or row.started == start.started:
        return same_id or not (start.key and row.key and start.key != row.key)
    if row.started is None:
        return False
    if row.ended is not None:  # a whole run: it closes this start only if it began with it
        return abs(row.started - start.time) <= 2 and appended
    return appended or (start.word or "").lower() in _STARTS


def _joined(start: Run, row: Run) -> Run:
    carried = {name: getattr(start, name) for name in _CARRIED if getattr(row, name) is None}
    ended = row.ended or (row.started if row.started != start.started or row.lone else None)
    if row.outcome is Outcome.RUNNING:
        ended = None
    duration = row.duration if row.duration is not None or ended is None else max(0.0, ended - start.time)
    return replace(row, started=start.started, ended=ended, lone=False, duration=duration, **carried)
