"""Joining a run's start row to its end row."""

from collections import Counter
from collections.abc import Callable

from msgspec.structs import replace

from console.model.records import Outcome, Run

START_WORDS = ("start", "started")
_CARRIED = ("slot", "id", "key", "exit_code", "items", "stage", "entry", "log", "pid", "host")


def pair_rows(
    rows: list[Run], by_id: bool, appended: bool, is_alive: Callable[[Run], bool] = lambda run: False
) -> list[Run]:
    """Runs, oldest first, from rows in the order in which they were written.

    `by_id` is false when ids only number the rows. `appended` is for formats whose rows are never updated.
    `is_alive` says whether a start's process is still there, in which case another process's row does not end it.
    """
    if not any(row.outcome is Outcome.RUNNING for row in rows):
        return sorted(rows, key=lambda row: row.time)
    runs = _Runs(by_id)
    for row in _in_time_order(rows, by_id):
        position, same_id = runs.start_for(row)
        if position is None or not _continues(runs.all[position], row, same_id, appended):
            runs.add(row)
            continue
        start = runs.all[position]
        if not same_id and _are_of_two_processes(start, row) and is_alive(start):
            runs.add(row)
        else:
            runs.join(position, row)
    return runs.all


class _Runs:
    """The runs so far, and where the open ones are among them."""

    def __init__(self, by_id: bool) -> None:
        self.all: list[Run] = []
        self._by_id = by_id
        self._with_id: dict[str | None, int] = {}
        self._with_pid: dict[int | None, int] = {}
        self._latest_id: str | None = None

    def start_for(self, row: Run) -> tuple[int | None, bool]:
        """Return the position of the open run that a row may belong to, and whether they share an id."""
        id = row.id if self._by_id else None
        is_end = row.outcome is not Outcome.RUNNING
        if is_end and not id and row.pid and (position := self._if_open(self._with_pid.get(row.pid))) is not None:
            return position, False
        position = self._if_open(self._with_id.get(id))
        if position is None and is_end and None in (id, self._latest_id):  # only one of the two rows has an id
            return self._if_open(self._with_id.get(self._latest_id)), False
        return position, bool(id)

    def _if_open(self, position: int | None) -> int | None:
        return position if position is not None and self.all[position].outcome is Outcome.RUNNING else None

    def add(self, row: Run) -> None:
        if row.outcome is Outcome.RUNNING:
            self._latest_id = row.id if self._by_id else None
            self._with_id[self._latest_id] = self._with_pid[row.pid] = len(self.all)
        self.all.append(row)

    def join(self, position: int, row: Run) -> None:
        self.all[position] = _joined(self.all[position], row)


def _are_of_two_processes(start: Run, row: Run) -> bool:
    return bool(start.pid and row.pid and start.pid != row.pid)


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
        return same_id and (row.word or "start").lower() not in START_WORDS
    if same_id or row.lone or row.started == start.started:
        return same_id or not (start.key and row.key and start.key != row.key)
    if row.started is None:
        return False
    if row.ended is not None:  # a whole run: it closes this start only if it began with it
        return abs(row.started - start.time) <= 2 and appended
    return appended or (start.word or "").lower() in START_WORDS


def _joined(start: Run, row: Run) -> Run:
    carried = {name: getattr(start, name) for name in _CARRIED if getattr(row, name) is None}
    ended = row.ended or (row.started if row.started != start.started or row.lone else None)
    if row.outcome is Outcome.RUNNING:
        ended = None
    duration = row.duration if row.duration is not None or ended is None else max(0.0, ended - start.time)
    return replace(row, started=start.started, ended=ended, lone=False, duration=duration, **carried)
