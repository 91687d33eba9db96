"""The Recap tab: what went wrong since the operator last looked, including what has since put itself right."""

from typing import NamedTuple

from console.model.board import Board, JobSummary
from console.model.states import RANK
from console.model.verdict import Finding
from console.text.words import short_time
from console.tui.screens.parts import finding_label, finding_status, job_name_width
from console.tui.screens.preview import finding_lines
from console.tui.screens.table import Column
from console.views.lines import Line, heading_line, styled

# What is over comes first, since the list of jobs already shows the rest.
STATUS_ORDER = ("recovered", "noted", "acked", "open")
STATUS_INKS = {"recovered": "good", "noted": "muted", "acked": "muted", "open": "bad"}


class RecapRow(NamedTuple):
    """One finding, and the job that it is about."""

    summary: JobSummary
    finding: Finding


def recap_rows(board: Board) -> list[RecapRow]:
    """Return every finding on the board, sorted by status, then newest first, then worst first."""

    def sort_key(row: RecapRow) -> tuple[int, float, int]:
        return STATUS_ORDER.index(finding_status(row.finding)), -row.finding.at, RANK[row.finding.kind]

    rows = [RecapRow(summary, finding) for summary in board.jobs for finding in summary.findings]
    return sorted(rows, key=sort_key)


def recap_columns(board: Board) -> list[Column[RecapRow]]:
    """Return the columns of the recap."""
    return [
        Column("NOW", 9, _status_cell),
        Column("WHEN", 16, _time_cell, right=True, drop_order=1, shrinks=True),
        Column("JOB", job_name_width(board), lambda row, _: styled(row.summary.job.name)),
        Column("WAS", 11, lambda row, _: finding_label(row.finding), drop_order=2),
        Column("WHAT", 20, lambda row, _: styled(row.finding.message, "muted"), grows=True),
    ]


def _status_cell(row: RecapRow, _: Board) -> Line:
    status = finding_status(row.finding)
    return styled(status, STATUS_INKS[status])


def _time_cell(row: RecapRow, board: Board) -> Line:
    return styled(short_time(row.finding.at, board.timezone, board.at), "muted")


def recap_detail(row: RecapRow, width: int) -> list[Line]:
    """Draw one row's finding in full, under its job's name."""
    job = row.summary.job
    return [heading_line(styled(job.name, "strong"), width), *finding_lines(row.finding, job.timezone, width)]
