"""Finding the latest committed copy of each page in a write-ahead log."""

import os
import sqlite3
import struct

from console.host.sqlite.files import WAL_HEADER, open_to_read
from console.host.sqlite.pages import PAGE_SIZES, Overlay

BYTE_ORDERS = {bytes.fromhex("377f0682"): "<", bytes.fromhex("377f0683"): ">"}  # of the checksums, by the magic number
FRAME = struct.Struct(">II8s8s")  # the page's number; in a commit, the database's page count; salt; checksum


class WalIndex:
    """Remembers how far it has read, so that each look costs only the frames added since the last."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._start_over(b"")
        self.has_unsound_commit = False  # whether the last look left out a commit for a bad checksum

    def overlay(self, header: bytes, committed: int | None) -> Overlay | None:
        """Return the committed pages, or None if there are none.

        `committed` is the count of frames that a live connection vouches for. Without it the checksums decide, as they
        do when SQLite recovers from a crash.
        """
        self.has_unsound_commit = False
        if not _is_valid(header):
            return None
        descriptor = open_to_read(self._path)
        try:
            if not self._can_continue(descriptor, header, committed):
                self._start_over(header)
            if committed is None:
                claimed = self._last_claimed_commit(descriptor)
                committed = self._last_sound_commit(descriptor, claimed)
                self.has_unsound_commit = committed < claimed
            self._read_up_to(descriptor, committed)
        finally:
            os.close(descriptor)
        if not self._count:
            return None
        return Overlay(self._path, self._page_size, FRAME.unpack(self._last_frame)[1], self._offsets)

    def _start_over(self, header: bytes) -> None:
        self._header, self._salt = header, header[16:24]
        self._page_size = int.from_bytes(header[8:12])
        self._count = 0
        self._last_frame = b""
        self._offsets: dict[int, int] = {}

    def _can_continue(self, descriptor: int, header: bytes, committed: int | None) -> bool:
        """Tell whether the frames read so far still stand. The last one's checksum covers them all."""
        if header != self._header or not self._count:
            return False
        if committed is not None and committed < self._count:
            return False
        return self._frame_header(descriptor, self._count - 1) == self._last_frame

    def _read_up_to(self, descriptor: int, committed: int) -> None:
        for index in range(self._count, committed):
            frame = self._frame_header(descriptor, index)
            if len(frame) < FRAME.size:
                raise sqlite3.DatabaseError("its -wal file is malformed")
            self._offsets[FRAME.unpack(frame)[0]] = self._offset(index) + FRAME.size
            self._count, self._last_frame = index + 1, frame

    def _last_sound_commit(self, descriptor: int, claimed: int) -> int:
        """Count the frames up to the last commit that has no bad checksum before it."""
        committed = self._count
        checksum = (self._last_frame or self._header)[-8:]
        order, frame_size = BYTE_ORDERS[self._header[:4]], FRAME.size + self._page_size
        for index in range(self._count, claimed):
            frame = os.pread(descriptor, frame_size, self._offset(index))
            if len(frame) < frame_size:
                break
            _, page_count, salt, stated = FRAME.unpack_from(frame)
            checksum = _checksum(frame[:8] + frame[FRAME.size :], checksum, order)
            if (salt, checksum) != (self._salt, stated):
                break
            if page_count:
                committed = index + 1
        return committed

    def _last_claimed_commit(self, descriptor: int) -> int:
        """Count the frames up to the last that claims to be a commit, to spare checking a long open transaction."""
        index = committed = self._count
        while self._belongs(frame := self._frame_header(descriptor, index)):
            index += 1
            if FRAME.unpack(frame)[1]:
                committed = index
        return committed

    def _belongs(self, frame: bytes) -> bool:
        """Tell a frame of this log from the end of the file, and from one left by the log before it.

        A transaction that rewrites its own frames leaves salts and checksums blank until it commits. After a
        ROLLBACK TO, some versions of SQLite leave them blank for good.
        """
        return len(frame) == FRAME.size and frame[8:16] in (self._salt, bytes(8)) and any(frame[:4])

    def _frame_header(self, descriptor: int, index: int) -> bytes:
        return os.pread(descriptor, FRAME.size, self._offset(index))

    def _offset(self, index: int) -> int:
        return WAL_HEADER + index * (FRAME.size + self._page_size)


def _is_valid(header: bytes) -> bool:
    order = BYTE_ORDERS.get(header[:4])
    if order is None or len(header) < WAL_HEADER or int.from_bytes(header[8:12]) not in PAGE_SIZES:
        return False
    return _checksum(header[:24], bytes(8), order) == header[24:]


def _checksum(data: bytes, previous: bytes, order: str) -> bytes:
    first, second = struct.unpack(">II", previous)
    for even, odd in struct.iter_unpack(order + "II", data):
        first = (first + even + second) & 0xFFFFFFFF
        second = (second + odd + first) & 0xFFFFFFFF
    return struct.pack(">II", first, second)
