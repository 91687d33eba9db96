"""Reading one table of a database server, for all the jobs that share it."""

import time
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any, TypeVar

from console.model.job import Source
from console.model.records import TimeWindow
from console.records.faults import SourceBusyError, UnreadableSourceError
from console.records.field_mapping import FieldMapping, field_mapping
from console.records.files import SourceFile, stand_in_file
from console.records.liveness import CLOCK_ERROR
from console.records.rows import Group, PartTraits, Row, RowSelection, SurveyGoal
from console.records.store import SourceParts, StoreReader
from console.records.stores.database.dialect import Dialect, Failure, ServerError
from console.records.stores.database.history_rows import FetchedAhead, HistoryRows
from console.records.stores.database.job_query import JobQuery, TableView, stated_values
from console.records.stores.database.queue_rows import MOST_COUNTED_DONE, QueueRows
from console.records.stores.database.read_ahead import ReadAhead
from console.records.stores.database.server import LEFT_ALONE, Server, as_source_error, server_for
from console.records.stores.database.table import ServerTable, find_table, sample_rows
from console.records.values import Record, as_comparable, normalise_job_name

T = TypeVar("T")

LARGE_TABLE = 10_000  # rows, from which an index is worth having


class DatabaseReader(StoreReader):
    """A source's table, which is its only `Part`. Nothing is held on the server between one call and the next."""

    traits: PartTraits
    _table: ServerTable
    _rows: HistoryRows | QueueRows

    def __init__(self, source: Source, format: str) -> None:
        assert source.database is not None
        self._database, self._records, self._name = source.database, source.records, source.path
        self._file = stand_in_file(source.path)
        self._unlearned = self._mapping = field_mapping(source, format)
        self._server: Server | None = None
        self._refresh = -1
        self._version: object = None
        self._failure: UnreadableSourceError | SourceBusyError | None = None  # so that each job does not wait in turn
        self._slow_until = 0.0
        self._sample: list[Record] = []
        self._view: TableView | None = None
        self._ahead: ReadAhead | None = None
        self._job_values: dict[Group, list[Any]] = {}  # how the table spells each group's job
        self._live_since: dict[tuple[Group, ...], float] = {}  # before which these groups are known to have no live run

    def set_files(self, files: Sequence[SourceFile]) -> None:
        """Do nothing: the only file is the one that stands in for the database."""

    def version(self, refresh: int) -> object:
        """Look at the table once in each refresh. Return a value that differs if its rows may have changed."""
        if refresh != self._refresh and time.monotonic() >= self._slow_until:
            self._failure = None
            self._server = server_for(self._database)  # a secret may have been changed
            self._refresh = refresh
            self._read(self._look)
        if self._failure:
            raise type(self._failure)(*self._failure.args)
        return self._version

    def _look(self, dialect: Dialect) -> None:
        """Find the table and sample it, unless the server can tell that nothing has been committed since."""
        marker = dialect.change_marker()
        if marker is not None and marker == self._version:
            return
        self._version, self._view = None, None
        self._table = find_table(dialect, self._records, self._unlearned, self._name)
        self._sample = sample_rows(dialect, self._table, self._unlearned)
        is_watchable = marker is not None and self._table.keys.is_table  # a view may turn on the time
        self._version = marker if is_watchable else object()

    def _read(self, work: Callable[[Dialect], T]) -> T:
        """Do some work in one transaction. A failure stands for the rest of the refresh, a slow query for longer."""
        assert self._server is not None
        try:
            return self._server.read(work)
        except UnreadableSourceError as error:
            self._failure = error if self._version is None else None
            raise
        except ServerError as error:
            failure = as_source_error(error, self._name)
            is_one_jobs_own = error.failure is Failure.OTHER and self._view is not None  # such as a bad `where`
            if not is_one_jobs_own:
                self._failure = failure
            if error.failure is Failure.SLOW:
                self._slow_until = time.monotonic() + LEFT_ALONE
            raise failure from None

    def sample(self) -> Sequence[Record]:
        """Return the table's last rows."""
        return self._sample

    def set_mapping(self, mapping: FieldMapping) -> None:
        """Select the rows by this mapping from now on."""
        self._mapping, self._view = mapping, None

    def parts(self, job: str, all_jobs: Collection[str]) -> SourceParts:
        """Return the table, having learned which jobs it names."""
        if self._view is None:
            self._view = self._read(self._prepare)
            self._ahead = self._read_ahead(self._view, all_jobs)
        return SourceParts([self], [], [self._file])

    def _prepare(self, dialect: Dialect) -> TableView:
        table = self._table
        view = TableView(dialect, table, self._mapping)
        self._rows = self._rows_of(dialect, view)
        self._job_values = {}
        if view.grouping and not self._mapping.settings.where:
            for value in JobQuery(dialect, view).distinct(view.grouping[0]):
                self._job_values.setdefault((as_comparable(value),), []).append(value)
        has_one_row_for_each_job = view.fields.columns.get("job") == table.keys.key and not table.row_number
        self.traits = PartTraits(table.names, table.keys.name, has_one_row_for_each_job, table.row_number)
        return view

    def _read_ahead(self, view: TableView, all_jobs: Collection[str]) -> ReadAhead | None:
        """Return what fetches the rows of the board's jobs together, if the table allows that."""
        rows = self._rows
        if not isinstance(rows, HistoryRows) or not rows.can_fetch_ahead:
            return None
        names = set(map(normalise_job_name, all_jobs))
        jobs = [values[0] for (name,), values in self._job_values.items() if name and normalise_job_name(name) in names]

        def fetch(jobs: Sequence[Any], window: TimeWindow) -> dict[Any, FetchedAhead]:
            return self._read(lambda dialect: rows.fetch_ahead(JobQuery(dialect, view), jobs, window))

        return ReadAhead(rows, jobs, fetch)

    def _rows_of(self, dialect: Dialect, view: TableView) -> HistoryRows | QueueRows:
        if self._mapping.settings.role == "queue":
            return QueueRows(view)
        return HistoryRows(dialect, view, self._sample)

    @property
    def groups(self) -> Collection[Group]:
        """Return the groups that have rows in the table. They are not looked for if the source has a `where`."""
        return self._job_values.keys()

    def _query_for(self, dialect: Dialect, groups: Sequence[Group]) -> JobQuery:
        view = self._view
        assert view is not None
        if self._mapping.settings.where:
            return JobQuery(dialect, view, stated_values(view, groups[0]))
        return JobQuery(dialect, view, [self._values_of(groups)])

    def _values_of(self, groups: Sequence[Group]) -> list[Any]:
        return [value for group in groups for value in self._job_values.get(group, ())]

    def select(self, groups: Sequence[Group], window: TimeWindow) -> RowSelection:
        """Fetch the rows of these groups that a window needs."""
        if not groups:
            return RowSelection()
        values = self._values_of(groups)
        from_ahead = self._ahead.select(values[0], window) if self._ahead and len(values) == 1 else None
        records, selection = from_ahead or self._read(partial(self._select_on, groups, window))
        id_column = self._mapping.fields_for(self._table.names).columns.get("id")
        selection.rows = [Row(record, self._file, self._table.address(record, id_column)) for record in records]
        if selection.more:
            selection.note = "only the rows that the verdict needs are read and counted"
        elif selection.unlisted:
            selection.note = f"not every entry is listed, and those that are done are counted to {MOST_COUNTED_DONE:,}"
        return selection

    def _select_on(
        self, groups: Sequence[Group], window: TimeWindow, dialect: Dialect
    ) -> tuple[list[Record], RowSelection]:
        query = self._query_for(dialect, groups)
        if isinstance(self._rows, QueueRows):
            return self._rows.select(query, window.entry_ids)
        return self._rows.select(query, window)

    def oldest(self, groups: Sequence[Group], goal: SurveyGoal) -> float | None:
        """Return a time no later than that of the groups' oldest row that `goal` seeks, or None if there is none."""
        rows, key = self._rows, tuple(groups)
        if not groups or isinstance(rows, QueueRows):
            return None
        since = self._live_since.get(key, 0)
        oldest = self._read(lambda dialect: rows.oldest(self._query_for(dialect, groups), goal, since))
        if goal is SurveyGoal.LIVE:  # an old run that is over does not come back to life
            self._live_since[key] = min(oldest or time.time(), time.time()) - CLOCK_ERROR
        return oldest

    def missing_index(self) -> tuple[str, str] | None:
        """Return the name of a large table that lacks the index that it needs, and the statement that adds that."""
        self._server = server_for(self._database)
        self._read(self._look)
        return self._read(self._missing_index_on)

    def _missing_index_on(self, dialect: Dialect) -> tuple[str, str] | None:
        table = self._table
        columns = self._rows_of(dialect, TableView(dialect, table, self._mapping)).wanted_index
        can_be_indexed = table.keys.is_table and bool(columns) and all(len(column) == 1 for column in columns)
        if not can_be_indexed or table.is_indexed(columns):
            return None
        ((count,),) = dialect.execute(
            f"SELECT count(*) FROM (SELECT 1 FROM {table.keys.sql} LIMIT {LARGE_TABLE}) AS few"
        ).rows
        if count < LARGE_TABLE:
            return None
        names = [column[0] for column in columns]
        index_name = "_".join([table.keys.name.rpartition(".")[2], *names])[:55] + "_runroll"
        return table.keys.name, dialect.create_index(table.keys, index_name, names)
