"""Our database's tables. A new format is one more migration, and FORMAT goes up by one."""

import os
import sqlite3

from sqlite_utils import Database, Migrations

from console.model.notes import JOB_NOTES, Expiry
from console.state.database import FORMAT

migrations = Migrations("runroll")

# What must also be true of an old note for it to be pruned.
EXPIRED = {
    Expiry.WITH_HISTORY: "true",
    Expiry.AFTER_EARLIER_RUNS: "NOT EXISTS (SELECT 1 FROM runs WHERE job = :job AND started <= notes.at)",
    Expiry.AFTER_EVERY_MUTE: "NOT EXISTS (SELECT 1 FROM notes WHERE job = :job AND kind = :kind AND number > :now)",
}


@migrations()
def format_1(db: Database) -> None:
    texts = ("key", "outcome", "reason", "stage", "entry", "log", "host", "trigger", "actor", "skip", "steps")
    db.create_table(
        "runs",
        {
            "seq": int,
            "job": str,
            "id": str,
            **dict.fromkeys(("started", "ended", "slot", "last_slot"), float),
            **dict.fromkeys(("exit_code", "items"), int),
            **dict.fromkeys((*texts, "job_process", "wrapper_process"), str),
        },
        pk="seq",
        not_null=("job", "id", "started", "outcome"),
    )
    db.table("runs").create_index(["job", "id"], unique=True)
    db.table("runs").create_index(["job", "started", "outcome", "slot"])  # enough to pass over old runs unread
    db.table("runs").create_index(["job", "key"])
    db.execute("CREATE INDEX idx_runs_open ON runs (job) WHERE outcome = 'running'")

    notes = {"seq": int, "job": str, "kind": str, "at": float, "subject": str, "text": str, "number": float}
    db.create_table("notes", notes, pk="seq", not_null=("job", "kind", "at", "subject", "text"))
    db.table("notes").create_index(["kind", "job", "at"])  # some are asked for by kind alone

    words = ("user", "action", "job", "reason", "result", "changes", "backup")
    db.create_table("audit", {"id": int, "at": float, "forced": int, **dict.fromkeys(words, str)}, pk="id")


def migrate(connection: sqlite3.Connection) -> None:
    """The caller holds the store's file lock: migrations that race each other fail as locked."""
    db = Database(connection, execute_plugins=False)
    migrations.apply(db)
    db.execute(f"PRAGMA user_version = {FORMAT}")


def create(path: str) -> None:
    """Built under another name, so that no reader, and no later run after a kill, meets half a database."""
    draft = path + ".new"
    for leftover in (draft, draft + "-journal"):
        if os.path.exists(leftover):
            os.unlink(leftover)
    os.close(os.open(draft, os.O_WRONLY | os.O_CREAT, 0o600))
    connection = sqlite3.connect(draft)
    try:
        migrate(connection)
    finally:
        connection.close()
    if os.path.exists(path + "-journal"):  # of a database that was moved aside; SQLite would play it into this one
        os.rename(path + "-journal", path + ".old-journal")
    os.rename(draft, path)


def prune(connection: sqlite3.Connection, job: str, before: float, now: float) -> None:
    db = Database(connection, execute_plugins=False)
    # A slot's attempts go together, since a later one does not show which steps an earlier one had started.
    kept = "SELECT slot FROM runs WHERE job = :job AND slot IS NOT NULL AND (started >= :before OR outcome = 'running')"
    old = f"job = :job AND started < :before AND outcome != 'running' AND (slot IS NULL OR slot NOT IN ({kept}))"
    db.table("runs").delete_where(old, {"job": job, "before": before})
    for note_class in JOB_NOTES:
        if condition := EXPIRED.get(note_class.storage.expiry):
            values = {"job": job, "kind": note_class.storage.kind, "before": before, "now": now}
            db.table("notes").delete_where(f"job = :job AND kind = :kind AND at < :before AND {condition}", values)
