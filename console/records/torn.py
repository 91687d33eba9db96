"""Telling which files a killed reset left half-written, from the journal that it keeps while it writes.

A journal is one byte for its `WriteStage`, a line of JSON for its `JournalHeader`, and then its `ByteChange` as
MessagePack. The reset that is writing holds a flock on it. `edits/journal.py` writes journals, and `edits/mending.py`
undoes them.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum
from fnmatch import fnmatchcase
from typing import BinaryIO

import msgspec
from msgspec import Struct

from console.host.files import open_regular
from console.host.locks import try_lock
from console.host.system import boot_id
from console.model.job import Job

SUFFIX = ".journal"
CHUNK = 4096  # bytes that are compared at once


class WriteStage(Enum):
    """How far a write has come. It is not synced to the disk, so it counts only until the next boot."""

    READY = b"R"
    WRITING = b"W"
    WRITTEN = b"D"


class FileCondition(Enum):
    """The state in which a killed write left its file."""

    WHOLE = "whole"  # wholly as it was, or wholly as it was meant to be
    TORN = "torn"  # part of each, which the journal can undo
    UNKNOWN = "unknown"  # changed since, or unreadable, so it may hold damage that the journal can't undo


class JournalHeader(Struct, frozen=True):
    """Says which file a journal is for, and who was writing it."""

    path: bytes
    job: str
    boot: str
    backup: bytes  # the path of a copy of the whole file


class ByteChange(Struct, frozen=True):
    """Bytes that take the place of as many others."""

    offset: int
    old: bytes
    new: bytes
    room: int = 0  # how many spaces at the end of `old` were appended to make room
    in_lines: bool = False  # the file is appended to a line at a time

    @property
    def undone(self) -> bytes:
        """Return the bytes to write at `offset` to undo this change.

        They are `old`, with any spaces that were appended for room moved before a producer's unfinished last line.
        """
        if not (self.room and self.in_lines):
            return self.old
        lines, newline, unfinished = self.old[: -self.room].rpartition(b"\n")
        if not newline:
            return self.old
        return lines + newline + b" " * self.room + unfinished

    def condition(self, descriptor: int) -> FileCondition:
        """Return whether the open file has all or none of this write (WHOLE), part of it (TORN), or other bytes."""
        found = os.pread(descriptor, len(self.old), self.offset)
        if found in (self.new, self.undone):
            return FileCondition.WHOLE
        lacks_only_room = len(self.old) - self.room <= len(found) < len(self.old) and self.old.startswith(found)
        if lacks_only_room:
            return FileCondition.WHOLE
        if self._is_part_old_and_part_new(found):
            return FileCondition.TORN
        return FileCondition.UNKNOWN

    def _is_part_old_and_part_new(self, found: bytes) -> bool:
        """Return whether each byte is as it was, as it was meant to be, or as undoing leaves it.

        Any mixture counts: a power cut may keep any of the pages, and the mending itself may have been killed.
        """
        if len(found) != len(self.old):
            return False
        versions = (self.old, self.new, self.undone)
        for start in range(0, len(found), CHUNK):
            chunk = found[start : start + CHUNK]
            choices = [version[start : start + CHUNK] for version in versions]
            if chunk in choices:
                continue
            if any(byte not in known for byte, *known in zip(chunk, *choices, strict=True)):
                return False
        return True


class AbandonedJournal(Struct, frozen=True):
    """A journal whose reset is no longer running."""

    journal: str  # its own path
    path: str  # of the file that was being written
    backup: str | None
    write: ByteChange | None  # None if the journal itself can't be read
    is_known_whole: bool = False  # the reset was killed before its write began, or after it ended

    def condition(self, descriptor: int) -> FileCondition:
        """Return the condition in which the killed reset left its file, given a descriptor that is open on the file."""
        if self.is_known_whole:
            return FileCondition.WHOLE
        if self.write is None:
            return FileCondition.UNKNOWN
        return self.write.condition(descriptor)

    def inspect_file(self) -> FileCondition:
        """Open the file and return its condition. A file that is gone is WHOLE, and an unreadable file is UNKNOWN."""
        if self.is_known_whole:
            return FileCondition.WHOLE
        try:
            with open_regular(self.path) as file:
                return self.condition(file.fileno())
        except FileNotFoundError:
            return FileCondition.WHOLE
        except OSError:
            return FileCondition.UNKNOWN


def torn_files(job: Job) -> list[str]:
    """List this job's files that a killed reset, of any job, left half-written and that are not mended yet."""
    return sorted({each.path for each in abandoned_journals(job) if each.inspect_file() is not FileCondition.WHOLE})


def journal_folder(job: Job) -> str:
    """Return the folder of journals, which all the jobs in a `state_dir` share as they may share a queue."""
    return os.path.join(job.state_dir, "journals")


def abandoned_journals(job: Job) -> Iterator[AbandonedJournal]:
    """Yield the journals that killed resets left for this job's files."""
    folder = journal_folder(job)
    try:
        names = sorted(name for name in os.listdir(folder) if name.endswith(SUFFIX))
    except OSError:  # a `state_dir` that can't be read is reported with the store
        return
    for name in names:
        if abandoned := _read_journal(os.path.join(folder, name), job):
            yield abandoned


def _read_journal(journal: str, job: Job) -> AbandonedJournal | None:
    """Read a journal. Return None if it is in use, is gone, or is not for one of this job's files."""
    try:
        with open_regular(journal) as file:
            is_in_use = not try_lock(file.fileno(), kind=fcntl.LOCK_SH)
            if is_in_use or os.fstat(file.fileno()).st_nlink == 0:
                return None
            return _decode_journal(journal, file, job)
    except FileNotFoundError:
        return None
    except (OSError, ValueError, msgspec.DecodeError):
        may_be_for_this_job = bool(job.queue or job.manifests)
        if not may_be_for_this_job:
            return None
        return AbandonedJournal(journal, path=journal, backup=None, write=None)


def _decode_journal(journal: str, file: BinaryIO, job: Job) -> AbandonedJournal | None:
    """Decode a journal, or return None if it is not for one of this job's files."""
    stage = WriteStage(file.read(1))
    header = msgspec.json.decode(file.readline(), type=JournalHeader)
    path, backup = os.fsdecode(header.path), os.fsdecode(header.backup)
    if header.job != job.name and not _is_read_by(job, path):
        return None
    is_stage_current = header.boot == boot_id()
    if is_stage_current and stage is not WriteStage.WRITING:
        return AbandonedJournal(journal, path, backup, None, is_known_whole=True)
    return AbandonedJournal(journal, path, backup, msgspec.msgpack.decode(file.read(), type=ByteChange))


def _is_read_by(job: Job, path: str) -> bool:
    """Return whether one of the job's sources names this file, by a link or a glob if need be."""
    for source in (*job.queue, *job.manifests, *job.ledger):
        if not source.is_on_disk:
            continue
        with suppress(OSError):
            if os.path.samefile(source.path, path):
                return True
        glob = os.path.realpath(source.path).replace("{id}", "*").replace("{status}", "*").replace("**/", "*")
        if fnmatchcase(os.path.realpath(path), glob):
            return True
    return False
