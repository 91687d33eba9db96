"""What went wrong since the operator last looked."""

from console.text.words import exact_time
from console.tui.screens.recap import RecapRow, recap_columns, recap_detail, recap_rows
from console.tui.screens.table import Column
from console.tui.table_tab import Selection, TableTab
from console.views.lines import Line, styled


class RecapTab(TableTab[RecapRow]):
    WHAT = "this finding"
    DETAIL = 5

    def identity(self, item: RecapRow) -> tuple[str, str]:
        return item.report.job.name, item.finding.identity

    def collect(self) -> list[RecapRow]:
        return recap_rows(self.board)

    def columns(self) -> list[Column[RecapRow]]:
        return recap_columns(self.board)

    def detail(self, item: RecapRow, width: int, height: int) -> list[Line]:
        return recap_detail(item, width)

    def nothing(self) -> Line:
        return styled(f"Nothing is known to have gone wrong since {exact_time(self.board.since, self.board.timezone)}.")

    def target(self) -> Selection | None:
        if self.current is None:
            return None
        report, finding = self.current
        run = finding.run
        return Selection(report, run, run.slot if run else finding.scheduled, at=run.time if run else finding.at)
