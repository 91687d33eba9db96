"""Choosing among a job's logs."""

import time

from humanize import naturalsize
from textual.app import ComposeResult
from textual.screen import Screen

from console.logs.sources import LogSource
from console.model.board import JobSummary
from console.model.states import OUTCOMES
from console.text.words import pluralize, short_time
from console.tui.footer import Footer
from console.tui.keys import BACK, HELP, key
from console.tui.logs.bars import Bar, shortened
from console.tui.rows import Rows
from console.views.lines import BLANK, Line, pad, spread, styled

KIND, WHEN, SIZE = 15, 17, 10


class Files(Rows[LogSource]):
    DEFAULT_CSS = "Files { height: 1fr; }"

    def __init__(self, report: JobSummary, found: list[LogSource], current: LogSource | None) -> None:
        super().__init__()
        self.items, self._zone = found, report.job.timezone
        self._runs = {run.id: run for run in report.runs if run.id}
        self.seek(current and current.name)

    def identity(self, item: LogSource) -> str:
        return item.name

    def _cells(self, kind: Line, name: Line, when: Line, size: Line, width: int) -> Line:
        name = pad(name, width - KIND - WHEN - SIZE)
        return (*pad(kind, KIND), *name, *pad(when, WHEN, right=True), *pad(size, SIZE, right=True))

    def heading(self, width: int) -> list[Line]:
        kind, name, when, size = (styled(title, "faint") for title in ("  HOLDS", "FILE", "WRITTEN", "SIZE"))
        return [self._cells(kind, name, when, size, width)]

    def row(self, item: LogSource, width: int) -> Line:
        name = styled(shortened(item.name, width - KIND - WHEN - SIZE))
        if item.run_id and (run := self._runs.get(item.run_id)):
            kind = styled(f"{OUTCOMES[run.outcome].mark} {run.outcome.replace('_', ' ')}", OUTCOMES[run.outcome].tone)
        else:
            kind = styled("  one run" if item.run_id else "  older runs" if item.rotated else "  recent runs", "muted")
        if not item.modified:
            return self._cells(kind, name, BLANK, BLANK, width)
        when = styled(short_time(item.modified, self._zone, time.time()), "muted")
        return self._cells(kind, name, when, styled(naturalsize(item.size), "muted"), width)


class FilesScreen(Screen[LogSource]):
    BINDINGS = [key("enter", "choose", "Open", "Read this log", footer=True), BACK, HELP]

    def __init__(self, report: JobSummary, found: list[LogSource], current: LogSource | None) -> None:
        super().__init__()
        self._job, self._files = report.job.name, Files(report, found, current)

    def compose(self) -> ComposeResult:
        count = styled(pluralize(len(self._files.items), "log"), "muted")
        yield Bar(lambda width: spread(styled(self._job, "strong"), count, width), "bar")
        yield self._files
        yield Footer()

    def action_choose(self) -> None:
        self.dismiss(self._files.current)

    def action_back(self) -> None:
        self.dismiss()
