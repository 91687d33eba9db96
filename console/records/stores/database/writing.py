"""Changing rows in a database server: all in one short transaction, or none."""

import re
import time
from collections.abc import Sequence
from datetime import UTC

from console.model.errors import RunrollError
from console.model.job import Scalar, Source
from console.model.records import Location
from console.records.claim_columns import is_claim_column
from console.records.edits.backup import back_up_as_json
from console.records.edits.update import (
    PATIENCE,
    MatchedRow,
    OutcomeUnknownError,
    UpdateRequest,
    WriteResult,
    explaining_failure,
)
from console.records.faults import SourceBusyError, UnreadableSourceError
from console.records.field_mapping import field_mapping
from console.records.rows import Row
from console.records.sql.parameters import Parameters
from console.records.sql.row_changes import backup_entry, change_statement
from console.records.store import DeclaredStatuses
from console.records.stores.database.dialect import ColumnKind, Dialect, Failure, ServerError, WriteRules
from console.records.stores.database.history_rows import local_time
from console.records.stores.database.server import CommitUnknownError, Server, server_for
from console.records.stores.database.table import ServerTable
from console.records.stores.database.whole_rows import ask_about_table, fetch_whole_rows, key_at
from console.records.values import Column, as_text, value_at
from console.text.sanitizing import redact
from console.text.times import parse_time

NO_KEY = "its records come from a view or a SELECT, or have no key; name a table in `records`, or set `reset_sql`"
_REASONS = {
    Failure.LOCKED: "another session has locked a row or the table, so a worker may be at it; try again",
    Failure.CONSTRAINT: "the table refuses the change ({}); correct `status` or `clear`, or reset the entry to failed",
    Failure.DENIED: "{}; grant it, or set `reset_database`",
}


class _NotAsPlannedError(Exception):
    """A row has changed since it was read."""


def _writing_server(source: Source) -> Server:
    database = source.reset_database or source.database
    assert database is not None
    return server_for(database)


def read_declared_statuses(source: Source, location: Location) -> DeclaredStatuses:
    """Read what the schema says of a row's status column. Raises UnreadableSourceError if that fails."""
    column = location.status_field
    if not column or source.database is None:
        return DeclaredStatuses()

    def read(dialect: Dialect, table: ServerTable) -> DeclaredStatuses:
        return DeclaredStatuses() if table.is_query else dialect.declared_statuses(table.keys, column)

    return ask_about_table(server_for(source.database), source, read)


def triggers_of(source: Source) -> tuple[str, ...]:
    """Return the names of the triggers that an update of a source's table runs, or none if they can't be read."""
    try:
        return ask_about_table(_writing_server(source), source, _rules_of).triggers
    except UnreadableSourceError:
        return ()


def _rules_of(dialect: Dialect, table: ServerTable) -> WriteRules:
    return dialect.write_rules(table.keys if table.keys.is_table else None)


def why_unchangeable(source: Source, location: Location) -> str | None:
    """Say why a row could not be changed, or return None if it could."""

    def ask(dialect: Dialect, table: ServerTable) -> str | None:
        if source.reset_sql and location.address:  # which may need no privilege on the table, if it calls a function
            return dialect.write_rules(None).obstacle
        if not (location.address and table.keys.is_table and table.keys.key):
            return NO_KEY
        return dialect.write_rules(table.keys).obstacle

    try:
        return ask_about_table(_writing_server(source), source, ask)
    except (UnreadableSourceError, SourceBusyError) as error:
        return str(error)


