"""The logs of a job on another host."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, Concatenate, ParamSpec, TypeVar

from console.backend.serve.logs import LONGEST_READ, MOST_MATCHES, LogState, RunKey, ServedLogs
from console.backend.ssh.connection import Connection
from console.backend.ssh.link import Link
from console.backend.wire.messages import as_json
from console.logs.lines import LogLine
from console.logs.locate import RunOutput
from console.logs.log import Log, LogError, Progress
from console.logs.search import SearchQuery, SelfSearchingLog, TextQuery
from console.logs.sources import LogSource
from console.model.errors import RunrollError
from console.model.records import Run

P = ParamSpec("P")
T = TypeVar("T")

READ_AHEAD = 128 * 1024  # lines are read in small pieces, and each call costs a round trip


class _LogCalls:
    """Makes calls over one link, since an open log belongs to that link's server. Any failure is a LogError."""

    def __init__(self, connection: Connection, host: str) -> None:
        self._connection = connection
        self._host = host
        self.link: Link | None = None

    def __call__(self, method: Callable[Concatenate[Any, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        try:
            self.link = self.link or self._connection.link()
            return self._connection.call_on(self.link, method, *args, **kwargs)
        except RunrollError as error:
            raise LogError(f"{self._host}: {error}") from None


class RemoteJobLogs:
    """Implements `JobLogs` with calls to the job's host."""

    def __init__(self, connection: Connection, host: str, job: str) -> None:
        self._connection = connection
        self._host = host
        self._job = job

    def _calls(self) -> _LogCalls:
        return _LogCalls(self._connection, self._host)

    def sources(self, runs: int | None = None) -> list[LogSource]:
        """List the job's logs, the best to read first."""
        return self._calls()(ServedLogs.log_sources, self._job, runs)

    def source_of_run(self, run_id: str) -> LogSource | None:
        """Return the file that `runroll run` wrote for a run, if there is one."""
        return self._calls()(ServedLogs.log_source_of_run, self._job, run_id)

    def why_none(self) -> str:
        """Explain why the job has no logs."""
        return self._calls()(ServedLogs.log_why_none, self._job)

    def open(
        self,
        source: LogSource,
        progress: Progress | None = None,
        *,
        measured: bool = True,
        live: bool = False,
        lines: int | None = None,
    ) -> Log:
        """Open one of the job's logs."""
        call = self._calls()
        return RemoteLog(call, call(ServedLogs.log_open, self._job, source, measured, live, lines))

    def locate(self, run: Run | None, progress: Progress | None = None, *, live: bool = False) -> RunOutput | None:
        """Open the log that holds a run's lines, or else the job's best log. Return None if the job has no logs."""
        call = self._calls()
        found = call(ServedLogs.log_locate, self._job, _key_of(run), live)
        if found is None:
            return None
        return RunOutput(found.source, RemoteLog(call, found.state), found.start, found.end)

    def excerpt(self, run: Run | None, limit: int) -> tuple[str, ...]:
        """Return the lines that best explain how a run ended."""
        lines = self._calls()(ServedLogs.log_excerpt, self._job, _key_of(run), limit)
        return tuple(line[:READ_AHEAD].decode(errors="replace") for line in lines[:limit])


def _key_of(run: Run | None) -> RunKey | None:
    return RunKey(run.time, run.id) if run else None


class RemoteLog(SelfSearchingLog):
    """A log that is open on another host, which masks it and searches it."""

    def __init__(self, call: _LogCalls, state: LogState) -> None:
        self._call = call
        self._handle = state.handle
        self._last_read = 0, b""  # its offset, and its bytes
        self._take(state)

    def _take(self, state: LogState) -> None:
        self.start, self.end, self.live = state.start, state.end, state.live
        self.inode, self.problem, self.breaks = state.inode, state.problem, state.breaks

    def read(self, offset: int, size: int) -> bytes:
        """Return bytes from an offset. Fewer come at the end, or if the link is lost, which sets `problem`."""
        data = b""
        while len(data) < size and (part := self._read_some(offset + len(data), size - len(data))):
            data += part
            if self.live and offset + len(data) >= self.end:
                break
        return data

    def _read_some(self, offset: int, size: int) -> bytes:
        """Return as many of these bytes as the last read holds or, if it holds none, as one call gives."""
        base, data = self._last_read
        if not base <= offset < base + len(data):
            try:
                wanted = min(max(size, READ_AHEAD), LONGEST_READ)
                data, state = self._call(ServedLogs.log_read, self._handle, offset, wanted)
            except LogError as error:
                self.problem = str(error)
                return b""
            self._take(state)
            base = offset
            self._last_read = base, data
        return data[offset - base : offset - base + size]

    def poll(self) -> bool:
        """Catch up with the log, and return whether it had changed."""
        has_changed, state = self._call(ServedLogs.log_poll, self._handle)
        if has_changed:
            self._last_read = 0, b""  # its last line may have been unfinished, and is now masked as a whole
        self._take(state)
        return has_changed

    def search(self, query: SearchQuery, start: int, stop: int | None, back: bool) -> Iterator[LogLine]:
        """Have the host search, so that only the matching lines are sent. The first is asked for alone."""
        text = query.text if isinstance(query, TextQuery) else None
        limit = 1
        while True:
            matches, state = self._call(ServedLogs.log_search, self._handle, text, start, stop, back, limit)
            self._take(state)
            yield from matches.lines
            if matches.resume_at is None:
                return
            start, stop = (start, matches.resume_at) if back else (matches.resume_at, stop)
            limit = min(limit * 32, MOST_MATCHES)

    def close(self) -> None:
        """Have the host close the log, without waiting for it."""
        assert self._call.link
        with suppress(RunrollError):  # the log went with the link
            self._call.link.send(ServedLogs.log_close.__name__, {"handle": as_json(self._handle)})
