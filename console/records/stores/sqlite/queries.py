"""Two ways to learn which rows of a table a span needs: through the table's own index, or by one scan."""

import re
import sqlite3
from collections.abc import Callable, Collection, Sequence
from functools import lru_cache, partial
from sqlite3 import Connection
from typing import Any, Protocol, TypeVar

import msgspec

from console.model.records import TimeWindow
from console.records.faults import MOST_LINES, UnreadableSourceError
from console.records.field_mapping import FieldMapping
from console.records.order import is_newest_first
from console.records.rows import Group, Selection, SurveyGoal
from console.records.stores.sqlite.schema import ROWID, SqliteTable, is_indexed, quote
from console.records.tables.index import MARGIN, IndexColumns, TimeIndex, epoch_unit
from console.records.tables.survey import Survey
from console.records.values import Column, Record, as_comparable, value_at
from console.text.times import EARLIEST
from console.text.words import iso

T = TypeVar("T")

CHUNK = 4096
SMALLEST_ROWID, LARGEST_ROWID = -(2**63), 2**63 - 1
WESTMOST = 13 * 3600  # how far a local date can lag UTC


class Read(Protocol):
    """Runs a query on one committed state of the database."""

    def __call__(self, query: Callable[[Connection], T], /) -> T: ...


def through(connection: Connection) -> Read:
    def read(query: Callable[[Connection], T], /) -> T:
        return query(connection)

    return read


class _Finder:
    def __init__(self, table: SqliteTable, layout: FieldMapping, plan: IndexColumns, file: str) -> None:
        self._table, self._layout, self._plan, self._file = table, layout, plan, file

    def _add(self, read: Read, index: TimeIndex, numbers: Sequence[int], columns: dict[str, list[Any]]) -> None:
        column, record = partial(_column, columns), partial(self._record, read)
        index.add(numbers, column, record, lambda number: f"{self._file}, row {number}")

    def _record(self, read: Read, number: int) -> Record:
        sql = f"SELECT * FROM {self._table.sql} WHERE {ROWID} = ?"
        row = read(lambda connection: connection.execute(sql, (number,)).fetchone())
        return dict(zip(self._table.columns, row or (), strict=False))

    def survey(self, read: Read, sought: SurveyGoal) -> Survey:
        """Go over the whole table, a chunk to each read. No index helps to find the rows that are open."""
        index = TimeIndex(self._layout, self._plan)
        survey = Survey(sought, index, self._table.columns, numbering=self._table.row_number)
        start: int | None = SMALLEST_ROWID
        while start is not None:
            columns, start = read(partial(self._survey_chunk, survey, start))
            if columns:
                survey.add(columns[ROWID], partial(_column, columns), partial(self._record, read))
        return survey

    def _survey_chunk(
        self, survey: Survey, start: int, connection: Connection
    ) -> tuple[dict[str, list[Any]], int | None]:
        """Return a chunk's columns, or none if the survey has no use for it, and where the next chunk starts."""
        bounds, following = self._bounds(connection, start)

        def column(name: Column) -> list[Any]:
            return _column(self._columns(connection, bounds, [name[0]]), name)

        if not survey.needs(column):
            return {}, following
        wanted = list(dict.fromkeys(column[0] for column in survey.columns))
        return self._columns(connection, bounds, [ROWID, *wanted]), following

    @property
    def _chunk_rows(self) -> str:
        return f"FROM {self._table.sql} NOT INDEXED WHERE {ROWID} BETWEEN ? AND ?"  # so in row id order

    def _bounds(self, connection: Connection, start: int) -> tuple[tuple[int, int], int | None]:
        """Return a chunk's first and last row id, and where the next chunk starts."""
        after = f"SELECT {ROWID} FROM {self._table.sql} WHERE {ROWID} >= ? ORDER BY {ROWID} LIMIT 1 OFFSET {CHUNK}"
        (following,) = connection.execute(after, (start,)).fetchone() or (None,)
        return (start, LARGEST_ROWID if following is None else following - 1), following

    def _columns(self, connection: Connection, bounds: tuple[int, int], names: list[str]) -> dict[str, list[Any]]:
        """A column at a time as JSON, which is four times as fast as a row at a time."""
        rows = self._chunk_rows
        arrays = ", ".join(f"json_group_array({quote(name)})" for name in names)
        try:
            packed = connection.execute(f"SELECT {arrays} {rows}", bounds).fetchone()
            return dict(zip(names, map(msgspec.json.decode, packed), strict=True))
        except (sqlite3.OperationalError, ValueError):  # a blob, or an infinity
            fetched = connection.execute(f"SELECT {', '.join(map(quote, names))} {rows}", bounds).fetchall()
            return {name: [row[position] for row in fetched] for position, name in enumerate(names)}


def _column(columns: dict[str, list[Any]], name: Column) -> list[Any]:
    values = columns[name[0]]
    return values if len(name) == 1 else [value_at({name[0]: value}, name) for value in values]


