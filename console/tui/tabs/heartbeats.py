"""When each job was last heard from."""

from console.model.board import JobSummary
from console.tui.screens.heartbeats import beat_columns, beat_detail, has_beats, heartbeat_status
from console.tui.screens.table import Column
from console.tui.tabs.jobs import JobListing
from console.views.lines import Line, styled


class HeartbeatsTab(JobListing):
    WHAT = "these beats"

    def collect(self) -> list[JobSummary]:
        return sorted(filter(has_beats, self.board.jobs), key=lambda report: heartbeat_status(report, self.board.at)[0])

    def columns(self) -> list[Column[JobSummary]]:
        return beat_columns(self.board)

    def detail(self, item: JobSummary, width: int, height: int) -> list[Line]:
        return beat_detail(item, self.board, width)

    def nothing(self) -> Line:
        return styled("No job has a heartbeat. Give one a `heartbeat` file, a `ping_url` or a `monitor_check`.")
