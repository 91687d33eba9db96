"""The report on a period: a row of figures for each job, and one job's in full."""

from operator import attrgetter

from console.model.board import Board, JobSummary
from console.model.period import JobFigures
from console.model.states import OUTCOMES
from console.tui.screens.parts import Fact, fact_lines, job_name_width, state_label
from console.tui.screens.preview import job_title
from console.tui.screens.table import Column
from console.views.lines import Line, heading_line, styled
from console.views.period import figure_cells, job_notes

ReportRow = tuple[JobSummary, JobFigures]


def report_columns(board: Board) -> list[Column[ReportRow]]:
    """Return the columns of the report."""
    return [
        Column("NOW", 12, lambda row, _: state_label(row[0].state), shrinks=True),
        Column("JOB", job_name_width(board), lambda row, _: styled(row[0].job.name)),
        _count_column("slots", "text"),
        _count_column("ok", "text"),
        _count_column("failed", "bad"),
        _count_column("missed", "bad"),
        _count_column("other", "warn"),
        _count_column("late", "warn")._replace(drop_order=2),
        Column("HISTORY", 14, _history_cell, drop_order=1, shrinks=True),
        _time_column("TOOK", "duration", drop_order=3),
        _time_column("TREND", "trend", drop_order=4),
        _time_column("RECOVERED IN", "recovery", drop_order=5),
        _time_column("STARTED AFTER", "lateness", drop_order=6),
    ]


def _count_column(name: str, ink: str) -> Column[ReportRow]:
    """Return the column of one of `FigureCells`' counts, which has this ink unless it is zero or unknown."""

    def cell(row: ReportRow, _: Board) -> Line:
        text = attrgetter(name)(figure_cells(row[1]))
        return styled(text, {"0": "faint", "?": "warn"}.get(text, ink))

    return Column(name.upper(), 9, cell, right=True, shrinks=True, gap=1)


def _time_column(title: str, name: str, drop_order: int) -> Column[ReportRow]:
    def cell(row: ReportRow, _: Board) -> Line:
        return styled(attrgetter(name)(figure_cells(row[1])), "muted")

    return Column(title, 26, cell, drop_order=drop_order, shrinks=True)


def _history_cell(row: ReportRow, _: Board) -> Line:
    return tuple((OUTCOMES[outcome].mark, OUTCOMES[outcome].tone) for outcome in row[1].history)


def report_detail(row: ReportRow, now: float, width: int) -> list[Line]:
    """Draw what a job's figures leave out, and then its times."""
    summary, figures = row
    cells = figure_cells(figures)
    times = {"Took": cells.duration, "Trend": cells.trend, "Lateness": cells.lateness, "Recovery": cells.recovery}
    facts: list[Fact] = [("Note", note) for note in job_notes(summary, figures, now)]
    facts += [(label, text) for label, text in times.items() if text != "-"]
    heading = heading_line(job_title(summary, now), width, styled("usual / worst", "muted"))
    return [heading, *fact_lines(facts, width)]
