"""Opening files that may turn out to be something else."""

import os
import stat
from typing import BinaryIO


def open_regular(path: str) -> BinaryIO:
    """A FIFO or a device is refused, not waited on."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except BlockingIOError:  # an ordinary file, which a reset has leased for the moment that it writes
        descriptor = os.open(path, os.O_RDONLY)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise OSError(0, "Not an ordinary file", path)
    return open(descriptor, "rb")


def read_small(path: str, limit: int = 2**20) -> str:
    with open_regular(path) as file:
        return file.read(limit).decode("utf-8-sig", errors="replace")
