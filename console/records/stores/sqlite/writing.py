"""Changing rows of a job's SQLite database, all in one transaction."""

import os
import sqlite3
import time
from collections.abc import Sequence
from contextlib import closing
from functools import partial

from console.host.sqlite.reader import DatabaseBusyError, database_uri, thread_lock_for
from console.model.errors import RunrollError
from console.records.edits.backup import back_up_as_json
from console.records.edits.locking import flocked
from console.records.edits.update import PATIENCE, MatchedRow, UpdateRequest, WriteResult
from console.records.files import stat_file
from console.records.rows import Row
from console.records.sql.parameters import Parameters
from console.records.sql.queries import key_of, quote
from console.records.sql.row_changes import backup_entry, change_statement
from console.records.stores.sqlite.addresses import fetch_row, quote_column, read_rows


def update_rows(request: UpdateRequest) -> WriteResult:
    """Back up the target rows that are still as planned, and update or delete them in one transaction.

    Only the transaction takes a lock, since a producer with no busy timeout fails while a lock is held.
    """
    path = request.path
    deadline = time.monotonic() + PATIENCE
    try:
        while matches := _read_targets(request):
            statements = [_statement(request, match) for match in matches]
            back_up_as_json(request.workspace.backups, path, (backup_entry(match.row) for match in matches))
            if _compare_and_set(request, [match.row for match in matches], statements):
                request.on_changed(match.identity for match in matches)
                break
            if time.monotonic() > deadline:
                raise RunrollError(f"{path} was not changed: its rows keep changing; try again")
    except (sqlite3.Error, DatabaseBusyError) as error:
        raise RunrollError(f"{path} was not changed: {_describe_failure(error)}") from None
    return WriteResult(partial(_are_deleted, request))


def _read_targets(request: UpdateRequest) -> list[MatchedRow]:
    """Read the rows at the targets' addresses, without a lock, and return those that are still the targets."""
    addresses = [target.location.address for target in request.targets]
    records = read_rows(request.path, addresses, PATIENCE)
    file = stat_file(request.path, request.source.path)
    rows = [Row(record, file, address) for record, address in zip(records, addresses, strict=True) if record]
    return request.find_targets(rows)


def _are_deleted(request: UpdateRequest) -> bool:
    """Return whether the targets were to be deleted, and are gone.

    Only that can be vouched for quickly. A row that was updated may have been written back under a new row id.
    """
    try:
        return request.source.close == "remove" and not _read_targets(request)
    except (sqlite3.Error, DatabaseBusyError, OSError):
        return False


def _compare_and_set(request: UpdateRequest, rows: Sequence[Row], statements: Sequence[tuple[str, Parameters]]) -> bool:
    """Make all the changes and return True, or make none and return False if any row changed since its backup."""
    from sqlite_utils import Database

    path, job, is_own_way = request.path, request.workspace.job, bool(request.source.reset_sql)
    uri = database_uri(os.path.realpath(path), "mode=rw")
    with (
        thread_lock_for(path),
        flocked(path, job),
        closing(sqlite3.connect(uri, uri=True, timeout=PATIENCE)) as connection,
    ):
        # The job's triggers must behave as they do for the job.
        database = Database(connection, recursive_triggers=False, execute_plugins=False)
        database.execute("BEGIN IMMEDIATE")
        if any(fetch_row(connection, row.address) != row.record for row in rows):
            return False
        for sql, parameters in statements:
            if database.execute(sql, parameters).rowcount != 1 and not is_own_way:
                raise RunrollError(f"{path} was not changed: a trigger on its table set the change aside")
        if is_own_way:
            after = ((fetch_row(connection, row.address), row) for row in rows)
            request.require_none_open([Row(record, row.file, row.address) for record, row in after if record])
        database.commit()
    return True


def _statement(request: UpdateRequest, match: MatchedRow) -> tuple[str, Parameters]:
    """Return the SQL that makes a change, and its parameters."""
    if request.source.reset_sql:
        return request.source.reset_sql, request.own_way_values(match.identity)
    row = match.row
    table, change = quote(str(row.address[0])), request.change_for(row)
    return change_statement(table, key_of(row.address), row.record, change, quote_column, update="UPDATE OR ABORT")


def _describe_failure(error: Exception) -> str:
    if isinstance(error, DatabaseBusyError) or "locked" in str(error):
        return f"another process held it for more than {PATIENCE} s; try again"
    if isinstance(error, sqlite3.IntegrityError):
        return f"the table refuses the new value ({error}); list a word that it allows first in `status`, or in `close`"
    return str(error)
