"""Joining a run's start row to its end row. Each row comes as a `Run` of its own."""

from collections import Counter
from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import replace

from console.model.records import Outcome, Run
from console.records.statuses import is_start_word

_SAME_START_SECONDS = 2  # by which a start row's time may differ from the start in its end row
_CARRIED_FIELDS = ("slot", "id", "key", "exit_code", "items", "stage", "entry", "log", "pid", "host")


def pair_rows(
    rows: list[Run], by_id: bool, appended: bool, is_alive: Callable[[Run], bool] = lambda run: False
) -> list[Run]:
    """Join rows, given in the order in which they were written, into runs, oldest first.

    `by_id` is false when ids only number the rows. `appended` is for formats whose rows are never updated.
    `is_alive` says whether a start's process is still there, in which case another process's row does not end it.
    """
    if Outcome.RUNNING not in {row.outcome for row in rows}:
        return sorted(rows, key=lambda row: row.time)
    pairer = _RowPairer(by_id, appended, is_alive)
    for row in _in_time_order(rows, by_id):
        pairer.add(row)
    return pairer.runs


class _OpenStart(Struct, gc=False):
    """An open run to which a row may belong."""

    position: int  # among the runs so far
    has_same_id: bool


class _RowPairer:
    """Builds runs from rows that come in order of time, and keeps track of where the open ones are."""

    def __init__(self, by_id: bool, appended: bool, is_alive: Callable[[Run], bool]) -> None:
        self.runs: list[Run] = []
        self._by_id = by_id
        self._appended = appended
        self._is_alive = is_alive
        self._start_by_id: dict[str | None, int] = {}
        self._start_by_pid: dict[int | None, int] = {}
        self._latest_start_id: str | None = None

    def add(self, row: Run) -> None:
        """Join a row to the open run that it continues, or else make it a new run."""
        row_id = row.id if self._by_id else None
        start = self._find_start(row, row_id)
        if start and self._belongs_to(start, row):
            self.runs[start.position] = _join(self.runs[start.position], row)
            return
        if row.outcome is Outcome.RUNNING:
            self._latest_start_id = row_id
            self._start_by_id[row_id] = self._start_by_pid[row.pid] = len(self.runs)
        self.runs.append(row)

    def _find_start(self, row: Run, row_id: str | None) -> _OpenStart | None:
        """Find the open run to which a row may belong: by pid, by id, or as the latest to start.

        None if there is none.
        """
        is_end = row.outcome is not Outcome.RUNNING
        if is_end and not row_id and row.pid:
            start = self._if_open(self._start_by_pid.get(row.pid), has_same_id=False)
            if start:
                return start
        start = self._if_open(self._start_by_id.get(row_id), has_same_id=bool(row_id))
        either_lacks_id = row_id is None or self._latest_start_id is None
        if start is None and is_end and either_lacks_id:
            return self._if_open(self._start_by_id.get(self._latest_start_id), has_same_id=False)
        return start

    def _if_open(self, position: int | None, has_same_id: bool) -> _OpenStart | None:
        """Return an `_OpenStart` for the run at this index, or None if `position` is None or the run has ended."""
        if position is None or self.runs[position].outcome is not Outcome.RUNNING:
            return None
        return _OpenStart(position, has_same_id)

    def _belongs_to(self, start: _OpenStart, row: Run) -> bool:
        """Return whether a row reports on an open run, and is not a run of its own."""
        if row.outcome is Outcome.RUNNING:  # a report of progress, unless it says that it is a start
            return start.has_same_id and not is_start_word(row.word or "start")
        if start.has_same_id:
            return True
        run = self.runs[start.position]
        if not _fits_as_end(run, row, self._appended):
            return False
        is_from_another_process = bool(run.pid and row.pid and run.pid != row.pid)
        return not (is_from_another_process and self._is_alive(run))


def _in_time_order(rows: list[Run], by_id: bool) -> list[Run]:
    """Sort rows by time, then as written. An id's only start goes before its end, which may be in an older file."""
    start_counts = Counter(row.id for row in rows if by_id and row.id and row.outcome is Outcome.RUNNING)
    first_positions: dict[tuple[str | None, float], int] = {}
    keys: list[tuple[float, float]] = []
    for position, row in enumerate(rows):
        time = row.time
        rank = float(position)
        if row.id and start_counts[row.id] == 1:
            first_position = first_positions.setdefault((row.id, time), position)
            if row.outcome is Outcome.RUNNING:
                rank = first_position - 0.5  # just before the first row with its id and time
        keys.append((time, rank))
    return [rows[position] for position in sorted(range(len(rows)), key=keys.__getitem__)]


def _fits_as_end(start: Run, row: Run, appended: bool) -> bool:
    """Return whether a finished row's times and key let it end a start with which it shares no id."""
    if row.has_one_time or row.started == start.started:
        has_another_key = bool(start.key and row.key and start.key != row.key)
        return not has_another_key
    if row.started is None:
        return False
    if row.ended is not None:  # a whole run: it closes this start only if it began with it
        return appended and abs(row.started - start.time) <= _SAME_START_SECONDS
    return appended or is_start_word(start.word or "")


def _join(start: Run, row: Run) -> Run:
    """Make one run of a start and a later row. The row's values win, and the start fills in those that it lacks."""
    carried = {name: getattr(start, name) for name in _CARRIED_FIELDS if getattr(row, name) is None}
    ended = _end_time(start, row)
    duration = row.duration
    if duration is None and ended is not None:
        duration = max(0.0, ended - start.time)
    return replace(row, started=start.started, ended=ended, has_one_time=False, duration=duration, **carried)


def _end_time(start: Run, row: Run) -> float | None:
    """Return when a run ended according to a later row, or None if that row is still open or does not say.

    A row with no end time gives its own time, unless that only repeats the run's start.
    """
    if row.outcome is Outcome.RUNNING:
        return None
    if row.ended:
        return row.ended
    if row.has_one_time or row.started != start.started:
        return row.started
    return None
