"""Finding how far back a job's records must be read, from a few columns of every row.

Only the window's rows are decoded in full, yet an older one can matter: a run that is still hung, or a failure that no
success has followed. A survey says where the oldest such row is, and the reader then reads from there and decides. So
a survey may name a row that turns out not to matter, but must never pass over one that does.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from enum import Enum, auto
from functools import cache, lru_cache
from operator import itemgetter
from typing import Any

from msgspec import Struct

from console.model.records import Phase
from console.records.liveness import earliest_live_record, living_pids, may_be_alive
from console.records.rows import Group, SurveyGoal
from console.records.statuses import is_start_word
from console.records.tables.index import ColumnReader, RecordBatch, TimeIndex
from console.records.values import Column, as_comparable, as_message, as_pid, as_text
from console.text.times import NO_TIME


class _RowKind(Enum):
    """What a row says about its run."""

    START = auto()  # open, and says that it is a start
    OPEN = auto()  # open, and may be a report of progress
    OPEN_UNLESS_ENDED = auto()  # has no status, so its end time decides
    RESULT = auto()
    SILENT = auto()  # over, and neither a success nor a failure
    NOT_A_RUN = auto()


_MAY_BE_OPEN = (_RowKind.START, _RowKind.OPEN, _RowKind.OPEN_UNLESS_ENDED)
_RESULT_FIELDS = {SurveyGoal.LIVE: ("status",), SurveyGoal.RESULTS: ("status", "exit_code", "error")}


class _OpenRow(Struct, frozen=True):
    """A row that began a run for which no end has been seen yet."""

    time: float
    pid: Any
    kind: _RowKind


class Survey:
    """Goes over a file's rows in order, and remembers each group's oldest row of the kind that is its goal."""

    def __init__(
        self,
        goal: SurveyGoal,
        index: TimeIndex,
        keys: tuple[str, ...],
        *,
        may_pair: bool = True,
        row_number: str | None = None,
    ) -> None:
        """`may_pair` is false if no row can end another's run. `row_number` is a column that merely numbers rows."""
        self._goal, self._index, self._may_pair = goal, index, may_pair
        self._fields = fields = index.mapping.fields_for(keys)
        self._records_ends = "end" in fields.columns or "end" in dict(index.mapping.settings.fields)
        self._has_ids = "id" in fields.columns and fields.names.get("id") != row_number
        self._result_fields = [field for field in _RESULT_FIELDS[goal] if field in fields.columns]
        self._result_columns = self._columns_of(self._result_fields)
        self.screening_columns = self._result_columns + self._columns_of(["pid"])  # those that `needs` asks for
        self.columns = [
            *self.screening_columns,
            *self._columns_of(["id", "end", "stage"]),
            *index.columns.grouping,
            *index.columns.times,
            *index.columns.day,
        ]
        self._living_pids = cache(living_pids)
        self._cached_kind_of = lru_cache(1024)(self._kind_of)
        self._open: dict[Group, dict[str, _OpenRow]] = defaultdict(dict)  # by id; an end may yet come
        self._oldest: dict[Group, float] = {}  # of the results, and the starts that another start has left open

    def _columns_of(self, fields: Iterable[str]) -> list[Column]:
        """Return the columns of those of these fields that the rows have."""
        return [self._fields.columns[field] for field in fields if field in self._fields.columns]

    def oldest(self, groups: Sequence[Group]) -> float | None:
        """Return the time of these groups' oldest row that may fit the survey's goal, or None if no row does."""
        times = [self._oldest[group] for group in groups if group in self._oldest]
        times += [start.time for group in groups for start in self._open.get(group, {}).values()]
        return min(times, default=None)

    def forget_processes(self) -> None:
        """Drop the list of living processes. Call this before adding rows that may be newer than that list."""
        self._living_pids.cache_clear()

    def needs(self, column: ColumnReader) -> bool:
        """Return whether a batch of rows could affect the survey, and so must be looked at row by row.

        `column` gives the batch's values in a column. Most batches can be skipped, which is what makes a survey cheap.
        """
        if any(self._open.values()):
            return True
        results = _distinct_rows([column(name) for name in self._result_columns])
        kinds = set(map(self._cached_kind_of, results))
        if self._goal is SurveyGoal.RESULTS:
            return not kinds <= {_RowKind.SILENT, _RowKind.NOT_A_RUN}
        if kinds.isdisjoint(_MAY_BE_OPEN):
            return False
        living = self._living_pids()
        return living is None or not living.isdisjoint(_as_pids(self._values("pid", column, 0)))

    def add(self, batch: RecordBatch) -> None:
        """Take in the next rows of the file."""
        count, column = len(batch.numbers), batch.column
        if not count or not self.needs(column):
            return
        times = self._index.times_of(batch)
        if self._goal is SurveyGoal.LIVE and max(times) < earliest_live_record():
            return
        kinds = self._kinds(column, count)
        groups = _as_groups([column(name) for name in self._index.columns.grouping], count)
        ids = self._ids(column, count)
        rows = list(zip(times, kinds, groups, ids, self._values("pid", column, count), strict=True))
        if times[0] > times[-1]:  # newest first, so rows with equal times are backwards too
            rows.reverse()
        rows.sort(key=itemgetter(0))
        for time, kind, group, id, pid in rows:
            if time and kind is not _RowKind.NOT_A_RUN:
                self._add_row(time, kind, group, id, pid)
        self._drop_dead_runs()

    def _values(self, field: str, column: ColumnReader, count: int) -> list[Any]:
        """Return the rows' values for one of our fields, or `count` Nones if they lack it."""
        if field not in self._fields.columns:
            return [None] * count
        return column(self._fields.columns[field])

    def _ids(self, column: ColumnReader, count: int) -> list[str]:
        """Return each row's run id, or "" for each if the rows have no ids, or their ids only number them."""
        if not self._has_ids:
            return [""] * count
        ids = list(map(as_text, self._values("id", column, count)))
        if "stage" not in self._fields.columns:
            return ids
        stages = map(as_text, self._values("stage", column, count))  # the end of one part is not that of another
        return [id and f"{id} {stage}" for id, stage in zip(ids, stages, strict=True)]

    def _kinds(self, column: ColumnReader, count: int) -> list[_RowKind]:
        """Classify each row. The end times are decoded only if some row's kind turns on them."""
        results = _as_rows([column(name) for name in self._result_columns], count)
        kinds = list(map(self._cached_kind_of, results))
        if _RowKind.OPEN_UNLESS_ENDED in kinds:
            for position, end in enumerate(self._values("end", column, count)):
                if kinds[position] is _RowKind.OPEN_UNLESS_ENDED and _is_an_end(end):
                    kinds[position] = self._cached_kind_of(results[position], True)
        return kinds

    def _kind_of(self, result: tuple[Any, ...], has_ended: bool = False) -> _RowKind:
        """Classify a row by its values in the result columns."""
        values = dict(zip(self._result_fields, result, strict=True))
        word = as_text(values.get("status"))
        phase = self._index.mapping.statuses.phase(word, self._fields.has_boolean_status)
        if phase is Phase.RUNNING:
            return _RowKind.START if is_start_word(word) else _RowKind.OPEN
        if phase is Phase.WAITING:
            return _RowKind.NOT_A_RUN
        if phase is Phase.SKIPPED:
            return _RowKind.SILENT
        if phase is not None:
            return _RowKind.RESULT
        if self._records_ends and not has_ended and word.lower() in NO_TIME:
            return _RowKind.OPEN_UNLESS_ENDED
        has_exit_code = as_text(values.get("exit_code")).lower() not in NO_TIME
        if has_exit_code or as_message(values.get("error")):
            return _RowKind.RESULT
        return _RowKind.SILENT

    def _add_row(self, time: float, kind: _RowKind, group: Group, id: str, pid: Any) -> None:
        """Open a run with this row, or close the one that it ends."""
        starts = self._open[group]
        start = starts.get(id)
        if kind not in _MAY_BE_OPEN:
            if start and self._surely_ends(start, time, id, pid):
                del starts[id]
            if kind is _RowKind.RESULT and self._goal is SurveyGoal.RESULTS:
                self._remember(group, time)
            return
        if start:
            is_progress = id and kind is _RowKind.OPEN and self._may_pair
            if is_progress and pid in (None, "", start.pid):
                return
            if self._is_sought(start):
                self._remember(group, start.time)
        starts[id] = _OpenRow(time, pid, kind)

    def _remember(self, group: Group, time: float) -> None:
        """Keep this time if it is the group's oldest so far."""
        if time < self._oldest.get(group, float("inf")):
            self._oldest[group] = time

    def _surely_ends(self, start: _OpenRow, time: float, id: str, pid: Any) -> bool:
        """Return whether `pair_rows` would join this row to the start, where that is plain without decoding them."""
        if not self._may_pair or time < start.time:
            return False
        if id:
            return True
        fields = self._fields.columns
        if "key" in fields or pid not in (None, "", start.pid):
            return False
        if time == start.time:
            return True
        if "end" in fields:
            return False
        return "start" not in fields or (start.kind is _RowKind.START and "duration" not in fields)

    def _is_sought(self, start: _OpenRow) -> bool:
        """Return whether a run that never ended fits the goal: always for RESULTS, and for LIVE if it may be alive."""
        return self._goal is SurveyGoal.RESULTS or may_be_alive(as_pid(start.pid), start.time)

    def _drop_dead_runs(self) -> None:
        """Forget the starts whose processes are gone, so that rows with nothing open can be passed over again."""
        if self._goal is SurveyGoal.RESULTS:
            return
        for group, starts in self._open.items():
            self._open[group] = {id: start for id, start in starts.items() if self._is_sought(start)}


