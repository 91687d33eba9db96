"""Writing our store. Each method is one transaction, on disk before it returns, and raises StoreError if it is not."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

from msgspec.structs import astuple

from console.host.locks import LOCK_TIMEOUT, open_lock_file, try_lock
from console.host.sqlite.reader import thread_lock_for
from console.model.errors import RunrollError
from console.model.notes import JOB_NOTES, Note, Pruned
from console.model.plan import AuditEntry, Change
from console.model.records import Run
from console.state.database import FORMAT, StateError, as_state_error, database_path, read_format
from console.state.notes import note_row
from console.state.rows import COLUMNS, as_json, run_row, storable

_NAMES = ", ".join(f'"{column}"' for column in COLUMNS)
_SAVE = (
    f"INSERT INTO runs (job, {_NAMES}) VALUES (?{', ?' * len(COLUMNS)}) ON CONFLICT (job, id) DO UPDATE SET "
    + ", ".join(f'"{column}" = excluded."{column}"' for column in COLUMNS[1:])
)


class StateWriter:
    def __init__(self, state_dir: str) -> None:
        self.state_dir = state_dir
        self.path = database_path(state_dir)

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        """Writers queue on a file lock, which is quicker than SQLite's back-off and also covers migrations."""
        try:
            with open_lock_file(self.state_dir, ".store") as descriptor:
                if not try_lock(descriptor, 2 * LOCK_TIMEOUT):
                    raise StateError(f"{self.path}: another writer has held it for over a minute")
                if not os.path.lexists(self.path):
                    from console.state.schema import create

                    create(self.path)
                with (
                    thread_lock_for(self.path),
                    closing(sqlite3.connect(self.path, timeout=LOCK_TIMEOUT)) as connection,
                ):
                    if read_format(connection, self.path) < FORMAT:
                        from console.state.schema import migrate

                        migrate(connection)
                    # Otherwise a power cut can bring the journal back, and undo the record of a start that happened.
                    connection.execute("PRAGMA synchronous = EXTRA")
                    yield connection
                    connection.commit()
        except (OSError, sqlite3.Error, UnicodeDecodeError) as error:
            raise as_state_error(self.path, error) from None
        except RunrollError as error:
            raise StateError(str(error)) from None

    def save_runs(self, job: str, *runs: Run) -> None:
        """Adds these runs, or brings up to date those that are there."""
        with self._connection() as connection:
            connection.executemany(_SAVE, [(job, *run_row(run)) for run in runs])

    def add_notes(self, *notes: Note) -> None:
        """Add notes, each in the place of any that its class says it replaces."""
        rows = [note_row(note) for note in notes]
        which = [
            (row.job, row.kind, row.subject) for note, row in zip(notes, rows, strict=True) if note.storage.replaces
        ]
        with self._connection() as connection:
            connection.executemany("DELETE FROM notes WHERE job = ? AND kind = ? AND subject = ?", which)
            connection.executemany(
                "INSERT INTO notes (job, kind, at, subject, text, number) VALUES (?,?,?,?,?,?)", rows
            )

    def record_intent(self, entry: AuditEntry) -> int:
        changes = [
            Change(change.kind, *(text and storable(text) for text in astuple(change)[1:])) for change in entry.changes
        ]
        values = (entry.at, entry.user, entry.action, entry.job, storable(entry.reason), entry.result, entry.forced)
        with self._connection() as connection:
            cursor = connection.execute(
                "INSERT INTO audit (at, user, action, job, reason, result, forced, changes, backup) "
                "VALUES (?,?,?,?,?,?,?,?,?)",
                (*values, as_json(changes), entry.backup),
            )
            return cursor.lastrowid or 0

    def record_result(self, audit_id: int, result: str, backup: str | None) -> None:
        with self._connection() as connection:
            connection.execute(
                "UPDATE audit SET result = ?, backup = ? WHERE id = ?", (storable(result), backup, audit_id)
            )

    def remove_after(self, job: str, time: float) -> None:
        """Remove the job's runs and notes that are dated after this time, but not the facts that hold at any time."""
        timeless = ", ".join(f"'{each.storage.kind}'" for each in JOB_NOTES if each.storage.is_timeless)
        with self._connection() as connection:
            connection.execute("DELETE FROM runs WHERE job = ? AND started > ?", (job, time))
            earlier = "UPDATE notes SET at = min(at, :time), number = min(number, :time)"
            connection.execute(f"{earlier} WHERE job = :job AND kind = 'pruned'", {"job": job, "time": time})
            connection.execute(f"DELETE FROM notes WHERE job = ? AND at > ? AND kind NOT IN ({timeless})", (job, time))

    def prune(self, job: str, before: float, now: float) -> None:
        """Forgets closed runs older than `before`. The mark comes first, so no forgotten slot looks missed."""
        from console.state.schema import prune

        self.add_notes(Pruned(job, now, before))
        with self._connection() as connection:
            prune(connection, job, before, now)
