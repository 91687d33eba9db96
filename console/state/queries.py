"""The audit's writes and queries, and the removal of history, through sqlite-utils.

No ordinary `status` or `run` needs any of this, so it is imported late. The caller commits.
"""

import sqlite3
from contextlib import suppress
from typing import Any

import msgspec
from msgspec.structs import asdict
from sqlite_utils.db import Database, NotFoundError, Table

from console.model.notes import JOB_NOTES, Expiry, Pruned
from console.model.plan import AuditEntry, Change
from console.state.rows import as_json, storable

# A slot's attempts are pruned together, since a later one does not show which steps an earlier one had started.
_PRUNABLE_RUNS = """
job = :job AND started < :before AND outcome != 'running' AND (slot IS NULL OR slot NOT IN (
    SELECT slot FROM runs WHERE job = :job AND slot IS NOT NULL AND (started >= :before OR outcome = 'running')
))
"""

# What must also be true of an old note for it to be pruned.
_EXPIRY_CONDITIONS = {
    Expiry.WITH_HISTORY: "true",
    Expiry.AFTER_EARLIER_RUNS: "NOT EXISTS (SELECT 1 FROM runs WHERE job = :job AND started <= notes.at)",
    Expiry.AFTER_EVERY_MUTE: "NOT EXISTS (SELECT 1 FROM notes WHERE job = :job AND kind = :kind AND number > :now)",
}

_decode_changes = msgspec.json.Decoder(tuple[Change, ...]).decode


def _table(connection: sqlite3.Connection, name: str) -> Table:
    """Return a table, or raise sqlite3.OperationalError if it is missing.

    sqlite-utils would read a missing table as empty, and make it anew on a write.
    """
    table = Database(connection, recursive_triggers=False, execute_plugins=False).table(name)
    if not table.exists():
        raise sqlite3.OperationalError(f"no such table: {name}")
    return table


def insert_audit_entry(connection: sqlite3.Connection, entry: AuditEntry) -> int:
    """Add an entry to the audit, with its secrets masked, and return the id that it was given."""
    row = asdict(entry)
    del row["id"]
    row["reason"] = storable(entry.reason)
    row["changes"] = as_json([_storable_change(change) for change in entry.changes])
    return _table(connection, "audit").insert(row).last_rowid or 0


def _storable_change(change: Change) -> Change:
    """Return a change with its texts made valid UTF-8, and their secrets masked."""
    texts = {field: storable(text) for field, text in asdict(change).items() if text and field != "kind"}
    return msgspec.structs.replace(change, **texts)


def update_audit_result(connection: sqlite3.Connection, audit_id: int, result: str, backup: str | None) -> None:
    """Set the result of an audit entry, and the path of its backup."""
    with suppress(NotFoundError):  # the database has been replaced since the action began
        _table(connection, "audit").update(audit_id, {"result": storable(result), "backup": backup})


def select_audit_entries(connection: sqlite3.Connection, limit: int) -> list[AuditEntry]:
    """Return the newest `limit` entries of the audit, oldest first."""
    columns = ", ".join(AuditEntry.__struct_fields__)
    rows = _table(connection, "audit").rows_where(select=columns, order_by="id DESC", limit=limit)
    return [_audit_entry_from_row(row) for row in rows][::-1]


def _audit_entry_from_row(row: dict[str, Any]) -> AuditEntry:
    row.update(forced=bool(row["forced"]), changes=_decode_changes(row["changes"]))
    return AuditEntry(**row)


def delete_old_history(connection: sqlite3.Connection, job: str, before: float, now: float) -> None:
    """Delete the job's runs and expired notes from before a time.

    A run that is still marked as running is kept. So is every run of a slot that has such a run, or a newer one.
    """
    values = {"job": job, "before": before, "now": now}
    _table(connection, "runs").delete_where(_PRUNABLE_RUNS, values)
    notes = _table(connection, "notes")
    for note_class in JOB_NOTES:
        storage = note_class.storage
        if storage.expiry in _EXPIRY_CONDITIONS:
            is_expired = f"job = :job AND kind = :kind AND at < :before AND {_EXPIRY_CONDITIONS[storage.expiry]}"
            notes.delete_where(is_expired, values | {"kind": storage.kind})


def delete_history_after(connection: sqlite3.Connection, job: str, time: float) -> None:
    """Delete the job's runs and notes that are dated after a time, except notes of a class marked `is_timeless`."""
    values = {"job": job, "time": time}
    _table(connection, "runs").delete_where("job = :job AND started > :time", values)
    notes = _table(connection, "notes")
    # A mark of pruning is moved back instead. Without it, the slots that were pruned would look missed.
    notes.db.execute(
        "UPDATE notes SET at = min(at, :time), number = min(number, :time) WHERE job = :job AND kind = :kind",
        values | {"kind": Pruned.storage.kind},
    )
    timeless = ", ".join(f"'{note_class.storage.kind}'" for note_class in JOB_NOTES if note_class.storage.is_timeless)
    notes.delete_where(f"job = :job AND at > :time AND kind NOT IN ({timeless})", values)