def _as_rows(columns: list[list[Any]], count: int) -> list[tuple[Any, ...]]:
    """Return the columns' values row by row, with lists and objects as text so that they can be hashed."""
    if not columns:
        return [()] * count
    rows = list(zip(*columns, strict=True))
    try:
        hash(tuple(rows))
    except TypeError:
        return [tuple(as_message(value) if isinstance(value, list | dict) else value for value in row) for row in rows]
    return rows


def _distinct_rows(columns: list[list[Any]]) -> Collection[tuple[Any, ...]]:
    """Return the different rows among the columns' values. A single column, the usual case, takes a quicker way."""
    if len(columns) == 1:
        try:
            return {(value,) for value in set(columns[0])}
        except TypeError:  # lists or objects
            pass
    return set(_as_rows(columns, 1))


def _as_pids(values: list[Any]) -> list[int | None]:
    """Convert values to pids, in bulk if they are all plain numbers."""
    try:
        return list(map(int, filter(None, values)))
    except (TypeError, ValueError, OverflowError):
        return list(map(as_pid, values))


def _as_groups(columns: list[list[Any]], count: int) -> list[Group]:
    """Return each row's group, given the grouping columns' values."""
    rows = _as_rows(columns, count)
    groups = {row: tuple(map(as_comparable, row)) for row in set(rows)}
    return list(map(groups.__getitem__, rows))


def _is_an_end(value: object) -> bool:
    """Return whether a value is a real end time, and not what some language writes for "not yet"."""
    text = as_text(value).lower()
    return text not in NO_TIME and text not in ("0", "false") and not text.startswith(("0000", "0001", "1970"))
