"""A table in someone else's SQLite database."""

import os
import sqlite3
import time
from collections.abc import Callable, Collection, Sequence
from functools import partial
from sqlite3 import Connection
from typing import TypeVar

import msgspec

from console.host.sqlite.reader import LONGEST_COMMIT, MOST_MEMORY, DatabaseBusyError, LockFreeReader
from console.model.records import TimeWindow
from console.records.faults import LONGEST_QUERY, MB, SourceBusyError, SourceChangedError, UnreadableSourceError
from console.records.field_mapping import FieldMapping, list_keys
from console.records.files import SourceFile, require_regular
from console.records.rows import Address, Group, Part, PartTraits, Row, Selection, SurveyGoal
from console.records.stores.sqlite.queries import CHUNK, Scan, Seek, through
from console.records.stores.sqlite.schema import ROWID, find_table, quote, wanted_columns
from console.records.tables.index import IndexColumns
from console.records.tables.survey import Survey
from console.records.values import as_comparable, value_at

T = TypeVar("T")

CACHED_KB = 16_000  # jobs that share a table share its latest pages, and would otherwise each read them again

lenient_text = partial(str, encoding="utf-8", errors="replace")


class SqliteFile:
    def __init__(self, file: SourceFile, records: str | None, layout: FieldMapping) -> None:
        self._file, self._peek = file, LockFreeReader(file.path)
        self._records, self._layout = records, layout
        self._turn = -1
        self._turn_began = 0.0
        self._version: object = None
        self._prepared: object = None  # the version for which all that follows was worked out
        self._failure: Exception | None = None
        self._was_read = False

    def version(self, file: SourceFile, turn: int) -> object:
        """Looked at once a refresh. The file's own stamp misses commits to a WAL."""
        if turn != self._turn:
            require_regular(file.path, file.mode)
            self._turn_began = time.monotonic()
            if self._peek.path != (path := os.path.realpath(file.path)):  # a link now leads elsewhere
                self._peek.close()
                self._peek = LockFreeReader(path)
            if self._file.unsettled and self._file.stamp == file.stamp:
                self._peek.close()
                self.forget()
            self._file, self._version, self._turn = file, self._peek.version(), turn
            if isinstance(self._failure, SourceBusyError):
                self.forget()
        return self._version

    def parts(self, file: SourceFile) -> list[Part]:
        if self._prepared != self._version:
            self._failure = None
            try:
                self._read(self._prepare)
                if isinstance(self._finder, Scan) and not self._table.copied:
                    self._finder.prepare(self._read)
            except (UnreadableSourceError, SourceBusyError) as failure:
                self._failure = failure
            self._prepared = self._version
        if self._failure:
            raise type(self._failure)(*self._failure.args)
        return [self]

    def forget(self) -> None:
        self._prepared = None

    def _read(self, query: Callable[[Connection], T]) -> T:
        def limited(connection: Connection) -> T:
            deadline = time.thread_time() + LONGEST_QUERY  # so that a busy host does not make a query too slow
            connection.text_factory = lenient_text
            connection.set_progress_handler(lambda: time.thread_time() > deadline, 200_000)
            return query(connection)

        name = self._file.name
        try:
            result = self._peek.read(limited, LONGEST_COMMIT if self._was_read else 2, since=self._turn_began)
        except DatabaseBusyError as busy:
            # Remembered for this refresh, so that each job that shares the file does not wait in turn.
            self._failure = SourceBusyError(f"{name} {busy}; try again")
            raise self._failure from None
        except (sqlite3.Error, sqlite3.Warning, UnicodeDecodeError, MemoryError) as error:
            raise UnreadableSourceError(_explain(error, name)) from None
        self._was_read = True
        return result

    def _prepare(self, connection: Connection) -> None:
        layout, name = self._layout, self._file.name
        self._table = table = find_table(connection, self._records, layout, name)
        self._plan = plan = IndexColumns.of(layout, table.columns)
        shape = layout.fields_for(table.columns)
        if layout.is_timed and not plan.times:
            raise UnreadableSourceError(
                f"{table.name} in {name} has no time among {list_keys(table.columns)}; {layout.time_advice}"
            )
        self._wanted = wanted_columns(layout, table.columns, table.primary_key)
        by_job = "job" in shape.columns and table.primary_key == shape.columns["job"] != (table.row_number,)
        self.traits = PartTraits(table.columns, table.name, by_job, table.row_number)
        self._fetch = f"SELECT {', '.join(map(quote, self._wanted))}, {ROWID} FROM {table.sql} WHERE {ROWID} IN"

        self._surveys: dict[SurveyGoal, Survey] = {}
        self._finder: Seek | Scan = Seek(table, layout, plan, name)
        if not self._finder.prepare(connection):
            self._finder = Scan(table, layout, plan, name)
            if table.copied:
                self._finder.prepare(through(connection))
        self._prepared_on = connection

    @property
    def groups(self) -> Collection[Group]:
        return self._finder.groups

    def select(self, groups: Sequence[Group], span: TimeWindow) -> Selection:
        return self._read(partial(self._select, groups, span))

    def _select(self, groups: Sequence[Group], span: TimeWindow, connection: Connection) -> Selection:
        # A commit since the scan leaves row ids as they were, unless they are those of a temporary table.
        if self._table.copied and connection is not self._prepared_on:
            self._prepare(connection)
        connection.execute(f"PRAGMA cache_size = -{CACHED_KB}")
        numbers, selection = self._finder.pick(connection, groups, span)
        for start in range(0, len(numbers), CHUNK):
            batch = msgspec.json.encode(numbers[start : start + CHUNK]).decode()
            for values in connection.execute(f"{self._fetch} (SELECT value FROM json_each(?))", (batch,)).fetchall():
                record = dict(zip(self._wanted, values, strict=False))
                selection.rows.append(Row(record, self._file, self._address(values[-1], record)))
        if connection is not self._prepared_on and isinstance(self._finder, Scan):
            for row in selection.rows:
                if tuple(as_comparable(value_at(row.record, column)) for column in self._plan.grouping) not in groups:
                    raise SourceChangedError
        return selection

    def oldest(self, groups: Sequence[Group], sought: SurveyGoal) -> float | None:
        if sought not in self._surveys:
            if self._table.copied:
                survey = self._read(partial(self._survey_copy, sought))
            else:
                survey = self._finder.survey(self._read, sought)
            self._surveys[sought] = survey
        return self._surveys[sought].oldest(groups)

    def _survey_copy(self, sought: SurveyGoal, connection: Connection) -> Survey:
        if connection is not self._prepared_on:
            self._prepare(connection)
        return self._finder.survey(through(connection), sought)

    def _address(self, rowid: int, record: dict[str, object]) -> Address:
        """The table, then each column that picks out the row, and its value."""
        if self._table.identity == (ROWID,):
            return self._table.name, ROWID, rowid
        address: Address = (self._table.name,)
        for name in self._table.identity:
            value = record[name]
            if not isinstance(value, str | int):
                return ()
            address += (name, value)
        return address if self._table.identity else ()


def _explain(error: Exception, name: str) -> str:
    said = str(error)
    if isinstance(error, MemoryError):
        return f"{name} takes more than {MOST_MEMORY // MB:,} MB of memory to query; narrow `records`"
    if "not a database" in said:
        return f"{name} is not a SQLite database, or is encrypted; correct `path` or `format`"
    if "malformed" in said or isinstance(error, UnicodeDecodeError):
        return f"{name} is damaged ({said}); restore it, or try the sqlite3 shell's .recover"
    if "interrupted" in said:
        return f"{name} took more than {LONGEST_QUERY} s to query; index its job and time columns, or narrow `records`"
    if "unable to open" in said or "readonly" in said:
        return f"{name} can't be opened ({said}); grant read access to it and to its -wal and -shm files"
    return f"{name} can't be queried ({said}); correct `records`"
