"""Where each run's output is kept, and for how long."""

import os
import re
import sys
from contextlib import suppress

from console.host.locks import make_private_folder
from console.model.evidence import Evidence
from console.model.job import Job
from console.model.records import Outcome, Run
from console.text.sanitizing import known_secrets, sanitize
from console.text.words import file_stamp

CHUNK = 2**20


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


TAIL = 4096
CHUNK = 2**20
LONGEST_ECHO = 65536


def print_notice(text: str) -> None:
    """To whoever started us. A closed terminal or a full disk there must not disturb the run."""
    with suppress(OSError, ValueError):
        print(sanitize(text, multiline=True), file=sys.stderr, flush=True)


def _readable(output: bytes) -> str:
    return sanitize(re.sub(rb"\x1b\[[0-9;]*[mK]", b"", output).decode(errors="replace"), multiline=True)


def read_last_lines(path: str) -> str:
    with suppress(OSError), open(path, "rb") as file:
        start = max(file.seek(0, os.SEEK_END) - TAIL, 0)
        file.seek(start)
        lines = _readable(file.read(TAIL)).splitlines()
        return "\n".join(lines[bool(start) :][-20:])  # a line that is cut could show the end of a secret
    return ""


class LogEcho:
    """Shows a growing log on the terminal, a whole line at a time."""

    def __init__(self, path: str) -> None:
        self.path, self.shown = path, 0

    def print_new(self, *, final: bool = False) -> None:
        with suppress(OSError), open(self.path, "rb") as file:
            size = file.seek(0, os.SEEK_END)
            self.shown = file.seek(max(min(self.shown, size), size - CHUNK))  # a terminal can't keep up with a flood
            fresh = file.read(size - self.shown)
            if not final and len(fresh) < LONGEST_ECHO:
                fresh = fresh[: fresh.rfind(b"\n") + 1]
            self.shown += len(fresh)
            print(_readable(fresh), end="", flush=True)


class RunLog:
    def __init__(self, path: str, cap: int) -> None:
        make_private_folder(os.path.dirname(path))
        self.path, self.cap = path, cap
        self._masked = 0
        self.descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL | os.O_APPEND, 0o600)

    def write_notice(self, line: str) -> None:
        with suppress(OSError):
            os.write(self.descriptor, f"[runroll] {sanitize(line)}\n".encode())

    def enforce_size_limit(self) -> None:
        """Past the cap, the start and the end are kept, since those explain a failure, and the middle is cut."""
        size, keep = os.fstat(self.descriptor).st_size, min(self.cap // 4, 4 * CHUNK)
        if size > self.cap:
            with suppress(OSError):
                tail = os.pread(self.descriptor, keep, size - keep)
                os.ftruncate(self.descriptor, keep)
                self._masked = 0
                os.write(self.descriptor, b"\n[runroll] output was cut here: the log passed max_log_size\n" + tail)

    def mask_secrets(self) -> None:
        """Overwrite any secret that the job has printed since the last call."""
        self._masked = mask_log(self.path, self._masked)

    def close(self) -> None:
        self.enforce_size_limit()
        os.close(self.descriptor)
        mask_log(self.path)
