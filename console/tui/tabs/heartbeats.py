"""The Heartbeats tab."""

from console.model.board import JobSummary
from console.tui.screens.heartbeats import beat_columns, beat_detail, has_beats, heartbeat_status
from console.tui.screens.table import Column
from console.tui.tabs.jobs import RowPerJobTab
from console.views.lines import Line, styled


class HeartbeatsTab(RowPerJobTab):
    """When each job was last heard from."""

    COPY_DESCRIPTION = "these beats"

    def all_items(self) -> list[JobSummary]:
        """Return the jobs that have or should have heartbeats, worst first."""
        summaries = filter(has_beats, self.board.jobs)
        return sorted(summaries, key=lambda summary: heartbeat_status(summary, self.board.at).rank)

    def columns(self) -> list[Column[JobSummary]]:
        """Return the heartbeats' columns."""
        return beat_columns(self.board)

    def detail(self, item: JobSummary, width: int, height: int) -> list[Line]:
        """Return a job's latest beats, and when the next is due."""
        return beat_detail(self.state.with_history(item), self.board, width)

    def no_items_message(self) -> Line:
        """Say how to give a job a heartbeat."""
        return styled("No job has a heartbeat. Give one a `heartbeat` file, a `ping_url` or a `monitor_check`.")
