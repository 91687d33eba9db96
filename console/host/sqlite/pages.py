"""One committed state of a database, as bytes: its own file, with some pages taken from its journal or WAL instead."""

import os
from collections.abc import Iterable
from typing import NamedTuple

from console.host.sqlite.files import FileState, open_to_read

MOST_KEPT = 128 * 2**20  # bytes of pages that are read ahead for one query
PAGE_SIZES = tuple(2**power for power in range(9, 17))


class Overlay(NamedTuple):
    """The pages whose committed content is in a side file."""

    path: str
    page_size: int
    page_count: int  # of the whole database
    offsets: dict[int, int]  # into the side file, by page number, which counts from 1


def page_size_of(database: FileState) -> int:
    """Return the page size in a database's header. If it has none, any will do for SQLite to find that out."""
    size = int.from_bytes(database.header[16:18])
    size = 65536 if size == 1 else size
    return size if size in PAGE_SIZES else PAGE_SIZES[0]


class Pages:
    """Reads each page when SQLite asks for it. The caller checks afterwards that the files held still."""

    def __init__(self, path: str, database: FileState, overlay: Overlay | None) -> None:
        self._path, self._overlay = path, overlay
        self._page_size = overlay.page_size if overlay else page_size_of(database)
        self.size = overlay.page_count * overlay.page_size if overlay else database.size
        self.count = self.size // self._page_size
        self.asked_for: set[int] = set()
        self._kept: dict[int, bytes] = {}
        self._descriptors: dict[str, int] = {}
        self._has_read_files = True  # the overlay came from them

    def read(self, amount: int, offset: int) -> bytes:
        """Return these bytes, which lie within one page."""
        index, start = divmod(offset, self._page_size)
        self.asked_for.add(index + 1)
        page = self._kept.get(index + 1) or self._page(index + 1)
        return page[start : start + amount]

    def keep(self, numbers: Iterable[int]) -> None:
        """Read these pages now, so that a slow query needs the files to hold still only for this long."""
        wanted = sorted(number for number in numbers if number <= self.count)
        if len(wanted) * self._page_size <= MOST_KEPT:
            self._kept = {number: self._page(number) for number in wanted}

    def close_files(self) -> bool:
        """Close the files until they are next needed. Return whether any was read since the last call."""
        has_read_files, self._has_read_files = self._has_read_files, False
        while self._descriptors:
            os.close(self._descriptors.popitem()[1])
        return has_read_files

    def _page(self, number: int) -> bytes:
        self._has_read_files = True
        path, offset = self._path, (number - 1) * self._page_size
        if self._overlay and number in self._overlay.offsets:
            path, offset = self._overlay.path, self._overlay.offsets[number]
        if path not in self._descriptors:
            self._descriptors[path] = open_to_read(path)
        return os.pread(self._descriptors[path], self._page_size, offset)
