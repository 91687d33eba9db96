"""Changing a file where it stands, in one write, while a producer may be appending to it.

Renaming a new file into place would lose hard links, ownership, appends made meanwhile, and the write of any producer
that is waiting for the old file's lock. So text that is shorter is padded, and the padding is cut off only while a
lease keeps every other writer out. For longer text we append padding, which the kernel orders among the producer's
own appends, and then move the bytes in between up into it.
"""

import errno
import fcntl
import os
import signal
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

from console.model.errors import RunrollError
from console.records.edits.backup import back_up_file, backup_path
from console.records.edits.journal import WriteJournal, remove_journal, write_all
from console.records.edits.locking import has_unbroken_lease, locked_and_leased, names_open_file, overwriting_process
from console.records.edits.update import EditWorkspace, WriteResult
from console.records.faults import ConcurrentWriteError
from console.records.files import require_regular
from console.records.torn import ByteChange, FileCondition, WriteStage, abandoned_journals

RECENTLY_WRITTEN = 2  # seconds since its last change, within which a file is taken to have a writer at work


@contextmanager
def signals_deferred() -> Iterator[None]:
    """Hold back every signal that can be held, so that no TERM or ctrl-c cuts a write short."""
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)


@contextmanager
def open_locked(path: str, workspace: EditWorkspace) -> Iterator["LockedFile"]:
    """Lock a file, read it, and yield it as a `LockedFile`. Raises RunrollError if a reset left it half-written."""
    with locked_and_leased(path, workspace) as descriptor:
        require_regular(path, os.fstat(descriptor).st_mode)
        for abandoned in abandoned_journals(workspace.job):
            if not names_open_file(abandoned.path, descriptor):
                continue
            if abandoned.condition(descriptor) is not FileCondition.WHOLE:
                raise RunrollError(f"{path} was left half-written by another reset; reset again to mend it")
            remove_journal(abandoned.journal)
        yield LockedFile(path, descriptor, workspace)


