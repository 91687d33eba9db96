"""The places where a job's output goes, and opening them."""

import os
import re

from msgspec import Struct

from console.host.rotation import glob_with_rotations, is_compressed
from console.host.users import find_user
from console.logs.gzipped import GzipLog
from console.logs.log import FileLog, Log, LogError, Progress
from console.model.job import Job

JOURNAL_LINES = 100_000
_OWN_NAME = re.compile(r"[0-9]{8}T[0-9]{6}Z-(.+)\.log")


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
        return self.path or "journal"


def patterns(job: Job) -> tuple[str, ...]:
    """Where the config and the scheduler say that the job writes."""
    named = (*job.logs, *(job.scheduler.logs if job.scheduler else ()))
    return tuple(dict.fromkeys(path for path in named if not path.startswith("/dev/") or path.startswith("/dev/shm/")))


def list_sources(job: Job, runs: int | None = None) -> list[LogSource]:
    """A job's output, the best to read first: current files, rotated ones, the journal, then empty files.

    With `runs`, only that many of the newest runs' own files: a frequent job has tens of thousands.
    """
    own, shared = _own(job, _own_names(job)[:runs]), shared_files(job)
    # A silent run's file still comes first where there is no other kind, or an older run would be taken for it.
    said = [output for output in own + shared if output.size or (output.run_id and not shared)]
    said.sort(key=lambda output: (not output.rotated, output.modified, output.name), reverse=True)
    journal = [LogSource(None)] if has_journal(job) else []
    return list(dict.fromkeys([*said, *journal, *own, *shared]))


def wrapper_log(job: Job, run_id: str) -> LogSource | None:
    """The file that our wrapper wrote for a run."""
    return next(iter(_own(job, [name for name in _own_names(job) if name.endswith(f"Z-{run_id}.log")])), None)


def why_no_logs(job: Job) -> str:
    """What to tell someone who asked for the logs of a job that has no outputs."""
    for folder in (_own_folder(job), *map(os.path.dirname, patterns(job))):
        try:
            os.scandir(folder).close()
        except PermissionError:
            return f"Can't read {folder}: permission denied. Try again as {job.user}, or with sudo."
        except OSError:
            continue
    if patterns(job):
        return f"No log has been written yet: nothing matches {' or '.join(patterns(job))}"
    return f'No log is configured for {job.name}. Name one with logs = "PATH", or wrap the job in `runroll run`.'


def why_empty(output: LogSource) -> str:
    if output.path:
        return f"Nothing has been written to {os.path.basename(output.path)} yet."
    hint = " It shows other users' jobs only to root and the systemd-journal group." if os.geteuid() else ""
    return f"The journal has nothing for this job.{hint}"


def _own_folder(job: Job) -> str:
    return os.path.join(job.state_dir or os.devnull, "logs", job.name)


def _own_names(job: Job) -> list[str]:
    try:
        return sorted(os.listdir(_own_folder(job)), reverse=True)
    except OSError:
        return []


def _own(job: Job, names: list[str]) -> list[LogSource]:
    folder, owner = _own_folder(job), owner_of(job)
    named = filter(None, map(_OWN_NAME.fullmatch, names))
    return [file_output(os.path.join(folder, name[0]), run_id=name[1], owner=owner) for name in named]


def shared_files(job: Job) -> list[LogSource]:
    return [
        file_output(path, rotated)
        for path, rotated in glob_with_rotations(patterns(job)).items()
        if not os.path.isdir(path)
    ]


def owner_of(job: Job) -> int:
    user = find_user(job.user or os.geteuid())
    return user.uid if user else -1


def file_output(path: str, rotated: bool = False, run_id: str | None = None, owner: int | None = None) -> LogSource:
    try:
        found = os.stat(path)
    except (OSError, ValueError):  # opening it will say why
        return LogSource(path, 0, 0, rotated, run_id, owner)
    return LogSource(path, found.st_mtime, found.st_size, rotated, run_id, owner, found.st_ino)


def has_journal(job: Job) -> bool:
    return _journal_command(job) is not None


def _journal_command(
    job: Job, since: float | None = None, until: float | None = None, run_id: str | None = None, live: bool = False
) -> tuple[str, ...] | None:
    if not job.scheduler:
        return None
    from console.schedulers.manager import journal_command

    return journal_command(job.scheduler, since, until, run_id, live)


def open_source(
    job: Job,
    output: LogSource,
    progress: Progress | None = None,
    *,
    measured: bool = True,
    live: bool = False,
    lines: int = JOURNAL_LINES,
    span: tuple[float | None, float | None, str | None] = (None, None, None),
) -> Log:
    """Open a log and find its end, which a file that will only be read forwards does not need.

    The last three arguments are for the journal: whether to follow it, how many lines, and since, until and run id.
    """
    if output.path:
        log = open_log(output.path, output.owner)
    else:
        from console.logs.journal import CommandLog
        from console.schedulers.manager import session_env

        program, *rest = _journal_command(job, *span, live) or ()
        log = CommandLog((program, f"--lines={lines}", *rest), {**session_env(None), "TZ": job.timezone}, live=live)
    try:
        if measured or not output.path:
            log.measure(progress)
    except BaseException:
        log.close()
        raise
    return log


_OTHER_PACKERS = {".bz2": "bzcat", ".xz": "xzcat", ".zst": "zstdcat"}


def open_log(path: str, owner: int | None = None) -> Log:
    if reader := _OTHER_PACKERS.get(os.path.splitext(path)[1]):
        raise LogError(f"can't read {path}: only gzip is unpacked; use {reader}")
    return GzipLog(path, owner) if is_compressed(path) else FileLog(path, owner)
