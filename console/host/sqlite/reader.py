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

from console.host.sqlite.files import DatabaseState, DatabaseVersion, FileState, inspect_database, open_nonblocking
from console.host.sqlite.pages import Overlay, Pages, page_size_of

if TYPE_CHECKING:
    from console.host.sqlite.wal import WalIndex

T = TypeVar("T")

LONGEST_COMMIT = 0.25  # seconds; a lock that is held for longer is read around
LONGEST_WASTED = 0.05  # seconds of queries spoilt by commits, after which their pages are read ahead
FEWEST_RETRIES = 5  # however slow the query, or this process
RETRY_SECONDS = 0.002
MOST_MEMORY = 2**30  # bytes for SQLite's sorts and temporary tables, in the whole process

# Why a database is busy.
KEEPS_CHANGING = "is being written, and would not hold still"
LOCKED_WITHOUT_JOURNAL = "is locked by a writer with no journal on disk, so what is committed can't be told"
LOCKED_WITH_UNSOUND_WAL = "is locked by a writer whose last commits can't be verified"

_THREAD_LOCKS: dict[str, threading.RLock] = {}


class DatabaseBusyError(Exception):
    """A writer keeps us from reading the committed data for now. The text says why, worded to follow the path."""


def thread_lock_for(path: str) -> threading.RLock:
    """Return the lock that one of our threads holds while it writes a database, or closes any of its files.

    Closing any descriptor drops the whole process's locks on that file, a writer's included. Each database has a
    thread lock of its own, so that one on a dead mount holds up no other.
    """
    return _thread_lock_at(os.path.realpath(path))


def _thread_lock_at(real_path: str) -> threading.RLock:
    return _THREAD_LOCKS.setdefault(real_path, threading.RLock())


def database_uri(path: str, options: str) -> str:
    """Return the URI by which SQLite opens an absolute path, with options such as `mode=rw`."""
    return f"file://{''.join(map(_uri_character, os.fsencode(path)))}?{options}"


def _uri_character(byte: int) -> str:
    """Return one byte of a path as it is written in a URI: itself, or an escape such as `%3f`."""
    if byte in b"%?#" or byte > 126:
        return f"%{byte:02x}"
    return chr(byte)


class _ReadAttempts:
    """The time that one read has spent on failed attempts, and the pages that those attempts asked for."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._seconds_spent = 0.0
        self._seconds_wasted = 0.0  # on queries that a commit spoilt
        self._requested_pages: set[int] = set()
        self._page_count = 0

    @property
    def should_give_up(self) -> bool:
        return self._seconds_spent >= self._timeout

    @property
    def should_wait_for_commit(self) -> bool:
        """Whether so little time has gone that a writer's commit is still worth waiting for."""
        return self._seconds_spent < min(self._timeout / 4, LONGEST_COMMIT)

    @property
    def should_read_ahead(self) -> bool:
        """Whether so much time has been lost to changing files that pages should be read before the query."""
        return self._seconds_wasted > LONGEST_WASTED

    def record_attempt(self, seconds: float) -> None:
        """Count a failed attempt's time against the timeout, capped so that `FEWEST_RETRIES` attempts always fit."""
        self._seconds_spent += min(seconds, self._timeout / FEWEST_RETRIES)

    def record_spoilt_query(self, seconds: float, pages: Pages | None) -> None:
        """Remember the cost of a query under which the files changed, and which pages it wanted."""
        self._seconds_wasted += seconds
        if pages:
            self._requested_pages |= pages.requested
            self._page_count = pages.count

    def likely_pages(self, page_count: int) -> set[int]:
        """Return the pages that the query asked for before, and those that the database has gained since."""
        if not self._requested_pages:
            return set()
        return self._requested_pages.union(range(self._page_count + 1, page_count + 1))


