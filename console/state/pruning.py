"""Removing history, through sqlite-utils.

No ordinary `status` or `run` needs any of this, so it is imported late. The caller commits.
"""

import sqlite3

from sqlite_utils.db import Database, Table

from console.model.notes import JOB_NOTES, Expiry, Pruned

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


def _table(connection: sqlite3.Connection, name: str) -> Table:
    """Return a table, or raise sqlite3.OperationalError if it is missing.

    sqlite-utils would read a missing table as empty, and make it anew on a write.
    """
    table = Database(connection, recursive_triggers=False, execute_plugins=False).table(name)
    if not table.exists():
        raise sqlite3.OperationalError(f"no such table: {name}")
    return table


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
