"""Every job, worst first."""

from collections.abc import Sequence

from console.model.board import JobSummary
from console.tui.keys import key
from console.tui.screens.advice import telling_run
from console.tui.screens.jobs import job_columns, searchable_text
from console.tui.screens.preview import clipboard_lines, preview, side_panel
from console.tui.screens.table import Column
from console.tui.screens.timeline import TrackCache, mini_timeline
from console.tui.table_tab import Selection, TableTab
from console.views.lines import BLANK, Line, as_text, styled
from console.views.status import NO_JOBS


class JobListing(TableTab[JobSummary]):
    """A tab with a row for each job."""

    def identity(self, item: JobSummary) -> str:
        return item.job.name

    def collect(self) -> Sequence[JobSummary]:
        return self.board.jobs

    def searched(self, item: JobSummary) -> str:
        return searchable_text(item)

    def nothing(self) -> Line:
        config = self.app.feed.config
        if config.path and not config.discover:
            return styled(f"{config.path} names no jobs. Add a [jobs.NAME] table, or discover = true for this host's.")
        return styled(NO_JOBS)

    def target(self) -> Selection | None:
        report = self.current
        return Selection(report, telling_run(report)) if report else None


class JobsTab(JobListing):
    WHAT = "this job"
    DETAIL = 8
    FOLLOWS = True
    BINDINGS = [
        key("space", "mark", "Mark", "Mark this job, to acknowledge several at once"),
        key("A", "mark_all", "Mark all", "Mark every job in the list that needs attention"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.wide = False
        self.marked: set[str] = set()
        self._tracks = TrackCache()

    def columns(self) -> list[Column[JobSummary]]:
        return job_columns(self.board, roomy=self.size.width >= 110)

    def flag(self, item: JobSummary) -> Line:
        return styled("*" if item.job.name in self.marked else " ", "key")

    def table_height(self, width: int, height: int) -> int:
        return min(super().table_height(width, height), max(5, height * 3 // 5))

    def _output(self, report: JobSummary) -> Sequence[Line]:
        return self.app.excerpts.get(report, telling_run(report), 10 if self.wide else 4)

    def detail(self, item: JobSummary, width: int, height: int) -> list[Line]:
        if self.wide:
            return mini_timeline(self.board, self.items, self.cursor, self._tracks, width, height)
        return preview(item, self.board, self._output(item), width, height, readonly=self.app.health.readonly)

    def side(self, width: int, height: int) -> list[Line]:
        lines: list[Line] = []
        if report := self.current:
            output, readonly = self._output(report), self.app.health.readonly
            lines = side_panel(report, self.board, output, width - 3, height, readonly=readonly)
        return [styled("│ ", "rule") + line for line in lines + [BLANK] * (height - len(lines))]

    def copied(self) -> str:
        report = self.current
        return as_text(clipboard_lines(report, self.board, self._output(report))) if report else ""

    def action_mark(self) -> None:
        if report := self.current:
            self.marked ^= {report.job.name}
            self.move(1)
            self.moved()

    def action_mark_all(self) -> None:
        self.marked |= {report.job.name for report in self.items if report.attention}
        self.app.redraw()
