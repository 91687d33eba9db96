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
        with open(_last_start_path(job), "wb", opener=open_private) as file:
            file.write(data)


def read_last_start(job: Job) -> Run | None:
    """Return the run in the job's last-start file, or None if that file is missing, unreadable or damaged."""
    try:
        with open(_last_start_path(job), "rb") as file:
            return msgspec.json.decode(file.read(), type=Run)
    except (OSError, msgspec.DecodeError):
        return None


def forget_start_after(job: Job, time: float) -> None:
    """Remove the job's last-start file if the run in it started after this time."""
    start = read_last_start(job)
    if start and start.time > time:
        os.unlink(_last_start_path(job))


def _last_start_path(job: Job) -> str:
    return os.path.join(job.state_dir, "locks", f"{job.name}.started")
