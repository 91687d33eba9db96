"""Opening a path that should be a regular file, but may turn out to be a pipe, a device or a folder."""

import os
import stat
from io import BufferedReader


class NotRegularFileError(OSError):
    """A path leads to something other than a regular file. `mode` is its `st_mode`, which says what."""

    def __init__(self, path: str, mode: int) -> None:
        super().__init__(0, "Not an ordinary file", path)
        self.mode = mode


def open_regular(path: str, *, follow_link: bool = True) -> BufferedReader:
    """Open a regular file for reading. Raise NotRegularFileError for anything else, without waiting on it."""
    flags = os.O_RDONLY | os.O_NOCTTY
    if not follow_link:
        flags |= os.O_NOFOLLOW
    try:
        descriptor = os.open(path, flags | os.O_NONBLOCK)
    except BlockingIOError:  # a regular file, which a reset has leased for the moment that it writes
        descriptor = os.open(path, flags)
    try:
        mode = os.fstat(descriptor).st_mode
        if not stat.S_ISREG(mode):
            raise NotRegularFileError(path, mode)
    except BaseException:
        os.close(descriptor)
        raise
    return open(descriptor, "rb")


def read_small(path: str, limit: int = 2**20) -> str:
    """Return the text of a regular file, up to `limit` bytes. Bytes that are not UTF-8 are replaced."""
    with open_regular(path) as file:
        return file.read(limit).decode("utf-8-sig", errors="replace")


def open_private(path: str, flags: int) -> int:
    """Open a file so that, if it is new, only its owner can read it. Give this to `open` as its `opener`."""
    return os.open(path, flags, 0o600)
