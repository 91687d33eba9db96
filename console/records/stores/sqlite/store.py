"""The store for SQLite, and its reader, which never takes a lock on the database."""

import os
import sqlite3
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from sqlite3 import Connection
from typing import TYPE_CHECKING, TypeVar

import msgspec

from console.host.sqlite.reader import LONGEST_COMMIT, MOST_MEMORY, DatabaseBusyError, LockFreeReader
from console.model.job import Source
from console.model.records import Location, TimeWindow
from console.records.faults import LONGEST_QUERY, MB, SourceBusyError, SourceChangedError, UnreadableSourceError
from console.records.field_mapping import FieldMapping, field_mapping, list_keys
from console.records.file_store import FileByFileReader, FileStore, why_file_unwritable, why_not_movable
from console.records.files import SourceFile, match_path, require_regular
from console.records.rows import Address, Group, Part, PartTraits, Row, RowSelection, SurveyGoal
from console.records.store import DeclaredStatuses, SharedIndexes, StoreReader, StoreTraits
from console.records.stores.sqlite.queries import CHUNK, IndexSeek, TableScan, runner_on
from console.records.stores.sqlite.schema import (
    ROWID,
    awaits_first_time,
    cells_to_fetch,
    find_table,
    lenient_text,
    rows_naming,
    sample_rows,
)
from console.records.tables.index import IndexColumns
from console.records.tables.survey import Survey
from console.records.values import Column, Record

if TYPE_CHECKING:
    from console.records.edits.update import UpdateRequest, WriteResult

T = TypeVar("T")

CACHED_KB = 16_000  # jobs that share a table share its latest pages, and would otherwise each read them again
FIRST_READ_PATIENCE = 2  # seconds to wait for a writer while there is no earlier data to show
_STEPS_BETWEEN_TIME_CHECKS = 200_000


class SqliteStore(FileStore):
    """Reads and changes a table's rows. An address is the table, then each column that picks the row, and its value."""

    traits = StoreTraits(label="SQLite", default_zone="UTC", is_database=True)

    def open(self, source: Source, indexes: SharedIndexes) -> StoreReader:
        """Return a reader that keeps each database open."""
        return SqliteFilesReader(self.name, source)

    def describe(self, file: SourceFile, address: Address) -> str:
        """Name the file and, if the row has an address, its table and key."""
        if not address:
            return file.name
        return f"{file.name}, row {address[-1]} of {address[0]}"

    def row_key(self, address: Address) -> str:
        """Return the row's id, or the values of its primary key joined by "/". Return "" if it has no address."""
        return "/".join(map(str, address[2::2]))

    def whole_records(self, source: Source, rows: Sequence[Row]) -> list[Record]:
        """Read the rows again with every column. A row with no address, as from a view, stays as it was read."""
        from console.records.stores.sqlite.addresses import read_rows

        whole = {}
        for path in {row.file.path for row in rows}:
            addresses = [row.address for row in rows if row.file.path == path and row.address]
            records = read_rows(path, addresses, FIRST_READ_PATIENCE)
            whole[path] = dict(zip(addresses, records, strict=True))
        return [whole[row.file.path].get(row.address) or row.record for row in rows]

    def why_read_only(self, source: Source, location: Location) -> str | None:
        """Say why the row could not be updated or deleted, or return None if it could."""
        if match_path(source.path, location.path).status:
            return why_not_movable(location.path)
        if not location.address:
            return "its records come from a view or a SELECT, or have no key; name a table in `records`, with `where`"
        return why_file_unwritable(location.path)

    def is_changed_whole(self, source: Source, path: str) -> bool:
        """Return False: a database is never moved or removed, and `close = "remove"` deletes a row."""
        return False

    def update_file(self, request: "UpdateRequest") -> "WriteResult":
        """Change the targets' rows in one transaction."""
        from console.records.stores.sqlite.writing import update_rows

        return update_rows(request)

    def declared_statuses(self, source: Source, location: Location) -> DeclaredStatuses:
        """Return the status column's default, and the words that its CHECK allows."""
        from console.records.stores.sqlite.constraints import read_declared_statuses

        return read_declared_statuses(location)


