"""Reading a SQLite database that someone else writes, with no lock, no copy and no file of our own.

An ordinary reader takes a shared lock. That fails a rollback-journal writer that has no busy timeout, and keeps a WAL
from being checkpointed and removed. It also leaves side files, which the database's owner may be unable to write.

So we read the files as they lie, and check afterwards that they held still. Where the database file alone is not the
committed state, SQLite is given the right pages from the journal or the WAL as it asks for them.
"""

import os
import sqlite3
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar, cast

from console.host.sqlite.files import DatabaseState, DatabaseVersion, inspect_database, open_to_read
from console.host.sqlite.pages import Overlay, Pages, page_size_of

if TYPE_CHECKING:
    from console.host.sqlite.wal import WalIndex

T = TypeVar("T")

LONGEST_COMMIT = 0.25  # seconds; a lock that is held for longer is read around
LONGEST_WASTED = 0.05  # seconds of queries spoilt by commits, after which their pages are read ahead
FEWEST_RETRIES = 5  # however slow the query, or this process
MOST_MEMORY = 2**30  # for SQLite's sorts and temporary tables, in the whole process

KEEPS_CHANGING = "is being written, and would not hold still"
LOCKED = "is locked by a writer with no journal on disk, so what is committed can't be told"
UNSOUND = "is locked by a writer whose last commits can't be verified"

# Closing any descriptor drops the whole process's locks on a file, so our own writers hold one of these meanwhile.
_LOCKS: dict[str, threading.RLock] = {}


def thread_lock_for(path: str) -> threading.RLock:
    """Return this database's lock. Each has its own, so that one on a dead mount holds up no other."""
    return _lock_at(os.path.realpath(path))


def _lock_at(real_path: str) -> threading.RLock:
    return _LOCKS.setdefault(real_path, threading.RLock())


def database_uri(path: str, options: str) -> str:
    from_bytes = "".join(f"%{byte:02x}" if byte in b"%?#" or byte > 126 else chr(byte) for byte in os.fsencode(path))
    return f"file://{from_bytes}?{options}"


class DatabaseBusyError(Exception):
    """The committed state can't be had for now. The text says why, and reads on from the database's name."""


class _Attempts:
    """What one read has learned from its attempts so far."""

    def __init__(self, patience: float) -> None:
        self._patience = patience
        self._spent = 0.0
        self._wasted = 0.0
        self._asked_for: set[int] = set()
        self._page_count = 0

    @property
    def are_over(self) -> bool:
        return self._spent >= self._patience

    @property
    def waits_for_commit(self) -> bool:
        return self._spent < min(self._patience / 4, LONGEST_COMMIT)

    @property
    def reads_ahead(self) -> bool:
        return self._wasted > LONGEST_WASTED

    def spend(self, seconds: float) -> None:
        self._spent += min(seconds, self._patience / FEWEST_RETRIES)

    def note_spoilt_query(self, seconds: float, pages: Pages | None) -> None:
        self._wasted += seconds
        if pages:
            self._asked_for |= pages.asked_for
            self._page_count = pages.count

    def likely_pages(self, page_count: int) -> set[int]:
        """Return the pages that the query asked for before, and those that the database has gained since."""
        if not self._asked_for:
            return set()
        return self._asked_for.union(range(self._page_count + 1, page_count + 1))


