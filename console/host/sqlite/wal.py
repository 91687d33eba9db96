"""Finding the latest committed copy of each page in a write-ahead log."""

import os
import sqlite3
import struct

from console.host.sqlite.files import WAL_HEADER_SIZE, WAL_SALT, open_nonblocking
from console.host.sqlite.pages import PAGE_SIZES, Overlay

# The byte order of the checksums, by the magic number that the WAL starts with.
BYTE_ORDERS = {bytes.fromhex("377f0682"): "<", bytes.fromhex("377f0683"): ">"}

# Before each page: its number; the database's page count if the frame is a commit, or else 0; a salt; a checksum.
FRAME_HEADER = struct.Struct(">II8s8s")
BLANK_SALT = bytes(8)


class WalIndex:
    """Where each page is in one WAL. It remembers how far it has read, so that an update reads only the new frames."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._start_over(b"")
        self.has_unsound_commit = False  # whether the last `overlay` left out a commit for a bad checksum

    def overlay(self, header: bytes, committed_frames: int | None) -> Overlay | None:
        """Return where the latest committed copy of each page is in the WAL, or None if it has no valid commit.

        `committed_frames` is the count from a live connection's -shm file. If it is None the checksums decide, as they
        do when SQLite recovers from a crash.
        """
        self.has_unsound_commit = False
        if not _is_valid_header(header):
            return None
        descriptor = open_nonblocking(self._path)
        try:
            if not self._can_continue(descriptor, header, committed_frames):
                self._start_over(header)
            if committed_frames is None:
                claimed_frames = self._count_claimed_frames(descriptor)
                committed_frames = self._count_valid_frames(descriptor, claimed_frames)
                self.has_unsound_commit = committed_frames < claimed_frames
            self._index_frames(descriptor, committed_frames)
        finally:
            os.close(descriptor)
        if not self._frames_indexed:
            return None
        _, page_count, _, _ = FRAME_HEADER.unpack(self._last_frame_header)
        return Overlay(self._path, self._page_size, page_count, self._page_offsets)

    def _start_over(self, header: bytes) -> None:
        """Forget every indexed frame, and begin an empty index for the WAL that has this header."""
        self._header = header
        self._salt = header[WAL_SALT]
        self._page_size = _page_size_in(header)
        self._frames_indexed = 0
        self._last_frame_header = b""
        self._page_offsets: dict[int, int] = {}

    def _can_continue(self, descriptor: int, header: bytes, committed_frames: int | None) -> bool:
        """Return whether the frames indexed so far are unchanged in the file, so that only later frames need reading.

        Only the last indexed frame is compared, since its checksum covers all the frames before it.
        """
        if header != self._header or not self._frames_indexed:
            return False
        if committed_frames is not None and committed_frames < self._frames_indexed:
            return False
        return self._read_frame_header(descriptor, self._frames_indexed - 1) == self._last_frame_header

    def _index_frames(self, descriptor: int, count: int) -> None:
        """Record where the page of each frame is, until `count` frames are indexed."""
        for index in range(self._frames_indexed, count):
            frame_header = self._read_frame_header(descriptor, index)
            if len(frame_header) < FRAME_HEADER.size:
                raise sqlite3.DatabaseError("its -wal file is malformed")
            page_number, _, _, _ = FRAME_HEADER.unpack(frame_header)
            self._page_offsets[page_number] = self._frame_offset(index) + FRAME_HEADER.size
            self._frames_indexed = index + 1
            self._last_frame_header = frame_header

    def _count_claimed_frames(self, descriptor: int) -> int:
        """Count the frames up to the last that is marked as a commit, without verifying any checksum.

        This saves verifying the frames of a long transaction that is still open.
        """
        index = claimed = self._frames_indexed
        while self._is_own_frame(frame_header := self._read_frame_header(descriptor, index)):
            index += 1
            _, page_count, _, _ = FRAME_HEADER.unpack(frame_header)
            if page_count:
                claimed = index
        return claimed

    def _count_valid_frames(self, descriptor: int, claimed: int) -> int:
        """Count the frames up to the last commit, of the first `claimed`, with no bad checksum in or before it."""
        sound = self._frames_indexed
        checksum = (self._last_frame_header or self._header)[-8:]
        byte_order = BYTE_ORDERS[self._header[:4]]
        frame_size = FRAME_HEADER.size + self._page_size
        for index in range(self._frames_indexed, claimed):
            frame = os.pread(descriptor, frame_size, self._frame_offset(index))
            if len(frame) < frame_size:
                break
            _, page_count, salt, stated_checksum = FRAME_HEADER.unpack_from(frame)
            checksum = _checksum(frame[:8] + frame[FRAME_HEADER.size :], checksum, byte_order)
            if salt != self._salt or checksum != stated_checksum:
                break
            if page_count:
                sound = index + 1
        return sound

    def _is_own_frame(self, frame_header: bytes) -> bool:
        """Return whether a frame's header is whole and belongs to this WAL, not to an earlier use of the same file.

        A transaction that rewrites its own frames leaves salts and checksums blank until it commits. After a
        ROLLBACK TO, some versions of SQLite leave them blank for good.
        """
        if len(frame_header) < FRAME_HEADER.size:
            return False
        page_number, _, salt, _ = FRAME_HEADER.unpack(frame_header)
        return page_number != 0 and salt in (self._salt, BLANK_SALT)

    def _read_frame_header(self, descriptor: int, index: int) -> bytes:
        return os.pread(descriptor, FRAME_HEADER.size, self._frame_offset(index))

    def _frame_offset(self, index: int) -> int:
        return WAL_HEADER_SIZE + index * (FRAME_HEADER.size + self._page_size)


def _page_size_in(header: bytes) -> int:
    return int.from_bytes(header[8:12])


def _is_valid_header(header: bytes) -> bool:
    byte_order = BYTE_ORDERS.get(header[:4])
    if byte_order is None or len(header) < WAL_HEADER_SIZE or _page_size_in(header) not in PAGE_SIZES:
        return False
    return _checksum(header[:24], bytes(8), byte_order) == header[24:]


def _checksum(data: bytes, previous: bytes, byte_order: str) -> bytes:
    """Return SQLite's running checksum, carried on from `previous` over this data."""
    first, second = struct.unpack(">II", previous)
    for even, odd in struct.iter_unpack(byte_order + "II", data):
        first = (first + even + second) & 0xFFFFFFFF
        second = (second + odd + first) & 0xFFFFFFFF
    return struct.pack(">II", first, second)
