"""The backend for this host's jobs and those of other hosts together."""

import resource
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from threading import Thread
from typing import Any, TypeVar

from msgspec.structs import replace

from console.backend.fleet.boards import FleetBoards, merge_boards, named_board, on_host
from console.backend.fleet.watch import HostWatch
from console.backend.protocol import Backend, JobProgress
from console.backend.ssh.backend import SshBackend
from console.backend.wire.methods import METHODS
from console.model.board import Board
from console.model.config import Config
from console.model.errors import PartialAnswerError, RunrollError, describe_error
from console.model.hosts import remote_name, split_name
from console.model.period import PeriodReport
from console.model.plan import Plan, Request
from console.model.scheduler import Problem

T = TypeVar("T")

CONSOLE_PATIENCE = 1.0  # seconds that a console's refresh waits; a later answer goes on the next board
FILLING_IN_PATIENCE = 0.1  # the same while some host has yet to be heard from, when refreshes are frequent
WHILE_FILLING_IN = 2.0  # seconds between the refreshes of a host that has answered, while others have yet to
DESCRIPTORS_PER_HOST = 3
SPARE_DESCRIPTORS = 256


class FleetBackend:
    """Implements `Backend` by passing each call to the host or hosts that it is for, as `METHODS` says.

    With `keeps_looking`, a board waits for no host, and has what each has sent so far.
    """

    def __init__(self, config: Config, local: Backend, *, keeps_looking: bool = False) -> None:
        _allow_descriptors(SPARE_DESCRIPTORS + DESCRIPTORS_PER_HOST * len(config.hosts))
        self._config = config
        self._local = local
        self._keeps_looking = keeps_looking
        self._boards = FleetBoards(config, keeps_looking=keeps_looking)
        self._watches: dict[str, HostWatch] = {}
        for host in config.hosts:
            host = replace(host, readonly=host.readonly or config.readonly)
            backend = SshBackend(config.ssh_command, host, remote_name(host.name), keeps_looking=keeps_looking)
            self._watches[host.name] = HostWatch(backend)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        """Return the `Backend` method of this name, for those that need no more than their row of `METHODS`."""
        if name not in METHODS:
            raise AttributeError(name)
        if METHODS[name].stays_here:
            method: Callable[..., Any] = getattr(self._local, name)
            return method
        return partial(self._call_every_host if METHODS[name].merge else self._call_host_of_job, name)

    def board(
        self, *, since: float | None = None, at: float | None = None, progress: JobProgress | None = None
    ) -> Board:
        """Read every host's jobs at once. A host that does not answer is on the board as unknown."""
        asked = [watch for watch in self._watches_to_ask() if watch.ask(since, at)]
        ours = self._local.board(since=since, at=at, progress=progress)
        if self._keeps_looking:
            self._wait_briefly(asked)
        else:
            for done, watch in enumerate(asked):
                if progress:
                    progress(done, len(asked))
                watch.is_idle.wait()
        return self._boards.board(ours, list(self._watches.values()))

    @property
    def _is_filling_in(self) -> bool:
        """Whether some host has neither answered nor failed yet."""
        return not all(watch.heard.board or watch.heard.failure for watch in self._watches.values())

    def _wait_briefly(self, asked: Sequence[HostWatch]) -> None:
        """Give the hosts that were just asked a moment to answer, other than those that failed last time."""
        deadline = time.monotonic() + (FILLING_IN_PATIENCE if self._is_filling_in else CONSOLE_PATIENCE)
        for watch in asked:
            if not watch.heard.failure:
                watch.is_idle.wait(max(0, deadline - time.monotonic()))

    def _watches_to_ask(self) -> list[HostWatch]:
        """Return every host's watch. While a console fills in, it looks often, so those just heard are left out."""
        watches = list(self._watches.values())
        if self._keeps_looking and self._is_filling_in:
            return [watch for watch in watches if abs(time.time() - watch.heard.at) > WHILE_FILLING_IN]
        return watches

    def report(self, *, since: float, at: float | None = None, progress: JobProgress | None = None) -> PeriodReport:
        """Sum up how every host's jobs did. A host that is left out is among the board's hosts or its problems."""
        if not self._keeps_looking:
            self.board()  # which judges the hosts
        answers, failures = self._ask_every_host(lambda backend: backend.report(since=since, at=at))
        ours, hosts = self._local.report(since=since, at=at, progress=progress), self._boards.statuses
        board = merge_boards(ours.board, (named_board(host, period.board) for host, period in answers.items()))
        known = {host.name for host in hosts if host.attention}
        left_out = (on_host(host, Problem("host", why)) for host, why in failures.items() if host not in known)
        figures = {name: each for period in (ours, *answers.values()) for name, each in period.figures.items()}
        board = replace(board, hosts=hosts, problems=(*board.problems, *left_out))
        return PeriodReport(board, figures, left_out=tuple(failures))

    def plan(self, request: Request) -> Plan:
        """Have a job's own host say what an action would do."""
        host, job = split_name(request.job)
        if host and not job:
            from console.backend.fleet.vanished import plan_ack

            return self._on_host(host, lambda backend: plan_ack(self._config, backend, request))
        if host:
            return self._on_host(host, lambda backend: backend.plan(request))
        return self._local.plan(request)

    def perform(self, confirmed: Plan, *, force: bool = False, reason: str = "") -> Plan:
        """Have a job's own host carry out a plan."""
        host, job = split_name(confirmed.request.job)
        if host and not job:
            from console.backend.fleet.vanished import perform_ack

            return self._on_host(host, lambda backend: perform_ack(self._config, backend, confirmed, reason))
        if host:
            return self._on_host(host, lambda backend: backend.perform(confirmed, force=force, reason=reason))
        return self._local.perform(confirmed, force=force, reason=reason)

    def doctor(self, name: str | None = None) -> Sequence[Problem]:
        """Check one job's setup, or that of every host. A host that can't be asked or believed is a fault."""
        if name is not None:
            problems: Sequence[Problem] = self._call_host_of_job("doctor", name)
            return problems
        answers, failures = self._ask_every_host(lambda backend: backend.doctor())
        doubts = {status.name: status.reason for status in self._boards.statuses if status.attention} | failures
        found = [Problem("host", f"{host}: {why}", job=remote_name(host)) for host, why in doubts.items()]
        found += self._local.doctor()
        for host, answer in answers.items():
            found += [on_host(host, problem) for problem in answer]
        return sorted(found, key=lambda problem: problem.severity != "fault")

    def close(self) -> None:
        """End every connection."""
        for watch in self._watches.values():
            watch.backend.close()

    def _call_host_of_job(self, method: str, name: str, *args: Any, **kwargs: Any) -> Any:
        """Call a method whose first argument is a job's name, on that job's host."""
        host, job = split_name(name)
        if not host:
            return getattr(self._local, method)(name, *args, **kwargs)
        return self._on_host(host, lambda backend: getattr(backend, method)(job, *args, **kwargs))

    def _on_host(self, name: str, work: Callable[[SshBackend], T]) -> T:
        """Do some work with one host's backend, and put the host's name before any error."""
        self._config.host_of(remote_name(name))  # refuses an unknown host
        backend = self._watches[name].backend
        try:
            return work(backend)
        except RunrollError as error:
            raise type(error)(f"{name}: {error}") from None

    def _call_every_host(self, method: str, *args: Any, **kwargs: Any) -> Any:
        """Call a method here and on every host, and merge the answers. Raise PartialAnswerError if any is missing."""
        merge = METHODS[method].merge
        assert merge
        answers, failures = self._ask_every_host(lambda backend: getattr(backend, method)(*args, **kwargs))
        merged = merge([getattr(self._local, method)(*args, **kwargs), *answers.values()], *args, **kwargs)
        if failures:
            raise PartialAnswerError(merged, "\n".join(f"{host} is left out: {why}" for host, why in failures.items()))
        return merged

    def _ask_every_host(self, ask: Callable[[SshBackend], T]) -> tuple[dict[str, T], dict[str, str]]:
        """Return each host's answer, and why each of the rest gave none. One that is known to be down is not asked."""
        answers: dict[str, T] = {}
        failures = {name: watch.heard.failure for name, watch in self._watches.items() if watch.heard.failure}

        def ask_one(name: str) -> None:
            try:
                answers[name] = ask(self._watches[name].backend)
            except Exception as error:  # whatever one host does, the others still count
                failures[name] = describe_error(error)

        threads = [Thread(target=ask_one, args=(name,), daemon=True) for name in self._watches if name not in failures]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        return {name: answers[name] for name in self._watches if name in answers}, dict(sorted(failures.items()))


def _allow_descriptors(count: int) -> None:
    """Raise our limit on open files to `count`, if it is lower and may be raised. On macOS it starts at 256."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < count:
        with suppress(ValueError, OSError):  # then a host that can't be reached says why
            resource.setrlimit(resource.RLIMIT_NOFILE, (count, hard))
