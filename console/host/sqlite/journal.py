"""Finding, in a rollback journal, the pages that an unfinished transaction has replaced."""

import os
import struct
from collections.abc import Iterator

from console.host.sqlite.files import JOURNAL_HEADER, JOURNAL_MAGIC, open_to_read
from console.host.sqlite.pages import PAGE_SIZES, Overlay

SECTOR_SIZES = tuple(2**power for power in range(5, 17))
LONGEST_NAME = 4096


def journal_overlay(path: str, header: bytes) -> Overlay | None:
    """Return what a rollback would put back, or None if SQLite would not play this journal."""
    if len(header) < JOURNAL_HEADER:
        return None
    page_count, sector_size, page_size = struct.unpack_from(">III", header, 16)
    if page_size not in PAGE_SIZES or sector_size not in SECTOR_SIZES:
        return None
    descriptor = open_to_read(path)
    try:
        if _was_committed(descriptor):
            return None
        return Overlay(path, page_size, page_count, dict(_records(descriptor, sector_size, page_size)))
    finally:
        os.close(descriptor)


def _records(descriptor: int, sector_size: int, page_size: int) -> Iterator[tuple[int, int]]:
    """Yield each page's number and offset, up to the first that was not wholly written.

    The writer starts a new segment, with a header of its own, each time it spills its cache.
    """
    offset, record_size = 0, 4 + page_size + 4
    while True:
        header = os.pread(descriptor, 16, offset)
        if len(header) < 16 or not header.startswith(JOURNAL_MAGIC):
            return
        count, nonce = struct.unpack_from(">II", header, 8)
        offset += sector_size
        for _ in range(count):
            record = os.pread(descriptor, record_size, offset)
            number, page, checksum = int.from_bytes(record[:4]), record[4:-4], int.from_bytes(record[-4:])
            if len(record) < record_size or not number or checksum != _checksum(page, nonce):
                return
            yield number, offset + 4
            offset += record_size
        offset += -offset % sector_size


def _checksum(page: bytes, nonce: int) -> int:
    return (nonce + sum(page[-200:0:-200])) % 2**32


def _was_committed(descriptor: int) -> bool:
    """Tell whether the journal ends with the name of a super-journal that is gone.

    A transaction over several attached databases commits by deleting that file, and clears their journals afterwards.
    """
    end = os.fstat(descriptor).st_size - 16
    trailer = os.pread(descriptor, 16, max(end, 0))
    length = int.from_bytes(trailer[:4])
    if trailer[8:] != JOURNAL_MAGIC or not 0 < length <= min(end, LONGEST_NAME):
        return False
    try:
        os.stat(os.pread(descriptor, length, end - length))
    except FileNotFoundError:
        return True
    return False