class LockFreeReader:
    """Reads one database, which it opens again only when it has changed. For one thread at a time."""

    def __init__(self, path: str) -> None:
        self.path = os.path.realpath(path)
        self._thread_lock = _thread_lock_at(self.path)
        self._connection: sqlite3.Connection | None = None
        self._pages: Pages | None = None  # None while SQLite reads the database file for itself
        self._opened_version: DatabaseVersion | None = None
        self._uses_side_file = False
        self._known_current_at = 0.0  # when the connection was last known to show the latest commit
        self._given_up_version: DatabaseVersion | None = None  # whose lock was waited for in vain
        self._wal_index: WalIndex | None = None

    def __del__(self) -> None:
        if self._connection is not None:
            self._connection.close()

    def version(self) -> DatabaseVersion:
        """Return a value that differs after any commit."""
        return self._inspect().version

    def read(self, query: Callable[[sqlite3.Connection], T], timeout: float = 2.0, *, since: float | None = None) -> T:
        """Return the result of `query` on one committed state, or raise DatabaseBusyError after about `timeout` s.

        `query` may be called more than once, and must fetch all it needs. Of the connection it may use only `execute`,
        `text_factory` and `set_progress_handler`. With `since`, on the monotonic clock, any state that was current
        after then will do.
        """
        attempts = _ReadAttempts(timeout)
        while True:
            began = time.monotonic()
            try:
                if not self._was_current_since(since):
                    self._open_latest(attempts)
                return self._run_query(query, attempts)
            except DatabaseBusyError as busy:
                if self._give_up_if_hopeless(busy, attempts):
                    raise
            time.sleep(RETRY_SECONDS)
            attempts.record_attempt(time.monotonic() - began)

    def close(self) -> None:
        """Close the connection and the files. A later read opens them again."""
        with self._thread_lock:
            if self._connection is not None:
                self._connection.close()
            if self._pages is not None:
                self._pages.close_files()
        self._connection = self._pages = self._opened_version = None

    def _was_current_since(self, since: float | None) -> bool:
        """Return whether the open connection was known to show the latest commit at or after `since`, if given."""
        return self._connection is not None and since is not None and self._known_current_at >= since

    def _give_up_if_hopeless(self, busy: DatabaseBusyError, attempts: _ReadAttempts) -> bool:
        """Return whether to stop trying: the time is up, or an earlier read already gave up on this same lock.

        On giving up, remember the locked version, so that the next read does not wait for it again.
        """
        locked_version = None
        if busy.args == (LOCKED_WITHOUT_JOURNAL,):
            locked_version = self.version()
        is_same_lock = locked_version is not None and locked_version == self._given_up_version
        if not attempts.should_give_up and not is_same_lock:
            return False
        self._given_up_version = locked_version
        return True

    def _inspect(self) -> DatabaseState:
        with self._thread_lock:
            return inspect_database(self.path)

    def _open_latest(self, attempts: _ReadAttempts) -> None:
        """Make sure that the connection shows the latest commit, or raise DatabaseBusyError."""
        now = time.monotonic()
        state = self._inspect()
        wal = state.version.wal
        may_have_grown_unseen = wal is not None and wal.is_recent
        if state.version != self._opened_version or may_have_grown_unseen:
            self._reopen(state, attempts)
        self._known_current_at = now

    def _reopen(self, state: DatabaseState, attempts: _ReadAttempts) -> None:
        """Replace the connection with one to the database in this state. Raise DatabaseBusyError if it is mid-write."""
        self.close()
        version = state.version
        if state.may_be_uncommitted():
            raise DatabaseBusyError(LOCKED_WITHOUT_JOURNAL)
        is_committing = state.is_locked and bool(version.journal_header)
        if version.database.is_recent or (is_committing and attempts.should_wait_for_commit):
            raise DatabaseBusyError(KEEPS_CHANGING)
        self._opened_version = version
        self._uses_side_file = bool(version.journal_header or version.wal_header)  # until `_connect` knows better
        self._read_if_unchanged(lambda: self._connect(state, attempts))

    def _connect(self, state: DatabaseState, attempts: _ReadAttempts) -> None:
        """Open a connection: straight to the database file if that will do, and otherwise through `Pages`."""
        overlay = self._find_overlay(state)
        self._uses_side_file = overlay is not None
        if state.may_be_torn:
            self._require_not_torn(state.version.database)
        if overlay or attempts.should_read_ahead:
            from console.host.sqlite.connection import PagesConnection

            self._pages = Pages(self.path, state.version.database, overlay)
            self._connection = cast(sqlite3.Connection, PagesConnection(self._pages))
            self._pages.read_ahead(attempts.likely_pages(self._pages.count))
        else:
            uri = database_uri(self.path, "immutable=1")
            self._connection = sqlite3.connect(uri, uri=True, check_same_thread=False, isolation_level=None)
        for setting in ("temp_store = MEMORY", f"hard_heap_limit = {MOST_MEMORY}", "query_only = 1"):
            self._connection.execute(f"PRAGMA {setting}").fetchall()

    def _find_overlay(self, state: DatabaseState) -> Overlay | None:
        """Return the pages to take from the journal or the WAL, or None if the database file has them all."""
        version = state.version
        if version.journal_header:
            from console.host.sqlite.journal import journal_overlay

            return journal_overlay(self.path + "-journal", version.journal_header)
        if not version.wal_header:
            return None
        if self._wal_index is None:
            from console.host.sqlite.wal import WalIndex

            self._wal_index = WalIndex(self.path + "-wal")
        overlay = self._wal_index.overlay(version.wal_header, version.wal_frames)
        if state.is_locked and self._wal_index.has_unsound_commit:  # recovery would drop it, but its writer counts it
            raise DatabaseBusyError(LOCKED_WITH_UNSOUND_WAL)
        return overlay

    def _require_not_torn(self, database: FileState) -> None:
        """Raise sqlite3.DatabaseError if the file has data past the end that its last commit gave it."""
        page_size = page_size_of(database)
        last_page_offset = database.size - page_size
        if not 0 < _stated_page_count(database) * page_size <= last_page_offset:
            return
        with self._thread_lock, open(open_nonblocking(self.path), "rb", buffering=0) as file:
            last_page = os.pread(file.fileno(), page_size, last_page_offset)
        if any(last_page):
            raise sqlite3.DatabaseError("malformed by a transaction that was neither finished nor undone")

    def _run_query(self, query: Callable[[sqlite3.Connection], T], attempts: _ReadAttempts) -> T:
        """Return a query's result. If the files changed under it, record the waste and raise DatabaseBusyError."""
        connection = self._connection
        assert connection is not None
        pages = self._pages  # a spoilt query closes the connection, which forgets them
        began = time.monotonic()
        try:
            return self._read_if_unchanged(lambda: query(connection))
        except DatabaseBusyError:
            attempts.record_spoilt_query(time.monotonic() - began, pages)
            raise

    def _read_if_unchanged(self, read: Callable[[], T]) -> T:
        """Call `read` and return its result, or raise DatabaseBusyError if the database's files changed meanwhile."""
        try:
            result = read()
        except Exception:  # pages from two states can fail in any way, so only an unchanged file's errors count
            try:
                self._require_unchanged()
            finally:
                self.close()
            raise
        self._require_unchanged()
        return result

    def _require_unchanged(self) -> None:
        """Raise DatabaseBusyError unless every page that was just read is as it was when the connection was made.

        A side file is only added to until its header changes. So commits to a WAL spoil nothing; checkpoints do.
        """
        with self._thread_lock:
            has_read_files = self._pages is None or self._pages.close_files()
        if not has_read_files:
            return
        before = self._opened_version
        assert before is not None
        after = self.version()
        has_same_headers = before.journal_header == after.journal_header and before.wal_header == after.wal_header
        is_side_file_replaced = self._uses_side_file and not has_same_headers
        if before.database != after.database or is_side_file_replaced:
            self.close()
            raise DatabaseBusyError(KEEPS_CHANGING)


def _stated_page_count(database: FileState) -> int:
    """Return the number of pages that a database's header gives, or 0 if it gives none that can be trusted."""
    header = database.header
    change_counter = header[24:28]
    count_valid_for = header[92:96]  # an old version of SQLite changes the file without updating the count
    if not header.startswith(b"SQLite format 3\0") or change_counter != count_valid_for:
        return 0
    return int.from_bytes(header[28:32])
