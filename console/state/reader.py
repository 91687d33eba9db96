"""Reading our store. It takes no lock, so a console that is suspended mid-read can't hold up a run."""

import sqlite3
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from console.host.sqlite.reader import DatabaseBusyError, LockFreeReader
from console.model.evidence import StoredHistory
from console.model.job import Job
from console.model.notes import JUDGED_NOTES, NoteT, Ping, ScheduleSeen, notes_of
from console.model.plan import AuditEntry
from console.model.records import Reading, Run, SourceReport, TimeWindow
from console.schedule.schedule import with_past_schedules
from console.state.database import DECODING_ERRORS, StateError, as_state_error, database_path, read_format
from console.state.notes import select_notes
from console.state.rows import select_audit, select_runs
from console.state.settled import LATEST, can_settle, outline

T = TypeVar("T")

PINGS_SHOWN = 12
REAL = "outcome NOT IN ('skipped', 'already_done')"


def _nth_latest(connection: sqlite3.Connection, job: str, until: float, count: int, which: str = "1") -> float:
    """When it started."""
    kept = f"SELECT started FROM runs WHERE job = ? AND started <= ? AND {which} ORDER BY started DESC LIMIT ?"
    return connection.execute(f"SELECT min(started) FROM ({kept})", (job, until, count)).fetchone()[0] or 0.0


def _runs(connection: sqlite3.Connection, job: Job, span: TimeWindow) -> list[Run]:
    until = span.until or float("inf")
    # Counting only real attempts, so that a row of skips can't push the last failure out of sight.
    since = min(span.since, _nth_latest(connection, job.name, until, span.keep, REAL))
    runs = select_runs(connection, "WHERE job = ? AND outcome = 'running' AND +started < ?", job.name, since)
    if since < span.settles and can_settle(job):
        before = min(span.settles, _nth_latest(connection, job.name, until, LATEST))
        if since < before:
            runs, since = runs + outline(connection, job, since, before), before
    clause = "WHERE job = ? AND started BETWEEN ? AND ? ORDER BY started, seq"
    return runs + select_runs(connection, clause, job.name, since, until)


def own_facts(connection: sqlite3.Connection, path: str, job: Job, span: TimeWindow) -> StoredHistory:
    sql = "SELECT started, slot FROM runs WHERE job = ? ORDER BY started, seq LIMIT 1"
    first = connection.execute(sql, (job.name,)).fetchone()
    notes = select_notes(connection, JUDGED_NOTES, "AND job = ?", job.name)
    if first:
        clause = "AND job = ? AND at <= ? ORDER BY at DESC LIMIT ?"
        notes += select_notes(connection, [Ping], clause, job.name, span.until or float("inf"), PINGS_SHOWN)
    notes.sort(key=lambda note: note.at)
    edited = with_past_schedules(job, notes_of(ScheduleSeen, notes))
    runs = _runs(connection, edited, span) if first else []
    report = SourceReport("own", path, "sqlite", len(runs))
    return StoredHistory(Reading(tuple(runs), report, first and (first[1] or first[0])), tuple(notes))


class StateReader:
    """A store that does not exist yet reads as empty. One that can't be read raises StoreError, except from `own`."""

    def __init__(self, state_dir: str) -> None:
        self.path = database_path(state_dir)
        self._opened: LockFreeReader | None = None
        self._lock = threading.Lock()
        self._began = time.monotonic()
        self._looked: tuple[float, object] = (-1, None)
        self._cache: dict[str, tuple[object, TimeWindow, StoredHistory]] = {}
        self._nothing = StoredHistory(Reading((), SourceReport("own", self.path, "sqlite")))

    @property
    def _peek(self) -> LockFreeReader:
        """Made late, since even resolving its path waits on a dead mount."""
        self._opened = self._opened or LockFreeReader(self.path)
        return self._opened

    def _read(self, query: Callable[[sqlite3.Connection], T], empty: T, since: float | None = None) -> T:
        def checked(connection: sqlite3.Connection) -> T:
            read_format(connection, self.path)
            return query(connection)

        try:
            with self._lock:
                return self._peek.read(checked, patience=5, since=since)
        except (FileNotFoundError, NotADirectoryError):
            return empty
        except (OSError, sqlite3.Error, DatabaseBusyError, *DECODING_ERRORS) as error:
            raise as_state_error(self.path, error) from None

    def begin_refresh(self) -> None:
        """Starts a refresh, in which the file is looked at once. Not yet, since it may be on a dead mount."""
        self._began = time.monotonic()

    def _version(self) -> tuple[float, object]:
        """When it was looked at in this refresh, and what was found."""
        with self._lock:
            if self._looked[0] <= self._began:
                now = time.monotonic()
                try:
                    self._looked = now, self._peek.version()
                except OSError as error:
                    self._looked = now, error.errno
            return self._looked

    def history(self, job: Job, span: TimeWindow) -> StoredHistory:
        looked_at, version = self._version()
        known_version, asked, known = self._cache.get(job.name, (None, None, None))
        if known and known_version == version and asked == span:
            return known
        try:
            own = self._read(lambda connection: own_facts(connection, self.path, job, span), self._nothing, looked_at)
        except StateError as error:
            return StoredHistory(
                Reading((), SourceReport("own", self.path, "sqlite", problems=(str(error),), readable=False))
            )
        own = known if known and known == own else own
        self._cache[job.name] = (version, span, own)
        return own

    def notes(self, job: str | None, note_class: type[NoteT], limit: int = -1) -> list[NoteT]:
        """Return the newest `limit` notes of one class, on one job or on all, oldest first."""
        which, values = ("", ()) if job is None else ("AND job = ?", (job,))
        clause = f"{which} ORDER BY at DESC, seq DESC LIMIT ?"
        return self._read(lambda connection: select_notes(connection, [note_class], clause, *values, limit)[::-1], [])

    def runs(self, job: str, *, key: str | None = None, id: str | None = None) -> list[Run]:
        """The runs with this key or id, at any age, oldest first."""
        clause = f"WHERE job = ? AND {'key' if id is None else 'id'} = ? ORDER BY seq"
        return self._read(lambda connection: select_runs(connection, clause, job, id or key), [])

    def last_recorded_start(self, job: str) -> float:
        """The start of the run that was recorded last, which is not the latest if the clock has been stepped."""
        clause = "WHERE job = ? ORDER BY seq DESC LIMIT 1"
        last: list[Run] = self._read(lambda connection: select_runs(connection, clause, job), [])
        return last[0].time if last else 0

    def last_attempt(self, job: str) -> Run | None:
        """Return the latest run in which any work was started."""
        clause = f"WHERE job = ? AND {REAL} ORDER BY started DESC LIMIT 1"
        last: list[Run] = self._read(lambda connection: select_runs(connection, clause, job), [])
        return last[0] if last else None

    def audit(self, limit: int) -> list[AuditEntry]:
        return self._read(lambda connection: select_audit(connection, limit), [])
