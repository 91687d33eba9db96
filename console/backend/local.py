"""The backend for the host that we run on.

Each method imports what it needs when it is called, so that no command pays for another's modules.
"""

from collections.abc import Sequence
from functools import cached_property
from threading import Lock
from typing import TYPE_CHECKING

from console.backend.protocol import JobLogs, JobProgress
from console.backend.summaries import BoardSummariser, detail_of
from console.model.board import Board, JobDetail
from console.model.config import Config
from console.model.notes import Ack, Mute
from console.model.plan import AuditEntry, Plan, Request, Verification
from console.model.queue import QueueDetails
from console.model.scheduler import Problem
from console.model.states import State
from console.model.verdict import HostReport, JobReport

if TYPE_CHECKING:
    from console.model.drafts import AddRequest, JobDraft
    from console.model.period import PeriodReport
    from console.status.board import BoardBuilder, MonitorMode


class LocalBackend:
    """Implements `Backend` with this host's files, schedulers and processes."""

    def __init__(self, config: Config, monitor: "MonitorMode" = "wait", *, actor: str = "") -> None:
        self.config = config
        self._actor = actor  # who the audit names, if not whoever runs this process
        self._monitor = monitor
        self._summariser = BoardSummariser()
        self._reading = Lock()  # the console's doctor may ask for a first board while its poller does
        self._latest: HostReport | None = None
        self._reports: dict[str, JobReport] = {}

    @cached_property
    def _builder(self) -> "BoardBuilder":
        from console.status.board import BoardBuilder

        return BoardBuilder(self.config, self._monitor)

    def _read(
        self, since: float | None = None, at: float | None = None, progress: JobProgress | None = None
    ) -> HostReport:
        """Judge every job, and keep the reports for the calls that answer from the latest board."""
        with self._reading:
            host = self._builder.refresh(at, since, progress)
            self._reports = {report.job.name: report for report in host.jobs}
            self._latest = host
        return host

    def board(
        self, *, since: float | None = None, at: float | None = None, progress: JobProgress | None = None
    ) -> Board:
        """Read every job, back to `since` and as of `at`."""
        return self._summariser.board(self._read(since, at, progress))

    def job(self, name: str) -> JobDetail:
        """Return one job in full, as of the latest board."""
        return detail_of(self._report_on(name))

    def _report_on(self, name: str) -> JobReport:
        """Return a job's report from the latest board, reading a board first if there has been none."""
        if name not in self._reports:
            self.config.job(name)  # refuses an unknown name
            self._read()
        return self._reports[name]

    def report(self, *, since: float, at: float | None = None, progress: JobProgress | None = None) -> "PeriodReport":
        """Read every job, and sum up how it did from `since` to `at`. The latest board stays as it is."""
        from console.backend.period import period_report
        from console.status.board import BoardBuilder

        monitor: MonitorMode = "ignore" if self._monitor == "ignore" else "wait"  # there will be no second look
        return period_report(BoardBuilder(self.config, monitor).refresh(at, since, progress))

    def queue_details(self, name: str, entry_ids: Sequence[str]) -> QueueDetails:
        """Read the fields of these entries of a job's queue, with secrets masked, and count the crashes on each."""
        from console.status.queue_details import read_queue_details

        return read_queue_details(self.config, self._report_on(name), entry_ids)

    def plan(self, request: Request) -> Plan:
        """Say what an action would do, and change nothing."""
        from console.backend.actions import plan

        return plan(self.config, request)

    def perform(self, confirmed: Plan, *, force: bool = False, reason: str = "") -> Plan:
        """Carry out a plan that the operator has seen, unless it no longer holds. Return the plan with its result."""
        from console.backend.actions import perform

        return perform(self.config, confirmed, force=force, reason=reason, actor=self._actor)

    def verify(self, name: str) -> Verification:
        """Ask every probe of a job whether its work is there."""
        from console.backend.actions import verify

        return verify(self.config, name)

    def draft_job(self, request: "AddRequest") -> "JobDraft":
        """Work out a job's table from its files, and change nothing."""
        from console.backend.adding import draft_job

        return draft_job(self.config, request)

    def add_job(self, confirmed: "JobDraft") -> None:
        """Put a draft that the operator has seen in the config."""
        from console.backend.adding import add_job

        add_job(self.config, confirmed)

    def doctor(self, name: str | None = None) -> Sequence[Problem]:
        """Check the setup of one job or of all."""
        from console.doctor.collect import find_setup_problems

        if name is not None:
            self.config.job(name)  # refuses an unknown name
        return find_setup_problems(self.config, self._latest or self._read(), name)

    def audit(self, limit: int = 500) -> Sequence[AuditEntry]:
        """Return the latest entries of the audit, oldest first."""
        from console.state.audit import audit_entries

        return audit_entries(self.config, limit)

    def logs(self, name: str) -> JobLogs:
        """Return an object that lists and opens a job's logs.

        Until a board has been read, the object knows of no runs, so that `runroll logs` need not read a ledger.
        """
        from console.backend.logs import LocalJobLogs

        report = self._reports.get(name) or JobReport(self.config.job(name), State.UNKNOWN, "not read")
        return LocalJobLogs(report)

    def last_acked(self, name: str) -> float:
        """Return when a job was last acknowledged or muted, as of the latest board, or 0 if it never was."""
        from console.state.reader import StateReader

        state, now = StateReader(self.config.job(name).state_dir), (self._latest or self._read()).at
        notes = [*state.notes(name, Ack, 1), *state.notes(name, Mute, 1)]
        return max((note.at for note in notes if note.at <= now), default=0)

    def close(self) -> None:
        """Do nothing, since nothing is kept open."""

    def recap_since(self, now: float) -> float:
        """Return the time from which a board must start to show this operator all that they have not seen."""
        from console.status.recap import recap_since

        return recap_since(self.config, now)

    def mark_looked(self, at: float) -> None:
        """Record when this operator last looked at the board."""
        from console.status.recap import mark_looked

        mark_looked(self.config, at)
