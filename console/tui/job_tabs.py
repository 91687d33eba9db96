"""The tables on a job's own screen: what they share, and its history."""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import TypeVar

from console.model.board import JobDetail
from console.text.words import short_time
from console.tui.excerpts import ExcerptCache
from console.tui.screens.history import HistoryItem, duration_trend, history_columns, history_items
from console.tui.screens.parts import outcome_label
from console.tui.screens.preview import history_item_lines
from console.tui.screens.table import Column
from console.tui.state import BoardState
from console.tui.table_tab import ActionTarget, TableTab
from console.views.lines import Line, heading_line, styled

T = TypeVar("T")


class OneJobTab(TableTab[T]):
    """A table about one job, whose items are listed again only when the job has changed."""

    def __init__(self, state: BoardState, excerpts: ExcerptCache, job_detail: JobDetail) -> None:
        super().__init__(state, excerpts)
        self.job_detail = job_detail
        self._listed_for: JobDetail | None = None
        self._listed: Sequence[T] = ()

    def list_items(self) -> Sequence[T]:
        """Build the table's items from `job_detail`. `all_items` caches the result."""
        raise NotImplementedError

    def all_items(self) -> Sequence[T]:
        """Return the table's items, building them again only if `job_detail` has been replaced."""
        if self._listed_for is not self.job_detail:
            self._listed = self.list_items()
            self._listed_for = self.job_detail
        return self._listed


class RunsTab(OneJobTab[HistoryItem]):
    """A job's runs, and the slots that had none."""

    COPY_DESCRIPTION = "this run"
    DETAIL_HEIGHT = 9

    def list_items(self) -> list[HistoryItem]:
        """List the history, newest first."""
        return history_items(self.job_detail)[::-1]

    def identity(self, item: HistoryItem) -> Hashable:
        """Return the time and the run id that identify a run or slot across refreshes."""
        return item.identity

    def select_nearest(self, time: float) -> None:
        """Put the cursor on the run or slot that is nearest to a time."""
        self.cursor = min(range(len(self.items)), key=lambda row: abs(self.items[row].time - time), default=0)

    def columns(self) -> list[Column[HistoryItem]]:
        """Return the history's columns, with times in the job's zone."""
        return history_columns(self.job_detail.job.timezone)

    def heading(self, width: int) -> list[Line]:
        """Put the trend of durations, if there is one, above the columns' titles."""
        titles = super().heading(width)
        trend = duration_trend(self.job_detail.runs, width - 10)
        if not trend:
            return titles
        return [styled("Took  ", "faint") + trend, *titles]

    def detail(self, item: HistoryItem, width: int, height: int) -> list[Line]:
        """Return a run's outcome, facts and last output."""
        job = self.job_detail.job
        when = styled(f" {short_time(item.time, job.timezone, self.board.at)}", "strong")
        heading = heading_line(outcome_label(item.outcome, late=item.late) + when, width)
        output = partial(self.excerpts.get, self.job_detail, item.run)
        return [heading, *history_item_lines(job, item, output, width, height - 1)]

    def no_items_message(self) -> Line:
        """Say that no run or slot falls in the period that the board covers."""
        return styled("No run is on record, and no slot has come due. w looks further back.", "muted")

    def selection(self) -> ActionTarget:
        """Return the selected run or slot or, with no rows, just the job."""
        item = self.current
        if item is None:
            return ActionTarget(self.job_detail)
        return ActionTarget(self.job_detail, item.run, item.slot, at=item.time)
