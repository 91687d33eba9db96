"""`runroll logs`: the end of a job's output, one run's, the lines that match, or what comes next."""

import os
import sys
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress

import click

from console.backend.protocol import JobLogs
from console.cli.session import Session, job_argument, pass_session
from console.logs.display import coloured_line, plain_line
from console.logs.lines import LogLine, line_end, read_lines, tail_offset
from console.logs.locate import RunOutput
from console.logs.log import Log, LogError
from console.logs.search import TextQuery, search
from console.logs.sources import (
    JOURNAL_LINES,
    LogSource,
    why_empty,
)
from console.model.config import Config
from console.model.errors import UsageError
from console.text.sanitizing import sanitize

LINES = 50
POLL = 0.25
MOST_FOLLOWED = 16


@click.command(epilog="Example: runroll logs blog --grep timeout")
@job_argument
@click.option(
    "-n",
    "--lines",
    "count",
    type=click.IntRange(0),
    metavar="N",
    help=f"Only the last N lines ({LINES} by default) or matches.",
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
    printer = Printer(session.backend(config).logs(job), TextQuery(text) if text else None, follow)
    if run_id is not None:
        place = _place_of(session, config, job, run_id, follow)
        printer.follow &= place.end is None and place.log.live  # what comes after its end is not this run's
        printer.run(place, count)
    elif text:
        printer.matches(count)
    else:
        printer.end(LINES if count is None else count)
    with suppress(KeyboardInterrupt):
        while printer.follow:
            sys.stdout.flush()
            time.sleep(POLL)
            printer.catch_up(discover=run_id is None)
    sys.exit(1 if printer.failed else 0)


def _place_of(session: Session, config: Config, job: str, run_id: str, live: bool) -> RunOutput:
    logs = session.backend(config).logs(job)
    if own := logs.source_of_run(run_id):
        return RunOutput(own, logs.open(own), 0)
    # History is read in widening steps, since the run that is asked for is nearly always recent.
    for days in (1, 30, 3650):
        backend = session.backend(config, asks_monitor=False)  # a new one, since a first read is given more time
        backend.board(since=time.time() - days * 86400)
        runs = [run for run in backend.job(job).runs if run.id == run_id]
        if runs:
            place = backend.logs(job).locate(runs[-1], live=live)
            if place is None:
                raise LogError(logs.why_none())
            if place.start is None:
                place.log.close()
                raise LogError(f"no line in {job}'s logs can be placed in run {run_id}; they may have been pruned")
            return place
    raise UsageError(f"{job} has no run {run_id}; `runroll show {job}` lists its runs")


def _note(text: str) -> None:
    sys.stdout.flush()
    print(f"runroll: {sanitize(text)}", file=sys.stderr)


class Printer:
    """Prints from a job's logs. When following, it remembers how far it has got in each."""

    def __init__(self, logs: JobLogs, query: TextQuery | None, follow: bool) -> None:
        self.logs, self.query, self.follow = logs, query, follow
        self.failed = False
        self._safe = coloured_line if sys.stdout.isatty() and not os.environ.get("NO_COLOR") else plain_line
        self._seen: set[str] = set()
        self._followed: dict[LogSource, tuple[Log, int]] = {}
        self._speaking: LogSource | None = None

    def end(self, count: int) -> None:
        found = self._list(runs=2)
        for output in found if self.follow else found[:1]:
            wanted = count if output is found[0] else 0
            if (wanted or not output.rotated) and (log := self._open(output, wanted)):
                if wanted and (len(found) > 1 or not log.end):
                    _note(f"the end of {output.name}" if log.end else why_empty(output))
                self._speaking = self._speaking or output
                self._keep(output, log, self._print(output, log, tail_offset(log, wanted, log.start, log.end), log.end))

    def run(self, place: RunOutput, count: int | None) -> None:
        log, start, stop = place.log, place.start or 0, place.end or place.log.end
        self._speaking = place.output
        if self.query:
            self._emit(self._found(log, start, stop), count)
            self._keep(place.output, log, self._held(log, stop))
            return
        if count is not None or 0 < start == stop:  # in the second case, where the run began is not known
            start = tail_offset(log, LINES if count is None else count, start if start < stop else log.start, stop)
        if not log.end:
            _note("that run has printed nothing")
        self._keep(place.output, log, self._print(place.output, log, start, stop))

    def matches(self, count: int | None) -> None:
        def everywhere(found: list[LogSource]) -> Iterator[str]:
            for output in reversed(found):
                if log := self._open(output):
                    label = f"{sanitize(os.path.basename(output.name))}: " if len(found) > 1 else ""
                    stop = self._held(log, log.end) if self.follow and log.live else None
                    yield from (label + line for line in self._found(log, log.start, stop))
                    self._keep(output, log, stop or 0)

        found = self._list()
        if not self._emit(everywhere(found), count) and not self.follow and count != 0:
            _note(f"no line matches, in {found[0].name if len(found) == 1 else f'{len(found):,} logs'}")

    def catch_up(self, discover: bool) -> None:
        fresh = []
        for output in reversed(self.logs.sources(MOST_FOLLOWED)) if discover else ():
            renamed = output.rotated or any(output.inode == held.inode for held, _ in self._followed.values())
            if output.name not in self._seen and not renamed and (log := self._open(output)):
                self._keep(output, log, log.start)
                fresh.append(output)
            self._seen.add(output.name)
        for output, (log, offset) in self._followed.items():
            if log.poll() or output in fresh:
                self._followed[output] = log, self._print(output, log, offset, log.end)

    def _list(self, runs: int | None = None) -> list[LogSource]:
        found = self.logs.sources(runs)
        if not found:
            if not self.follow:
                raise LogError(self.logs.why_none())
            _note(self.logs.why_none())
        self._seen = {output.name for output in (self.logs.sources(MOST_FOLLOWED) if self.follow and runs else found)}
        return found

    def _open(self, output: LogSource, lines: int = JOURNAL_LINES) -> Log | None:
        try:
            return self.logs.open(output, live=self.follow, lines=lines, measured=not self.query)
        except LogError as error:
            _note(str(error))
            self.failed = True
            return None

    def _keep(self, output: LogSource, log: Log, offset: int) -> None:
        if log.problem:
            _note(log.problem)
            self.failed = True
        if not self.follow or not log.live or output.rotated:
            log.close()
            return
        self._followed[output] = log, offset
        if len(self._followed) > MOST_FOLLOWED:  # the oldest of the runs' own files, if there are any
            oldest = min(self._followed, key=lambda other: (not other.run_id, other.modified))
            self._followed.pop(oldest)[0].close()

    def _held(self, log: Log, stop: int) -> int:
        """`stop`, or the start of a line that is still being written there."""
        return tail_offset(log, 1, log.start, stop) if stop > log.start and log.read(stop - 1, 1) != b"\n" else stop

    def _found(self, log: Log, start: int, stop: int | None) -> Iterator[str]:
        assert self.query
        return (self._safe(line.text) for line in search(log, self.query, start, stop))

    def _emit(self, lines: Iterator[str], count: int | None) -> bool:
        any_line = False
        for line in lines if count is None else deque(lines, count):
            sys.stdout.write(line + "\n")
            any_line = True
        return any_line

    def _print(self, output: LogSource, log: Log, offset: int, stop: int) -> int:
        """Print whole lines, and say how far that got. Half a line is waited for: it may hold half a secret."""
        if self.follow and log.live:
            stop = self._held(log, stop)
        for line, omitted in _shortened(log, offset, stop):
            if self.query and line.start not in log.breaks and not self.query.offsets(line.data):
                continue
            if output != self._speaking:
                self._speaking = output
                _note(f"now in {output.name}")
            sys.stdout.write(self._safe(line.text) + (f" [and {omitted:,} more bytes]\n" if omitted else "\n"))
        return max(offset, stop)


def _shortened(log: Log, offset: int, stop: int) -> Iterator[tuple[LogLine, int]]:
    """Each line, or the first piece of a very long one with the number of bytes that follow it."""
    lines = read_lines(log, offset, stop)
    while line := next(lines, None):
        end = line.end if line.has_newline else line_end(log, line.end)
        yield line, end - line.end
        if not line.has_newline:
            lines = read_lines(log, end, stop)
