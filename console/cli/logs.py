"""`runroll logs`: the end of a job's output, one run's, the lines that match, or what comes next."""

import os
import sys
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import click

from console.backend.protocol import JobLogs
from console.cli.session import Session, job_argument, pass_session
from console.logs.display import coloured_line, plain_line
from console.logs.lines import LogLine, line_end, read_lines, tail_offset
from console.logs.locate import RunOutput
from console.logs.log import Log, LogError
from console.logs.search import TextQuery, search
from console.logs.sources import JOURNAL_LINES, LogSource, why_empty
from console.model.config import Config
from console.model.errors import UsageError
from console.text.sanitizing import sanitize

DEFAULT_LINES = 50
POLL_SECONDS = 0.25
MAX_FOLLOWED = 16  # logs at once
HISTORY_DAYS = (1, 30, 3650)  # read in widening steps, since the run that is asked for is nearly always recent


@click.command(epilog="Example: runroll logs blog --grep timeout")
@job_argument
@click.option(
    "-n",
    "--lines",
    "count",
    type=click.IntRange(0),
    metavar="N",
    help=f"Only the last N lines ({DEFAULT_LINES} by default) or matches.",
)
@click.option("-f", "--follow", is_flag=True, help="Keep printing, across rotations and new runs, until ctrl-c.")
@click.option(
    "--grep", "text", metavar="TEXT", help="Lines that hold TEXT, in every file. Ignores case unless it has a capital."
)
@click.option("--run", "run_id", metavar="ID", help="All of one run's output; `runroll show JOB` lists the runs.")
@pass_session
def logs(session: Session, job: str, count: int | None, follow: bool, text: str | None, run_id: str | None) -> None:
    """Print a job's output, with secrets masked."""
    if text is not None and (not text or "\n" in text):
        raise UsageError("--grep needs some text, on one line")
    config = session.config(only=job)
    query = TextQuery(text) if text else None
    printer = LogPrinter(session.backend(config).logs(job), query, follow)
    if run_id is not None:
        printer.print_run(_open_run(session, config, job, run_id, live=follow), count)
    elif query:
        printer.print_matches(count)
    else:
        printer.print_end(DEFAULT_LINES if count is None else count)
    with suppress(KeyboardInterrupt):
        while printer.is_following:
            sys.stdout.flush()
            time.sleep(POLL_SECONDS)
            printer.print_new(include_new_logs=run_id is None)
    sys.exit(1 if printer.has_failed else 0)


def _open_run(session: Session, config: Config, job: str, run_id: str, *, live: bool) -> RunOutput:
    """Open the log that holds a run's lines. Raise an error if there is no such run, or its lines can't be found."""
    logs = session.backend(config).logs(job)
    if source := logs.source_of_run(run_id):
        return RunOutput(source, logs.open(source), start=0)
    for days in HISTORY_DAYS:
        backend = session.backend(config, asks_monitor=False)  # a new one, since a first read is given more time
        backend.board(since=time.time() - days * 86400)
        runs = [run for run in backend.job(job).runs if run.id == run_id]
        if not runs:
            continue
        output = backend.logs(job).locate(runs[-1], live=live)
        if output is None:
            raise LogError(logs.why_none())
        if output.start is None:
            output.log.close()
            raise LogError(f"no line in {job}'s logs can be placed in run {run_id}; they may have been pruned")
        return output
    raise UsageError(f"{job} has no run {run_id}; `runroll show {job}` lists its runs")


class _FollowedLog(NamedTuple):
    """An open log, and how far it has been printed."""

    log: Log
    offset: int


