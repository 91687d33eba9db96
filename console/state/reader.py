"""Reading the state database. No lock is taken, so a console that is suspended mid-read can't hold up a run."""

import sqlite3
import threading
import time
from collections.abc import Callable
from math import inf
from typing import NamedTuple, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from console.host.sqlite.reader import DatabaseBusyError, LockFreeReader
from console.model.evidence import StoredHistory
from console.model.job import Job
from console.model.notes import JUDGED_NOTES, NoteT, Ping, ScheduleSeen, notes_of
from console.model.plan import AuditEntry
from console.model.records import Reading, Run, SourceReport, TimeWindow
from console.schedule.schedule import with_past_schedules
from console.state.database import DECODING_ERRORS, StateError, as_state_error, database_path, read_format
from console.state.note_copies import lost_notes, read_copies
from console.state.rows import select_notes, select_runs
from console.state.settled import LATEST_ALWAYS_READ, can_outline, select_outline

T = TypeVar("T")

READ_TIMEOUT = 5  # seconds
PINGS_SHOWN = 12

# An SQL condition for the runs in which any work was started.
_IS_ATTEMPT = "outcome NOT IN ('skipped', 'already_done')"


class _VersionCheck(NamedTuple):
    """The database's version, and when that was checked."""

    checked_at: float  # on the monotonic clock
    version: object  # the error's number, if the file could not be inspected


class _CachedHistory(Struct, frozen=True):
    """A job's history, with the database's version and the window for which it was read."""

    version: object
    window: TimeWindow
    history: StoredHistory


class StateReader:
    """Reads the state database of one folder.

    A database that does not exist yet reads as empty. One that can't be read raises StateError, except from `history`.
    """

    def __init__(self, state_dir: str) -> None:
        self.path = database_path(state_dir)
        self._state_dir = state_dir
        self._lock = threading.Lock()
        self._opened_database: LockFreeReader | None = None
        self._refresh_began = time.monotonic()
        self._last_check = _VersionCheck(-1, None)
        self._histories: dict[str, _CachedHistory] = {}
        self._empty_history = StoredHistory(Reading((), SourceReport("own", self.path, "sqlite")))

    def begin_refresh(self) -> None:
        """Make the next call of `history` check whether the database has changed.

        This call itself touches no file, since the file might be on a dead mount.
        """
        self._refresh_began = time.monotonic()

    def history(self, job: Job, window: TimeWindow) -> StoredHistory:
        """Return the job's runs in a window, and its notes. If they can't be read, the result's report says why."""
        checked_at, version = self._check_version()
        cached = self._histories.get(job.name)
        if cached and cached.version == version and cached.window == window:
            return cached.history
        try:
            history = self._read(
                lambda connection: _select_history(connection, self.path, job, window),
                if_missing=self._empty_history,
                since=checked_at,
            )
        except StateError as error:
            report = SourceReport("own", self.path, "sqlite", problems=(str(error),), readable=False)
            return self._with_lost_notes(job.name, StoredHistory(Reading((), report)))
        history = self._with_lost_notes(job.name, history)
        if cached and cached.history == history:
            history = cached.history  # the same object, so that callers see at once that nothing has changed
        self._histories[job.name] = _CachedHistory(version, window, history)
        return history

    def _with_lost_notes(self, job: str, history: StoredHistory) -> StoredHistory:
        """Add the pauses and marks that only their copy still has."""
        copies = read_copies(self._state_dir, job)
        if not copies:
            return history
        last_serial = max((run.serial or 0 for run in history.reading.items), default=0)
        lost = lost_notes(copies, history.notes, last_serial)
        return replace(history, notes=tuple(sorted((*history.notes, *lost), key=lambda note: note.at)))

    def notes(self, job: str | None, note_class: type[NoteT], limit: int = -1) -> list[NoteT]:
        """Return the newest `limit` notes of one class, oldest first. No job means every job, and -1 means no limit."""
        clause = "ORDER BY at DESC, seq DESC LIMIT ?"
        values: tuple[object, ...] = (limit,)
        if job is not None:
            clause = f"AND job = ? {clause}"
            values = (job, limit)
        return self._read(
            lambda connection: select_notes(connection, [note_class], clause, *values)[::-1], if_missing=[]
        )

    def runs(self, job: str, *, key: str | None = None, id: str | None = None) -> list[Run]:
        """Return all of the job's runs that have this `id` or, if no id is given, this run `key`, oldest first."""
        column = "key" if id is None else "id"
        return self._read_runs(f"WHERE job = ? AND {column} = ? ORDER BY seq", job, id or key)

    def last_recorded_start(self, job: str) -> float:
        """Return the start time of the job's run that was recorded last, or 0 if it has no runs.

        If the clock was set back, another run may have a later time.
        """
        runs = self._read_runs("WHERE job = ? ORDER BY seq DESC LIMIT 1", job)
        if not runs:
            return 0
        return runs[0].time

    def last_attempt(self, job: str) -> Run | None:
        """Return the job's latest run that was neither skipped nor already done, or None if there is no such run."""
        runs = self._read_runs(f"WHERE job = ? AND {_IS_ATTEMPT} ORDER BY started DESC LIMIT 1", job)
        return next(iter(runs), None)

    def audit(self, limit: int) -> list[AuditEntry]:
        """Return the newest `limit` entries of the audit, oldest first."""
        from console.state.audit_rows import select_audit_entries

        return self._read(lambda connection: select_audit_entries(connection, limit), if_missing=[])

    @property
    def _database(self) -> LockFreeReader:
        """The database's reader, made on first use, since even resolving its path waits on a dead mount."""
        if self._opened_database is None:
            self._opened_database = LockFreeReader(self.path)
        return self._opened_database

    def _check_version(self) -> _VersionCheck:
        """Return the database's version, which is checked only once in each refresh."""
        with self._lock:
            if self._last_check.checked_at <= self._refresh_began:
                now = time.monotonic()
                try:
                    self._last_check = _VersionCheck(now, self._database.version())
                except OSError as error:
                    self._last_check = _VersionCheck(now, error.errno)
            return self._last_check

    def _read_runs(self, clause: str, *values: object) -> list[Run]:
        return self._read(lambda connection: select_runs(connection, clause, *values), if_missing=[])

    def _read(self, query: Callable[[sqlite3.Connection], T], *, if_missing: T, since: float | None = None) -> T:
        """Return a query's result on one committed state, or `if_missing` if there is no database.

        With `since`, any state that was current after that time will do. Raises StateError if the read fails.
        """

        def query_if_format_is_known(connection: sqlite3.Connection) -> T:
            read_format(connection, self.path)
            return query(connection)

        try:
            with self._lock:
                return self._database.read(query_if_format_is_known, READ_TIMEOUT, since=since)
        except (FileNotFoundError, NotADirectoryError):
            return if_missing
        except (OSError, sqlite3.Error, DatabaseBusyError, *DECODING_ERRORS) as error:
            raise as_state_error(self.path, error) from None


