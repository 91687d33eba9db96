"""Writing the state database."""

import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from itertools import filterfalse

from console.host.locks import LOCK_TIMEOUT, open_lock_file, try_lock
from console.host.sqlite.reader import thread_lock_for
from console.model.errors import RunrollError
from console.model.notes import COPIED_NOTES, Mark, Note, Pruned
from console.model.plan import AuditEntry
from console.model.records import Outcome, Run
from console.state.database import FORMAT, StateError, as_state_error, database_path, read_format
from console.state.note_copies import lost_notes, read_copies, write_copies
from console.state.rows import QUOTED_RUN_COLUMNS, note_row, run_row, select_notes

_UPSERT_RUN = f"""
INSERT INTO runs (job, {", ".join(QUOTED_RUN_COLUMNS)}) VALUES (?{", ?" * len(QUOTED_RUN_COLUMNS)})
ON CONFLICT (job, id) DO UPDATE SET {", ".join(f"{column} = excluded.{column}" for column in QUOTED_RUN_COLUMNS[1:])}
"""
_DELETE_REPLACED_NOTE = "DELETE FROM notes WHERE job = ? AND kind = ? AND subject = ?"
_INSERT_NOTE = "INSERT INTO notes (job, kind, at, subject, text, number) VALUES (?, ?, ?, ?, ?, ?)"


class StateWriter:
    """Writes the state database of one folder, and creates or migrates it when needed.

    What a method writes is on disk before it returns. Otherwise it raises StateError.
    """

    def __init__(self, state_dir: str) -> None:
        self.state_dir = state_dir
        self.path = database_path(state_dir)

    def save_runs(self, job: str, *runs: Run) -> None:
        """Add these runs, or bring up to date those that are already there."""
        with self._transaction() as connection:
            self._restore_lost_notes(connection, job)
            connection.executemany(_UPSERT_RUN, [(job, *run_row(run)) for run in runs])
        # An attempt takes the place of its slot's mark, which must not come back if the attempt's record is lost.
        attempted = {run.slot for run in runs if run.outcome is Outcome.RUNNING}
        self._drop_copies(job, lambda note: isinstance(note, Mark) and note.slot in attempted)

    def add_notes(self, *notes: Note) -> None:
        """Add notes. If a note's class `replaces`, first delete the stored notes of the same job, kind and subject."""
        rows = [note_row(note) for note in notes]
        replacing = [row for note, row in zip(notes, rows, strict=True) if note.storage.replaces]
        with self._transaction() as connection:
            connection.executemany(_DELETE_REPLACED_NOTE, [(row.job, row.kind, row.subject) for row in replacing])
            connection.executemany(_INSERT_NOTE, rows)
        for note in notes:
            if type(note) in COPIED_NOTES:
                self._add_copy(note)

    def record_intent(self, entry: AuditEntry) -> int:
        """Add an action to the audit before it is carried out. Return the id that `record_result` takes."""
        from console.state.audit_rows import insert_audit_entry

        with self._transaction() as connection:
            return insert_audit_entry(connection, entry)

    def record_result(self, audit_id: int, result: str, backup: str | None) -> None:
        """Record in the audit how an action ended, and where its backup is."""
        from console.state.audit_rows import update_audit_result

        with self._transaction() as connection:
            update_audit_result(connection, audit_id, result, backup)

    def remove_after(self, job: str, time: float) -> None:
        """Remove the job's runs and notes dated after this time, except notes of a class marked `is_timeless`."""
        from console.state.pruning import delete_history_after

        self._drop_copies(job, lambda note: note.at > time and not note.storage.is_timeless)
        with self._transaction() as connection:
            delete_history_after(connection, job, time)

    def remove_runs(self, job: str, runs: Iterable[Run]) -> None:
        """Remove these runs of the job."""
        with self._transaction() as connection:
            connection.executemany("DELETE FROM runs WHERE job = ? AND id = ?", [(job, run.id) for run in runs])

    def prune(self, job: str, before: float, now: float) -> None:
        """Remove the job's finished runs and expired notes that are older than `before`, and add a Pruned note."""
        from console.state.pruning import delete_old_history

        self.add_notes(Pruned(job, now, before))  # first, so that no pruned slot ever looks missed
        with self._transaction() as connection:
            delete_old_history(connection, job, before, now)

    def _restore_lost_notes(self, connection: sqlite3.Connection, job: str) -> None:
        """Put back the copied notes that the database has lost. That comes before any new run, which is after them."""
        copies = read_copies(self.state_dir, job)
        if not copies:
            return
        stored = select_notes(connection, COPIED_NOTES, "AND job = ?", job)
        (last_serial,) = connection.execute("SELECT coalesce(max(seq), 0) FROM runs").fetchone()
        connection.executemany(_INSERT_NOTE, map(note_row, lost_notes(copies, stored, last_serial)))

    def _add_copy(self, note: Note) -> None:
        with suppress(OSError, RunrollError), self._writers_lock():  # the database has it
            write_copies(self.state_dir, note.job, [*read_copies(self.state_dir, note.job), note])

    def _drop_copies(self, job: str, is_void: Callable[[Note], bool]) -> None:
        """Remove those of the job's copied notes that no longer stand."""
        if not any(map(is_void, read_copies(self.state_dir, job))):
            return
        with suppress(OSError, RunrollError), self._writers_lock():
            write_copies(self.state_dir, job, filterfalse(is_void, read_copies(self.state_dir, job)))

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        """Give a connection whose writes are committed together when the block ends."""
        try:
            with self._writers_lock(), self._connect() as connection:
                # Otherwise a power cut can bring the journal back, and undo the record of a start that happened.
                connection.execute("PRAGMA synchronous = EXTRA")
                connection.execute("BEGIN IMMEDIATE")  # outside a transaction, sqlite-utils commits each statement
                yield connection
                connection.commit()
        except (OSError, sqlite3.Error, UnicodeDecodeError) as error:
            raise as_state_error(self.path, error) from None
        except RunrollError as error:
            raise StateError(str(error)) from None

    @contextmanager
    def _writers_lock(self) -> Iterator[None]:
        """Hold the file lock that allows one writer at a time, or raise StateError after waiting a minute for it.

        The file lock is quicker than SQLite's back-off, and covers migrations too.
        """
        with open_lock_file(self.state_dir, ".store") as descriptor:
            if not try_lock(descriptor, 2 * LOCK_TIMEOUT):
                raise StateError(f"{self.path}: another writer has held it for over a minute")
            yield

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        """Open the database, after creating it or bringing it up to the current format."""
        if not os.path.lexists(self.path):
            from console.state.schema import create

            create(self.path)
        with thread_lock_for(self.path), closing(sqlite3.connect(self.path, timeout=LOCK_TIMEOUT)) as connection:
            if read_format(connection, self.path) < FORMAT:
                from console.state.schema import migrate

                migrate(connection)
            yield connection
