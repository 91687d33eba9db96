"""The log that `runroll run` keeps for each run: writing it, showing it on the terminal, masking it and pruning it."""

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

_MASK_CHUNK_SIZE = 2**20
_MAX_KEPT_AT_CUT = 4 * 2**20  # of each end of a log that has grown too large
_MAX_ECHO_BACKLOG = 2**20  # a terminal can't keep up with a flood, so more than this is skipped
_LONGEST_HELD_LINE = 65536  # a longer one is echoed without waiting for its newline
_LAST_BYTES = 4096
_LAST_LINES = 20


def log_folder(job: Job) -> str:
    """Return the folder that holds a job's run logs."""
    return os.path.join(job.state_dir, "logs", job.name)


def log_path(job: Job, started: float, run_id: str) -> str:
    """Return the path of one run's log. The names sort in the order in which the runs started."""
    return os.path.join(log_folder(job), f"{file_stamp(started)}-{run_id}.log")


class RunLog:
    """A new log file, to whose `descriptor` a job writes."""

    def __init__(self, path: str, max_size: int) -> None:
        make_private_folder(os.path.dirname(path))
        self.path = path
        self.descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL | os.O_APPEND, 0o600)
        self._max_size = max_size
        self._masked_until = 0

    def write_notice(self, line: str) -> None:
        """Add a line of our own among the job's output."""
        with suppress(OSError):
            os.write(self.descriptor, f"[runroll] {sanitize(line)}\n".encode())

    def enforce_size_limit(self) -> None:
        """Cut the middle out of a log that is too large. Its start and its end are what explain a failure."""
        size = os.fstat(self.descriptor).st_size
        if size <= self._max_size:
            return
        kept = min(self._max_size // 4, _MAX_KEPT_AT_CUT)
        with suppress(OSError):
            tail = os.pread(self.descriptor, kept, size - kept)
            os.ftruncate(self.descriptor, kept)
            self._masked_until = 0
            os.write(self.descriptor, b"\n[runroll] output was cut here: the log passed max_log_size\n" + tail)

    def mask_secrets(self) -> None:
        """Overwrite any secret that the job has printed since the last call."""
        self._masked_until = mask_log(self.path, self._masked_until)

    def close(self) -> None:
        """Cut the log to size, close it, and mask the whole of it."""
        self.enforce_size_limit()
        os.close(self.descriptor)
        mask_log(self.path)


class LogEcho:
    """Shows a growing log on the terminal, a whole line at a time."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._printed_until = 0

    def print_new(self, *, final: bool = False) -> None:
        """Print what has been added since the last call. An unfinished line waits, unless this call is `final`."""
        with suppress(OSError), open(self._path, "rb") as file:
            size = file.seek(0, os.SEEK_END)
            start = min(self._printed_until, size)  # the log may have been cut
            self._printed_until = file.seek(max(start, size - _MAX_ECHO_BACKLOG))
            output = file.read(size - self._printed_until)
            if not final and len(output) < _LONGEST_HELD_LINE:
                output = output[: output.rfind(b"\n") + 1]
            self._printed_until += len(output)
            print(_as_safe_text(output), end="", flush=True)


def print_notice(text: str) -> None:
    """Print a message for whoever started us. A closed terminal or a full disk there must not disturb the run."""
    with suppress(OSError, ValueError):
        print(sanitize(text, multiline=True), file=sys.stderr, flush=True)


def read_last_lines(path: str) -> str:
    """Return the end of a log as safe text, or nothing if it can't be read."""
    with suppress(OSError), open(path, "rb") as file:
        start = max(file.seek(0, os.SEEK_END) - _LAST_BYTES, 0)
        file.seek(start)
        lines = _as_safe_text(file.read(_LAST_BYTES)).splitlines()
        if start > 0:
            lines = lines[1:]  # a line that is cut could show the end of a secret
        return "\n".join(lines[-_LAST_LINES:])
    return ""


def _as_safe_text(output: bytes) -> str:
    """Decode a job's output, drop its colours, mask its secrets and mark its control characters."""
    without_colours = re.sub(rb"\x1b\[[0-9;]*[mK]", b"", output)
    return sanitize(without_colours.decode(errors="replace"), multiline=True)


def mask_log(path: str, start: int = 0) -> int:
    """Overwrite with stars any secret in a run's log from `start` on. Return the `start` for the next call."""
    secrets = [secret.encode(errors="replace") for secret in known_secrets()]
    if not secrets:
        return start
    overlap = max(map(len, secrets))  # a secret may lie across two chunks, or two calls
    with suppress(OSError), open(path, "r+b", buffering=0, opener=_open_unless_link) as file:
        size = os.fstat(file.fileno()).st_size
        for offset in range(min(start, size), size, _MASK_CHUNK_SIZE):
            chunk = os.pread(file.fileno(), _MASK_CHUNK_SIZE + overlap, offset)
            masked = chunk
            for secret in secrets:
                masked = masked.replace(secret, b"*" * len(secret))
            if masked != chunk:
                os.pwrite(file.fileno(), masked, offset)
        return max(size - overlap, 0)
    return start


def _open_unless_link(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW)


def mask_unfinished_logs(evidence: Evidence) -> None:
    """Mask secrets in the logs of the job's last two started runs, where the wrapper may have missed some.

    That happens if the run is still going, its wrapper was killed, or a process wrote to the log after the run ended.
    """
    if not known_secrets():
        return
    started_runs = [run for run in evidence.stored.reading.items if run.wrapper and run.steps]
    for run in started_runs[-2:]:
        was_never_closed = run.outcome in (Outcome.RUNNING, Outcome.CRASHED)
        if run.log and (was_never_closed or _was_written_after_end(run.log, run)):
            mask_log(run.log)


def _was_written_after_end(path: str, run: Run) -> bool:
    with suppress(OSError):
        return os.path.getmtime(path) > (run.ended or 0)
    return False


def prune_logs(job: Job, before: float, spared: set[str | None]) -> None:
    """Remove the job's run logs that were last written before a time, and the oldest logs past `max_logs_size`.

    The paths in `spared` are never removed.
    """
    total_size = 0
    with suppress(OSError), os.scandir(log_folder(job)) as files:
        for file in sorted(files, key=lambda file: file.name, reverse=True):
            info = file.stat()
            total_size += info.st_size
            is_expendable = total_size > job.max_logs_size or info.st_mtime < before
            if is_expendable and file.path not in spared:
                os.unlink(file.path)
