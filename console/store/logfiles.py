"""Where each run's output is kept, and for how long."""

import os
from contextlib import suppress

from console.model.evidence import Evidence
from console.model.job import Job
from console.model.records import Outcome, Run
from console.rules.words import iso
from console.text import known_secrets

CHUNK = 2**20


def file_stamp(time: float) -> str:
    return iso(time).replace("-", "").replace(":", "")


def log_folder(job: Job) -> str:
    return os.path.join(job.state_dir, "logs", job.name)


def log_path(job: Job, started: float, run_id: str) -> str:
    return os.path.join(log_folder(job), f"{file_stamp(started)}-{run_id}.log")


def prune_logs(job: Job, before: float, spared: set[str | None]) -> None:
    """Remove the logs last written before this time, and the oldest of the rest past the limit on total size."""
    total = 0
    with suppress(OSError), os.scandir(log_folder(job)) as found:
        for file in sorted(found, key=lambda file: file.name, reverse=True):
            info = file.stat()
            total += info.st_size
            if file.path not in spared and (total > job.max_logs_size or info.st_mtime < before):
                os.unlink(file.path)


def mask_log(path: str, start: int = 0) -> int:
    """Overwrite, in place, any secret in a run's log from this offset on. Return the offset to go on from."""
    secrets = [secret.encode(errors="replace") for secret in known_secrets()]
    if not secrets:
        return start
    overlap = len(max(secrets, key=len))
    with suppress(OSError), open(path, "r+b", buffering=0, opener=_not_through_a_link) as file:
        size = os.fstat(file.fileno()).st_size
        for offset in range(min(start, size), size, CHUNK):
            chunk = masked = os.pread(file.fileno(), CHUNK + overlap, offset)
            for secret in secrets:
                masked = masked.replace(secret, b"*" * len(secret))
            if masked != chunk:
                os.pwrite(file.fileno(), masked, offset)
        return max(size - overlap, 0)
    return start


def _not_through_a_link(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW)


def mask_unfinished_logs(evidence: Evidence) -> None:
    """Mask the recent logs that no wrapper saw the end of: it was killed, or a process outlived the run."""
    real = [run for run in evidence.own.reading.items if run.wrapper and run.steps] if known_secrets() else []
    for run in real[-2:]:
        if run.log and (run.outcome in (Outcome.RUNNING, Outcome.CRASHED) or _written_after_its_end(run)):
            mask_log(run.log)


def _written_after_its_end(run: Run) -> bool:
    with suppress(OSError):
        return os.path.getmtime(run.log or "") > (run.ended or 0)
    return False
