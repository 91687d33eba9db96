"""Everything that the console asks of the layers beneath it. Each call may block, so none is made on the UI thread.

What the first screen does not need is imported late.
"""

from collections.abc import Callable

from console.model.config import Config
from console.model.plan import AuditEntry, Plan, Request, Verification
from console.model.records import Run
from console.model.scheduler import Problem
from console.model.verdict import Board, JobReport
from console.status.board import BoardBuilder
from console.status.recap import mark_looked, recap_since


class Backend:
    def __init__(self, config: Config) -> None:
        self.config = config
        self._watcher = BoardBuilder(config, monitor="background")

    def refresh(self, since: float | None, progress: Callable[[int, int], None]) -> Board:
        return self._watcher.refresh(since=since, progress=progress)

    def recap_since(self, now: float) -> float:
        return recap_since(self.config, now)

    def mark_looked(self, at: float) -> None:
        mark_looked(self.config, at)

    def excerpt(self, report: JobReport, run: Run | None, limit: int) -> tuple[str, ...]:
        from console.logs.locate import read_excerpt

        return read_excerpt(report, run, limit)

    def audit(self) -> list[AuditEntry]:
        from console.state.audit import audit_entries

        return audit_entries(self.config)

    def checkup(self, board: Board) -> tuple[Problem, ...]:
        from console.doctor.collect import find_setup_problems

        return find_setup_problems(self.config, board)

    def plan(self, request: Request) -> Plan:
        from console.backend.actions import plan

        return plan(self.config, request)

    def perform(self, confirmed: Plan, *, force: bool = False, reason: str = "") -> Plan:
        from console.backend.actions import perform

        return perform(self.config, confirmed, force=force, reason=reason)

    def verify(self, report: JobReport) -> Verification:
        from console.backend.actions import verify

        return verify(self.config, report.job.name)
