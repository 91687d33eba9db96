"""Listing the places where a job's output goes, and opening them."""

import os
import re
from typing import NamedTuple

from msgspec import Struct

from console.host.rotation import glob_with_rotations, is_compressed
from console.host.users import find_user
from console.logs.gzipped import GzipLog
from console.logs.log import FileLog, Log, LogError, Progress
from console.model.job import Job

JOURNAL_LINES = 100_000
_WRAPPER_LOG_NAME = re.compile(r"[0-9]{8}T[0-9]{6}Z-(?P<run_id>.+)\.log")
_UNPACKING_COMMANDS = {".bz2": "bzcat", ".xz": "xzcat", ".zst": "zstdcat"}  # for the kinds that we don't unpack


class LogSource(Struct, frozen=True):
    """One place where a job's output goes: a file, or with no path, the journal."""

    path: str | None
    modified: float = 0
    size: int = 0
    rotated: bool = False
    run_id: str | None = None  # set if it holds that run alone
    owner: int | None = None  # the job's user, if that user could have chosen where the path leads
    inode: int = 0

    @property
    def name(self) -> str:
        """What to call it: its path, or "journal"."""
        return self.path or "journal"


JOURNAL = LogSource(None)


class JournalFilter(NamedTuple):
    """Which of a job's journal entries to ask for. The default is all of them."""

    since: float | None = None
    until: float | None = None
    run_id: str | None = None  # the scheduler's own id for a run


_ALL_ENTRIES = JournalFilter()


def list_sources(job: Job, runs: int | None = None) -> list[LogSource]:
    """List a job's logs, the best to read first: current files, rotated ones, the journal, then empty files.

    `runs` limits the wrapper's files to those of the newest runs, since a frequent job has tens of thousands.
    """
    wrapper_logs = _wrapper_logs(job, _wrapper_log_names(job)[:runs])
    shared = shared_logs(job)
    files = wrapper_logs + shared
    # A silent run's file still comes first where there is no other kind, or an older run would be taken for it.
    sources = [source for source in files if source.size or (source.run_id and not shared)]
    sources.sort(key=lambda source: (not source.rotated, source.modified, source.name), reverse=True)
    if has_journal(job):
        sources.append(JOURNAL)
    return list(dict.fromkeys([*sources, *files]))


def wrapper_log(job: Job, run_id: str) -> LogSource | None:
    """Return the log file that `runroll run` wrote for one run, or None if there is no such file."""
    names = [name for name in _wrapper_log_names(job) if name.endswith(f"Z-{run_id}.log")]
    return next(iter(_wrapper_logs(job, names)), None)


def shared_logs(job: Job) -> list[LogSource]:
    """List the files that the config and the scheduler name, which many runs share, and their rotations."""
    is_rotated = glob_with_rotations(_log_patterns(job))
    return [file_source(path, rotated=rotated) for path, rotated in is_rotated.items() if not os.path.isdir(path)]


def file_source(path: str, *, rotated: bool = False, run_id: str | None = None, owner: int | None = None) -> LogSource:
    """Return a LogSource for a file. If the file can't be reached, its size and time are 0, and opening it says why."""
    try:
        info = os.stat(path)
    except (OSError, ValueError):
        return LogSource(path, rotated=rotated, run_id=run_id, owner=owner)
    return LogSource(
        path, modified=info.st_mtime, size=info.st_size, rotated=rotated, run_id=run_id, owner=owner, inode=info.st_ino
    )


def job_uid(job: Job) -> int:
    """Return the uid that a job runs as, or -1, which owns no file, if there is no such user."""
    user = find_user(job.user or os.geteuid())
    return user.uid if user else -1


def has_journal(job: Job) -> bool:
    """Return whether the job's scheduler keeps its output."""
    return _journal_command(job, _ALL_ENTRIES, live=False) is not None