class LogPrinter:
    """Prints from a job's logs, only the lines that match if there is a query. It can then go on following them."""

    def __init__(self, logs: JobLogs, query: TextQuery | None, follow: bool) -> None:
        self.is_following = follow
        self.has_failed = False  # some log could not be read, or not all of it
        self._logs = logs
        self._query = query
        uses_colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
        self._make_safe = coloured_line if uses_colour else plain_line
        self._known_names: set[str] = set()  # of the sources that are not new
        self._followed: dict[LogSource, _FollowedLog] = {}
        self._current_source: LogSource | None = None  # a line from any other is announced

    def print_end(self, count: int) -> None:
        """Print the last lines of the job's best log. When following, also watch its other current logs."""
        sources = self._list_sources(runs=2)
        if not sources:
            return
        best, *others = sources
        self._print_end_of(best, count, has_others=bool(others))
        if self.is_following:
            for source in others:
                self._print_end_of(source, 0, has_others=True)

    def print_run(self, output: RunOutput, count: int | None) -> None:
        """Print one run's lines, or the last `count` of them."""
        log = output.log
        start = output.start or 0
        stop = output.end or log.end
        if output.end is not None or not log.live:  # what comes after its end is not this run's
            self.is_following = False
        self._current_source = output.source
        if self._query:
            _write_last(self._matching_lines(log, start, stop), count)
            self._follow_or_close(output.source, log, _end_of_whole_lines(log, stop))
            return
        is_start_unknown = 0 < start == stop
        if count is None and is_start_unknown:
            count = DEFAULT_LINES
        if count is not None:
            if start >= stop:
                start = log.start
            start = tail_offset(log, count, start, stop)
        if not log.end:
            _print_note("that run has printed nothing")
        printed_until = self._print_lines(output.source, log, start, stop)
        self._follow_or_close(output.source, log, printed_until)

    def follow_from_start(self, source: LogSource) -> None:
        """Print all of one log, and go on following it."""
        self._current_source = source
        if log := self._open(source):
            self._follow_or_close(source, log, self._print_lines(source, log, log.start, log.end))

    def print_matches(self, count: int | None) -> None:
        """Print the matching lines in all of the job's logs, oldest first, or the last `count` of them."""
        sources = self._list_sources()
        has_matched = _write_last(self._matching_lines_in_all(sources), count)
        if has_matched or self.is_following or count == 0:
            return
        searched = sources[0].name if len(sources) == 1 else f"{len(sources):,} logs"
        _print_note(f"no line matches, in {searched}")

    def print_new(self, *, include_new_logs: bool) -> None:
        """Print what the followed logs have gained since the last call, and if asked, logs that have appeared."""
        new_sources = self._follow_new_sources() if include_new_logs else []
        for source, (log, offset) in self._followed.items():
            if log.poll() or source in new_sources:
                self._followed[source] = _FollowedLog(log, self._print_lines(source, log, offset, log.end))

    def _print_end_of(self, source: LogSource, count: int, *, has_others: bool) -> None:
        """Print the last `count` lines of one log, which may be none, and then follow the log or close it."""
        if source.rotated and not count:
            return
        log = self._open(source, lines=count)
        if log is None:
            return
        if count and not log.end:
            _print_note(why_empty(source))
        elif count and has_others:
            _print_note(f"the end of {source.name}")
        self._current_source = self._current_source or source
        printed_until = self._print_lines(source, log, tail_offset(log, count, log.start, log.end), log.end)
        self._follow_or_close(source, log, printed_until)

    def _matching_lines_in_all(self, sources: list[LogSource]) -> Iterator[str]:
        """Yield the matching lines of each source, the last source first. With several, each line names its file."""
        for source in reversed(sources):
            log = self._open(source)
            if log is None:
                continue
            label = ""
            if len(sources) > 1:
                label = f"{sanitize(os.path.basename(source.name))}: "
            stop = None
            if self.is_following and log.live:
                stop = _end_of_whole_lines(log, log.end)
            for line in self._matching_lines(log, log.start, stop):
                yield label + line
            self._follow_or_close(source, log, stop or 0)

    def _matching_lines(self, log: Log, start: int, stop: int | None) -> Iterator[str]:
        assert self._query
        return (self._make_safe(line.text) for line in search(log, self._query, start, stop))

    def _follow_new_sources(self) -> list[LogSource]:
        """Begin to follow, from its start, each log that has appeared since the last call, and return those."""
        new_sources = []
        for source in reversed(self._logs.sources(MAX_FOLLOWED)):
            is_followed_file = any(source.inode == followed.log.inode for followed in self._followed.values())
            is_renamed = source.rotated or is_followed_file
            is_new = source.name not in self._known_names and not is_renamed
            self._known_names.add(source.name)
            if is_new and (log := self._open(source)):
                self._follow_or_close(source, log, log.start)
                new_sources.append(source)
        return new_sources

    def _list_sources(self, runs: int | None = None) -> list[LogSource]:
        """List the job's logs, and remember their names. If there are none, raise LogError unless we are following."""
        sources = self._logs.sources(runs)
        if not sources:
            if not self.is_following:
                raise LogError(self._logs.why_none())
            _print_note(self._logs.why_none())
        existing = sources
        if self.is_following and runs:  # or older runs' files would later be taken for new ones
            existing = self._logs.sources(MAX_FOLLOWED)
        self._known_names = {source.name for source in existing}
        return sources

    def _open(self, source: LogSource, lines: int = JOURNAL_LINES) -> Log | None:
        """Open a source. If it can't be read, say why and return None."""
        try:
            return self._logs.open(source, live=self.is_following, lines=lines, measured=not self._query)
        except LogError as error:
            self._report_failure(str(error))
            return None

    def _follow_or_close(self, source: LogSource, log: Log, offset: int) -> None:
        """Finish with a log that has been read to an offset: report any problem, then follow it or close it."""
        if log.problem:
            self._report_failure(log.problem)
        if not self.is_following or not log.live or source.rotated:
            log.close()
            return
        self._followed[source] = _FollowedLog(log, offset)
        if len(self._followed) > MAX_FOLLOWED:  # drop the oldest of the runs' own files, if there are any
            oldest = min(self._followed, key=lambda other: (not other.run_id, other.modified))
            self._followed.pop(oldest).log.close()

    def _report_failure(self, reason: str) -> None:
        _print_note(reason)
        self.has_failed = True

    def _print_lines(self, source: LogSource, log: Log, offset: int, stop: int) -> int:
        """Print the lines between two offsets, and return the offset to go on from."""
        if self.is_following and log.live:  # half a line is waited for, since it may hold half a secret
            stop = _end_of_whole_lines(log, stop)
        for line, omitted_bytes in _shortened_lines(log, offset, stop):
            if self._query and line.start not in log.breaks and not self._query.offsets(line.data):
                continue
            if source != self._current_source:
                self._current_source = source
                _print_note(f"now in {source.name}")
            text = self._make_safe(line.text)
            if omitted_bytes:
                text += f" [and {omitted_bytes:,} more bytes]"
            sys.stdout.write(text + "\n")
        return max(offset, stop)


def _print_note(text: str) -> None:
    """Print a remark of ours to stderr, after all the lines that came before it."""
    sys.stdout.flush()
    print(f"runroll: {sanitize(text)}", file=sys.stderr)


def _write_last(lines: Iterator[str], count: int | None) -> bool:
    """Print all the lines, or only the last `count`, and return whether any was printed."""
    if count is not None:
        lines = iter(deque(lines, maxlen=count))
    has_printed = False
    for line in lines:
        sys.stdout.write(line + "\n")
        has_printed = True
    return has_printed


def _end_of_whole_lines(log: Log, stop: int) -> int:
    """Return the offset `stop` if a line ends there, and otherwise the offset where the unfinished line begins."""
    if stop > log.start and log.read(stop - 1, 1) != b"\n":
        return tail_offset(log, 1, log.start, stop)
    return stop


def _shortened_lines(log: Log, offset: int, stop: int) -> Iterator[tuple[LogLine, int]]:
    """Yield each line, or only the first piece of a very long one, with the number of bytes that are left out."""
    lines = read_lines(log, offset, stop)
    while line := next(lines, None):
        if line.has_newline:
            yield line, 0
            continue
        end = line_end(log, line.end)
        yield line, end - line.end
        lines = read_lines(log, end, stop)
