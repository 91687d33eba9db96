"""Where each action's backup is kept, and for how long."""

import os
import shutil
from contextlib import suppress

from console.model.job import Job
from console.text.words import file_stamp

NEWEST_ALWAYS_KEPT = 3


def backup_path(job: Job, now: float) -> str:
    """Return a new path for the folder of one action's backup. Nothing is created."""
    return os.path.join(_backups_folder(job), f"{file_stamp(now)}-{os.urandom(2).hex()}")


def prune_backups(job: Job, now: float) -> None:
    """Remove the backups that are past the job's limits on the age and total size of logs, except the newest few."""
    with suppress(OSError), os.scandir(_backups_folder(job)) as entries:
        backups = [entry for entry in entries if entry.is_dir(follow_symlinks=False)]
        backups.sort(key=lambda backup: (backup.stat().st_mtime, backup.name), reverse=True)
        total_size = 0
        for newer_count, backup in enumerate(backups):
            total_size += _folder_size(backup.path)
            is_too_old = backup.stat().st_mtime < now - job.keep_logs
            is_past_limits = is_too_old or total_size > job.max_logs_size
            if is_past_limits and newer_count >= NEWEST_ALWAYS_KEPT:
                shutil.rmtree(backup.path)


def _backups_folder(job: Job) -> str:
    return os.path.join(job.state_dir, "backups", job.name)


def _folder_size(folder: str) -> int:
    paths = (os.path.join(parent, name) for parent, _, names in os.walk(folder) for name in names)
    return sum(os.lstat(path).st_size for path in paths)
