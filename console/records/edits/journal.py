"""Keeping a journal of a write while it is made. `records/torn.py` has its format, and judges one that was left."""

import fcntl
import os
from contextlib import suppress
from zlib import crc32

import msgspec

from console.host.locks import make_private_folder
from console.host.system import boot_id
from console.model.job import Job
from console.records.edits.backup import open_private, sync_folder
from console.records.torn import SUFFIX, ByteChange, JournalHeader, WriteStage, journal_folder


class WriteJournal:
    """The journal of one write, to a file whose locks the caller holds."""

    def __init__(self, job: Job, path: str, backup: str) -> None:
        self._header = JournalHeader(os.fsencode(path), job.name, boot_id(), os.fsencode(backup))
        self._folder = make_private_folder(journal_folder(job))
        self._path = os.path.join(self._folder, os.urandom(8).hex() + SUFFIX)
        # Named for its file, so that one left by a kill is written over by the next reset.
        self._partial = os.path.join(self._folder, f"{crc32(os.fsencode(os.path.realpath(path))):08x}.partial")
        self._descriptors: list[int] = []

    def record(self, write: ByteChange, stage: WriteStage) -> None:
        """Save a write's old and new bytes and its stage in the journal, replacing what the journal held."""
        try:
            descriptor = open_private(self._partial)
            self._descriptors.append(descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            head = stage.value + msgspec.json.encode(self._header) + b"\n"
            write_all(descriptor, head + msgspec.msgpack.encode(write), 0)
            os.fsync(descriptor)
            os.replace(self._partial, self._path)
        except OSError as error:
            remove_journal(self._partial)
            raise OSError(error.errno, error.strerror, self._folder) from None
        sync_folder(self._folder)

    def mark(self, stage: WriteStage) -> None:
        """Note how far the write has come, without waiting for the disk."""
        write_all(self._descriptors[-1], stage.value, 0)

    def discard(self) -> None:
        """Remove the journal, once its file is known to be whole."""
        remove_journal(self._path)
        with suppress(OSError):
            sync_folder(self._folder)  # or a power cut could bring it back, long after the file has moved on

    def close(self) -> None:
        """Close and unlock the journal. Unless it was discarded, every command then sees it as abandoned."""
        for descriptor in self._descriptors:
            os.close(descriptor)


def remove_journal(path: str) -> None:
    """Remove a journal's file, unless it is gone already."""
    with suppress(FileNotFoundError):
        os.unlink(path)


def write_all(descriptor: int, data: bytes, offset: int) -> None:
    """Write all the data at an offset, however many calls that takes."""
    done = 0
    while done < len(data):
        done += os.pwrite(descriptor, data[done:], offset + done)
