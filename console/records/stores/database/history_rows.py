"""Fetching the runs or heartbeats that a time window needs from a table, however long its history."""

from collections.abc import Sequence
from datetime import UTC, datetime, tzinfo
from functools import partial
from typing import Any, NamedTuple

from msgspec.structs import replace

from console.model.records import Phase, TimeWindow
from console.records.faults import UnreadableSourceError
from console.records.field_mapping import FieldMapping, list_keys
from console.records.liveness import earliest_live_record, living_pids
from console.records.rows import RowSelection, SurveyGoal
from console.records.sql.queries import LowerBound, first_time, last_kept_time, lower_bound_like, window_parameters
from console.records.stores.database.dialect import ColumnKind, Dialect
from console.records.stores.database.job_query import EVERY_ROW, JobQuery, TableView
from console.records.tables.index import IndexColumns, RecordBatch, TimeIndex, nested_values
from console.records.tables.survey import Survey
from console.records.values import Column, Record, as_text, value_at
from console.text.times import EARLIEST

SPARE = 2  # rows that are fetched ahead, since the next job's window may be a little longer
CLOCK_CHANGE = 2 * 3600  # the most by which a local time can go back


class FetchedAhead(NamedTuple):
    """One job's oldest rows and its latest, with or without those between."""

    records: list[Record]
    is_whole: bool


