"""Two ways to learn which rows of a table a time window needs: through the table's own index, or by one scan."""

import sqlite3
from collections.abc import Callable, Collection, Sequence
from functools import partial
from sqlite3 import Connection
from typing import Any, Protocol, TypeVar

import msgspec
from msgspec import Struct

from console.model.records import TimeWindow
from console.records.faults import MOST_LINES, UnreadableSourceError
from console.records.field_mapping import FieldMapping
from console.records.order import is_newest_first
from console.records.rows import Group, RowSelection, SurveyGoal
from console.records.sql.queries import WindowClauses, distinct_by_steps, lower_bound_like, quote, window_parameters
from console.records.stores.sqlite.schema import ROWID, SqliteTable, is_indexed
from console.records.tables.index import IndexColumns, RecordBatch, TimeIndex, nested_values
from console.records.tables.survey import Survey
from console.records.values import Column, Record, as_comparable

T = TypeVar("T")

CHUNK = 4096  # rows
SMALLEST_ROWID, LARGEST_ROWID = -(2**63), 2**63 - 1
SAMPLED_TIMES = 50  # of the last rows, which show how the table spells its times

_ValuesByName = dict[str, list[Any]]  # some rows' values in each of some columns


class QueryRunner(Protocol):
    """Runs a query on one committed state of the database."""

    def __call__(self, query: Callable[[Connection], T], /) -> T: ...


def runner_on(connection: Connection) -> QueryRunner:
    """Return a runner for use inside a read, which runs every query on that read's connection."""

    def run(query: Callable[[Connection], T], /) -> T:
        return query(connection)

    return run


class _Chunk(Struct, frozen=True):
    """A range of row ids that holds up to `CHUNK` rows."""

    first: int
    last: int
    next_start: int | None  # None for the table's last chunk


class _RowFinder:
    """What both ways of finding rows share. Rows are known by their row ids."""

    def __init__(self, table: SqliteTable, mapping: FieldMapping, columns: IndexColumns, file_name: str) -> None:
        self._table, self._mapping, self._columns, self._file_name = table, mapping, columns, file_name

    def survey(self, run: QueryRunner, goal: SurveyGoal) -> Survey:
        """Read the whole table, a chunk at a time, and return a `Survey` of the oldest rows that `goal` seeks."""
        index = TimeIndex(self._mapping, self._columns)
        survey = Survey(goal, index, self._table.columns, row_number=self._table.row_number)
        start: int | None = SMALLEST_ROWID
        while start is not None:
            chunk, values = run(partial(self._read_for_survey, survey, start))
            if values:
                survey.add(self._batch(run, values[ROWID], values))
            start = chunk.next_start
        return survey

    def _read_for_survey(self, survey: Survey, start: int, connection: Connection) -> tuple[_Chunk, _ValuesByName]:
        """Return the chunk that starts here, with its values, or with none if the survey has no use for them."""
        chunk = self._chunk_from(connection, start)

        def read_column(column: Column) -> list[Any]:
            return _column_in(self._read_values(connection, chunk, [column[0]]), column)

        if not survey.needs(read_column):
            return chunk, {}
        names = dict.fromkeys(column[0] for column in survey.columns)
        return chunk, self._read_values(connection, chunk, [ROWID, *names])

    def _chunk_from(self, connection: Connection, start: int) -> _Chunk:
        """Return the range of row ids that holds the next `CHUNK` rows, beginning at row id `start`."""
        sql = f"SELECT {ROWID} FROM {self._table.sql} WHERE {ROWID} >= ? ORDER BY {ROWID} LIMIT 1 OFFSET {CHUNK}"
        following = connection.execute(sql, (start,)).fetchone()
        if following is None:
            return _Chunk(start, LARGEST_ROWID, None)
        return _Chunk(start, following[0] - 1, following[0])

    def _read_values(self, connection: Connection, chunk: _Chunk, names: list[str]) -> _ValuesByName:
        """Read some columns of a chunk, each as one JSON array, which is four times as fast as a row at a time."""
        rows = f"FROM {self._table.sql} NOT INDEXED WHERE {ROWID} BETWEEN ? AND ?"  # so in row id order
        bounds = (chunk.first, chunk.last)
        arrays = ", ".join(f"json_group_array({quote(name)})" for name in names)
        try:
            packed = connection.execute(f"SELECT {arrays} {rows}", bounds).fetchone()
            return dict(zip(names, map(msgspec.json.decode, packed), strict=True))
        except (sqlite3.OperationalError, ValueError):  # a blob, or an infinity
            fetched = connection.execute(f"SELECT {', '.join(map(quote, names))} {rows}", bounds).fetchall()
            return {name: [row[position] for row in fetched] for position, name in enumerate(names)}

    def _batch(self, run: QueryRunner, row_ids: Sequence[int], values: _ValuesByName) -> RecordBatch:
        """Wrap some rows' values in a `RecordBatch`, which fetches a whole row only when it is asked for."""
        return RecordBatch(row_ids, partial(_column_in, values), partial(self._read_record, run))

    def _read_record(self, run: QueryRunner, row_id: int) -> Record:
        sql = f"SELECT * FROM {self._table.sql} WHERE {ROWID} = ?"
        row = run(lambda connection: connection.execute(sql, (row_id,)).fetchone())
        return dict(zip(self._table.columns, row or (), strict=False))

    def _describe(self, row_id: int) -> str:
        return f"{self._file_name}, row {row_id}"


