"""Making the report on a period from the verdicts on a host's jobs."""

from msgspec.structs import replace

from console.backend.summaries import BoardSummariser
from console.model.period import PeriodReport
from console.model.verdict import HostReport
from console.rules.period import job_figures


def period_report(host: HostReport) -> PeriodReport:
    """Sum up the window of a host's report, leaving behind the history that the figures stand for."""
    board = BoardSummariser().board(host)
    jobs = tuple(replace(summary, slots=(), runs=(), beats=()) for summary in board.jobs)
    figures = {report.job.name: job_figures(report, host.since) for report in host.jobs}
    return PeriodReport(replace(board, jobs=jobs), figures)
