"""Where each action's backup is kept, and for how long."""

import os
import shutil
from contextlib import suppress

from console.model.job import Job
from console.text.words import file_stamp

ALWAYS_KEPT = 3


def backups_of(job: Job) -> str:
    return os.path.join(job.state_dir, "backups", job.name)


def backup_path(job: Job, now: float) -> str:
    return os.path.join(backups_of(job), f"{file_stamp(now)}-{os.urandom(2).hex()}")


def _size(folder: str) -> int:
    return sum(os.lstat(os.path.join(parent, name)).st_size for parent, _, names in os.walk(folder) for name in names)


def prune_backups(job: Job, now: float) -> None:
    """Backups have the same limits on age and total size as the job's logs, but the last few always stay."""
    total = 0
    with suppress(OSError), os.scandir(backups_of(job)) as found:
        folders = [each for each in found if each.is_dir(follow_symlinks=False)]
        folders.sort(key=lambda folder: (folder.stat().st_mtime, folder.name), reverse=True)
        for place, folder in enumerate(folders):
            total += _size(folder.path)
            if place >= ALWAYS_KEPT and (total > job.max_logs_size or folder.stat().st_mtime < now - job.keep_logs):
                shutil.rmtree(folder.path)
