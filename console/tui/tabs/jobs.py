"""The Jobs tab, and what it shares with the other tabs that have a row for each job."""

from collections.abc import Sequence

from console.model.board import JobSummary
from console.tui.excerpts import ExcerptCache
from console.tui.keys import key
from console.tui.screens.jobs import job_columns, searchable_text
from console.tui.screens.preview import clipboard_lines, preview, side_panel
from console.tui.screens.table import Column
from console.tui.screens.timeline import TrackCache, mini_timeline
from console.tui.state import BoardState
from console.tui.table_tab import ActionTarget, TableTab
from console.views.lines import BLANK, Line, as_text, styled
from console.views.status import no_jobs_message

ROOMY = 110  # columns; from here, the table's cells are set further apart


class RowPerJobTab(TableTab[JobSummary]):
    """A tab with a row for each job."""

    def identity(self, item: JobSummary) -> str:
        """Return the job's name, which identifies it across refreshes."""
        return item.job.name

    def all_items(self) -> Sequence[JobSummary]:
        """Return every job, worst first."""
        return self.board.jobs

    def searchable_text(self, item: JobSummary) -> str:
        """Return the text that a filter looks in: the job's name, state and reason, whatever the tab's columns."""
        return searchable_text(item)

    def matches_word(self, item: JobSummary, word: str) -> bool | None:
        """Let a word like `host=web1`, `tag=prod` or `job=backup` select exactly that group."""
        from console.tui.screens.hosts import is_in_group

        return is_in_group(item, self.board, word) if "=" in word else None

    def no_items_message(self) -> Line:
        """Say how to add a job."""
        config = self.state.poller.config
        if config.hosts:
            return styled("No host has sent any jobs yet. The Hosts tab says why.")
        offer = "" if config.readonly else " Press + to add a job from its log or other files."
        if config.path and not config.discover:
            return styled(f"{config.path} names no jobs, and discover = true would show this host's.{offer}")
        return styled(no_jobs_message(self.state.board) + offer)

    def selection(self) -> ActionTarget | None:
        """Return the selected job and the run that explains its state, or None if there are no rows."""
        summary = self.current
        return ActionTarget(summary, summary.explaining_run) if summary else None


class JobsTab(RowPerJobTab):
    """Every job, worst first, with a preview of the selected one."""

    COPY_DESCRIPTION = "this job"
    DETAIL_HEIGHT = 8
    KEEPS_SELECTED_JOB = True
    BINDINGS = [
        key("space", "mark", "Mark", "Mark this job, to ack, pause or resume several at once"),
        key("A", "mark_all", "Mark all", "Mark every job in the list that needs attention"),
    ]

    def __init__(self, state: BoardState, excerpts: ExcerptCache) -> None:
        super().__init__(state, excerpts)
        self.is_wide = False  # the preview is then in a side panel, and a timeline takes its place
        self.marked: set[str] = set()
        self._opened_at = state.poller.looked_at
        self._is_filling_in = False
        self._tracks = TrackCache(state.with_history)

    def columns(self) -> list[Column[JobSummary]]:
        """Return the jobs' columns."""
        return job_columns(self.board, roomy=self.size.width >= ROOMY)

    def show_board(self) -> None:
        """Fill the table. While a fleet's hosts come in, a cursor that nobody has moved stays on the worst job."""
        stays_on_top = self._is_filling_in and self.cursor == 0
        self._is_filling_in = self._is_untouched and any(host.is_awaited for host in self.board.hosts)
        super().show_board()
        if stays_on_top and self._is_untouched:
            self.cursor = 0

    @property
    def _is_untouched(self) -> bool:
        """Whether no key has been pressed since the console opened."""
        return self.state.poller.looked_at == self._opened_at

    def gutter_mark(self, item: JobSummary) -> Line:
        """Put a star before each marked job."""
        return styled("*" if item.job.name in self.marked else " ", "key")

    def table_height(self, width: int, height: int) -> int:
        """Return how many lines the table takes, leaving about two fifths of the height or more for the preview."""
        return min(super().table_height(width, height), max(5, height * 3 // 5))

    def _output_lines(self, summary: JobSummary) -> Sequence[Line]:
        """Return a few lines of output from the run that explains a job's state, or none until they are fetched."""
        return self.excerpts.get(summary, summary.explaining_run, 10 if self.is_wide else 4)

    def detail(self, item: JobSummary, width: int, height: int) -> list[Line]:
        """Return the job's preview or, on a wide screen, the small timeline."""
        if self.is_wide:
            return mini_timeline(self.board, self.items, self.cursor, self._tracks, width, height)
        item = self.state.with_history(item)
        return preview(item, self.board, self._output_lines(item), width, height, readonly=self.state.health.readonly)

    def side_lines(self, width: int, height: int) -> list[Line]:
        """Return the wide screen's side panel about the selected job, with its border."""
        lines: list[Line] = []
        if summary := self.current:
            output = self._output_lines(summary)
            lines = side_panel(
                self.state.with_history(summary),
                self.board,
                output,
                width - 3,
                height,
                readonly=self.state.health.readonly,
            )
        padding = [BLANK] * (height - len(lines))
        return [styled("│ ", "rule") + line for line in lines + padding]

    def text_to_copy(self) -> str:
        """Return the selected job's state, open findings and last output."""
        summary = self.current
        if summary is None:
            return ""
        return as_text(clipboard_lines(summary, self.board, self._output_lines(summary)))

    def action_mark(self) -> None:
        """Mark or unmark the selected job, and move down."""
        if summary := self.current:
            self.marked ^= {summary.job.name}
            self.move(1)
            self.after_move()  # on the last row the cursor stays, and the mark must still show

    def action_mark_all(self) -> None:
        """Mark every listed job that needs attention."""
        self.marked |= {summary.job.name for summary in self.items if summary.attention}
        self.state.redraw()
