"""Jobs against time, with a cursor that rests on a run or a slot."""

from functools import partial

from console.model.board import JobSummary
from console.text.words import format_duration
from console.tui.keys import key
from console.tui.screens.history import HistoryItem
from console.tui.screens.parts import outcome_label
from console.tui.screens.preview import history_item_lines
from console.tui.screens.timeline import (
    DAY,
    ZOOMS,
    TimelineWindow,
    TrackCache,
    labelled_lane,
    lane,
    lane_heading,
    lanes_width,
    legend,
    severity_rank,
)
from console.tui.table_tab import Selection
from console.tui.tabs.jobs import JobListing
from console.views.lines import Line, heading_line, styled


class TimelineTab(JobListing):
    WHAT = "this run"
    DETAIL = 5
    FOLLOWS = True
    BINDINGS = [
        key("left", "hop(-1)", "Earlier", "Go to the previous run or slot", footer=True, palette=False),
        key("right", "hop(1)", "Later", "Go to the next run or slot", footer=True, palette=False),
        key("plus,equals_sign", "zoom(-1)", "Zoom in", "Show less time, down to an hour", footer=True),
        key("minus", "zoom(1)", "Zoom out", "Show more time, up to 30 days", footer=True),
        key("left_square_bracket", "pan(-1)", "Pan earlier", "Move half a screen into the past"),
        key("right_square_bracket", "pan(1)", "Pan later", "Move half a screen towards now"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self._tracks = TrackCache()
        self._span = 0
        self._end: float | None = None  # None keeps up with the present
        self._at: float | None = None  # None rests on the worst of what is in view
        self._window = TimelineWindow(0, 1, 1)

    def opened(self) -> None:
        covered = self.board.at - self.board.since if self.app.loaded else DAY
        self._span = self._span or next((span for span in ZOOMS if span >= covered * 0.9), ZOOMS[-1])
        self._at = None
        self._reach()

    def _reach(self) -> None:
        behind = self.board.at - self._end if self._end else 0
        needed = next((span for span in ZOOMS if span >= self._span + behind), ZOOMS[-1])
        self.app.feed.reach_back(max(self.app.reach, needed))

    def _marks(self, report: JobSummary) -> dict[int, HistoryItem]:
        """Where each thing in view begins."""
        cells = self._tracks.of(report).cells(self._window, self.board.at)
        return {cell: moment for cell, moment in cells.items() if cells.get(cell - 1) is not moment}

    def _resting(self) -> tuple[int, HistoryItem] | None:
        marks = self._marks(self.current).items() if self.current else ()
        if (at := self._at) is None:
            return min(marks, key=lambda mark: (min(severity_rank(mark[1]), 2), -mark[0]), default=None)
        return min(marks, key=lambda mark: abs(mark[1].time - at), default=None)

    def heading(self, width: int) -> list[Line]:
        self._window = TimelineWindow.ending(
            self._end or self.board.at, self._span or DAY, lanes_width(self.board, width)
        )
        return lane_heading(self.board, self._window, width, format_duration(self._span))

    def row(self, item: JobSummary, width: int) -> Line:
        resting = self._resting() if item is self.current else None
        drawn = lane(self._tracks.of(item), self._window, self.board, resting[0] if resting else None)
        return labelled_lane(item, drawn, width - self._window.cells)

    def detail(self, item: JobSummary, width: int, height: int) -> list[Line]:
        name = styled(f"{item.job.name} ", "strong")
        if (resting := self._resting()) is None:
            return [
                heading_line(name, width, legend()),
                styled("Nothing in view. ← goes back in time, and - zooms out.", "muted"),
            ]
        moment = resting[1]
        head = heading_line(name + outcome_label(moment.outcome, late=moment.late), width, legend())
        output = partial(self.app.excerpts.get, item, moment.run)
        return [head, *history_item_lines(item.job, moment, output, width, height - 1)]

    def target(self) -> Selection | None:
        if self.current and (resting := self._resting()):
            moment = resting[1]
            return Selection(self.current, moment.run, moment.slot, at=moment.time)
        return super().target()

    def _look(self, end: float) -> None:
        now = self.board.at
        end = max(end, now - ZOOMS[-1] + self._span)
        self._end = end if end < now else None
        self._reach()
        self.app.redraw()

    def action_hop(self, direction: int) -> None:
        if not (report := self.current):
            return
        resting = self._resting()
        here = resting[0] if resting else 0
        ahead = [
            (abs(cell - here), each.time) for cell, each in self._marks(report).items() if (cell - here) * direction > 0
        ]
        if ahead:
            self._at = min(ahead)[1]
            self.app.redraw()
        else:
            self._at = self._window.start if direction < 0 else self._window.end
            self.action_pan(direction)

    def action_pan(self, direction: int) -> None:
        self._look((self._end or self.board.at) + direction * self._span / 2)

    def action_zoom(self, direction: int) -> None:
        """About the cursor, which stays in view."""
        self._span = ZOOMS[max(0, min(ZOOMS.index(self._span) + direction, len(ZOOMS) - 1))]
        resting = self._resting()
        self._at = resting[1].time if resting else None
        self._look(
            self._at + self._span / 2 if self._at and (direction < 0 or self._end) else self._end or self.board.at
        )
