"""Which part of a job's output belongs to a run, and which lines of it explain a failure."""

import os
import re
import time
from collections.abc import Callable, Iterator
from functools import partial
from math import floor
from zoneinfo import ZoneInfo

from msgspec import Struct

from console.logs.lines import LogLine, line_at, read_lines
from console.logs.log import Log, LogError, Progress
from console.logs.sources import (
    JOURNAL_LINES,
    LogSource,
    file_output,
    has_journal,
    list_sources,
    open_source,
    owner_of,
    shared_files,
    wrapper_log,
)
from console.model.job import Job
from console.model.records import FAILURES, Outcome, Run
from console.model.verdict import JobReport

SLACK = 2  # a run's last words may be stamped a little after its record was closed
MOST_TRIED = 6
EXCERPT_BYTES = 64 * 1024
EXCERPT_LINES = 500
EXCERPT_SECONDS = 1.0


class RunOutput(Struct, frozen=True):
    """An open log, which its holder must close, and a run's lines in it."""

    output: LogSource
    log: Log
    # None if the run was not found. The log's end if its last lines are the run's, but nothing says how many.
    start: int | None = None
    end: int | None = None  # None if all the rest is the run's, and whatever is still to come


def locate_run(
    report: JobReport,
    run: Run | None,
    progress: Progress | None = None,
    *,
    live: bool = False,
    lines: int = JOURNAL_LINES,
) -> RunOutput | None:
    """The run's own file, else its stretch of a shared log, else its journal; failing those, the job's best log.

    None if the job has no output at all.
    """
    opener = partial(open_source, report.job, progress=progress, lines=lines)
    if run and (place := _search(report, run, partial(opener, live=live and run.outcome is Outcome.RUNNING))):
        return place
    best = next(iter(list_sources(report.job, 1)), None)
    return RunOutput(best, opener(best, live=live)) if best else None


def _search(report: JobReport, run: Run, opener: Callable[..., Log]) -> RunOutput | None:
    """A log that can't be read is an error only if the run is in none of the others."""
    failure, (since, until) = None, _span(report, run)
    for output in _candidates(report, run):
        try:
            log = opener(output, span=(since, until, run.id if run.origin == "scheduler" else None))
        except LogError as error:
            if output.run_id:
                raise
            failure = failure or error
            continue
        if output.run_id or _names(output, run) or (not output.path and (log.end or log.live)):
            return RunOutput(output, log, log.start)
        if output.path and (place := _stretch(output, log, report.job.timezone, since, until)):
            return place
        log.close()
    if failure:
        raise failure
    return None


def _resolve(job: Job, run: Run) -> str:
    """A record's path is relative to where the job runs, or else to the record."""
    folders = (job.cwd, os.path.dirname(run.location.path) if run.location else job.cwd)
    paths = [os.path.join(folder, run.log or "") for folder in folders]
    return next(filter(os.path.lexists, paths), paths[0])


def _candidates(report: JobReport, run: Run) -> Iterator[LogSource]:
    """Where the run may be, likeliest first."""
    job, (since, until) = report.job, _span(report, run)
    path = _resolve(job, run) if run.log else None
    own = None
    if path and os.path.lexists(path):
        alone = not any(other.log == run.log and other.time != run.time for other in report.runs)
        own = file_output(path, run_id=(run.id or path) if alone else None, owner=owner_of(job))
    elif run.id:
        own = wrapper_log(job, run.id)
    configured = shared_files(job)
    if own and own.size and not any(output.path == own.path for output in configured):
        yield own
    shared = sorted((log for log in configured if log.size and log.modified >= since), key=lambda log: log.modified)
    later = [output for output in shared if until is not None and output.modified > until]
    during = shared[: len(shared) - len(later)]
    # A run's end tells the most. If it outlived a rotation, that is in the first file to be finished after it.
    likely = [*later[:1], *reversed(during), *later[1:]]
    likely.sort(key=lambda output: (output.path != path, not _names(output, run), not _stderr(output, run)))
    yield from likely[:MOST_TRIED]
    if own:
        yield own
    if has_journal(job):
        yield LogSource(None)


def _stderr(output: LogSource, run: Run) -> bool:
    """Whether this looks like where a job that keeps two logs puts its failures."""
    return run.outcome in FAILURES and bool(re.search(r"(?:std|\b|_)err", os.path.basename(output.name)))


def _names(output: LogSource, run: Run) -> bool:
    return run.id is not None and len(run.id) > 5 and run.id in os.path.basename(output.name)


def _span(report: JobReport, run: Run) -> tuple[float, float | None]:
    """When the run may have written. It has no end while nothing says that it stopped."""
    times = [other.time for other in report.runs if other.outcome is not Outcome.SKIPPED]
    before = max((other for other in times if other < run.time), default=None)
    after = min((other for other in times if other > run.time), default=None)
    if run.lone or run.started is None:  # its one time may be its start or its end
        reach = run.duration or report.job.timeout or 3600
        since = max(run.time - reach, (before + run.time) / 2 if before else 0)
        return since - SLACK * (not before), min(run.time + reach, (run.time + after) / 2 if after else float("inf"))
    ended = run.ended or (run.started + run.duration if run.duration is not None else None)
    ends = [ended + SLACK] if ended else []
    if after and (not ended or floor(after) > ended):
        ends.append(floor(after))
    early = SLACK if not before or before < run.started - 60 else 0  # a job often speaks before it writes its record
    return floor(run.started) - early, min(ends, default=None)


def _stretch(output: LogSource, log: Log, zone: str, since: float, until: float | None) -> RunOutput | None:
    from console.logs.timestamps import TimestampReader

    stamps = TimestampReader(ZoneInfo(zone), output.modified)
    start, end = stamps.find(log, since), log.end if until is None else stamps.find(log, until)
    if until is None or output.modified <= until:  # it was last written during the run, whatever its stamps say
        return RunOutput(output, log, start, end if start < end < log.end else None)
    return RunOutput(output, log, start, end) if start < end else None


def read_excerpt(report: JobReport, run: Run | None, limit: int) -> tuple[str, ...]:
    """The raw lines that best explain a run's failure, else its last lines; none if its output can't be found soon."""
    deadline = time.monotonic() + EXCERPT_SECONDS

    def hurry(_: float) -> None:
        if time.monotonic() > deadline:
            raise LogError("too slow for a preview")

    try:
        place = locate_run(report, run, hurry, lines=EXCERPT_LINES) if limit > 0 else None
        if place is None:
            return ()
        with place.log:
            lines = explaining_lines(place, run, limit) if place.start is not None or not run else []
    except LogError:
        return ()
    return tuple(line.text.rpartition("\r")[2] for line in lines)  # of a progress bar, only its last frame


def explaining_lines(place: RunOutput, run: Run | None, limit: int) -> list[LogLine]:
    """A failed run's last error with what led up to it; the very last lines if it is among them, or there is none."""
    from console.logs.search import ErrorQuery

    log, end = place.log, place.end or place.log.end
    start = place.start if place.start is not None and place.start < end else log.start
    first = line_at(log, max(start, end - EXCERPT_BYTES))
    lines = [line for line in read_lines(log, first.start, end) if line.data.strip()] if first else []
    errors = ErrorQuery()
    looked_at = reversed(range(len(lines))) if run and run.outcome in FAILURES else ()
    last = next((at for at in looked_at if errors.offsets(lines[at].data)), len(lines))
    return lines[-limit:] if last >= len(lines) - limit else lines[max(0, last - limit // 2) :][:limit]
