"""Finding how far back a verdict must look, from a few columns of every row.

Only the window's rows are decoded in full, yet an older one can matter: a run that is still hung, or a failure that no
success has followed. A survey says where the oldest such row is, and the reader then reads from there and decides. So
a survey may name a row that turns out not to matter, but must never pass over one that does.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from enum import Enum, auto
from functools import cache, lru_cache
from typing import Any, NamedTuple

from console.model.records import Phase
from console.records.liveness import earliest_live_record, living_pids, may_be_alive
from console.records.pairing import START_WORDS
from console.records.rows import Group, SurveyGoal
from console.records.tables.index import TimeIndex
from console.records.values import Column, Record, as_comparable, as_message, as_pid, as_text
from console.text.times import NO_TIME


class _Kind(Enum):
    START = auto()  # open, and says that it is a start
    OPEN = auto()  # open, and may be a report of progress
    OPEN_UNLESS_ENDED = auto()
    RESULT = auto()
    SILENT = auto()  # over, and neither a success nor a failure
    NOT_A_RUN = auto()


_MAY_BE_OPEN = (_Kind.START, _Kind.OPEN, _Kind.OPEN_UNLESS_ENDED)


class _Start(NamedTuple):
    time: float
    pid: Any
    kind: _Kind


class Survey:
    def __init__(
        self,
        sought: SurveyGoal,
        index: TimeIndex,
        keys: tuple[str, ...],
        *,
        pairs: bool = True,
        numbering: str | None = None,
    ) -> None:
        """`pairs` is false if no row can end another's run. `numbering` is a column that merely numbers the rows."""
        self._sought, self._index, self._pairs = sought, index, pairs
        layout = index.layout
        self._shape = shape = layout.fields_for(keys)
        self._records_ends = "end" in shape.columns or "end" in dict(layout.settings.fields)
        self._has_ids = "id" in shape.columns and shape.names.get("id") != numbering
        results = ("status", "exit_code", "error") if sought is SurveyGoal.RESULTS else ("status",)
        self._results = [field for field in results if field in shape.columns]
        others = [shape.columns[field] for field in ("id", "end") if field in shape.columns]
        pids = [shape.columns["pid"]] if "pid" in shape.columns else []
        self.result_columns = [shape.columns[field] for field in self._results]
        self.screening_columns = [*self.result_columns, *pids]  # those that `needs` asks for
        self.columns = [*self.screening_columns, *others, *index.plan.grouping, *index.plan.times]
        self._living = cache(living_pids)
        self._kind = lru_cache(1024)(self._kind_of)
        self._open: dict[Group, dict[str, _Start]] = defaultdict(dict)  # by id; an end may yet come
        self._oldest: dict[Group, float] = {}  # of the results, and the starts that another start has left open

    def oldest(self, groups: Sequence[Group]) -> float | None:
        """Return the time of the oldest row of these groups that may be what is sought."""
        times = [self._oldest[group] for group in groups if group in self._oldest]
        times += [start.time for group in groups for start in self._open.get(group, {}).values()]
        return min(times, default=None)

    def forget_processes(self) -> None:
        """Call this before adding rows that may have been written since the last ones were added."""
        self._living.cache_clear()

    def needs(self, column: Callable[[Column], list[Any]]) -> bool:
        """Tell whether some rows have to be looked at one by one. Most need not, which is what makes a survey cheap."""
        if any(self._open.values()):
            return True
        kinds = set(map(self._kind, _distinct([column(name) for name in self.result_columns])))
        if self._sought is SurveyGoal.RESULTS:
            return not kinds <= {_Kind.SILENT, _Kind.NOT_A_RUN}
        if kinds.isdisjoint(_MAY_BE_OPEN):
            return False
        living = self._living()
        return living is None or not living.isdisjoint(_pids(self._field("pid", column, 0)))

    def add(
        self, numbers: Sequence[int], column: Callable[[Column], list[Any]], record: Callable[[int], Record]
    ) -> None:
        """Take in the next rows of the file, given as for `Index.add`."""
        count = len(numbers)
        if not count or not self.needs(column):
            return
        times = self._index.times_of(numbers, column, record)
        if self._sought is SurveyGoal.LIVE and max(times) < earliest_live_record():
            return
        kinds = self._kinds(_rows([column(name) for name in self.result_columns], count), column)
        groups = _groups([column(name) for name in self._index.plan.grouping], count)
        ids = list(map(as_text, self._field("id", column, count))) if self._has_ids else [""] * count
        rows = list(zip(times, kinds, groups, ids, self._field("pid", column, count), strict=True))
        if times[0] > times[-1]:
            rows.reverse()
        rows.sort(key=lambda row: row[0])
        for time, kind, group, id, pid in rows:
            if time and kind is not _Kind.NOT_A_RUN:
                self._follow(time, kind, group, id, pid)
        self._drop_the_dead()

    def _field(self, field: str, column: Callable[[Column], list[Any]], count: int) -> list[Any]:
        return column(self._shape.columns[field]) if field in self._shape.columns else [None] * count

    def _kinds(self, results: list[tuple[Any, ...]], column: Callable[[Column], list[Any]]) -> list[_Kind]:
        kinds = list(map(self._kind, results))
        if _Kind.OPEN_UNLESS_ENDED in kinds:
            for position, end in enumerate(self._field("end", column, len(kinds))):
                if kinds[position] is _Kind.OPEN_UNLESS_ENDED and _is_an_end(end):
                    kinds[position] = self._kind(results[position], True)
        return kinds

    def _kind_of(self, result: tuple[Any, ...], has_ended: bool = False) -> _Kind:
        values = dict(zip(self._results, result, strict=True))
        word = as_text(values.get("status"))
        phase = self._index.layout.statuses.phase(word, self._shape.has_boolean_status)
        if phase is Phase.RUNNING:
            return _Kind.START if word.lower() in START_WORDS else _Kind.OPEN
        if phase is Phase.WAITING:
            return _Kind.NOT_A_RUN
        if phase is not None:
            return _Kind.SILENT if phase is Phase.SKIPPED else _Kind.RESULT
        if self._records_ends and not has_ended and word.lower() in NO_TIME:
            return _Kind.OPEN_UNLESS_ENDED
        has_result = as_text(values.get("exit_code")).lower() not in NO_TIME or as_message(values.get("error"))
        return _Kind.RESULT if has_result else _Kind.SILENT

    def _follow(self, time: float, kind: _Kind, group: Group, id: str, pid: Any) -> None:
        starts = self._open[group]
        start = starts.get(id)
        if kind not in _MAY_BE_OPEN:
            if start and self._surely_ends(start, time, id, pid):
                del starts[id]
            if kind is _Kind.RESULT and self._sought is SurveyGoal.RESULTS:
                self._note(group, time)
            return
        if start:
            is_progress = id and kind is _Kind.OPEN and self._pairs
            if is_progress and pid in (None, "", start.pid):
                return
            if self._matters(start):
                self._note(group, start.time)
        starts[id] = _Start(time, pid, kind)

    def _note(self, group: Group, time: float) -> None:
        if time < self._oldest.get(group, float("inf")):
            self._oldest[group] = time

    def _surely_ends(self, start: _Start, time: float, id: str, pid: Any) -> bool:
        """Tell whether `pair` would join this row to the start, in the cases that are plain without decoding them."""
        if not self._pairs or time < start.time:
            return False
        if id:
            return True
        fields = self._shape.columns
        if "key" in fields or pid not in (None, "", start.pid):
            return False
        if time == start.time:
            return True
        if "end" in fields:
            return False
        return "start" not in fields or (start.kind is _Kind.START and "duration" not in fields)

    def _matters(self, start: _Start) -> bool:
        return self._sought is SurveyGoal.RESULTS or may_be_alive(as_pid(start.pid), start.time)

    def _drop_the_dead(self) -> None:
        """Forget the starts whose processes are gone, so that rows with nothing open can be passed over again."""
        if self._sought is SurveyGoal.RESULTS:
            return
        for group, starts in self._open.items():
            self._open[group] = {id: start for id, start in starts.items() if self._matters(start)}


