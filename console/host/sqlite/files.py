"""Inspecting a database's files and the locks on them, without taking a lock."""

import errno
import fcntl
import os
import stat
import struct
import sys
import time
from contextlib import suppress
from typing import NamedTuple

from msgspec import Struct

DATABASE_HEADER_SIZE = 100
JOURNAL_HEADER_SIZE = 28
WAL_HEADER_SIZE = 32
INDEX_HEADER_SIZE = 48  # the -shm file begins with two copies of this header

JOURNAL_MAGIC = bytes.fromhex("d9d505f920a163d7")  # written before the database file itself is touched
WAL_SALT = slice(16, 24)  # of a WAL's header; it changes each time the WAL starts over

# Linux stamps files from CLOCK_REALTIME_COARSE, which Python has no name for.
FILE_TIME_CLOCK = 5 if sys.platform == "linux" else time.CLOCK_REALTIME


class _ByteRange(NamedTuple):
    start: int
    length: int


_WRITER_BYTES = _ByteRange(0x40000002, 510)  # of the database: write-locked for as long as a writer may change it
_INDEX_USER_BYTES = _ByteRange(128, 1)  # of the -shm file: read-locked by each connection that has it open


class FileState(Struct, frozen=True):
    """What changes about a file when it is written."""

    inode: int
    size: int
    mtime: int
    ctime: int
    header: bytes
    is_recent: bool  # written in this very tick of the clock, so that one more write might leave the same times


class DatabaseVersion(Struct, frozen=True):
    """The details of a database's files that change at a commit, so that two equal versions hold the same data."""

    database: FileState
    journal_header: bytes  # empty unless the journal holds pages to put back
    wal_header: bytes  # empty unless there is a WAL
    wal_frames: int | None  # how many are committed, if a live connection's -shm file says
    wal: FileState | None  # only if `wal_frames` is not known


class ByteRangeLock(Struct, frozen=True):
    """Another process's lock on part of a file. By default, the lack of one."""

    kind: int = fcntl.F_UNLCK
    pid: int = 0  # not positive if the process is on another host, or in another container


class DatabaseState(Struct, frozen=True):
    """A database's version, with the signs of a transaction that is under way or was cut short."""

    version: DatabaseVersion
    lock: ByteRangeLock
    journal: FileState | None

    @property
    def is_locked(self) -> bool:
        """Whether a writer holds the lock that lets it change the database file."""
        return self.lock.kind == fcntl.F_WRLCK

    def may_be_uncommitted(self) -> bool:
        """Return whether the database file may hold a live writer's uncommitted changes, with no old pages on disk.

        With journal_mode MEMORY or OFF, the writer's lock is the only sign of that. A journal with no pages to put back
        shows that nothing has changed only if it is that writer's own, and was not left behind by another.
        """
        if not self.is_locked or self.version.journal_header or self._uses_wal:
            return False
        if self.journal is None:
            return True
        try:
            return self.journal.inode not in _journals_open_in(self.lock.pid)
        except OSError:  # a writer clears its own journal after it writes to the database
            return self.journal.mtime < self.version.database.mtime

    @property
    def may_be_torn(self) -> bool:
        """Whether there is no journal and no WAL, so that a writer that died may have left the file half changed."""
        return self.journal is None and not self._uses_wal

    @property
    def _uses_wal(self) -> bool:
        is_in_wal_mode = self.version.database.header[18:19] == b"\2"
        return is_in_wal_mode or bool(self.version.wal_header)


def inspect_database(path: str) -> DatabaseState:
    """Inspect a database and its side files. Raise OSError if the database is missing, or a file can't be read."""
    # The database comes first: whatever had been written to it by then was already in the journal or the WAL.
    database, lock = _inspect_file(path, DATABASE_HEADER_SIZE, _WRITER_BYTES)
    if database is None:
        raise FileNotFoundError(errno.ENOENT, "No such file or directory", path)
    journal, _ = _inspect_file(path + "-journal", JOURNAL_HEADER_SIZE)
    wal, _ = _inspect_file(path + "-wal", WAL_HEADER_SIZE)
    if not database.size:  # SQLite takes side files beside an empty database for leftovers
        journal = wal = None

    journal_header = wal_header = b""
    wal_frames = None
    if journal and journal.header.startswith(JOURNAL_MAGIC):
        journal_header = journal.header
    if wal and wal.header:
        wal_header = wal.header
        wal_frames = _committed_frames(path, wal_header)
    if wal_frames is not None:
        wal = None  # the count shows every commit, and unlike the file it does not change in mid-transaction
    return DatabaseState(DatabaseVersion(database, journal_header, wal_header, wal_frames, wal), lock, journal)


