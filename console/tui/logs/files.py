"""The screen for choosing among a job's logs."""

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
from console.tui.logs.bars import LogBar, outcome_label, shorten_path
from console.tui.rows import Rows
from console.views.lines import BLANK, Line, pad, spread, styled

CONTENTS_WIDTH = 15
WRITTEN_WIDTH = 17
SIZE_WIDTH = 10
_FIXED_WIDTH = CONTENTS_WIDTH + WRITTEN_WIDTH + SIZE_WIDTH  # the file's name has the rest


class LogFileList(Rows[LogSource]):
    """A table of a job's logs. The cursor starts on the one that is open."""

    DEFAULT_CSS = "LogFileList { height: 1fr; }"

    def __init__(self, summary: JobSummary, sources: list[LogSource], current: LogSource | None) -> None:
        super().__init__()
        self.items = sources
        self._zone = summary.job.timezone
        self._runs_by_id = {run.id: run for run in summary.runs if run.id}
        if current:
            self.seek(current.name)

    def identity(self, item: LogSource) -> str:
        """Identify a log by its name, since its size and time change."""
        return item.name

    def heading(self, width: int) -> list[Line]:
        """Return the titles of the columns."""
        contents, name, written, size = (styled(title, "faint") for title in ("  HOLDS", "FILE", "WRITTEN", "SIZE"))
        return [_in_columns(contents, name, written, size, width)]

    def row(self, item: LogSource, width: int) -> Line:
        """Return one log's row. The journal, and a file that can't be reached, have no time or size."""
        name = styled(shorten_path(item.name, width - _FIXED_WIDTH))
        written = size = BLANK
        if item.modified:
            written = styled(short_time(item.modified, self._zone, time.time()), "muted")
            size = styled(naturalsize(item.size), "muted")
        return _in_columns(self._describe_contents(item), name, written, size, width)

    def _describe_contents(self, source: LogSource) -> Line:
        """Draw the HOLDS cell: the outcome of the log's run if known, else "one run", "older runs" or "recent runs"."""
        if source.run_id in self._runs_by_id:
            run = self._runs_by_id[source.run_id]
            return styled(outcome_label(run), OUTCOMES[run.outcome].tone)
        if source.run_id:
            return styled("  one run", "muted")
        if source.rotated:
            return styled("  older runs", "muted")
        return styled("  recent runs", "muted")


def _in_columns(contents: Line, name: Line, written: Line, size: Line, width: int) -> Line:
    """Pad four cells to the table's columns."""
    return (
        *pad(contents, CONTENTS_WIDTH),
        *pad(name, width - _FIXED_WIDTH),
        *pad(written, WRITTEN_WIDTH, right=True),
        *pad(size, SIZE_WIDTH, right=True),
    )


class LogFilesScreen(Screen[LogSource]):
    """Lists a job's logs, and is dismissed with the one that is chosen."""

    BINDINGS = [key("enter", "choose", "Open", "Read this log", footer=True), BACK, HELP]

    def __init__(self, summary: JobSummary, sources: list[LogSource], current: LogSource | None) -> None:
        super().__init__()
        self._job_name = summary.job.name
        self._files = LogFileList(summary, sources, current)

    def compose(self) -> ComposeResult:
        """Lay out the title, the list and the footer."""
        count = styled(pluralize(len(self._files.items), "log"), "muted")
        yield LogBar(lambda width: spread(styled(self._job_name, "strong"), count, width), "bar")
        yield self._files
        yield Footer()

    def action_choose(self) -> None:
        """Close the screen with the log under the cursor."""
        self.dismiss(self._files.current)

    def action_back(self) -> None:
        """Close the screen with no choice."""
        self.dismiss()