def _rows(columns: list[list[Any]], count: int) -> list[tuple[Any, ...]]:
    """Return the columns' values row by row, with lists and objects as text so that they can be hashed."""
    if not columns:
        return [()] * count
    rows = list(zip(*columns, strict=True))
    try:
        hash(tuple(rows))
    except TypeError:
        return [tuple(as_message(value) if isinstance(value, list | dict) else value for value in row) for row in rows]
    return rows


def _distinct(columns: list[list[Any]]) -> Collection[tuple[Any, ...]]:
    try:
        return {(value,) for value in set(columns[0])} if len(columns) == 1 else set(_rows(columns, 1))
    except TypeError:
        return set(_rows(columns, 1))


def _pids(values: list[Any]) -> list[int | None]:
    try:
        return list(map(int, filter(None, values)))
    except (TypeError, ValueError, OverflowError):
        return list(map(as_pid, values))


def _groups(columns: list[list[Any]], count: int) -> list[Group]:
    rows = _rows(columns, count)
    groups = {row: tuple(map(as_comparable, row)) for row in set(rows)}
    return list(map(groups.__getitem__, rows))


def _is_an_end(value: object) -> bool:
    text = as_text(value).lower()
    return text not in NO_TIME and text not in ("0", "false") and not text.startswith(("0000", "0001", "1970"))