def open_nonblocking(path: str) -> int:
    """Return a descriptor for reading a file, without waiting for the other end if it turns out to be a pipe."""
    return os.open(path, os.O_RDONLY | os.O_NONBLOCK)


def _committed_frames(path: str, wal_header: bytes) -> int | None:
    """Return how many of the WAL's frames are committed, as the -shm file says.

    Returns None if that file is missing, open in no connection, half written or about another WAL.
    """
    index, lock = _inspect_file(path + "-shm", 2 * INDEX_HEADER_SIZE, _INDEX_USER_BYTES)
    if index is None or lock.kind != fcntl.F_RDLCK:
        return None
    first_copy = index.header[:INDEX_HEADER_SIZE]
    second_copy = index.header[INDEX_HEADER_SIZE:]
    if len(second_copy) < INDEX_HEADER_SIZE or first_copy != second_copy:
        return None
    is_initialized, frames, salt = struct.unpack_from("=12x?3xI12x8s", first_copy)
    is_about_this_wal = frames == 0 or salt == wal_header[WAL_SALT]
    if is_initialized and is_about_this_wal:
        return int(frames)
    return None


def _inspect_file(
    path: str, header_size: int, lock_range: _ByteRange | None = None
) -> tuple[FileState | None, ByteRangeLock]:
    """Return a file's state, or None if it is missing, and any lock that another process has on `lock_range`."""
    try:
        descriptor = open_nonblocking(path)
    except FileNotFoundError:
        return None, ByteRangeLock()
    try:
        state = _read_file_state(descriptor, path, header_size)
        if lock_range is None:
            return state, ByteRangeLock()
        return state, _lock_on(descriptor, lock_range)
    finally:
        os.close(descriptor)


def _read_file_state(descriptor: int, path: str, header_size: int) -> FileState:
    """Return an open file's state, with its first `header_size` bytes. Raise OSError unless it is a regular file."""
    tick_before = time.clock_gettime_ns(FILE_TIME_CLOCK)
    info = os.fstat(descriptor)
    is_recent = tick_before <= info.st_ctime_ns <= time.clock_gettime_ns(FILE_TIME_CLOCK)
    if not stat.S_ISREG(info.st_mode):
        raise OSError(0, "not a regular file", path)
    header = os.read(descriptor, header_size)
    return FileState(info.st_ino, info.st_size, info.st_mtime_ns, info.st_ctime_ns, header, is_recent)


def _lock_on(descriptor: int, byte_range: _ByteRange) -> ByteRangeLock:
    """Return the lock that another process has on these bytes, whose kind is F_UNLCK if there is none. Take no lock."""
    start, length = byte_range
    try:
        if sys.platform == "linux":  # systems order the fields of `struct flock` differently
            question = struct.pack("hhqqi4x", fcntl.F_WRLCK, os.SEEK_SET, start, length, 0)
            kind, _, _, _, pid = struct.unpack("hhqqi4x", fcntl.fcntl(descriptor, fcntl.F_GETLK, question))
        else:
            question = struct.pack("qqihh", start, length, 0, fcntl.F_WRLCK, os.SEEK_SET)
            _, _, pid, kind, _ = struct.unpack("qqihh", fcntl.fcntl(descriptor, fcntl.F_GETLK, question))
    except OSError:  # a file system with no locks, where no writer has one either
        return ByteRangeLock()
    return ByteRangeLock(kind, pid)


def _journals_open_in(pid: int) -> set[int]:
    """Return the inodes of the journals that a process has open. Raise OSError if the system does not show us."""
    inodes = set()
    for descriptor in os.listdir(f"/proc/{pid}/fd"):
        link = f"/proc/{pid}/fd/{descriptor}"
        with suppress(FileNotFoundError):  # closed since it was listed
            if os.readlink(link).endswith("-journal"):
                inodes.add(os.stat(link).st_ino)
    return inodes
