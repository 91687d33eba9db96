"""What went wrong since the operator last looked."""

from console.text.words import exact_time
from console.tui.listing import Selected, TableTab
from console.tui.screens.recap import Event, event_detail, events, recap_columns
from console.tui.screens.table import Column
from console.views.lines import Line, say


class RecapTab(TableTab[Event]):
    WHAT = "this finding"
    DETAIL = 5

    def identity(self, item: Event) -> tuple[str, str]:
        return item.report.job.name, item.finding.identity

    def collect(self) -> list[Event]:
        return events(self.board)

    def columns(self) -> list[Column[Event]]:
        return recap_columns(self.board)

    def detail(self, item: Event, width: int, height: int) -> list[Line]:
        return event_detail(item, width)

    def nothing(self) -> Line:
        return say(f"Nothing is known to have gone wrong since {exact_time(self.board.since, self.board.timezone)}.")

    def target(self) -> Selected | None:
        if self.current is None:
            return None
        report, finding = self.current
        run = finding.run
        return Selected(report, run, run.slot if run else finding.scheduled, at=run.time if run else finding.at)