class HistoryRows:
    """Selects by time where the server can sort the table's times, and otherwise reads all of a job's rows."""

    def __init__(self, dialect: Dialect, view: TableView, sample: Sequence[Record]) -> None:
        self._view = view
        mapping, names = view.mapping, view.table.names
        self._are_manifests = mapping.settings.role == "manifests"
        self._mapping = FieldMapping(replace(mapping.settings, role="ledger")) if self._are_manifests else mapping
        self._columns = replace(IndexColumns.of(self._mapping, names), grouping=())  # the server picks the job's rows
        if mapping.is_timed and not self._columns.times:
            raise UnreadableSourceError(
                f"{view.table.keys.name} has no time among {list_keys(names)}; {mapping.time_advice}"
            )
        self._lower_bound = self._choose_lower_bound(dialect, sample)

    @property
    def wanted_index(self) -> list[Column]:
        """The columns of the index with which a job's rows are found at once, or none if no index would help."""
        return [*self._view.grouping, self._columns.times[0]] if self._lower_bound else []

    def _choose_lower_bound(self, dialect: Dialect, sample: Sequence[Record]) -> LowerBound | None:
        """Return how to spell a time for comparing with the table's, or None if its times don't sort."""
        columns = self._columns
        if len(columns.essential) != 1 or len(columns.times[0]) > 1 or self._mapping.settings.time_format:
            return None
        kind = self._view.kind_of(columns.times[0])
        if kind is ColumnKind.MOMENT:
            return lambda time: dialect.moment(local_time(UTC, time))
        if kind is ColumnKind.LOCAL_TIME:
            return partial(local_time, columns.zone)
        latest = max(filter(None, (value_at(record, columns.times[0]) for record in sample)), default=None)
        is_sortable = kind in (ColumnKind.TEXT, ColumnKind.INTEGER, ColumnKind.NUMBER) and latest is not None
        return lower_bound_like(latest) if is_sortable and latest else None

    def select(self, query: JobQuery, window: TimeWindow) -> tuple[list[Record], RowSelection]:
        """Return the records that a window needs, and a `RowSelection` for the caller to add them to."""
        if not self._mapping.is_timed or not self._columns.times or (self._are_manifests and not self._lower_bound):
            records = query.fetch(order=self._order(query))
            return records, RowSelection(count=len(records))
        if self._are_manifests:
            window = replace(window, since=min(window.since, self._oldest_open(query) or window.since), until=None)
        return self._pick(self._fetch_window(query, window), window)

    def _pick(self, records: list[Record], window: TimeWindow) -> tuple[list[Record], RowSelection]:
        index = TimeIndex(self._mapping, self._columns)
        index.add(_as_batch(records), lambda number: self._describe(records[number]))
        numbers, selection = index.pick([()], window)
        return [records[number] for number in numbers], selection

    def _fetch_window(self, query: JobQuery, window: TimeWindow) -> list[Record]:
        """Fetch the rows that may be in the window, the last few before it, and the oldest."""
        if self._lower_bound is None:
            return query.fetch(order=self._order(query))
        time = query.sql_for(self._columns.times[0])
        sql = f"SELECT {last_kept_time(query.rows, time)}, {first_time(query.rows, time)}"
        ((last_kept, first),) = query.run(sql, window_parameters(window, self._lower_bound))
        return query.fetch(self._all_but_between(query, first, last_kept), self._order(query))

    def _all_but_between(self, query: JobQuery, first: Any, last_kept: Any) -> str:
        """Return the condition that passes over only the well-formed times between these two, which a query gave."""
        if last_kept is None:
            return EVERY_ROW
        column = self._columns.times[0]
        if self._view.kind_of(column) is ColumnKind.MOMENT:
            first, last_kept = (query.dialect.moment(each.removesuffix("+00:00")) for each in (first, last_kept))
        time = query.sql_for(column)
        return f"({time} >= {query.parameter(last_kept)} OR {time} <= {query.parameter(first)} OR {time} IS NULL)"

    @property
    def can_fetch_ahead(self) -> bool:
        """Whether several jobs' windows can be fetched at once."""
        view, index = self._view, self.wanted_index
        is_by_name = len(view.grouping) == 1 and not view.mapping.settings.where
        return is_by_name and not self._are_manifests and bool(index) and view.table.is_indexed(index)

    def fetch_ahead(self, query: JobQuery, jobs: Sequence[Any], window: TimeWindow) -> dict[Any, FetchedAhead]:
        """Fetch a window for each of these jobs, in two statements for them all. `query` is about every row."""
        assert self._lower_bound is not None
        table, job, time = self._view.table.keys.sql, self._view.grouping[0], query.sql_for(self._columns.times[0])
        own_rows = f"FROM {table} WHERE {query.sql_for(job)} = runroll_value"
        names = query.dialect.distinct(table, query.sql_for(job), EVERY_ROW)
        sql = (
            f"SELECT runroll_value, {first_time(own_rows, time)}, {last_kept_time(own_rows, time)}"
            f" FROM ({names}) AS runroll_jobs WHERE runroll_value IN ({', '.join(map(query.parameter, jobs))})"
        )
        limits = query.run(sql, window_parameters(replace(window, keep=window.keep + SPARE), self._lower_bound))
        selects = [
            f"SELECT {self._view.select_list}, {number} AS runroll_job FROM {table}"
            f" WHERE {query.is_among(job, [value])} AND {self._all_but_between(query, first, last_kept)}"
            for number, (value, first, last_kept) in enumerate(limits)
        ]
        fetched = [FetchedAhead([], is_whole=last_kept is None) for *_, last_kept in limits]
        rows = query.run(f"{' UNION ALL '.join(selects)} ORDER BY {self._order(query)}") if selects else ()
        for row, record in zip(rows, self._view.records(rows), strict=True):
            fetched[row[-1]].records.append(record)
        return {value: each for (value, *_), each in zip(limits, fetched, strict=True)}

    def pick_from(self, fetched: FetchedAhead, window: TimeWindow) -> tuple[list[Record], RowSelection] | None:
        """Return what `select` would, or None if the window reaches back to rows that were passed over."""
        records, selection = self._pick(fetched.records, window)
        return (records, selection) if fetched.is_whole or selection.more else None

    def _order(self, query: JobQuery) -> str:
        """Return the nearest that there is to the order of writing: by a row's number, or else by time and key."""
        table = self._view.table
        times = [column[0] for column in self._columns.times[:1] if self._lower_bound]
        names = [table.row_number] if table.row_number else [*times, *table.keys.key]
        return ", ".join(map(query.dialect.quote, names))

    def _describe(self, record: Record) -> str:
        address = self._view.table.address(record, self._view.fields.columns.get("id"))
        return f"{self._view.table.keys.name}, row {address[-1]}" if address else self._view.table.keys.name

    def oldest(self, query: JobQuery, goal: SurveyGoal, since: float) -> float | None:
        """Return a time no later than that of the oldest row that `goal` seeks. A live run began after `since`."""
        if self._lower_bound is None:
            return self._survey(query.fetch(order=self._order(query)), goal)
        if goal is SurveyGoal.LIVE:
            return self._survey(self._rows_of_living_pids(query, self._lower_bound, since), goal)
        stated = [f"{cell} IS NOT NULL" for cell in self._cells_of(query, "status", "exit_code", "error")]
        unended = [f"{cell} IS NULL" for cell in self._cells_of(query, "end")]
        return self._oldest_where(query, " OR ".join([*stated, *unended]) or EVERY_ROW)

    def _survey(self, records: list[Record], goal: SurveyGoal) -> float | None:
        index = TimeIndex(self._mapping, self._columns)
        survey = Survey(goal, index, self._view.table.names, row_number=self._view.table.row_number)
        survey.add(_as_batch(records))
        return survey.oldest([()])

    def _rows_of_living_pids(self, query: JobQuery, lower_bound: LowerBound, since: float) -> list[Record]:
        """Fetch the rows from this boot that name a pid which some process has now."""
        pid, time, living = self._view.fields.columns.get("pid"), query.sql_for(self._columns.times[0]), living_pids()
        if pid is None:
            return []
        names_a_process = f"{query.sql_for(pid)} IS NOT NULL"
        if living is not None and self._view.kind_of(pid) is ColumnKind.INTEGER:
            names_a_process = f"{query.sql_for(pid)} IN ({', '.join(map(str, living))})"
        query.parameters["since"] = lower_bound(max(since, earliest_live_record()))
        return query.fetch(f"({time} >= :since OR {time} IS NULL) AND {names_a_process}", self._order(query))

    def _oldest_open(self, query: JobQuery) -> float | None:
        """Return a time no later than that of the oldest manifest that is open, as one matters at any age."""
        unended = " OR ".join(f"{cell} IS NULL" for cell in self._cells_of(query, "end")) or EVERY_ROW
        fields = self._view.fields
        status = fields.columns.get("status")
        if status is None:
            return self._oldest_where(query, unended)
        phases = {
            word: self._mapping.statuses.phase(as_text(word), fields.has_boolean_status)
            for word in query.distinct(status)
        }
        running = query.is_among(status, [word for word, phase in phases.items() if phase is Phase.RUNNING])
        silent = query.is_among(status, [word for word, phase in phases.items() if phase is None])
        return self._oldest_where(query, f"{running} OR {silent} AND {unended}")

    def _oldest_where(self, query: JobQuery, condition: str) -> float | None:
        """Return the time of the oldest row that meets a condition, or None if no row does."""
        time = query.sql_for(self._columns.times[0])
        records = query.fetch(f"{time} IS NOT NULL AND ({condition})", time, limit=1)
        if not records:
            return None
        return TimeIndex(self._mapping, self._columns).times_of(_as_batch(records))[0] or EARLIEST

    def _cells_of(self, query: JobQuery, *fields: str) -> list[str]:
        columns = self._view.fields.columns
        return [query.sql_for(columns[field]) for field in fields if field in columns]


def local_time(zone: tzinfo, time: float) -> str:
    """Spell a local time that is no later than that of any moment from this one on."""
    earlier = time if zone is UTC else time - CLOCK_CHANGE
    return datetime.fromtimestamp(earlier, zone).strftime("%Y-%m-%d %H:%M:%S")


def _as_batch(records: list[Record]) -> RecordBatch:
    def column(column: Column) -> list[object]:
        return nested_values([record[column[0]] for record in records], column)

    return RecordBatch(range(len(records)), column, records.__getitem__)
