"""Changing rows of a job's SQLite database, all in one transaction."""

import os
import sqlite3
import time
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from typing import NamedTuple

from console.host.sqlite.reader import DatabaseBusyError, database_uri, thread_lock_for
from console.model.errors import RunrollError
from console.model.job import Job
from console.records.edits.backup import back_up_as_json
from console.records.edits.json_text import with_values
from console.records.edits.locking import flocked
from console.records.edits.update import PATIENCE, MatchedRow, NewValues, RecordChange, UpdateRequest, WriteResult
from console.records.files import stat_file
from console.records.rows import Row
from console.records.stores.sqlite.addresses import RowKey, read_rows
from console.records.stores.sqlite.schema import quote
from console.records.values import Record


class _RowChange(NamedTuple):
    """A row as it was read and backed up, and what is to be done to it."""

    row: Row
    change: RecordChange


def update_rows(request: UpdateRequest) -> WriteResult:
    """Back up the target rows that are still as planned, and update or delete them in one transaction.

    Only the transaction takes a lock, since a producer with no busy timeout fails while a lock is held.
    """
    path = request.path
    deadline = time.monotonic() + PATIENCE
    try:
        while matches := _read_targets(request):
            changes = [_RowChange(match.row, request.change_for(match.row)) for match in matches]
            back_up_as_json(request.workspace.backups, path, (_backup_entry(match.row) for match in matches))
            if _compare_and_set(path, changes, request.workspace.job):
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


def _backup_entry(row: Row) -> object:
    key = RowKey(row.address)
    return {"table": key.table, "where": key.values, "row": row.record}


def _compare_and_set(path: str, changes: Sequence[_RowChange], job: Job) -> bool:
    """Make all the changes and return True, or make none and return False if any row changed since its backup."""
    from sqlite_utils import Database

    statements = [_statement(row, change) for row, change in changes]
    uri = database_uri(os.path.realpath(path), "mode=rw")
    with (
        thread_lock_for(path),
        flocked(path, job),
        closing(sqlite3.connect(uri, uri=True, timeout=PATIENCE)) as connection,
    ):
        # The job's triggers must behave as they do for the job.
        database = Database(connection, recursive_triggers=False, execute_plugins=False)
        database.execute("BEGIN IMMEDIATE")
        if any(RowKey(row.address).fetch(connection) != row.record for row, _ in changes):
            return False
        for sql, parameters in statements:
            if database.execute(sql, parameters).rowcount != 1:
                raise RunrollError(f"{path} was not changed: a trigger on its table set the change aside")
        database.commit()
    return True


def _statement(row: Row, change: RecordChange) -> tuple[str, list[object]]:
    """Return the SQL that makes a change, and its parameters."""
    key = RowKey(row.address)
    if change == "remove":
        return f"DELETE FROM {quote(key.table)} WHERE {key.where}", [*key.values.values()]
    cells = _new_cells(row.record, change)
    assignments = ", ".join(f"{quote(name)} = ?" for name in cells)
    sql = f"UPDATE OR ABORT {quote(key.table)} SET {assignments} WHERE {key.where}"
    return sql, [*cells.values(), *key.values.values()]


def _new_cells(record: Record, values: NewValues) -> Record:
    """Return the new content of each column that changes. Raises ValueError if the table lacks one."""
    cells: Record = {}
    for (name, *inside), value in values.items():
        if name not in record:
            raise ValueError(f"there is no column {name}")
        if inside:  # JSON kept in a text column
            text = cells.get(name, record[name]) or "{}"
            value = with_values(str(text).encode(), {tuple(inside): value}).decode()
        cells[name] = value
    return cells


def _describe_failure(error: Exception) -> str:
    if isinstance(error, DatabaseBusyError) or "locked" in str(error):
        return f"another process held it for more than {PATIENCE} s; try again"
    if isinstance(error, sqlite3.IntegrityError):
        return f"the table refuses the new value ({error}); list a word that it allows first in `status`, or in `close`"
    return str(error)
