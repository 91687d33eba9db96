"""A copy of each job's last start, kept outside the state database, which shows when that database has lost runs."""

import os
from contextlib import suppress

import msgspec

from console.host.files import open_private
from console.model.job import Job
from console.model.records import Outcome, Run


def write_last_start(job: Job, run: Run) -> None:
    """Copy a run's start, which the state database has just recorded, to the job's last-start file. Ignore failure."""
    start = Run(Outcome.UNKNOWN, run.started, slot=run.slot, id=run.id, key=run.key, log=run.log)
    with suppress(OSError, UnicodeEncodeError):  # the database has it, and that is enough to run
        data = msgspec.json.encode(start)
        path = _last_start_path(job)
        with open(f"{path}.new", "wb", opener=open_private) as file:
            file.write(data)
        os.replace(f"{path}.new", path)


def read_last_start(job: Job) -> Run | None:
    """Return the run in the job's last-start file, or None if that file is missing or unreadable.

    A damaged file still shows that the job has started. It gives a run with no id, at the time of the file's writing.
    """
    try:
        with open(_last_start_path(job), "rb") as file:
            data, written_at = file.read(), os.fstat(file.fileno()).st_mtime
    except OSError:
        return None
    try:
        return msgspec.json.decode(data, type=Run)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return Run(Outcome.UNKNOWN, written_at)


def forget_start_after(job: Job, time: float) -> None:
    """Remove the job's last-start file if the run in it started after this time."""
    start = read_last_start(job)
    if start and start.time > time:
        os.unlink(_last_start_path(job))


def _last_start_path(job: Job) -> str:
    return os.path.join(job.state_dir, "locks", f"{job.name}.started")