class LockFreeReader:
    """One database, opened again only when it has changed. One thread at a time."""

    def __init__(self, path: str) -> None:
        self.path = os.path.realpath(path)
        self._lock = _lock_at(self.path)
        self._connection: sqlite3.Connection | None = None
        self._pages: Pages | None = None  # None while SQLite reads the database file for itself
        self._open_at: DatabaseVersion | None = None
        self._uses_side_file = False
        self._current_at = 0.0  # when the connection was last known to show the latest commit
        self._gave_up_at: DatabaseVersion | None = None  # a lock that was waited for in vain is not waited for again
        self._wal: WalIndex | None = None

    def __del__(self) -> None:
        if self._connection is not None:
            self._connection.close()

    def version(self) -> DatabaseVersion:
        """Return a value that differs after any commit."""
        return self._look().version

    def read(self, query: Callable[[sqlite3.Connection], T], patience: float = 2.0, *, since: float | None = None) -> T:
        """Return the result of `query` on one committed state, or raise Busy after about `patience` seconds.

        `query` may be called more than once, and must fetch all it needs. Of the connection it may use only `execute`,
        `text_factory` and `set_progress_handler`. With `since`, on the monotonic clock, any state that was current
        after then will do.
        """
        attempts = _Attempts(patience)
        while True:
            began = time.monotonic()
            try:
                if self._connection is None or since is None or self._current_at < since:
                    self._open_latest(attempts)
                return self._query(query, attempts)
            except DatabaseBusyError as busy:
                locked_at = self.version() if busy.args == (LOCKED,) else None
                if attempts.are_over or (locked_at and locked_at == self._gave_up_at):
                    self._gave_up_at = locked_at
                    raise
            time.sleep(0.002)
            attempts.spend(time.monotonic() - began)

    def close(self) -> None:
        with self._lock:
            if self._connection is not None:
                self._connection.close()
            if self._pages is not None:
                self._pages.close_files()
        self._connection = self._pages = self._open_at = None

    def _look(self) -> DatabaseState:
        with self._lock:
            return inspect_database(self.path)

    def _open_latest(self, attempts: _Attempts) -> None:
        """Have a connection to the latest commit, or raise Busy."""
        now = time.monotonic()
        look = self._look()
        version = look.version
        may_have_grown = version.wal is not None and version.wal.is_recent
        if version != self._open_at or may_have_grown:
            self.close()
            if look.may_be_uncommitted():
                raise DatabaseBusyError(LOCKED)
            is_committing = look.is_locked and bool(version.journal_header)
            if version.database.is_recent or (is_committing and attempts.waits_for_commit):
                raise DatabaseBusyError(KEEPS_CHANGING)
            self._open_at, self._uses_side_file = version, bool(version.journal_header or version.wal_header)
            self._checked(lambda: self._connect(look, attempts))
        self._current_at = now

    def _connect(self, look: DatabaseState, attempts: _Attempts) -> None:
        overlay = self._overlay(look)
        self._uses_side_file = overlay is not None
        if look.may_be_torn:
            self._require_whole(look.version)
        if overlay or attempts.reads_ahead:
            from console.host.sqlite.connection import PagesConnection

            self._pages = Pages(self.path, look.version.database, overlay)
            self._connection = cast(sqlite3.Connection, PagesConnection(self._pages))
            self._pages.keep(attempts.likely_pages(self._pages.count))
        else:
            location = database_uri(self.path, "immutable=1")
            self._connection = sqlite3.connect(location, uri=True, check_same_thread=False, isolation_level=None)
        for setting in ("temp_store = MEMORY", f"hard_heap_limit = {MOST_MEMORY}", "query_only = 1"):
            self._connection.execute(f"PRAGMA {setting}").fetchall()

    def _overlay(self, look: DatabaseState) -> Overlay | None:
        version = look.version
        if version.journal_header:
            from console.host.sqlite.journal import journal_overlay

            return journal_overlay(self.path + "-journal", version.journal_header)
        if version.wal_header:
            from console.host.sqlite.wal import WalIndex

            self._wal = self._wal or WalIndex(self.path + "-wal")
            overlay = self._wal.overlay(version.wal_header, version.wal_frames)
            if look.is_locked and self._wal.has_unsound_commit:  # recovery would drop it, but its writer counts it
                raise DatabaseBusyError(UNSOUND)
            return overlay
        return None

    def _require_whole(self, version: DatabaseVersion) -> None:
        """Refuse a file with data past the end that its last commit gave it."""
        header, page_size = version.database.header, page_size_of(version.database)
        states_size = header.startswith(b"SQLite format 3\0") and header[24:28] == header[92:96]
        stated_size = int.from_bytes(header[28:32]) * page_size
        if not states_size or not 0 < stated_size <= version.database.size - page_size:
            return
        with self._lock, open(open_to_read(self.path), "rb", buffering=0) as file:
            last_page = os.pread(file.fileno(), page_size, version.database.size - page_size)
        if any(last_page):
            raise sqlite3.DatabaseError("malformed by a transaction that was neither finished nor undone")

    def _query(self, query: Callable[[sqlite3.Connection], T], attempts: _Attempts) -> T:
        connection, pages, began = self._connection, self._pages, time.monotonic()
        assert connection is not None
        try:
            return self._checked(lambda: query(connection))
        except DatabaseBusyError:
            attempts.note_spoilt_query(time.monotonic() - began, pages)
            raise

    def _checked(self, work: Callable[[], T]) -> T:
        """Do some reading, and raise Busy if the files changed under it."""
        try:
            result = work()
        except Exception:  # pages from two states can fail in any way, so only a steady file's errors count
            try:
                self._require_steady()
            finally:
                self.close()
            raise
        self._require_steady()
        return result

    def _require_steady(self) -> None:
        """Raise Busy unless every page that was just read is still as it was when the connection was made.

        A side file is only added to until its header changes. So commits to a WAL spoil nothing; checkpoints do.
        """
        with self._lock:
            if self._pages is not None and not self._pages.close_files():
                return
        before, after = self._open_at, self.version()
        assert before is not None
        is_same_side_file = (before.journal_header, before.wal_header) == (after.journal_header, after.wal_header)
        if before.database != after.database or (self._uses_side_file and not is_same_side_file):
            self.close()
            raise DatabaseBusyError(KEEPS_CHANGING)