def _select_history(connection: sqlite3.Connection, path: str, job: Job, window: TimeWindow) -> StoredHistory:
    """Return the runs and notes that the rules need to judge a job."""
    oldest = "SELECT started, slot FROM runs WHERE job = ? ORDER BY started, seq LIMIT 1"
    first_run = connection.execute(oldest, (job.name,)).fetchone()
    notes = select_notes(connection, JUDGED_NOTES, "AND job = ?", job.name)
    if first_run:
        latest = "AND job = ? AND at <= ? ORDER BY at DESC LIMIT ?"
        notes += select_notes(connection, [Ping], latest, job.name, window.until or inf, PINGS_SHOWN)
    notes.sort(key=lambda note: note.at)
    job = with_past_schedules(job, notes_of(ScheduleSeen, notes))
    runs = []
    first_time = None
    if first_run:
        started, slot = first_run
        first_time = slot or started
        runs = _select_runs_in_window(connection, job, window)
    report = SourceReport("own", path, "sqlite", len(runs))
    return StoredHistory(Reading(tuple(runs), report, first_time), tuple(notes))


def _select_runs_in_window(connection: sqlite3.Connection, job: Job, window: TimeWindow) -> list[Run]:
    """Return the job's runs from before a window that are still marked as running, and then the runs in the window.

    Before `window.settled_before`, a stretch of successes may be cut to its first and last: see `select_outline`.
    """
    until = window.until or inf
    # Counting only attempts, so that a row of skips can't push the last failure out of sight.
    since = min(window.since, _start_of_nth_latest(connection, job.name, until, window.keep, _IS_ATTEMPT))
    # The plus keeps SQLite to the small index of open runs.
    runs = select_runs(connection, "WHERE job = ? AND outcome = 'running' AND +started < ?", job.name, since)
    if since < window.settled_before and can_outline(job):
        outline_end = min(window.settled_before, _start_of_nth_latest(connection, job.name, until, LATEST_ALWAYS_READ))
        if since < outline_end:
            runs += select_outline(connection, job, since, outline_end)
            since = outline_end
    in_window = "WHERE job = ? AND started BETWEEN ? AND ? ORDER BY started, seq"
    return runs + select_runs(connection, in_window, job.name, since, until)


def _start_of_nth_latest(
    connection: sqlite3.Connection, job: str, until: float, count: int, condition: str = "1"
) -> float:
    """Return the earliest start among the job's last `count` runs that meet an SQL condition, or 0 if none does."""
    latest = f"SELECT started FROM runs WHERE job = ? AND started <= ? AND {condition} ORDER BY started DESC LIMIT ?"
    return connection.execute(f"SELECT min(started) FROM ({latest})", (job, until, count)).fetchone()[0] or 0.0
