"""What went wrong since the operator last looked, including what has since put itself right."""

from typing import NamedTuple

from console.model.board import Board, JobSummary
from console.model.states import RANK
from console.model.verdict import Finding
from console.text.words import short_time
from console.tui.screens.parts import finding_label, finding_status, job_name_width
from console.tui.screens.preview import finding_lines
from console.tui.screens.table import Column
from console.views.lines import Line, heading_line, styled


class RecapRow(NamedTuple):
    report: JobSummary
    finding: Finding


def recap_rows(board: Board) -> list[RecapRow]:
    """What is over comes first, newest first, since the list of jobs already shows the rest."""
    found = [RecapRow(report, finding) for report in board.jobs for finding in report.findings]
    order = ("recovered", "noted", "acked", "open")
    return sorted(found, key=lambda e: (order.index(finding_status(e.finding)), -e.finding.at, RANK[e.finding.kind]))


def recap_columns(board: Board) -> list[Column[RecapRow]]:
    def now(event: RecapRow, _: Board) -> Line:
        word = finding_status(event.finding)
        return styled(word, {"open": "bad", "recovered": "good"}.get(word, "muted"))

    return [
        Column("NOW", 9, now),
        Column(
            "WHEN",
            16,
            lambda e, b: styled(short_time(e.finding.at, b.timezone, b.at), "muted"),
            right=True,
            drop_order=1,
            shrinks=True,
        ),
        Column("JOB", job_name_width(board), lambda event, _: styled(event.report.job.name)),
        Column("WAS", 11, lambda event, _: finding_label(event.finding), drop_order=2),
        Column("WHAT", 20, lambda event, _: styled(event.finding.message, "muted"), grows=True),
    ]


def recap_detail(event: RecapRow, width: int) -> list[Line]:
    job = event.report.job
    return [heading_line(styled(job.name, "strong"), width), *finding_lines(event.finding, job.timezone, width)]
