"""The backend for one other host."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from threading import Lock
from typing import Any

from msgspec.structs import replace

from console.backend.protocol import Backend, JobLogs, JobProgress
from console.backend.serve.host import ServedHost
from console.backend.ssh.boards import BoardReceiver, with_tags
from console.backend.ssh.command import LinkLostError
from console.backend.ssh.connection import Connection
from console.backend.ssh.incoming import Incoming
from console.backend.ssh.link import Link
from console.backend.wire.methods import METHODS
from console.model.board import Board, JobDetail
from console.model.errors import Refused
from console.model.hosts import Host
from console.model.period import JobFigures, PeriodReport
from console.model.plan import Plan, Request


class SshBackend:
    """Implements `Backend` by calling `runroll serve`. A method that is not written here is simply passed on.

    It is given a job's name as the host spells it, and puts `prefix` before each name in its answers.
    """

    def __init__(self, ssh_command: Sequence[str], host: Host, prefix: str = "", *, keeps_looking: bool = False):
        self.host = host
        self.clock_lead = 0.0  # how far the host's clock was ahead of ours, at the last board
        self.is_readonly = host.readonly  # by our config, or by its own
        self._incoming = Incoming(prefix)
        self._connection = Connection(ssh_command, host, self._incoming, keeps_looking=keeps_looking)
        self._reading = Lock()
        self._boards = BoardReceiver(self._incoming, host.tags)
        self._boards_link: Link | None = None  # the one whose server sent what `_boards` holds

    def __getattr__(self, name: str) -> Callable[..., Any]:
        """Return a function that calls the `Backend` method of this name on the host."""
        if name not in METHODS:
            raise AttributeError(name)
        return partial(self._connection.call, getattr(Backend, name))

    @property
    def version(self) -> str | None:
        """The version of the host's runroll, or None until it has said."""
        return self._connection.version

    def board(
        self, *, since: float | None = None, at: float | None = None, progress: JobProgress | None = None
    ) -> Board:
        """Read every job. Only what has changed is sent, and each summary is brief."""
        link = self._connection.link()
        with self._reading:
            if link is not self._boards_link:
                self._boards, self._boards_link = BoardReceiver(self._incoming, self.host.tags), link
            update = self._connection.call_on(link, ServedHost.board, self._boards.serial, since, at)
            self.clock_lead = update.clock - time.time()
            self.is_readonly = self.host.readonly or update.readonly
            return self._boards.take(update)

    def job(self, name: str) -> JobDetail:
        """Return one job in full, as of the latest board."""
        return with_tags(self._connection.call(Backend.job, name), self.host.tags)

    def report(self, *, since: float, at: float | None = None, progress: JobProgress | None = None) -> PeriodReport:
        """Sum up how each job did from `since` to `at`."""
        period = self._connection.call(Backend.report, since=since, at=at)
        jobs = tuple(with_tags(summary, self.host.tags) for summary in period.board.jobs)
        figures = {summary.job.name: period.figures.get(summary.job.name, JobFigures()) for summary in jobs}
        return PeriodReport(replace(period.board, jobs=jobs, hosts=()), figures)

    def plan(self, request: Request) -> Plan:
        """Say what an action would do, and change nothing."""
        from console.actions.planning import block_plan

        plan = self._as_asked(self._connection.call(ServedHost.plan, request), request)
        if self.host.readonly:
            return block_plan(plan, "readonly", f"{self.host.name} is read-only here")
        return plan

    def perform(self, confirmed: Plan, *, force: bool = False, reason: str = "") -> Plan:
        """Have the host carry out the plan that it made. If no answer comes, say so, and never ask again."""
        if self.host.readonly:
            raise Refused(f"{self.host.name} is read-only here")
        try:
            done = self._connection.call(ServedHost.perform, confirmed.digest, force, reason)
        except LinkLostError as error:
            raise LinkLostError(
                f"{error}. The {confirmed.request.action} was sent and may have been done, so it is not sent again;"
                " `runroll audit` says what happened"
            ) from None
        return self._as_asked(done, confirmed.request)

    def _as_asked(self, plan: Plan, request: Request) -> Plan:
        """Return a plan under our name for the host, and with our own request, which the host has no say in."""
        return replace(plan, host=self.host.name, request=request)

    def logs(self, name: str) -> JobLogs:
        """Return an object that lists and opens a job's logs. Once a board has been read, nothing is sent for this."""
        from console.backend.ssh.logs import RemoteJobLogs

        if self._boards_link is None:
            self._connection.call(ServedHost.logs, name)
        return RemoteJobLogs(self._connection, self.host.name, name)

    def close(self) -> None:
        """End the connection."""
        self._connection.close()