def _column_in(values: _ValuesByName, column: Column) -> list[Any]:
    return nested_values(values[column[0]], column)


class TableScan(_RowFinder):
    """Reads every row's job and time, once for all the jobs that share the table."""

    def prepare(self, run: QueryRunner) -> None:
        """Index the table. Each chunk is a read of its own, since a busy database never holds still for a scan."""
        self._index = TimeIndex(self._mapping, self._columns)
        start: int | None = SMALLEST_ROWID
        count = 0
        while start is not None:
            chunk, values = run(partial(self._read_for_index, start))
            row_ids = values.get(ROWID, range(chunk.first, chunk.first + CHUNK))
            self._index.add(self._batch(run, row_ids, values), self._describe)
            count += len(row_ids)
            if count > MOST_LINES:
                raise UnreadableSourceError(
                    f"{self._file_name} has more than {MOST_LINES:,} rows; index its job and time columns"
                )
            start = chunk.next_start

    def _read_for_index(self, start: int, connection: Connection) -> tuple[_Chunk, _ValuesByName]:
        """Return the chunk that starts here, with its jobs and times. Row ids with no gaps among them are not read."""
        chunk = self._chunk_from(connection, start)
        names = [column[0] for column in self._columns.essential]
        has_no_gaps = chunk.next_start == start + CHUNK
        if not (names and has_no_gaps):
            names = [ROWID, *names]
        values = self._read_values(connection, chunk, names)
        if len(self._columns.times) > 1:
            first, *others = self._columns.times
            first_may_be_empty = len(first) > 1 or not all(values[first[0]])
            if first_may_be_empty:
                values |= self._read_values(connection, chunk, [column[0] for column in others])
        return chunk, values

    @property
    def groups(self) -> Collection[Group]:
        """Return the groups that had rows when the table was scanned."""
        return self._index.groups

    def pick(
        self, connection: Connection, groups: Sequence[Group], window: TimeWindow
    ) -> tuple[list[int], RowSelection]:
        """Return the sorted ids of the rows that a window needs, and a `RowSelection` for the caller to add them to."""
        return self._index.pick(groups, window)


