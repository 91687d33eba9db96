"""The lists on a job's own screen: its history, and its queue."""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import TypeVar

from console.model.board import JobDetail
from console.model.records import Entry, Phase
from console.text.words import short_time
from console.tui.screens.advice import is_live
from console.tui.screens.history import HistoryItem, duration_trend, history_columns, history_items
from console.tui.screens.job_detail import entry_columns, entry_facts, sort_entries
from console.tui.screens.parts import outcome_label
from console.tui.screens.preview import history_item_lines
from console.tui.screens.table import Column
from console.tui.table_tab import Selection, TableTab
from console.views.lines import Line, heading_line, styled

T = TypeVar("T")


class OfOneJob(TableTab[T]):
    def __init__(self, report: JobDetail) -> None:
        super().__init__()
        self.report = report
        self._listed: tuple[JobDetail, Sequence[T]] | None = None

    def listed(self) -> Sequence[T]:
        raise NotImplementedError

    def collect(self) -> Sequence[T]:
        if self._listed is None or self._listed[0] is not self.report:
            self._listed = self.report, self.listed()
        return self._listed[1]


class RunsTab(OfOneJob[HistoryItem]):
    WHAT = "this run"
    DETAIL = 9

    def listed(self) -> list[HistoryItem]:
        return history_items(self.report)[::-1]

    def identity(self, item: HistoryItem) -> Hashable:
        return item.identity

    def go_to(self, time: float) -> None:
        self.cursor = min(range(len(self.items)), key=lambda row: abs(self.items[row].time - time), default=0)

    def columns(self) -> list[Column[HistoryItem]]:
        return history_columns(self.report.job.timezone)

    def heading(self, width: int) -> list[Line]:
        bars = duration_trend(self.report.runs, width - 10)
        return ([styled("Took  ", "faint") + bars] if bars else []) + super().heading(width)

    def detail(self, item: HistoryItem, width: int, height: int) -> list[Line]:
        job = self.report.job
        when = styled(f" {short_time(item.time, job.timezone, self.board.at)}", "strong")
        head = heading_line(outcome_label(item.outcome, late=item.late) + when, width)
        output = partial(self.app.excerpts.get, self.report, item.run)
        return [head, *history_item_lines(job, item, output, width, height - 1)]

    def nothing(self) -> Line:
        return styled("No run is on record, and no slot has come due. w looks further back.", "muted")

    def target(self) -> Selection:
        moment = self.current
        return Selection(self.report, moment.run, moment.slot, at=moment.time) if moment else Selection(self.report)


class QueueTab(OfOneJob[Entry]):
    WHAT = "this entry"
    DETAIL = 4

    def listed(self) -> list[Entry]:
        return sort_entries(self.report.entries)

    def identity(self, item: Entry) -> str:
        return item.id

    def columns(self) -> list[Column[Entry]]:
        return entry_columns(abandoned=not is_live(self.report))

    def detail(self, item: Entry, width: int, height: int) -> list[Line]:
        return [heading_line(styled(item.id, "strong"), width), *entry_facts(item, self.report.job.timezone, width)]

    def nothing(self) -> Line:
        if any(source.role == "queue" and not source.readable for source in self.report.sources):
            return styled("The queue can't be read; Sources says why.", "warn")
        return styled("The queue is empty." if self.report.job.has_queue else "This job has no queue.", "muted")

    def target(self) -> Selection:
        return Selection(self.report, entry=self.current.id if self.current else None)

    @property
    def on_claimed_entry(self) -> bool:
        return self.current is not None and self.current.phase is Phase.RUNNING
