"""Changing rows of someone else's SQLite database, all in one transaction."""

import os
import sqlite3
import time
from collections.abc import Sequence
from contextlib import closing

from console.host.sqlite.reader import DatabaseBusyError, LockFreeReader, database_uri, thread_lock_for
from console.model.errors import RunrollError
from console.model.job import Job
from console.records.edits.backup import keep_notes
from console.records.edits.json_text import with_values
from console.records.edits.locking import flocked
from console.records.edits.update import (
    PATIENCE,
    Change,
    Changed,
    EditTarget,
    EditWorkspace,
    MatchedRow,
    RecordEdit,
    Values,
    WriteResult,
    matches,
)
from console.records.files import stat_file
from console.records.rows import Address, Row
from console.records.stores.sqlite.schema import ROWID, quote
from console.records.stores.sqlite.store import lenient_text
from console.records.values import Record


class _RowKey:
    """The row at an address: a table, then pairs of a column and its value."""

    def __init__(self, address: Address) -> None:
        self.table = str(address[0])
        self.key = dict(zip(map(str, address[1::2]), address[2::2], strict=True))
        self.where = " AND ".join(f"{name if name == ROWID else quote(name)} = ?" for name in self.key)

    def fetch(self, connection: sqlite3.Connection) -> Record | None:
        connection.text_factory = lenient_text
        cursor = connection.execute(f"SELECT * FROM {quote(self.table)} WHERE {self.where}", [*self.key.values()])
        rows = cursor.fetchall()
        return dict(zip((column[0] for column in cursor.description), rows[0], strict=True)) if rows else None


def edit(edit: RecordEdit, targets: Sequence[EditTarget], workspace: EditWorkspace, changed: Changed) -> WriteResult:
    """Change the targets. Only the change takes a lock, since a producer with no busy timeout fails meanwhile."""
    path, deadline = targets[0].location.path, time.monotonic() + PATIENCE

    def is_intact() -> bool:
        """Vouch only for rows that were deleted. Any other may have been written back under a new row id."""
        try:
            return edit.source.close == "remove" and not _find(edit, targets)
        except (sqlite3.Error, DatabaseBusyError, OSError):
            return False

    try:
        while found := _find(edit, targets):
            changes = [(match.row, edit.change(match.row, "sqlite")) for match in found]
            keep_notes(workspace.backups, path, (_note(match.row) for match in found))
            if _compare_and_set(path, changes, workspace.job):
                changed(match.identity for match in found)
                break
            if time.monotonic() > deadline:
                raise RunrollError(f"{path} was not changed: its rows keep changing; try again")
    except (sqlite3.Error, DatabaseBusyError) as error:
        raise RunrollError(f"{path} was not changed: {_cause(error)}") from None
    return WriteResult(is_intact)


def _find(edit: RecordEdit, targets: Sequence[EditTarget]) -> list[MatchedRow]:
    """Read the rows at the targets' addresses, without a lock, and return those that are still the targets."""
    path, addresses = targets[0].location.path, [target.location.address for target in targets]
    with closing(LockFreeReader(path)) as peek:
        records = peek.read(lambda connection: [_RowKey(each).fetch(connection) for each in addresses], PATIENCE)
    file = stat_file(path, edit.source.path)
    rows = [Row(record, file, address) for record, address in zip(records, addresses, strict=True) if record]
    return matches(edit, rows, targets)


def _note(row: Row) -> object:
    key = _RowKey(row.address)
    return {"table": key.table, "where": key.key, "row": row.record}


def _compare_and_set(path: str, changes: Sequence[tuple[Row, Change]], job: Job) -> bool:
    """Make all the changes, or none if any row is no longer as it was backed up."""
    from sqlite_utils import Database

    statements = [_statement(row, change) for row, change in changes]
    location = database_uri(os.path.realpath(path), "mode=rw")
    with (
        thread_lock_for(path),
        flocked(path, job),
        closing(sqlite3.connect(location, uri=True, timeout=PATIENCE)) as connection,
    ):
        # The job's triggers must behave as they do for the job.
        database = Database(connection, recursive_triggers=False, execute_plugins=False)
        database.execute("BEGIN IMMEDIATE")
        if any(_RowKey(row.address).fetch(connection) != row.record for row, _ in changes):
            return False
        for sql, values in statements:
            if database.execute(sql, values).rowcount != 1:
                raise RunrollError(f"{path} was not changed: a trigger on its table set the change aside")
        database.commit()
    return True


def _statement(row: Row, change: Change) -> tuple[str, list[object]]:
    key = _RowKey(row.address)
    if change == "remove":
        return f"DELETE FROM {quote(key.table)} WHERE {key.where}", [*key.key.values()]
    cells = _cells(row.record, change)
    settings = ", ".join(f"{quote(name)} = ?" for name in cells)
    return f"UPDATE OR ABORT {quote(key.table)} SET {settings} WHERE {key.where}", [*cells.values(), *key.key.values()]


def _cells(record: Record, change: Values) -> Record:
    cells: Record = {}
    for (name, *inside), value in change.items():
        if name not in record:
            raise ValueError(f"there is no column {name}")
        if inside:  # JSON kept in a text column
            text = cells.get(name, record[name]) or "{}"
            value = with_values(str(text).encode(), {tuple(inside): value}).decode()
        cells[name] = value
    return cells


def _cause(error: Exception) -> str:
    if isinstance(error, DatabaseBusyError) or "locked" in str(error):
        return f"another process held it for more than {PATIENCE} s; try again"
    if isinstance(error, sqlite3.IntegrityError):
        return f"the table refuses the new value ({error}); list a word that it allows first in `status`, or in `close`"
    return str(error)
