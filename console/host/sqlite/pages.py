"""One committed state of a database, as bytes: its own file, with some pages taken from its journal or WAL instead."""

import os
from collections.abc import Iterable

from msgspec import Struct

from console.host.sqlite.files import FileState, open_nonblocking

MAX_READ_AHEAD_BYTES = 128 * 2**20  # for one query
PAGE_SIZES: tuple[int, ...] = tuple(2**power for power in range(9, 17))


class Overlay(Struct, frozen=True):
    """The pages whose committed content is in a side file."""

    path: str
    page_size: int
    page_count: int  # of the whole database
    offsets: dict[int, int]  # into the side file, by page number, which counts from 1


def page_size_of(database: FileState) -> int:
    """Return the page size in a database's header, or the smallest size if the header has no valid one.

    SQLite then finds out for itself that the header is bad.
    """
    size = int.from_bytes(database.header[16:18])
    if size == 1:  # stands for the largest, which does not fit in two bytes
        return PAGE_SIZES[-1]
    if size in PAGE_SIZES:
        return size
    return PAGE_SIZES[0]


class Pages:
    """The bytes of a database, read a page at a time from its own file or, for the overlay's pages, a side file.

    The caller checks afterwards that the files did not change.
    """

    def __init__(self, path: str, database: FileState, overlay: Overlay | None) -> None:
        self._path = path
        self._overlay = overlay
        if overlay:
            self._page_size = overlay.page_size
            self.size = overlay.page_count * overlay.page_size
        else:
            self._page_size = page_size_of(database)
            self.size = database.size
        self.count = self.size // self._page_size
        self.requested: set[int] = set()  # the numbers of the pages that SQLite has asked for
        self._read_ahead: dict[int, bytes] = {}
        self._descriptors: dict[str, int] = {}
        self._has_read_files = True  # the overlay came from them

    def read(self, amount: int, offset: int) -> bytes:
        """Return `amount` bytes of the database from `offset`. They must lie within one page."""
        index, start = divmod(offset, self._page_size)
        number = index + 1
        self.requested.add(number)
        page = self._read_ahead.get(number) or self._read_page(number)
        return page[start : start + amount]

    def read_ahead(self, numbers: Iterable[int]) -> None:
        """Read these pages into memory now, so that a later change to the files can't spoil a slow query.

        Nothing is read if the pages come to more than `MAX_READ_AHEAD_BYTES`.
        """
        wanted = sorted(number for number in numbers if number <= self.count)
        if len(wanted) * self._page_size <= MAX_READ_AHEAD_BYTES:
            self._read_ahead = {number: self._read_page(number) for number in wanted}

    def close_files(self) -> bool:
        """Close the files until they are next needed. Return whether any was read since the last call."""
        has_read_files = self._has_read_files
        self._has_read_files = False
        while self._descriptors:
            _, descriptor = self._descriptors.popitem()
            os.close(descriptor)
        return has_read_files

    def _read_page(self, number: int) -> bytes:
        self._has_read_files = True
        if self._overlay and number in self._overlay.offsets:
            path = self._overlay.path
            offset = self._overlay.offsets[number]
        else:
            path = self._path
            offset = (number - 1) * self._page_size
        if path not in self._descriptors:
            self._descriptors[path] = open_nonblocking(path)
        return os.pread(self._descriptors[path], self._page_size, offset)
