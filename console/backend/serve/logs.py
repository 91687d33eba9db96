"""A job's logs, for a client. The client names a log or a run, and only one that this host knows of is ever opened."""

from collections.abc import Callable
from itertools import count, islice

from msgspec import Struct

from console.backend.protocol import Backend
from console.backend.wire.values import Masking
from console.logs.display import coloured_line
from console.logs.lines import LogLine
from console.logs.log import Log, LogError
from console.logs.masked import masked_line, read_masked
from console.logs.search import ErrorQuery, TextQuery, search
from console.logs.sources import JOURNAL_LINES, LogSource
from console.model.records import Run

MOST_OPEN = 64
LONGEST_READ = 2**20
MOST_MATCHES = 1000  # in one answer


class RunKey(Struct, frozen=True):
    """Names one of a job's runs. A client can't send the run itself, since that says which file to open."""

    time: float
    id: str | None


class LogState(Struct, frozen=True):
    """The number by which an open log is asked for, and its attributes as they are now."""

    handle: int
    start: int
    end: int
    live: bool
    inode: int | None
    problem: str
    breaks: frozenset[int]


class Located(Struct, frozen=True):
    """A `RunOutput`, with the state of its log in place of the log."""

    source: LogSource
    state: LogState
    start: int | None
    end: int | None


class Matches(Struct, frozen=True):
    """Some of the lines that a search finds, and the offset to go on from, or None if there are no more."""

    lines: list[LogLine]
    resume_at: int | None


class ServedLogs:
    """Answers every call whose name starts with `log_`. All that it sends of a log is masked first."""

    def __init__(self, backend: Callable[[], Backend]) -> None:
        self._backend = backend
        self._handles = count(1)
        self._open: dict[int, Log] = {}

    def log_sources(self, name: str, runs: int | None) -> list[LogSource]:
        """List a job's logs."""
        return self._backend().logs(name).sources(runs)

    def log_source_of_run(self, name: str, run_id: str) -> LogSource | None:
        """Return the file that `runroll run` wrote for a run, if there is one."""
        return self._backend().logs(name).source_of_run(run_id)

    def log_why_none(self, name: str) -> str:
        """Explain why a job has no logs."""
        return self._backend().logs(name).why_none()

    def log_open(self, name: str, source: LogSource, measured: bool, live: bool, lines: int | None) -> LogState:
        """Open the job's log that has the same path as `source`. Raise LogError if it has none."""
        logs = self._backend().logs(name)
        of_run = logs.source_of_run(source.run_id) if source.run_id else None
        masking = Masking()
        for own in [of_run] if of_run else logs.sources():
            if masking.text(own.name) == source.name:
                lines = lines and min(lines, JOURNAL_LINES)
                return self._keep_open(logs.open(own, measured=measured, live=live, lines=lines))
        raise LogError(f"{source.name} is not one of {name}'s logs")

    def log_locate(self, name: str, run: RunKey | None, live: bool) -> Located | None:
        """Open the log that holds a run's lines, or else the job's best log. Return None if it has no logs."""
        own_run = self._find_run(name, run)
        output = self._backend().logs(name).locate(own_run, live=live)
        if output is None:
            return None
        return Located(output.source, self._keep_open(output.log), output.start, output.end)

    def log_excerpt(self, name: str, run: RunKey | None, limit: int) -> list[bytes]:
        """Return the lines that best explain how a run ended. They are bytes, since they keep their colours."""
        own_run = self._find_run(name, run)
        return [coloured_line(line).encode() for line in self._backend().logs(name).excerpt(own_run, limit)]

    def log_read(self, handle: int, offset: int, size: int) -> tuple[bytes, LogState]:
        """Return bytes of an open log."""
        return read_masked(self._log(handle), offset, min(size, LONGEST_READ)), self._state_of(handle)

    def log_poll(self, handle: int) -> tuple[bool, LogState]:
        """Catch up with an open log, and return whether it had changed."""
        return self._log(handle).poll(), self._state_of(handle)

    def log_search(
        self, handle: int, text: str | None, start: int, stop: int | None, back: bool, limit: int
    ) -> tuple[Matches, LogState]:
        """Return up to `limit` lines that hold `text` or, if that is None, that report an error.

        A line counts only if it still matches once it is masked, or a secret could be guessed letter by letter.
        """
        query = ErrorQuery() if text is None else TextQuery(text)
        limit = max(1, min(limit, MOST_MATCHES))
        found = map(masked_line, search(self._log(handle), query, start, stop, back=back))
        lines = list(islice((line for line in found if query.offsets(line.data)), limit))
        resume_at = None
        if len(lines) == limit:
            resume_at = lines[-1].start if back else lines[-1].end
        return Matches(lines, resume_at), self._state_of(handle)

    def log_close(self, handle: int) -> None:
        """Close a log, if it is open."""
        if log := self._open.pop(handle, None):
            log.close()

    def close(self) -> None:
        """Close every open log."""
        for handle in list(self._open):
            self.log_close(handle)

    def _find_run(self, name: str, key: RunKey | None) -> Run | None:
        """Return this host's own record of a run, or None for no key. Raise LogError if there is no such run."""
        if key is None:
            return None
        job, masking = self._backend().job(name), Masking()
        of_findings = (finding.run for finding in job.findings)
        of_slots = (slot.run for slot in job.slots)
        for run in (*reversed(job.runs), job.last_run, *job.manifests, *of_findings, *of_slots):
            if run and run.time == key.time and masking.rewrite(run.id) == key.id:
                return run
        raise LogError("that run is no longer on the board")

    def _keep_open(self, log: Log) -> LogState:
        if len(self._open) >= MOST_OPEN:
            log.close()
            raise LogError("too many logs are open")
        handle = next(self._handles)
        self._open[handle] = log
        return self._state_of(handle)

    def _log(self, handle: int) -> Log:
        if handle not in self._open:
            raise LogError("that log is closed")
        return self._open[handle]

    def _state_of(self, handle: int) -> LogState:
        log = self._log(handle)
        return LogState(handle, log.start, log.end, log.live, log.inode, log.problem, log.breaks)