class Scan(_Finder):
    """Every row's job and time, read once for all the jobs that share the table.

    Each chunk is a read of its own, since a busy database never holds still for a whole scan.
    """

    def prepare(self, read: Read) -> None:
        self._index = TimeIndex(self._layout, self._plan)
        start: int | None = SMALLEST_ROWID
        count = 0
        while start is not None:
            numbers, columns, start = read(partial(self._chunk, start))
            self._add(read, self._index, numbers, columns)
            if (count := count + len(numbers)) > MOST_LINES:
                raise UnreadableSourceError(
                    f"{self._file} has more than {MOST_LINES:,} rows; index its job and time columns"
                )

    def _chunk(self, start: int, connection: Connection) -> tuple[Sequence[int], dict[str, list[Any]], int | None]:
        """Some rows' numbers and columns, and where the next chunk starts."""
        bounds, following = self._bounds(connection, start)
        names = [column[0] for column in (*self._plan.grouping, *self._plan.times[:1])]
        has_no_gaps = names and following == start + CHUNK
        columns = self._columns(connection, bounds, names if has_no_gaps else [ROWID, *names])
        times = self._plan.times
        if times[1:] and (len(times[0]) > 1 or not all(columns[times[0][0]])):
            columns |= self._columns(connection, bounds, [column[0] for column in times[1:]])
        return columns.get(ROWID, range(start, start + CHUNK)), columns, following

    @property
    def groups(self) -> Collection[Group]:
        return self._index.series.keys()

    def pick(self, connection: Connection, groups: Sequence[Group], span: TimeWindow) -> tuple[list[int], Selection]:
        return self._index.pick(groups, span)


class Seek(_Finder):
    """A few steps in an index on job and time.

    SQLite orders times as text or numbers, so it is trusted only to pass over those that are well-formed and clearly
    old. All others, empty ones too, are fetched and parsed.
    """

    def prepare(self, connection: Connection) -> bool:
        """False if the table has no such index, or times that don't sort."""
        columns = [*self._plan.grouping, *self._plan.times[:1]]
        if not self._plan.times or self._layout.settings.time_format or len(columns) > 2:
            return False
        if any(len(column) > 1 for column in columns):
            return False
        if not is_indexed(connection, self._table, [column[0] for column in columns]):
            return False
        *job, time = (quote(column[0]) for column in columns)
        table = self._table.sql
        last = connection.execute(f"SELECT {time} FROM {table} ORDER BY {ROWID} DESC LIMIT 50").fetchall()
        texts = [value for (value,) in reversed(last) if isinstance(value, str)]
        values: list[Any] = texts or [value for (value,) in reversed(last) if isinstance(value, int | float)]
        sample = max(values, default=None)
        if sample is None or (texts and not re.match(r"[0-9]{4}-[0-9]{2}-[0-9]{2}", str(sample))):
            return False
        self._is_newest_first = is_newest_first(values)
        self._bound = lru_cache(64)(partial(_bound, None if isinstance(sample, str) else epoch_unit(sample)))
        self._values: dict[Group, list[Any]] = {} if job else {(): [None]}
        for (value,) in connection.execute(_DISTINCT.format(job=job[0], table=table)).fetchall() if job else ():
            self._values.setdefault((as_comparable(value),), []).append(value)
        self._rows = f"FROM {table} WHERE {f'{job[0]} IS :job' if job else '1'}"
        others = [quote(column[0]) for column in self._plan.times[1:]]
        quick = f"SELECT {', '.join([ROWID, time, *['NULL'] * len(others)])} {self._rows} AND {time}"
        whole = f"SELECT {', '.join([ROWID, time, *others])} {self._rows} AND {time}"
        older = f"SELECT {time} {self._rows} AND {time} >= :oldest AND {time} < :recent ORDER BY {time} DESC"
        last_kept = f"coalesce(({older} LIMIT 1 OFFSET :keep), :oldest)"  # a time, so that equal ones all come
        self._sql = (
            f"{quick} >= :recent UNION ALL {whole} IS NULL UNION ALL {whole} < :oldest"
            f" UNION ALL {quick} >= {last_kept} AND {time} < :recent"
            f" UNION ALL SELECT * FROM ({quick} >= :oldest ORDER BY {time} LIMIT 1)"
        )
        return True

    @property
    def groups(self) -> Collection[Group]:
        return self._values.keys()

    def pick(self, connection: Connection, groups: Sequence[Group], span: TimeWindow) -> tuple[list[int], Selection]:
        index, count = TimeIndex(self._layout, self._plan), 0
        since = max(EARLIEST, min(span.since, span.until or span.since))
        bounds = {"oldest": self._bound(EARLIEST), "recent": self._bound(since), "keep": span.keep + MARGIN}
        for value in (value for group in groups for value in self._values.get(group, ())):
            rows = sorted(set(connection.execute(self._sql, bounds | {"job": value})))
            if rows:
                numbers, *times = map(list, zip(*rows, strict=True))
                columns = {column[0]: [value] * len(rows) for column in self._plan.grouping}
                columns |= {column[0]: values for column, values in zip(self._plan.times, times, strict=True)}
                self._add(through(connection), index, numbers, columns)
            count += connection.execute(f"SELECT count(*) {self._rows}", {"job": value}).fetchone()[0] - len(rows)
        numbers, selection = index.pick(groups, span)
        selection.count += count
        selection.is_newest_first |= self._is_newest_first
        return numbers, selection


def _bound(unit: int | None, time: float) -> float | str:
    """A value that sorts before all that are written after this time: an epoch in that unit, or else a date."""
    return time * unit if unit else iso(time - WESTMOST)[:10]


# Steps from each name to the next, where DISTINCT would read the whole index.
_DISTINCT = """
WITH RECURSIVE runroll_names(runroll_name) AS (
    SELECT min({job}) FROM {table}
    UNION ALL SELECT (SELECT min({job}) FROM {table} WHERE {job} > runroll_name)
    FROM runroll_names WHERE runroll_name IS NOT NULL
)
SELECT runroll_name FROM runroll_names
WHERE runroll_name IS NOT NULL OR EXISTS (SELECT 1 FROM {table} WHERE {job} IS NULL)
"""
