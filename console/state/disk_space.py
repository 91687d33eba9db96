"""Checking that there is room to record a run."""

import os
from collections.abc import Iterable, Iterator

from console.model.scheduler import Problem

MIN_FREE_BYTES = 128 * 1024  # a record, its journal and the start of a log
MIN_FREE_INODES = 4


def space_problems(state_dirs: Iterable[str]) -> Iterator[Problem]:
    """Yield a problem for each state folder whose disk is full or read-only."""
    for folder in state_dirs:
        try:
            reason = _why_disk_is_unwritable(folder)
        except OSError:  # the folder is not made yet, or reading its database will say what is wrong
            continue
        if reason:
            message = f"{folder} is on a disk that is {reason}, so only idempotent jobs will start"
            yield Problem("state_dir", message, "Make room on that disk, or set state_dir to another.")


def _why_disk_is_unwritable(folder: str) -> str | None:
    """Return what keeps the folder's owner from writing to its disk, or None if nothing does."""
    disk = os.statvfs(folder)
    may_use_reserved_blocks = os.stat(folder).st_uid == 0
    if disk.f_flag & os.ST_RDONLY:
        return "read-only"
    free_blocks = disk.f_bfree if may_use_reserved_blocks else disk.f_bavail
    # A file system that does not count its blocks, or its inodes, reports a total of none.
    if disk.f_blocks and free_blocks * disk.f_frsize < MIN_FREE_BYTES:
        return "full"
    if disk.f_files and disk.f_ffree < MIN_FREE_INODES:
        return "out of inodes"
    return None