def why_no_logs(job: Job) -> str:
    """Explain why a job has no sources: a folder can't be read, nothing is written yet, or none is configured."""
    patterns = _log_patterns(job)
    for folder in (_wrapper_log_folder(job), *map(os.path.dirname, patterns)):
        try:
            os.scandir(folder).close()
        except PermissionError:
            return f"Can't read {folder}: permission denied. Try again as {job.user}, or with sudo."
        except OSError:
            continue
    if patterns:
        return f"No log has been written yet: nothing matches {' or '.join(patterns)}"
    return f'No log is configured for {job.name}. Name one with logs = "PATH", or wrap the job in `runroll run`.'


def why_empty(source: LogSource) -> str:
    """Explain why a source has no lines."""
    if source.path:
        return f"Nothing has been written to {os.path.basename(source.path)} yet."
    reason = "The journal has nothing for this job."
    if os.geteuid() != 0:
        reason += " It shows other users' jobs only to root and the systemd-journal group."
    return reason


def open_source(
    job: Job,
    source: LogSource,
    progress: Progress | None = None,
    *,
    measured: bool = True,
    live: bool = False,
    lines: int = JOURNAL_LINES,
    entries: JournalFilter = _ALL_ENTRIES,
) -> Log:
    """Open a source as a log, and find its end. `measured=False` skips that for a file that is only read forwards.

    `live`, `lines` and `entries` are for the journal: whether to follow it, how many lines to take, and which entries.
    """
    if source.path:
        log = open_log(source.path, source.owner)
        if not measured:
            return log
    else:
        log = _open_journal(job, entries, live=live, lines=lines)
    try:
        log.measure(progress)
    except BaseException:
        log.close()
        raise
    return log


def open_log(path: str, owner: int | None = None) -> Log:
    """Open a plain or gzipped file as a log. `owner` is as for `open_log_file`."""
    if command := _UNPACKING_COMMANDS.get(os.path.splitext(path)[1]):
        raise LogError(f"can't read {path}: only gzip is unpacked; use {command}")
    if is_compressed(path):
        return GzipLog(path, owner)
    return FileLog(path, owner)


def _open_journal(job: Job, entries: JournalFilter, *, live: bool, lines: int) -> Log:
    from console.logs.journal import CommandLog
    from console.schedulers.manager import session_env

    program, *arguments = _journal_command(job, entries, live=live) or ()
    environment = {**session_env(None), "TZ": job.timezone}
    return CommandLog((program, f"--lines={lines}", *arguments), environment, live=live)


def _journal_command(job: Job, entries: JournalFilter, *, live: bool) -> tuple[str, ...] | None:
    """Return the command that prints a job's journal, or None if its scheduler keeps none."""
    if not job.scheduler:
        return None
    from console.schedulers.manager import journal_command

    return journal_command(job.scheduler, entries.since, entries.until, entries.run_id, live)


def _log_patterns(job: Job) -> tuple[str, ...]:
    """Return the paths and globs to which the config and the scheduler say that a job writes, other than devices."""
    patterns = job.logs
    if job.scheduler:
        patterns = (*patterns, *job.scheduler.logs)
    return tuple(dict.fromkeys(pattern for pattern in patterns if not _is_device(pattern)))


def _is_device(path: str) -> bool:
    return path.startswith("/dev/") and not path.startswith("/dev/shm/")


def _wrapper_log_folder(job: Job) -> str:
    """Return the folder of the wrapper's logs. For a job with no state_dir, it is one that can't exist."""
    return os.path.join(job.state_dir or os.devnull, "logs", job.name)


def _wrapper_log_names(job: Job) -> list[str]:
    """List the names in the folder of the wrapper's logs, newest first."""
    try:
        return sorted(os.listdir(_wrapper_log_folder(job)), reverse=True)
    except OSError:
        return []


def _wrapper_logs(job: Job, names: list[str]) -> list[LogSource]:
    """Return a source for each of these files in the wrapper's log folder, except those not named like a run's log."""
    folder = _wrapper_log_folder(job)
    owner = job_uid(job)
    matches = filter(None, map(_WRAPPER_LOG_NAME.fullmatch, names))
    return [file_source(os.path.join(folder, match[0]), run_id=match["run_id"], owner=owner) for match in matches]
