"""What the command line and the console may ask of a host. Any call may block."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Protocol

from console.model.board import Board, JobDetail
from console.model.plan import AuditEntry, Plan, Request, Verification
from console.model.queue import QueueDetails
from console.model.records import Run
from console.model.scheduler import Problem

if TYPE_CHECKING:  # `status` reads no logs
    from console.logs.locate import RunOutput
    from console.logs.log import Log, Progress
    from console.logs.sources import LogSource
    from console.model.drafts import AddRequest, JobDraft
    from console.model.period import PeriodReport

JobProgress = Callable[[int, int], None]  # is told how many jobs have been read, and how many there are


class JobLogs(Protocol):
    """One job's output. Whoever is given an open `Log` must close it."""

    def sources(self, runs: int | None = None) -> "list[LogSource]":
        """List the job's logs, the best to read first. With `runs`, only that many of the newest runs' own files."""

    def source_of_run(self, run_id: str) -> "LogSource | None":
        """Return the file that `runroll run` wrote for a run, if there is one."""

    def why_none(self) -> str:
        """Explain why the job has no logs, and what to do about it."""

    def open(
        self,
        source: "LogSource",
        progress: "Progress | None" = None,
        *,
        measured: bool = True,
        live: bool = False,
        lines: int | None = None,
    ) -> "Log":
        """Open a log and, if `measured`, find its end.

        For a journal, `live` keeps following it, and `lines` limits how many lines are read.
        """

    def locate(self, run: Run | None, progress: "Progress | None" = None, *, live: bool = False) -> "RunOutput | None":
        """Open the log that holds a run's lines, or else the job's best log. Return None if it has no logs."""

    def excerpt(self, run: Run | None, limit: int) -> tuple[str, ...]:
        """Return at most `limit` lines that explain a run's failure, or else its last lines."""


class Backend(Protocol):
    """One host's jobs, and all that can be done to them. A job name that it does not know raises `UsageError`."""

    def board(
        self, *, since: float | None = None, at: float | None = None, progress: JobProgress | None = None
    ) -> Board:
        """Read every job, back to `since` and as of `at`. An unchanged job keeps the same summary object."""

    def job(self, name: str) -> JobDetail:
        """Return one job in full, as of the latest board. Read a board first if there has been none."""

    def report(self, *, since: float, at: float | None = None, progress: JobProgress | None = None) -> "PeriodReport":
        """Read every job, and sum up how it did from `since` to `at`. The latest board stays as it is."""

    def queue_details(self, name: str, entry_ids: Sequence[str]) -> QueueDetails:
        """Read the fields of these entries of a job's queue, with secrets masked, and count the crashes on each."""

    def plan(self, request: Request) -> Plan:
        """Say what an action would do, and change nothing."""

    def perform(self, confirmed: Plan, *, force: bool = False, reason: str = "") -> Plan:
        """Carry out a plan that the operator has seen, unless it no longer holds.

        Return the plan as it was last made; its `applied` says whether it was carried out.
        """

    def verify(self, name: str) -> Verification:
        """Ask every probe of a job whether its work is there."""

    def draft_job(self, request: "AddRequest") -> "JobDraft":
        """Work out a job's table from its files, with the questions that are still open, and change nothing."""

    def add_job(self, confirmed: "JobDraft") -> None:
        """Put a draft that the operator has seen in the config, which is made if there is none. Raises Refused."""

    def doctor(self, name: str | None = None) -> Sequence[Problem]:
        """Check the setup of one job or of all, as of the latest board. Faults come before advice."""

    def audit(self, limit: int = 500) -> Sequence[AuditEntry]:
        """Return the latest entries of the audit, oldest first."""

    def logs(self, name: str) -> JobLogs:
        """Return an object that lists and opens a job's logs. Read no log yet. It knows the latest board's runs."""

    def last_acked(self, name: str) -> float:
        """Return when a job was last acknowledged or muted, as of the latest board, or 0 if it never was."""

    def close(self) -> None:
        """End any connection to another host."""

    def recap_since(self, now: float) -> float:
        """Return the time from which a board must start to show this operator all that they have not seen."""

    def mark_looked(self, at: float) -> None:
        """Record when this operator last looked at the board."""
