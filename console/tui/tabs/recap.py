"""The Recap tab."""

from console.text.words import exact_time
from console.tui.screens.recap import RecapRow, recap_columns, recap_detail, recap_rows
from console.tui.screens.table import Column
from console.tui.table_tab import ActionTarget, TableTab
from console.views.lines import Line, styled


class RecapTab(TableTab[RecapRow]):
    """What went wrong since the operator last looked, with a row for each finding."""

    COPY_DESCRIPTION = "this finding"
    DETAIL_HEIGHT = 5

    def identity(self, item: RecapRow) -> tuple[str, str]:
        """Return the job's name and the finding's identity, which identify a row across refreshes."""
        summary, finding = item
        return summary.job.name, finding.identity

    def all_items(self) -> list[RecapRow]:
        """Return a row for every finding on the board, with recovered findings first and open findings last."""
        return recap_rows(self.board)

    def columns(self) -> list[Column[RecapRow]]:
        """Return the recap's columns."""
        return recap_columns(self.board)

    def detail(self, item: RecapRow, width: int, height: int) -> list[Line]:
        """Return a finding in full."""
        return recap_detail(item, width)

    def no_items_message(self) -> Line:
        """Say since when nothing has gone wrong."""
        return styled(f"Nothing is known to have gone wrong since {exact_time(self.board.since, self.board.timezone)}.")

    def selection(self) -> ActionTarget | None:
        """Return the selected finding's job, with its run or else its slot, or None if there are no rows."""
        if self.current is None:
            return None
        summary, finding = self.current
        if finding.run:
            return ActionTarget(summary, finding.run, finding.run.slot, at=finding.run.time)
        return ActionTarget(summary, slot=finding.scheduled, at=finding.at)
