"""The Report tab."""

import time
from collections.abc import Sequence

from console.model.period import PeriodReport
from console.text.words import format_duration, short_time
from console.tui.keys import key
from console.tui.screens.jobs import searchable_text
from console.tui.screens.period import ReportRow, report_columns, report_detail
from console.tui.screens.table import Column
from console.tui.table_tab import ActionTarget
from console.tui.tabs.fetched import FetchedTab
from console.views.lines import Line, fit, styled
from console.views.period import report_markdown, totals_line

PERIODS = (7 * 86400, 30 * 86400, 86400)


class ReportTab(FetchedTab[ReportRow]):
    """How each job did over the last week, month or day."""

    TITLE = "Report"
    COPY_DESCRIPTION = "the report, as Markdown,"
    WAITING_MESSAGE = "Counting…"
    KEEPS_SELECTED_JOB = True
    BINDINGS = [key("w", "next_period", "Period", "Report on 30 days, then a day, then a week", footer=True)]

    _period = PERIODS[0]  # the one that is asked for
    _report: PeriodReport | None = None

    def fetch(self) -> Sequence[ReportRow]:
        """Read the report, again if another period was asked for meanwhile."""
        period = None
        while period != self._period:
            period = self._period
            report = self.state.backend.report(since=time.time() - period)
        self._report = report
        return report.jobs

    def all_items(self) -> Sequence[ReportRow]:
        """Return the figures that were last read, each with its job as the board now has it, so never calmer."""
        current = {summary.job.name: summary for summary in self.board.jobs}
        return [(current.get(summary.job.name, summary), figures) for summary, figures in self.fetched]

    def identity(self, item: ReportRow) -> str:
        """Return the job's name, which identifies it across refreshes."""
        return item[0].job.name

    def searchable_text(self, item: ReportRow) -> str:
        """Return the text that a filter looks in, which is the same as on the Jobs tab."""
        return searchable_text(item[0])

    def heading(self, width: int) -> list[Line]:
        """Put the period, its totals and any hosts that they leave out above the columns' titles."""
        if self.status or self._report is None:
            return super().heading(width)
        board = self._report.board
        period = f"{format_duration(board.at - board.since)} to {short_time(board.at, board.timezone, self.board.at)}"
        lines = [fit(styled(f"{period}  ", "strong") + styled(totals_line(self._report)), width)]
        if warning := self._left_out_warning():
            lines.append(fit(warning, width))
        return [*lines, *super().heading(width)]

    def _left_out_warning(self) -> Line | None:
        """Name the hosts that sent no figures, if there are any."""
        if not (self._report and self._report.left_out):
            return None
        return styled(f"No answer, so not counted: {', '.join(self._report.left_out)}. ^r asks again", "warn")

    def columns(self) -> list[Column[ReportRow]]:
        """Return the report's columns."""
        return report_columns(self.board)

    def detail(self, item: ReportRow, width: int, height: int) -> list[Line]:
        """Return a job's notes and times."""
        return report_detail(item, self.board.at, width)

    def no_items_message(self) -> Line:
        """Say that there is nothing to report on, or that no host answered."""
        return self._left_out_warning() or styled("There are no jobs to report on.")

    def selection(self) -> ActionTarget | None:
        """Return the selected job, or None if there are no rows."""
        return ActionTarget(self.current[0], self.current[0].explaining_run) if self.current else None

    def text_to_copy(self) -> str:
        """Return the whole report as Markdown."""
        return report_markdown(self._report) if self._report and self.fetched else ""

    def action_next_period(self) -> None:
        """Report on the next of the periods."""
        self._period = PERIODS[(PERIODS.index(self._period) + 1) % len(PERIODS)]
        self.activate()
        self.state.redraw()
