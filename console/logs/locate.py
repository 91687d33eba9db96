"""Finding the part of a job's output that belongs to a run, and the lines of it that explain a failure."""

import os
import re
import time
from collections.abc import Iterator
from math import floor
from typing import NamedTuple
from zoneinfo import ZoneInfo

from msgspec import Struct

from console.logs.lines import LogLine, line_at, read_lines
from console.logs.log import Log, LogError, Progress
from console.logs.sources import (
    JOURNAL,
    JOURNAL_LINES,
    JournalFilter,
    LogSource,
    file_source,
    has_journal,
    job_uid,
    list_sources,
    open_source,
    shared_logs,
    wrapper_log,
)
from console.model.job import Job
from console.model.records import FAILURES, Outcome, Run
from console.model.verdict import JobReport

SLACK_SECONDS = 2  # a run's lines may be stamped a little outside the times in its record
MAX_SHARED_LOGS_TRIED = 6
EXCERPT_BYTES = 64 * 1024
EXCERPT_LINES = 500
EXCERPT_SECONDS = 1.0
_ASSUMED_DURATION = 3600  # of a run with one time, if neither it nor its job says more
_SHORTEST_DISTINCT_ID = 6  # a shorter id could be in a file's name by chance


class RunOutput(Struct, frozen=True):
    """An open log, which its holder must close, and a run's lines in it."""

    source: LogSource
    log: Log
    # None if the run was not found. The log's end if its last lines are the run's, but nothing says how many.
    start: int | None = None
    end: int | None = None  # None if all the rest is the run's, and whatever is still to come


class _WritingPeriod(NamedTuple):
    """When a run may have written."""

    since: float
    until: float | None  # None while nothing says that it stopped


def locate_run(
    report: JobReport,
    run: Run | None,
    progress: Progress | None = None,
    *,
    live: bool = False,
    lines: int = JOURNAL_LINES,
) -> RunOutput | None:
    """Open the log that holds a run's output, and return it with where the run's lines start and end.

    This tries the run's own file, then the logs that many runs share, then the journal. If no run is given or it is not
    found, the first of `list_sources` is opened, with no `start`. Returns None if the job has no logs at all. `live`
    and `lines` are as for `open_source`.
    """
    if run:
        is_running = run.outcome is Outcome.RUNNING
        if output := _find_run(report, run, progress, live=live and is_running, lines=lines):
            return output
    sources = list_sources(report.job, runs=1)
    if not sources:
        return None
    return RunOutput(sources[0], open_source(report.job, sources[0], progress, live=live, lines=lines))


def read_excerpt(report: JobReport, run: Run | None, limit: int) -> tuple[str, ...]:
    """Return up to `limit` unmasked lines that best explain a run's failure, or else its last lines.

    Returns no lines if the run's output can't be found or read, or if finding it takes over `EXCERPT_SECONDS`.
    """
    if limit <= 0:
        return ()
    deadline = time.monotonic() + EXCERPT_SECONDS

    def give_up_if_late(_: float) -> None:
        if time.monotonic() > deadline:
            raise LogError("too slow for a preview")

    try:
        output = locate_run(report, run, give_up_if_late, lines=EXCERPT_LINES)
        if output is None:
            return ()
        with output.log:
            if run and output.start is None:  # these would be some other run's lines
                return ()
            lines = explaining_lines(output, run, limit)
    except LogError:
        return ()
    return tuple(line.text.rpartition("\r")[2] for line in lines)  # of a progress bar, only its last frame


