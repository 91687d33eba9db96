"""Writing and reading the `audit` table. Plain SQL, since importing sqlite-utils would slow every action."""

import sqlite3
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from console.model.plan import AuditEntry, Change
from console.state.rows import as_json, storable

_COLUMNS = AuditEntry.__struct_fields__


def insert_audit_entry(connection: sqlite3.Connection, entry: AuditEntry) -> int:
    """Add an entry to the audit, with its secrets masked, and return the id that it was given."""
    row = asdict(entry)
    row["id"] = None  # SQLite chooses it
    row["reason"] = storable(entry.reason)
    row["changes"] = as_json([_storable_change(change) for change in entry.changes])
    values = ", ".join(f":{column}" for column in _COLUMNS)
    return connection.execute(f"INSERT INTO audit ({', '.join(_COLUMNS)}) VALUES ({values})", row).lastrowid or 0


def _storable_change(change: Change) -> Change:
    """Return a change with its texts made valid UTF-8, and their secrets masked."""
    texts = {field: storable(text) for field, text in asdict(change).items() if text and field != "kind"}
    return replace(change, **texts)


def update_audit_result(connection: sqlite3.Connection, audit_id: int, result: str, backup: str | None) -> None:
    """Set the result of an audit entry, and the path of its backup."""
    connection.execute("UPDATE audit SET result = ?, backup = ? WHERE id = ?", (storable(result), backup, audit_id))


def select_audit_entries(connection: sqlite3.Connection, limit: int) -> list[AuditEntry]:
    """Return the newest `limit` entries of the audit, oldest first."""
    rows = connection.execute(f"SELECT {', '.join(_COLUMNS)} FROM audit ORDER BY id DESC LIMIT ?", (limit,)).fetchall()
    return [_entry_from_row(row) for row in reversed(rows)]


def _entry_from_row(row: tuple[Any, ...]) -> AuditEntry:
    fields = dict(zip(_COLUMNS, row, strict=True))
    fields["forced"] = bool(fields["forced"])
    fields["changes"] = msgspec.json.decode(fields["changes"], type=tuple[Change, ...])
    return AuditEntry(**fields)