class IndexSeek(_RowFinder):
    """Finds the rows for a time window through the table's own index on job and time, with no scan.

    SQLite orders times as text or numbers, so it is trusted only to pass over those that are well-formed and clearly
    old. All others, empty ones too, are fetched and parsed.
    """

    def prepare(self, connection: Connection) -> bool:
        """Build the queries. Return False if the table has no such index, or has times that don't sort."""
        if not self._has_usable_index(connection):
            return False
        times = self._sample_times(connection)
        latest = max(times, default=None)
        lower_bound = None if latest is None else lower_bound_like(latest)
        if lower_bound is None:
            return False
        self._lower_bound = lower_bound
        self._is_newest_first = is_newest_first(times)
        self._prepare_jobs(connection)
        self._window_sql = self._build_window_sql()
        return True

    def _has_usable_index(self, connection: Connection) -> bool:
        """Return whether an index begins with the time, or with one column for the job and then the time."""
        if not self._columns.times or self._mapping.settings.time_format or len(self._columns.grouping) > 1:
            return False
        if self._columns.day:
            return False
        columns = self._columns.essential
        is_nested = any(len(column) > 1 for column in columns)
        return not is_nested and is_indexed(connection, self._table, [column[0] for column in columns])

    def _sample_times(self, connection: Connection) -> list[Any]:
        """Return the times of the last rows, in the order of writing: those that are text, or else the numbers."""
        time = quote(self._columns.times[0][0])
        sql = f"SELECT {time} FROM {self._table.sql} ORDER BY {ROWID} DESC LIMIT {SAMPLED_TIMES}"
        values = [value for (value,) in reversed(connection.execute(sql).fetchall())]
        texts = [value for value in values if isinstance(value, str)]
        return texts or [value for value in values if isinstance(value, int | float)]

    def _prepare_jobs(self, connection: Connection) -> None:
        """Learn how the table spells each group's job, and build the clause for the rows of one spelling."""
        table = self._table.sql
        self._job_values: dict[Group, list[Any]] = {}
        if not self._columns.grouping:
            self._job_values[()] = [None]
            self._rows_of_job = f"FROM {table} WHERE 1"
            return
        job = quote(self._columns.grouping[0][0])
        for (value,) in connection.execute(distinct_by_steps(table, job)).fetchall():
            self._job_values.setdefault((as_comparable(value),), []).append(value)
        self._rows_of_job = f"FROM {table} WHERE {job} IS :job"

    def _build_window_sql(self) -> str:
        """Build the query for the row id and the times of each of a job's rows that a window may need."""
        time, *other_times = (quote(column[0]) for column in self._columns.times)
        clauses = WindowClauses.of(self._rows_of_job, time)
        from_index = f"SELECT {', '.join([ROWID, time, *['NULL'] * len(other_times)])}"
        from_table = f"SELECT {', '.join([ROWID, time, *other_times])}"
        timed = [f"{from_index} {clause}" for clause in (clauses.recent, clauses.kept)]
        others = [f"{from_table} {clause}" for clause in (clauses.untimed, clauses.malformed)]
        return " UNION ALL ".join([*timed, *others, f"SELECT * FROM ({from_index} {clauses.first})"])

    @property
    def groups(self) -> Collection[Group]:
        """Return the groups that have rows in the table."""
        return self._job_values.keys()

    def pick(
        self, connection: Connection, groups: Sequence[Group], window: TimeWindow
    ) -> tuple[list[int], RowSelection]:
        """Return the sorted ids of the rows that a window needs, and a `RowSelection` for the caller to add them to."""
        bounds = window_parameters(window, self._lower_bound)
        index = TimeIndex(self._mapping, self._columns)
        passed_over = 0
        for group in groups:
            for job in self._job_values.get(group, ()):
                rows = sorted(set(connection.execute(self._window_sql, bounds | {"job": job})))
                if rows:
                    index.add(self._batch_of_job(connection, job, rows), self._describe)
                (total,) = connection.execute(f"SELECT count(*) {self._rows_of_job}", {"job": job}).fetchone()
                passed_over += total - len(rows)
        row_ids, selection = index.pick(groups, window)
        selection.count += passed_over
        selection.is_newest_first |= self._is_newest_first
        return row_ids, selection

    def _batch_of_job(self, connection: Connection, job: Any, rows: list[tuple[Any, ...]]) -> RecordBatch:
        """Turn the rows that the window's query gave for one job into a batch."""
        row_ids, *times = map(list, zip(*rows, strict=True))
        values = {column[0]: [job] * len(rows) for column in self._columns.grouping}
        values |= {column[0]: column_times for column, column_times in zip(self._columns.times, times, strict=True)}
        return self._batch(runner_on(connection), row_ids, values)