class SqliteFilesReader(FileByFileReader):
    """Holds a `SqliteFile` for each of a source's files."""

    def __init__(self, format: str, source: Source) -> None:
        super().__init__(format)
        self._records = source.records
        self._unlearned = self._mapping = field_mapping(source, format)
        self._databases: dict[str, SqliteFile] = {}  # by path

    def set_files(self, files: Sequence[SourceFile]) -> None:
        """Take the files to read, keeping open any that is open already."""
        super().set_files(files)
        self._databases = {
            file.path: self._databases.get(file.path) or SqliteFile(file, self._records, self._unlearned)
            for file in files
        }

    def version(self, refresh: int) -> object:
        """Return a value that differs after a commit to any of the databases."""
        return [self._databases[file.path].version(file, refresh) for file in self.files]

    def files_oldest_first(self) -> Sequence[SourceFile]:
        """Return the files in the order in which they were last written."""
        return sorted(self.files, key=lambda file: file.mtime)

    def sample(self) -> Sequence[Record]:
        """Return rows from the newest database that has any."""
        samples = (self._databases[file.path].sample() for file in reversed(self.files_oldest_first()))
        return next(filter(None, samples), ())

    def records_naming(self, job: str, columns: Sequence[Column]) -> Iterator[Record]:
        """Yield a row of each database that has a job's name in one of these columns."""
        for file in reversed(self.files_oldest_first()):
            yield from self._databases[file.path].rows_naming(job, [column[0] for column in columns])

    def set_mapping(self, mapping: FieldMapping) -> None:
        """Index the tables by this mapping from now on."""
        self._mapping = mapping

    def parts_of(self, file: SourceFile) -> list[Part]:
        """Return one database's table."""
        database = self._databases[file.path]
        database.prepare(self._mapping)
        return [database]

    def forget(self) -> None:
        """Drop what was worked out about each database."""
        for database in self._databases.values():
            database.forget()


