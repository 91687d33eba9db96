"""Whether there is room to record a run."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress

from console.model.scheduler import Problem

LEAST_FREE = 128 * 1024  # bytes: a record, its journal and the start of a log


def space_problems(state_dirs: Iterable[str]) -> Iterator[Problem]:
    """Report each state folder whose disk is full or read-only."""
    for folder in state_dirs:
        with suppress(OSError):  # it is not made yet, or reading the store will say what is wrong
            if trouble := _trouble(os.statvfs(folder), is_roots=os.stat(folder).st_uid == 0):
                message = f"{folder} is on a disk that is {trouble}, so only idempotent jobs will start"
                yield Problem("state_dir", message, "Make room on that disk, or set state_dir to another.")


def _trouble(disk: os.statvfs_result, *, is_roots: bool) -> str | None:
    if disk.f_flag & os.ST_RDONLY:
        return "read-only"
    free_blocks = disk.f_bfree if is_roots else disk.f_bavail
    if disk.f_blocks and free_blocks * disk.f_frsize < LEAST_FREE:
        return "full"
    return "out of inodes" if disk.f_files and disk.f_ffree < 4 else None
