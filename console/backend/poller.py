"""The thread that keeps the board fresh and reloads the config. It knows nothing of Textual."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from threading import Event, Thread
from typing import NamedTuple

from console.backend.local import LocalBackend
from console.backend.protocol import Backend, JobLogs
from console.model.board import Board, JobDetail, JobSummary
from console.model.config import Config
from console.model.errors import RunrollError
from console.model.states import State

INTERVAL = 2.0
SHOWN_WITHIN = 5.0
HURRIED = 0.4  # just after an action, so that its effect shows at once
SLOW = 0.5  # a refresh that takes longer shows its progress
REDISCOVER = 300
MARK_EVERY = 180


def describe_error(error: Exception) -> str:
    return str(error) if isinstance(error, RunrollError) else f"{type(error).__name__}: {error}"


def pause_after(seconds: float) -> float:
    """A costly refresh is repeated less often, as far as a change can still be shown in time."""
    return max(INTERVAL, min(20 * seconds, SHOWN_WITHIN - 3 * seconds))


def _stamp(path: str | None) -> tuple[int, ...] | None:
    try:
        stat = os.stat(path or "")
    except OSError:
        return None
    return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def _looks_different(old: Board | None, new: Board) -> bool:
    if old is None or old.at // 60 != new.at // 60 or abs(old.since - new.since) > 120:
        return True
    if (len(old.jobs), old.outages, old.problems) != (len(new.jobs), new.outages, new.problems):
        return True
    # A running job's output grows even while its report stays the same.
    return any(a is not b or b.state is State.RUNNING for a, b in zip(old.jobs, new.jobs, strict=True))


def connect_locally(config: Config) -> Backend:
    """Return a backend for this host that never waits for the outside monitor."""
    return LocalBackend(config, monitor="background")


class FetchedJob(NamedTuple):
    """What a backend gives for one job, fetched ahead so that no key press waits for it."""

    summary: JobSummary
    detail: JobDetail
    logs: JobLogs


class BoardPoller:
    """Its public attributes are replaced whole, so the UI thread may read them at any time."""

    def __init__(
        self, load: Callable[[], Config], config: Config, connect: Callable[[Config], Backend] = connect_locally
    ) -> None:
        self.config = config
        self.backend = connect(config)
        self.jobs: dict[str, FetchedJob] = {}  # also those that have left the config, whose screen may be open
        self.board: Board | None = None
        self.failure = ""
        self.config_problems: tuple[str, ...] = ()
        self.progress: tuple[int, int] | None = None
        self.checked_at = self.looked_at = time.time()
        self.on_change: Callable[[], object] = lambda: None
        self.first_answer = Event()

        self._load, self._connect = load, connect
        self._stamp = _stamp(config.path)
        self._loaded_at = self._began = time.monotonic()
        self._marked_at = self.looked_at
        self._recap: float | None = None
        self._reach = self._hurry_until = self._reported_at = 0.0
        self._wake = Event()
        self._stopped = False

    def start(self) -> None:
        Thread(target=self._run, name="feed", daemon=True).start()

    def stop(self) -> None:
        self._stopped = True
        self._wake.set()

    def hurry(self, seconds: float = 0) -> None:
        """Refresh at once, and often for a while. Asking again meanwhile only makes that while longer."""
        now = time.monotonic()
        if now >= self._hurry_until:
            self._wake.set()
        self._hurry_until = max(self._hurry_until, now + seconds)

    def reach_back(self, seconds: float) -> None:
        """Cover at least this much history; 0 for no more than the recap does."""
        if seconds != self._reach:
            self._reach = seconds
            self._wake.set()

    def mark_looked(self) -> None:
        """As of the last key press: a console left open overnight has not been looked at."""
        self._marked_at = self.looked_at
        if self.board:
            with suppress(OSError, RunrollError):  # all that is lost is that the next recap is longer
                self.backend.mark_looked(self.looked_at)

    def _run(self) -> None:
        while not self._stopped:
            self._wake.clear()
            self.refresh()
            took = time.monotonic() - self._began
            if self.looked_at - self._marked_at > MARK_EVERY:
                self.mark_looked()
            self._wake.wait(HURRIED if time.monotonic() < self._hurry_until else pause_after(took))

    def refresh(self) -> None:
        before = self.failure, self.config_problems
        self._began = time.monotonic()
        changed = False
        try:
            self._reload()
            board = self.backend.board(since=self._since(), progress=self._report)
            self._fetch_changed_jobs(board)
        except Exception as error:  # the console stays up, and says that its board is old
            self.failure = describe_error(error)
        else:
            self.failure, self.checked_at = "", time.time()
            if changed := _looks_different(self.board, board):
                self.board = board
        slow, self.progress = self.progress, None
        self.first_answer.set()
        if changed or slow or before != (self.failure, self.config_problems):
            self.on_change()

    def _fetch_changed_jobs(self, board: Board) -> None:
        jobs = dict(self.jobs)
        for summary in board.jobs:
            name = summary.job.name
            if name not in jobs or jobs[name].summary is not summary:
                jobs[name] = FetchedJob(summary, self.backend.job(name), self.backend.logs(name))
        self.jobs = jobs

    def _since(self) -> float | None:
        now = time.time()
        if self._recap is None:
            self._recap = now - self.backend.recap_since(now)
        reach = max(self._recap, self._reach)
        return (now - reach) // 3600 * 3600 if reach > self.config.window + 1 else None

    def _report(self, done: int, total: int) -> None:
        now = time.monotonic()
        if now - self._began > SLOW and now - self._reported_at > 0.2:
            self.progress, self._reported_at = (done, total), now
            self.on_change()

    def _reload(self) -> None:
        config = self.config
        stamp = _stamp(config.path)
        from_host = self.config_problems or config.discover or not config.path or any(j.scheduler for j in config.jobs)
        if stamp == self._stamp and not (from_host and time.monotonic() - self._loaded_at > REDISCOVER):
            return
        self._stamp, self._loaded_at = stamp, time.monotonic()
        try:
            fresh = self._load()
        except Exception as error:
            self.config_problems = getattr(error, "problems", (describe_error(error),))
            return
        self.config_problems = ()
        if fresh != config:
            self.backend = self._connect(fresh)
            self.config = fresh
