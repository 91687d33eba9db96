"""Looking at the state of a database's files and locks, without taking a lock."""

import fcntl
import os
import stat
import struct
import sys
import time
from contextlib import suppress
from typing import NamedTuple

DATABASE_HEADER = 100  # sizes, in bytes
JOURNAL_HEADER = 28
WAL_HEADER = 32
INDEX_HEADER = 48  # the -shm file begins with two copies of it

JOURNAL_MAGIC = bytes.fromhex("d9d505f920a163d7")  # written before the database file itself is touched
WRITER_BYTES = 0x40000002, 510  # of the database: write-locked for as long as a writer may change the file
INDEX_USER_BYTES = 128, 1  # of the -shm file: read-locked by each connection that has it open

# Linux stamps files from CLOCK_REALTIME_COARSE, which Python has no name for.
STAMP_CLOCK = 5 if sys.platform == "linux" else time.CLOCK_REALTIME


class FileState(NamedTuple):
    inode: int
    size: int
    mtime: int
    ctime: int
    header: bytes
    is_recent: bool  # written in this very tick of the clock, so that one more write might leave the same times


class DatabaseVersion(NamedTuple):
    """All that a commit changes."""

    database: FileState
    journal_header: bytes  # empty unless the journal holds pages to put back
    wal_header: bytes  # empty unless there is a WAL
    wal_frames: int | None  # how many are committed, if a live connection's -shm file says
    wal: FileState | None  # only where nothing says


class ByteRangeLock(NamedTuple):
    """Another process's lock on part of a file."""

    kind: int = fcntl.F_UNLCK
    pid: int = 0  # not positive if the process is on another host, or in another container


class DatabaseState(NamedTuple):
    version: DatabaseVersion
    lock: ByteRangeLock
    journal: FileState | None

    @property
    def is_locked(self) -> bool:
        return self.lock.kind == fcntl.F_WRLCK

    def may_be_uncommitted(self) -> bool:
        """Tell whether a writer may have changed the file without keeping the old pages on disk.

        With journal_mode MEMORY or OFF, the lock is the only sign of that. A journal with nothing to put back clears
        the writer only if it is that writer's own, and not one that was left behind.
        """
        if not self.is_locked or self.version.journal_header or self._uses_wal:
            return False
        if self.journal is None:
            return True
        try:
            return self.journal.inode not in _open_journals(self.lock.pid)
        except OSError:  # a writer clears its own journal after it writes to the database
            return self.journal.mtime < self.version.database.mtime

    @property
    def may_be_torn(self) -> bool:
        """Tell whether a writer that died in a transaction would have left nothing to undo it with."""
        return self.journal is None and not self._uses_wal

    @property
    def _uses_wal(self) -> bool:
        return bool(self.version.wal_header) or self.version.database.header[18:19] == b"\2"


def inspect_database(path: str) -> DatabaseState:
    """Look at a database and its side files.

    The database comes first: whatever had been written to it by then was already in the journal or the WAL.
    """
    database, lock = _examine(path, DATABASE_HEADER, WRITER_BYTES)
    if database is None:
        raise FileNotFoundError(2, "No such file or directory", path)
    journal, _ = _examine(path + "-journal", JOURNAL_HEADER)
    wal, _ = _examine(path + "-wal", WAL_HEADER)
    if not database.size:  # SQLite takes side files beside an empty database for leftovers
        journal = wal = None
    journal_header = journal.header if journal and journal.header.startswith(JOURNAL_MAGIC) else b""
    wal_header = wal.header if wal else b""
    frames = _committed_frames(path, wal_header) if wal_header else None
    version = DatabaseVersion(database, journal_header, wal_header, frames, wal if frames is None else None)
    return DatabaseState(version, lock, journal)


def open_to_read(path: str) -> int:
    """Open a file in a way that can't wait for the other end of a pipe."""
    return os.open(path, os.O_RDONLY | os.O_NONBLOCK)


def _committed_frames(path: str, wal_header: bytes) -> int | None:
    """Read the count from the -shm file, unless that is abandoned, half written or about another WAL."""
    index, lock = _examine(path + "-shm", 2 * INDEX_HEADER, INDEX_USER_BYTES)
    if index is None or lock.kind != fcntl.F_RDLCK or len(index.header) < 2 * INDEX_HEADER:
        return None
    if index.header[:INDEX_HEADER] != index.header[INDEX_HEADER:]:
        return None
    is_ready, frames, salt = struct.unpack_from("=12x?3xI12x8s", index.header)
    is_current = frames == 0 or salt == wal_header[16:24]
    return frames if is_ready and is_current else None


def _examine(
    path: str, header_size: int, locked: tuple[int, int] | None = None
) -> tuple[FileState | None, ByteRangeLock]:
    """Return a file's state, if it exists, and any lock on the `locked` bytes."""
    try:
        descriptor = open_to_read(path)
    except FileNotFoundError:
        return None, ByteRangeLock()
    try:
        before = time.clock_gettime_ns(STAMP_CLOCK)
        info = os.fstat(descriptor)
        is_recent = before <= info.st_ctime_ns <= time.clock_gettime_ns(STAMP_CLOCK)
        if not stat.S_ISREG(info.st_mode):
            raise OSError(0, "not a regular file", path)
        header = os.read(descriptor, header_size)
        state = FileState(info.st_ino, info.st_size, info.st_mtime_ns, info.st_ctime_ns, header, is_recent)
        return state, _lock_on(descriptor, *locked) if locked else ByteRangeLock()
    finally:
        os.close(descriptor)


def _lock_on(descriptor: int, start: int, length: int) -> ByteRangeLock:
    """Ask what lock another process has on these bytes. Asking takes none."""
    try:
        if sys.platform == "linux":
            question = struct.pack("hhqqi4x", fcntl.F_WRLCK, os.SEEK_SET, start, length, 0)
            kind, _, _, _, pid = struct.unpack("hhqqi4x", fcntl.fcntl(descriptor, fcntl.F_GETLK, question))
        else:
            question = struct.pack("qqihh", start, length, 0, fcntl.F_WRLCK, os.SEEK_SET)
            _, _, pid, kind, _ = struct.unpack("qqihh", fcntl.fcntl(descriptor, fcntl.F_GETLK, question))
    except OSError:  # a file system with no locks, where no writer has one either
        return ByteRangeLock()
    return ByteRangeLock(kind, pid)


def _open_journals(pid: int) -> set[int]:
    """Return the inodes of the journals that a process has open. Raise OSError if the system does not show us."""
    inodes = set()
    for name in os.listdir(f"/proc/{pid}/fd"):
        link = f"/proc/{pid}/fd/{name}"
        with suppress(FileNotFoundError):  # closed since it was listed
            if os.readlink(link).endswith("-journal"):
                inodes.add(os.stat(link).st_ino)
    return inodes
