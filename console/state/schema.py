"""Creating and migrating the state database. A new format is one more migration here, and `FORMAT` goes up by one."""

import os
import sqlite3
from contextlib import closing

from sqlite_utils import Database, Migrations

from console.state.database import FORMAT

migrations = Migrations("runroll")


@migrations()
def format_1(database: Database) -> None:
    """Create the tables of runs, notes and the audit."""
    run_columns = {
        "seq": int,
        "job": str,
        "id": str,
        "started": float,
        "ended": float,
        "slot": float,
        "last_slot": float,
        "exit_code": int,
        "items": int,
        "key": str,
        "outcome": str,
        "reason": str,
        "stage": str,
        "entry": str,
        "log": str,
        "host": str,
        "trigger": str,
        "actor": str,
        "skip": str,
        "steps": str,
        "job_process": str,
        "wrapper_process": str,
    }
    runs = database.create_table("runs", run_columns, pk="seq", not_null=("job", "id", "started", "outcome"))
    runs.create_index(["job", "id"], unique=True)
    runs.create_index(["job", "started", "outcome", "slot"])  # enough to pass over old runs unread
    runs.create_index(["job", "key"])
    database.execute("CREATE INDEX idx_runs_open ON runs (job) WHERE outcome = 'running'")

    note_columns = {"seq": int, "job": str, "kind": str, "at": float, "subject": str, "text": str, "number": float}
    notes = database.create_table("notes", note_columns, pk="seq", not_null=("job", "kind", "at", "subject", "text"))
    notes.create_index(["kind", "job", "at"])  # some are asked for by kind alone

    audit_columns = {
        "id": int,
        "at": float,
        "forced": int,
        "user": str,
        "action": str,
        "job": str,
        "reason": str,
        "result": str,
        "changes": str,
        "backup": str,
    }
    database.create_table("audit", audit_columns, pk="id")


def migrate(connection: sqlite3.Connection) -> None:
    """Bring a database up to the current format. The caller holds the writers' lock, as racing migrations fail."""
    database = Database(connection, execute_plugins=False)
    migrations.apply(database)
    database.execute(f"PRAGMA user_version = {FORMAT}")


def create(path: str) -> None:
    """Create an empty state database that only its owner may read.

    It is built under another name, so that no reader, and no later run after a kill, meets half a database.
    """
    draft = path + ".new"
    for leftover in (draft, draft + "-journal"):
        if os.path.exists(leftover):
            os.unlink(leftover)
    os.close(os.open(draft, os.O_WRONLY | os.O_CREAT, 0o600))
    with closing(sqlite3.connect(draft)) as connection:
        migrate(connection)
    if os.path.exists(path + "-journal"):  # of a database that was moved aside; SQLite would play it into this one
        os.rename(path + "-journal", path + ".old-journal")
    os.rename(draft, path)