class SqliteFile:
    """The table that holds a source's records in one database. Call `version`, then `prepare`, before reading rows."""

    def __init__(self, file: SourceFile, records: str | None, mapping: FieldMapping) -> None:
        self._file, self._records = file, records
        self._unlearned = self._mapping = mapping  # the table is chosen before anything is learned from it
        self._database = LockFreeReader(file.path)
        self._refresh = -1
        self._refresh_began = 0.0
        self._version: object = None
        self._prepared_version: object = None  # for which the table was found and indexed
        self._failure: Exception | None = None
        self._was_read = False

    def version(self, file: SourceFile, refresh: int) -> object:
        """Return a value that differs after each commit, as the file's own stamp misses commits to a WAL.

        The database is looked at only once in each refresh.
        """
        if refresh == self._refresh:
            return self._version
        require_regular(file.path, file.mode)
        self._refresh_began = time.monotonic()
        real_path = os.path.realpath(file.path)
        if self._database.path != real_path:  # a link now leads elsewhere
            self._database.close()
            self._database = LockFreeReader(real_path)
        may_have_changed_unseen = self._file.unsettled and self._file.stamp == file.stamp
        if may_have_changed_unseen:
            self._database.close()
            self.forget()
        self._version = self._database.version()
        self._file, self._refresh = file, refresh
        if isinstance(self._failure, SourceBusyError):
            self.forget()
        return self._version

    def sample(self) -> list[Record]:
        """Return some of the table's rows. If it can't be read, return none, and leave `prepare` to say why."""
        try:
            if self._failure and self._prepared_version == self._version:
                raise type(self._failure)(*self._failure.args)
            return self._run(self._sample_on)
        except (UnreadableSourceError, SourceBusyError) as failure:
            self._failure, self._prepared_version = failure, self._version
            if isinstance(failure, SourceBusyError):  # nothing must be learned from the lack of rows
                raise
        return []

    def _sample_on(self, connection: Connection) -> list[Record]:
        table = find_table(connection, self._records, self._unlearned, self._file.name)
        return sample_rows(connection, table, self._unlearned)

    def rows_naming(self, job: str, columns: Sequence[str]) -> list[Record]:
        """Return a row that has a job's name in one of these columns. If it can't be read, `prepare` will say why."""

        def search(connection: Connection) -> list[Record]:
            table = find_table(connection, self._records, self._unlearned, self._file.name)
            return rows_naming(connection, table, self._unlearned, job, columns)

        try:
            return self._run(search)
        except UnreadableSourceError:
            return []

    def prepare(self, mapping: FieldMapping) -> None:
        """Find and index the table, once for each version and mapping. A failure is remembered, and raised again."""
        is_remapped = mapping is not self._mapping and self._failure is None
        if self._prepared_version != self._version or is_remapped:
            self._failure, self._mapping = None, mapping
            try:
                self._run(self._prepare_on)
                if isinstance(self._finder, TableScan) and not self._table.is_copy:
                    self._finder.prepare(self._run)
            except (UnreadableSourceError, SourceBusyError) as failure:
                self._failure = failure
            self._prepared_version = self._version
        if self._failure:
            raise type(self._failure)(*self._failure.args)

    def forget(self) -> None:
        """Make the next `prepare` start afresh."""
        self._prepared_version = None

    def _run(self, query: Callable[[Connection], T]) -> T:
        """Run a query on one committed state of the database, within a limit of time."""

        def limited(connection: Connection) -> T:
            deadline = time.thread_time() + LONGEST_QUERY  # CPU time, so that a busy host does not make it too slow
            connection.text_factory = lenient_text
            connection.set_progress_handler(lambda: time.thread_time() > deadline, _STEPS_BETWEEN_TIME_CHECKS)
            return query(connection)

        patience = LONGEST_COMMIT if self._was_read else FIRST_READ_PATIENCE
        try:
            result = self._database.read(limited, patience, since=self._refresh_began)
        except DatabaseBusyError as busy:
            # Remembered for this refresh, so that each job that shares the file does not wait in turn.
            self._failure = SourceBusyError(f"{self._file.name} {busy}; try again")
            raise self._failure from None
        except (sqlite3.Error, sqlite3.Warning, UnicodeDecodeError, MemoryError) as error:
            raise UnreadableSourceError(_describe_error(error, self._file.name)) from None
        self._was_read = True
        return result

    def _prepare_on(self, connection: Connection) -> None:
        """Find the table, and choose between seeking in an index and scanning.

        A temporary table lasts only as long as this connection, so one that needs a scan gets it now.
        """
        mapping, name = self._mapping, self._file.name
        self._table = table = find_table(connection, self._records, self._unlearned, name)
        self._columns = columns = IndexColumns.of(mapping, table.columns)
        if mapping.is_timed and not columns.times and not awaits_first_time(connection, table):
            raise UnreadableSourceError(
                f"{table.name} in {name} has no time among {list_keys(table.columns)}; {mapping.time_advice}"
            )
        self._wanted = cells_to_fetch(mapping, table.columns, table.primary_key)
        job_column = mapping.fields_for(table.columns).columns.get("job")
        has_one_row_for_each_job = job_column == table.primary_key and job_column != (table.row_number,)
        self.traits = PartTraits(table.columns, table.name, has_one_row_for_each_job, table.row_number)
        self._surveys: dict[SurveyGoal, Survey] = {}
        self._finder: IndexSeek | TableScan = IndexSeek(table, mapping, columns, name)
        if not self._finder.prepare(connection):
            self._finder = TableScan(table, mapping, columns, name)
            if table.is_copy:
                self._finder.prepare(runner_on(connection))
        self._prepared_connection = connection

    @property
    def groups(self) -> Collection[Group]:
        """Return the groups that have rows in the table."""
        return self._finder.groups

    def select(self, groups: Sequence[Group], window: TimeWindow) -> RowSelection:
        """Fetch the rows of these groups that a window needs."""
        return self._run(partial(self._select_on, groups, window))

    def _select_on(self, groups: Sequence[Group], window: TimeWindow, connection: Connection) -> RowSelection:
        """Do the work of `select` on one connection. Raises SourceChangedError if a row is now another job's."""
        # A commit since the scan leaves row ids as they were, unless they are those of a temporary table.
        if self._table.is_copy and connection is not self._prepared_connection:
            self._prepare_on(connection)
        connection.execute(f"PRAGMA cache_size = -{CACHED_KB}")
        numbers, selection = self._finder.pick(connection, groups, window)
        selection.rows += self._fetch(connection, numbers)
        may_be_outdated = connection is not self._prepared_connection and isinstance(self._finder, TableScan)
        if may_be_outdated and any(self._columns.group_of(row.record) not in groups for row in selection.rows):
            raise SourceChangedError
        return selection

    def _fetch(self, connection: Connection, row_ids: list[int]) -> list[Row]:
        """Fetch the wanted columns of the rows with these ids."""
        cells = ", ".join(self._wanted.values())
        sql = f"SELECT {cells}, {ROWID} FROM {self._table.sql} WHERE {ROWID} IN (SELECT value FROM json_each(?))"
        rows = []
        for start in range(0, len(row_ids), CHUNK):
            chunk = msgspec.json.encode(row_ids[start : start + CHUNK]).decode()
            for values in connection.execute(sql, (chunk,)).fetchall():
                record = dict(zip(self._wanted, values, strict=False))
                rows.append(Row(record, self._file, self._address(values[-1], record)))
        return rows

    def _address(self, row_id: int, record: Record) -> Address:
        """Return a row's address, such as `("runs", "_rowid_", 7)`, or `()` if it has no key of text or integers."""
        identity = self._table.identity
        if identity == (ROWID,):
            return self._table.name, ROWID, row_id
        if not identity:
            return ()
        address: Address = (self._table.name,)
        for name in identity:
            value = record[name]
            if not isinstance(value, str | int):
                return ()
            address += (name, value)
        return address

    def oldest(self, groups: Sequence[Group], goal: SurveyGoal) -> float | None:
        """Return a time no later than that of the groups' oldest row that `goal` seeks, or None if there is none."""
        if goal not in self._surveys:
            if self._table.is_copy:
                survey = self._run(partial(self._survey_copy, goal))
            else:
                survey = self._finder.survey(self._run, goal)
            self._surveys[goal] = survey
        return self._surveys[goal].oldest(groups)

    def _survey_copy(self, goal: SurveyGoal, connection: Connection) -> Survey:
        """Survey a temporary table in a single read, making it again if it went with an earlier connection."""
        if connection is not self._prepared_connection:
            self._prepare_on(connection)
        return self._finder.survey(runner_on(connection), goal)


def _describe_error(error: Exception, name: str) -> str:
    """Say why a query failed, and what to do about it."""
    message = str(error)
    if isinstance(error, MemoryError):
        return f"{name} takes more than {MOST_MEMORY // MB:,} MB of memory to query; narrow `records`"
    if "not a database" in message:
        return f"{name} is not a SQLite database, or is encrypted; correct `path` or `format`"
    if "malformed" in message or isinstance(error, UnicodeDecodeError):
        return f"{name} is damaged ({message}); restore it, or try the sqlite3 shell's .recover"
    if "interrupted" in message:
        return f"{name} took more than {LONGEST_QUERY} s to query; index its job and time columns, or narrow `records`"
    if "unable to open" in message or "readonly" in message:
        return f"{name} can't be opened ({message}); grant read access to it and to its -wal and -shm files"
    return f"{name} can't be queried ({message}); correct `records`"
