"""Finding, in a rollback journal, the pages that an unfinished transaction has replaced."""

import os
import struct
from collections.abc import Iterator

from console.host.sqlite.files import JOURNAL_HEADER_SIZE, JOURNAL_MAGIC, open_nonblocking
from console.host.sqlite.pages import PAGE_SIZES, Overlay

SECTOR_SIZES = tuple(2**power for power in range(5, 17))
MAX_PATH_BYTES = 4096

SEGMENT_HEADER = struct.Struct(">8sII")  # magic; the number of records; the nonce of their checksums
TRAILER = struct.Struct(">I4x8s")  # after the path of a super-journal: its length; magic


def journal_overlay(path: str, header: bytes) -> Overlay | None:
    """Return where a journal keeps the pages that a rollback would put back, or None if SQLite would ignore it."""
    if len(header) < JOURNAL_HEADER_SIZE:
        return None
    page_count, sector_size, page_size = struct.unpack_from(">III", header, SEGMENT_HEADER.size)
    if page_size not in PAGE_SIZES or sector_size not in SECTOR_SIZES:
        return None
    descriptor = open_nonblocking(path)
    try:
        if _was_committed(descriptor):
            return None
        offsets = dict(_page_offsets(descriptor, sector_size, page_size))
    finally:
        os.close(descriptor)
    return Overlay(path, page_size, page_count, offsets)


def _page_offsets(descriptor: int, sector_size: int, page_size: int) -> Iterator[tuple[int, int]]:
    """Yield each page's number and its offset in the journal, up to the first that was not wholly written.

    The writer starts a new segment, with a header of its own, each time it spills its cache.
    """
    record_size = 4 + page_size + 4  # the page's number, the page and a checksum
    offset = 0
    while True:
        header = os.pread(descriptor, SEGMENT_HEADER.size, offset)
        if len(header) < SEGMENT_HEADER.size or not header.startswith(JOURNAL_MAGIC):
            return
        _, record_count, nonce = SEGMENT_HEADER.unpack(header)
        offset += sector_size
        for _ in range(record_count):
            record = os.pread(descriptor, record_size, offset)
            number = int.from_bytes(record[:4])
            if len(record) < record_size or not number or not _has_right_checksum(record, nonce):
                return
            yield number, offset + 4
            offset += record_size
        offset += -offset % sector_size  # the next segment starts on a sector's boundary


def _has_right_checksum(record: bytes, nonce: int) -> bool:
    page = record[4:-4]
    checksum = (nonce + sum(page[-200:0:-200])) % 2**32
    return checksum == int.from_bytes(record[-4:])


def _was_committed(descriptor: int) -> bool:
    """Return whether the journal's transaction did commit: the journal names a super-journal that is gone.

    A transaction over several attached databases commits by deleting that file, and clears their journals afterwards.
    """
    trailer_offset = os.fstat(descriptor).st_size - TRAILER.size
    trailer = os.pread(descriptor, TRAILER.size, max(trailer_offset, 0))
    if len(trailer) < TRAILER.size:
        return False
    path_length, magic = TRAILER.unpack(trailer)
    if magic != JOURNAL_MAGIC or not 0 < path_length <= min(trailer_offset, MAX_PATH_BYTES):
        return False
    super_journal = os.pread(descriptor, path_length, trailer_offset - path_length)
    try:
        os.stat(super_journal)
    except FileNotFoundError:
        return True
    return False