class LockedFile:
    """A file whose locks are held, and its content when they were taken."""

    def __init__(self, path: str, descriptor: int, workspace: EditWorkspace) -> None:
        self._path, self._descriptor, self._workspace = path, descriptor, workspace
        self._had_lease = has_unbroken_lease(descriptor)
        self._was_just_written = abs(time.time() - os.fstat(descriptor).st_mtime) < RECENTLY_WRITTEN
        with open(descriptor, "rb", closefd=False) as file:
            self.data = file.read()

    def result(self, expected: bytes) -> WriteResult:
        """Return a `WriteResult` that can check later whether the file still holds the bytes `expected`."""
        has_other_writer = self._was_just_written or not has_unbroken_lease(self._descriptor)
        expected_hash = hash(expected)

        def is_intact() -> bool:
            try:
                with open(self._path, "rb") as file:
                    return hash(file.read()) == expected_hash
            except OSError:
                return False

        return WriteResult(is_intact, has_other_writer)

    def replace(self, edited: bytes, *, in_lines: bool, padding: bytes = b" ") -> bytes:
        """Back the file up, and make it hold `edited`, with `padding` after it if need be. Return what it holds."""
        path, workspace = self._path, self._workspace
        padded = edited.ljust(len(self.data), padding)
        write = _change_between(self.data, padded, in_lines, padding)
        if len(edited) != len(self.data):
            self._require_only_appenders()
        may_end_mid_line = self._was_just_written and not self._had_lease and not self.data.endswith(b"\n")
        if padded != edited and may_end_mid_line:  # padding would split the line that is being appended
            raise ConcurrentWriteError("its last line is still being written")
        if path not in workspace.written:
            back_up_file(workspace.backups, path, self.data)
        with closing(WriteJournal(workspace.job, path, backup_path(workspace.backups, path))) as journal:
            journal.record(write, WriteStage.READY)
            with signals_deferred():
                self._write(write, journal, padding)
        # If the file was replaced while we held its lease, no one has seen the change.
        was_replaced_unseen = self._had_lease and not names_open_file(path, self._descriptor)
        if was_replaced_unseen:
            raise ConcurrentWriteError
        workspace.written.add(path)
        if len(edited) < len(padded) and has_unbroken_lease(self._descriptor):  # so no one else can be appending
            os.ftruncate(self._descriptor, len(edited))
            return edited
        return padded

    def _require_only_appenders(self) -> None:
        """Raise ConcurrentWriteError if a process writes at an offset of its own, which a shift would upset."""
        if self._had_lease:
            return
        if pid := overwriting_process(self._path):
            raise ConcurrentWriteError(
                f"process {pid} is writing it without appending, and would write over a word of another length"
            )

    def _write(self, write: ByteChange, journal: WriteJournal, padding: bytes) -> None:
        """Make the write and discard its journal. The journal stays only if a failed write can't be undone."""
        try:
            self._require_unchanged(self.data)
            journal.mark(WriteStage.WRITING)
            appended = self._append_padding(write.room, padding)
        except (OSError, ConcurrentWriteError):
            journal.discard()
            raise
        try:
            if appended:
                old = self.data[write.offset :] + appended + padding * write.room
                write = ByteChange(write.offset, old, write.new + appended, write.room, write.in_lines)
                journal.record(write, WriteStage.WRITING)
                self._require_unchanged(self.data + appended)
            write_all(self._descriptor, write.new, write.offset)
            journal.mark(WriteStage.WRITTEN)
            os.fsync(self._descriptor)
        except ConcurrentWriteError:
            journal.discard()
            raise
        except OSError:
            self._undo(write, journal)
            raise
        journal.discard()

    def _undo(self, write: ByteChange, journal: WriteJournal) -> None:
        """Put back the bytes that a failed write may have changed, and then discard its journal."""
        try:
            write_all(self._descriptor, write.undone, write.offset)
            os.fsync(self._descriptor)
        except OSError as error:
            raise RunrollError(f"{self._path} may be half-written ({error.strerror}); reset again to mend it") from None
        journal.discard()

    def _require_unchanged(self, data: bytes) -> None:
        """Raise ConcurrentWriteError unless the path still names this file, and it still begins with `data`."""
        if not names_open_file(self._path, self._descriptor) or os.pread(self._descriptor, len(data), 0) != data:
            raise ConcurrentWriteError

    def _append_padding(self, count: int, padding: bytes) -> bytes:
        """Append `count` bytes of padding, and return any that another writer appended between our read and them."""
        if not count:
            return b""
        flags = fcntl.fcntl(self._descriptor, fcntl.F_GETFL)
        fcntl.fcntl(self._descriptor, fcntl.F_SETFL, flags | os.O_APPEND)
        try:
            written = os.write(self._descriptor, padding * count)
        finally:
            fcntl.fcntl(self._descriptor, fcntl.F_SETFL, flags)
        end = os.lseek(self._descriptor, 0, os.SEEK_CUR)
        if written < count:
            if os.fstat(self._descriptor).st_size == end:  # and nobody else can append to a full disk
                os.ftruncate(self._descriptor, end - written)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        data = os.pread(self._descriptor, end, 0)
        if not data[:-count].startswith(self.data) or not data.endswith(padding * count):
            raise ConcurrentWriteError
        return data[len(self.data) : -count]


def _change_between(data: bytes, edited: bytes, in_lines: bool, padding: bytes) -> ByteChange:
    """Work out the one write that turns `data` into `edited`."""
    start = _common_prefix_length(data, edited)
    growth = len(edited) - len(data)
    if not growth:
        end = len(data) - _common_prefix_length(data[start:][::-1], edited[start:][::-1])
        return ByteChange(start, data[start:end], edited[start:end])
    # A reset that was killed may have left room already. But spaces in an unfinished line are a producer's text.
    used = data.rstrip(b" ")
    has_room = len(data) - len(used) >= growth and (used.endswith(b"\n") or not in_lines)
    if has_room and padding == b" ":
        return ByteChange(start, data[start:], edited[start:-growth])
    return ByteChange(start, data[start:] + padding * growth, edited[start:], room=growth, in_lines=in_lines)


def _common_prefix_length(one: bytes, other: bytes) -> int:
    """Count the leading bytes that `one` and `other` have in common."""
    same, most = 0, min(len(one), len(other))
    while same < most:  # by halves, since comparing slices is far quicker than a loop over bytes
        middle = (same + most + 1) // 2
        if one[same:middle] == other[same:middle]:
            same = middle
        else:
            most = middle - 1
    return same