class RowUpdate:
    """One reset's change to one table. The rows are read and backed up first, so that no lock waits for our disk."""

    _server: Server
    _table: ServerTable
    _rules: WriteRules

    def __init__(self, request: UpdateRequest) -> None:
        self._request, self._source = request, request.source
        self._addresses = [target.location.address for target in request.targets]
        self._before: list[Row] = []

    def apply(self) -> WriteResult:
        """Change every target, or else none. Raises RunrollError if none was changed, or if that can't be told."""
        request, path = self._request, self._source.path
        if why := why_unchangeable(self._source, request.targets[0].location):
            raise RunrollError(f"{path} was not changed: {why}")
        try:
            with explaining_failure(path):
                self._server = _writing_server(self._source)
                matches = ask_about_table(self._server, self._source, self._read_targets)
                back_up_as_json(request.workspace.backups, self._backup_name(), map(backup_entry, self._before))
                self._write(matches)
        except _NotAsPlannedError:
            raise RunrollError(f"{path} was not changed: a row is no longer as planned; reset again") from None
        except ServerError as error:
            reason = _REASONS.get(error.failure, "{}").format(redact(str(error)))
            raise RunrollError(f"{path} was not changed: {reason}") from None
        request.on_changed(match.identity for match in matches)
        # A worker may claim an entry the moment that it is back, and that undoes nothing.
        return WriteResult(lambda: True)

    def _backup_name(self) -> str:
        return "/database/" + re.sub(r"[^\w.-]", "_", self._table.keys.name)

    def _read_targets(self, dialect: Dialect, table: ServerTable) -> list[MatchedRow]:
        """Read the targets' whole rows. Raises _NotAsPlannedError unless each is still the claim that was planned."""
        self._table, self._rules = table, _rules_of(dialect, table)
        self._before = self._fetch(dialect)
        matches = self._request.find_targets(self._before)
        if not len(matches) == len(self._before) == len(self._addresses):
            raise _NotAsPlannedError
        return matches

    def _write(self, matches: Sequence[MatchedRow]) -> None:
        """Make the transaction. If the answer to its commit is lost, read the rows again to learn what became of it."""
        try:
            self._server.write(lambda dialect: self._compare_and_set(dialect, matches))
        except CommitUnknownError as lost:
            was_committed = self._was_committed()
            if was_committed is None:
                self._request.on_changed(match.identity for match in matches)  # so that no old proof is used again
                raise OutcomeUnknownError(
                    f"{self._source.path} was lost while the reset was being committed ({lost}), so it may or may not"
                    " have been changed; look at the job once the server is back"
                ) from None
            if not was_committed:
                raise ServerError(Failure.UNREACHABLE, f"the connection was lost ({lost}); reset again") from None

    def _compare_and_set(self, dialect: Dialect, matches: Sequence[MatchedRow]) -> None:
        if not self._is_as_before(self._fetch(dialect, lock=True)) or self._is_any_lock_held(dialect):
            raise _NotAsPlannedError
        if self._source.role == "queue" or self._source.reset_sql:  # a manifest's end is written in UTC
            dialect.use_own_zone()
        for match in matches:
            count = dialect.execute(*self._statement(dialect, match)).matched
            if count != 1 and not self._source.reset_sql:
                raise ValueError("a trigger or a rule on its table set the change aside")
        if self._source.reset_sql:
            self._require_own_way_worked(dialect)

    def _is_any_lock_held(self, dialect: Dialect) -> bool:
        """Return whether a worker holds a target's advisory lock, which it can take without changing the row."""
        column = field_mapping(self._source, "database").fields_for(self._table.names).columns.get("lock")
        if column is None:
            return False
        keys = {as_text(value_at(row.record, column)) for row in self._before} - {""}
        return any(dialect.locks_held(keys).values())

    def _require_own_way_worked(self, dialect: Dialect) -> None:
        """Raise ValueError if `reset_sql` has left a target with its old status."""
        dialect.use_utc()
        self._request.require_none_open(self._fetch(dialect))

    def _statement(self, dialect: Dialect, match: MatchedRow) -> tuple[str, Parameters]:
        row = match.row
        if self._source.reset_sql:
            return self._source.reset_sql, self._request.own_way_values(match.identity)
        change = self._request.change_for(row)
        if change != "remove":
            change = {
                column: self._spelled(dialect, column, value)
                for column, value in change.items()
                if not self._must_stay(column, value)
            }
        defaults = self._rules.required & self._rules.with_default
        return change_statement(
            self._table.keys.sql, key_at(self._table, row.address), row.record, change, dialect.quote, defaults=defaults
        )

    def _must_stay(self, column: Column, value: Scalar | None) -> bool:
        """Return whether a column that only its name shows to be a claim's must have a value, and has no default."""
        is_guess = value is None and self._source.clear is None and is_claim_column(column[0])
        return is_guess and column[0] in self._rules.required - self._rules.with_default

    def _spelled(self, dialect: Dialect, column: Column, value: Scalar | None) -> Scalar | None:
        """Return a new value as the server takes it, which matters for a time with a zone."""
        if self._table.columns.get(column[0]) is ColumnKind.MOMENT and (moment := parse_time(value, UTC)):
            return dialect.moment(local_time(UTC, moment))
        return value

    def _was_committed(self) -> bool | None:
        """Read the rows again, and return whether they have changed. Return None if that can't be told in time.

        They are locked for the read, which fails for as long as the lost transaction has not ended.
        """
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            self._server.ask_again()
            try:
                rows = self._server.write(lambda dialect: self._fetch(dialect, lock=True))
            except (ServerError, CommitUnknownError):
                time.sleep(0.1)
                continue
            is_any_as_before = bool(self._request.find_targets(rows))
            if is_any_as_before and not self._may_lock:  # with no lock, the commit may be yet to come
                return None
            return not is_any_as_before
        return None

    def _pairs(self, rows: list[Row]) -> list[tuple[Row, Row]]:
        before = {row.address: row for row in self._before}
        return [(row, before[row.address]) for row in rows if row.address in before]

    def _is_as_before(self, rows: list[Row]) -> bool:
        """Return whether these are the rows that were backed up. A query's may turn on the time."""
        if len(rows) != len(self._before) or len(self._request.find_targets(rows)) != len(rows):
            return False
        return not self._table.keys.is_table or all(row.record == before.record for row, before in self._pairs(rows))

    @property
    def _may_lock(self) -> bool:
        """Whether the rows can be locked. A user who resets only through a function may have no right to."""
        return self._table.keys.is_table and not self._rules.obstacle

    def _fetch(self, dialect: Dialect, *, lock: bool = False) -> list[Row]:
        """Fetch the targets' whole rows. With `lock`, lock a table's, or fail at once."""
        return fetch_whole_rows(dialect, self._table, self._source, self._addresses, lock=lock and self._may_lock)