def explaining_lines(output: RunOutput, run: Run | None, limit: int) -> list[LogLine]:
    """Return up to `limit` lines of a run's output: its last lines or, if it failed, those around an earlier error.

    The error is the last line that reports a failure.
    """
    lines = _last_lines(output)
    if run and run.outcome in FAILURES:
        error = _index_of_last_error(lines)
        if error is not None and error < len(lines) - limit:
            first = max(0, error - limit // 2)
            return lines[first : first + limit]
    return lines[-limit:]


def _last_lines(output: RunOutput) -> list[LogLine]:
    """Return the lines in the last `EXCERPT_BYTES` of a run's output, other than blank ones."""
    log = output.log
    end = output.end or log.end
    start = output.start
    if start is None or start >= end:
        start = log.start
    first = line_at(log, max(start, end - EXCERPT_BYTES))
    if first is None:
        return []
    return [line for line in read_lines(log, first.start, end) if line.data.strip()]


def _index_of_last_error(lines: list[LogLine]) -> int | None:
    """Return the index of the last line that reports a failure, or None if no line does."""
    from console.logs.search import ErrorQuery

    errors = ErrorQuery()
    for index in reversed(range(len(lines))):
        if errors.offsets(lines[index].data):
            return index
    return None


def _find_run(report: JobReport, run: Run, progress: Progress | None, *, live: bool, lines: int) -> RunOutput | None:
    """Return the run's output from the first likely source that has it, or None if no source has it.

    Raises LogError if the run's own file can't be read, or if the run is not found and another source can't be read.
    """
    period = _writing_period(report, run)
    entries = JournalFilter(period.since, period.until, run.id if run.origin == "scheduler" else None)
    first_error = None
    for source in _likely_sources(report, run, period):
        try:
            log = open_source(report.job, source, progress, live=live, lines=lines, entries=entries)
        except LogError as error:
            if source.run_id:  # the run is known to be in this one
                raise
            first_error = first_error or error
            continue
        if _holds_only_run(source, log, run):
            return RunOutput(source, log, log.start)
        if source.path and (output := _find_by_timestamps(source, log, report.job.timezone, period)):
            return output
        log.close()
    if first_error:
        raise first_error
    return None


def _holds_only_run(source: LogSource, log: Log, run: Run) -> bool:
    """Return whether all of a log is one run's: it is the run's own file, or the journal's answer for the run."""
    if source.run_id or _is_named_for(source, run):
        return True
    is_journal = not source.path
    return is_journal and (log.end > 0 or log.live)


def _find_by_timestamps(source: LogSource, log: Log, zone: str, period: _WritingPeriod) -> RunOutput | None:
    """Return the part of a shared log that was written in a period, or None if nothing shows that any of it was."""
    from console.logs.timestamps import TimestampReader

    timestamps = TimestampReader(ZoneInfo(zone), source.modified)
    start = timestamps.find(log, period.since)
    if period.until is None:
        return RunOutput(source, log, start)
    end = timestamps.find(log, period.until)
    if source.modified <= period.until:  # it was last written during the run, whatever its timestamps say
        return RunOutput(source, log, start, end if start < end < log.end else None)
    if start < end:
        return RunOutput(source, log, start, end)
    return None


def _likely_sources(report: JobReport, run: Run, period: _WritingPeriod) -> Iterator[LogSource]:
    """Yield the sources that may hold a run, likeliest first."""
    job = report.job
    recorded_path = _recorded_log_path(job, run)
    own = _log_file_of_run(report, run, recorded_path)
    shared = shared_logs(job)
    if own and own.size and not any(source.path == own.path for source in shared):
        yield own

    def rank(source: LogSource) -> tuple[bool, bool, bool]:
        is_error_log_of_failure = run.outcome in FAILURES and _is_error_log(source)
        return source.path != recorded_path, not _is_named_for(source, run), not is_error_log_of_failure

    yield from sorted(_nearest_in_time(shared, period), key=rank)[:MAX_SHARED_LOGS_TRIED]
    if own:
        yield own
    if has_journal(job):
        yield JOURNAL


def _nearest_in_time(sources: list[LogSource], period: _WritingPeriod) -> list[LogSource]:
    """Return the non-empty files last written in or after a period, the likeliest to hold the period's end first."""
    written = [source for source in sources if source.size and source.modified >= period.since]
    written.sort(key=lambda source: source.modified)
    later = [source for source in written if period.until is not None and source.modified > period.until]
    during = written[: len(written) - len(later)]
    # A run's end says the most. If it outlived a rotation, that is in the first file to be finished after it.
    return [*later[:1], *reversed(during), *later[1:]]


def _log_file_of_run(report: JobReport, run: Run, recorded_path: str | None) -> LogSource | None:
    """Return the file that a run's record names, else the wrapper's file for the run, or None if neither exists."""
    if recorded_path and os.path.lexists(recorded_path):
        is_shared = any(other.log == run.log and other.time != run.time for other in report.runs)
        run_id = None if is_shared else run.id or recorded_path
        return file_source(recorded_path, run_id=run_id, owner=job_uid(report.job))
    if run.id:
        return wrapper_log(report.job, run.id)
    return None


def _recorded_log_path(job: Job, run: Run) -> str | None:
    """Return the path of the log that a run's record names, or None if the record names no log.

    A relative path starts at the job's `cwd` or, if the file is only there, at the folder that holds the record.
    """
    if not run.log:
        return None
    from_job = os.path.join(job.cwd, run.log)
    if run.location and not os.path.lexists(from_job):
        from_record = os.path.join(os.path.dirname(run.location.path), run.log)
        if os.path.lexists(from_record):
            return from_record
    return from_job


def _is_error_log(source: LogSource) -> bool:
    """Return whether a file's name suggests that it holds errors, like `job.err`, `stderr.log` or `job_errors.log`."""
    return bool(re.search(r"(?:std|\b|_)err", os.path.basename(source.name)))


def _is_named_for(source: LogSource, run: Run) -> bool:
    """Return whether a file has a run's id in its name."""
    return run.id is not None and len(run.id) >= _SHORTEST_DISTINCT_ID and run.id in os.path.basename(source.name)


def _writing_period(report: JobReport, run: Run) -> _WritingPeriod:
    """Work out when a run may have written, from its own times and those of the runs on each side of it."""
    times = [other.time for other in report.runs if other.outcome is not Outcome.SKIPPED]
    previous = max((other for other in times if other < run.time), default=None)
    following = min((other for other in times if other > run.time), default=None)
    if run.has_one_time or run.started is None:
        reach = run.duration or report.job.timeout or _ASSUMED_DURATION
        return _period_around(run.time, reach, previous, following)
    since = floor(run.started)
    if not previous or previous < run.started - 60:  # a job often prints before it writes its record
        since -= SLACK_SECONDS
    return _WritingPeriod(since, _end_of_writing(run, following))


def _period_around(only_time: float, reach: float, previous: float | None, following: float | None) -> _WritingPeriod:
    """Return when a run may have written, given one time that may be either its start or its end.

    The period runs about `reach` seconds each way, but no more than halfway to the `previous` and `following` runs.
    """
    if previous:
        since = max(only_time - reach, (previous + only_time) / 2)
    else:
        since = max(only_time - reach, 0) - SLACK_SECONDS
    until = only_time + reach
    if following:
        until = min(until, (only_time + following) / 2)
    return _WritingPeriod(since, until)


def _end_of_writing(run: Run, following: float | None) -> float | None:
    """Return a time just after a run's end or, if sooner, the following run's start, or None if neither is known."""
    ended = run.ended
    if not ended and run.started is not None and run.duration is not None:
        ended = run.started + run.duration
    limits = []
    if ended:
        limits.append(ended + SLACK_SECONDS)
    if following and (not ended or floor(following) > ended):  # a run that overlaps this one does not end it
        limits.append(floor(following))
    return min(limits, default=None)
