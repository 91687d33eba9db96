"""The Timeline tab."""

from bisect import bisect_left
from functools import partial

from msgspec import Struct

from console.model.board import JobSummary
from console.model.records import UNDONE
from console.model.states import State
from console.text.words import format_duration
from console.tui.excerpts import ExcerptCache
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
from console.tui.state import BoardState
from console.tui.table_tab import ActionTarget
from console.tui.tabs.jobs import RowPerJobTab
from console.views.lines import Line, heading_line, styled

NO_TROUBLE_RANK = 2  # this severity and milder ones are all alike to the cursor


class LaneMark(Struct, frozen=True):
    """A run or slot that is in view, and the cell in which it begins."""

    cell: int
    item: HistoryItem


def _zoom_covering(seconds: float) -> int:
    """Return the shortest span in `ZOOMS` that is at least `seconds` long, or else the longest."""
    return next((zoom for zoom in ZOOMS if zoom >= seconds), ZOOMS[-1])


def _worst_then_latest(mark: LaneMark) -> tuple[int, int]:
    """Return a sort key that puts trouble first, then warnings, then all else, and the latest first among equals."""
    return min(severity_rank(mark.item), NO_TROUBLE_RANK), -mark.cell


def _gap_around(summary: JobSummary, scheduled: float | None) -> tuple[float, float] | None:
    """Return the first and last of the undone slots in a row that include this one, or None if it is not undone.

    A gap that begins before what has been read starts where its finding does.
    """
    slots = summary.slots
    first = last = bisect_left(slots, scheduled or 0, key=lambda slot: slot.scheduled)
    if first == len(slots) or slots[first].scheduled != scheduled or slots[first].outcome not in UNDONE:
        return None
    while first and slots[first - 1].outcome in UNDONE:
        first -= 1
    while last + 1 < len(slots) and slots[last + 1].outcome in UNDONE:
        last += 1
    start = slots[first].scheduled
    misses = (each for each in summary.findings if each.kind is State.MISSED and each.at < start <= (each.until or 0))
    return next((each.at for each in misses), start), slots[last].scheduled


class TimelineTab(RowPerJobTab):
    """Jobs against time, with a cursor that rests on a run or a slot."""

    COPY_DESCRIPTION = "this run"
    DETAIL_HEIGHT = 5
    KEEPS_SELECTED_JOB = True
    BINDINGS = [
        key("left", "hop(-1)", "Earlier", "Go to the previous run or slot", footer=True, palette=False),
        key("right", "hop(1)", "Later", "Go to the next run or slot", footer=True, palette=False),
        key("plus,equals_sign", "zoom(-1)", "Zoom in", "Show less time, down to an hour", footer=True),
        key("minus", "zoom(1)", "Zoom out", "Show more time, up to 30 days", footer=True),
        key("left_square_bracket", "pan(-1)", "Pan earlier", "Move half a screen into the past"),
        key("right_square_bracket", "pan(1)", "Pan later", "Move half a screen towards now"),
    ]

    def __init__(self, state: BoardState, excerpts: ExcerptCache) -> None:
        super().__init__(state, excerpts)
        self._tracks = TrackCache(state.with_history)
        self._zoom = 0  # the seconds in view; 0 until the tab is first chosen
        self._panned_end: float | None = None  # None keeps up with the present
        self._cursor_time: float | None = None  # None rests on the worst of what is in view
        self._window = TimelineWindow(0, 1, 1)

    @property
    def _end(self) -> float:
        """The time at the right edge."""
        return self._panned_end or self.board.at

    def activate(self) -> None:
        """Put the cursor on the worst run or slot in view, and have the poller read enough history for the view.

        The first time, also zoom to about the period that the board covers.
        """
        if not self._zoom:
            covered = self.board.at - self.board.since if self.state.is_loaded else DAY
            self._zoom = _zoom_covering(covered * 0.9)
        self._cursor_time = None
        self._ask_for_history()

    def _ask_for_history(self) -> None:
        """Have the poller read back at least as far as the left edge."""
        needed = _zoom_covering(self._zoom + (self.board.at - self._end))
        self.state.poller.look_back(max(self.state.lookback, needed))

    def _marks_in_view(self) -> list[LaneMark]:
        """Return the selected job's runs and slots that are in view, each with the cell in which it begins."""
        if self.current is None:
            return []
        cells = self._tracks.of(self.current).cells(self._window, self.board.at)
        return [LaneMark(cell, item) for cell, item in cells.items() if cells.get(cell - 1) is not item]

    def _cursor_mark(self) -> LaneMark | None:
        """Return the run or slot under the cursor, or None if the selected job has none in view.

        It is the one nearest to the cursor's time or, until the cursor is moved, the worst.
        """
        time = self._cursor_time
        if time is None:
            return min(self._marks_in_view(), key=_worst_then_latest, default=None)
        return min(self._marks_in_view(), key=lambda mark: abs(mark.item.time - time), default=None)

    def heading(self, width: int) -> list[Line]:
        """Divide the time in view into cells that fit the width, and return the time axis and any outages."""
        self._window = TimelineWindow.ending(self._end, self._zoom or DAY, lanes_width(self.board, width))
        return lane_heading(self.board, self._window, width, format_duration(self._zoom))

    def row(self, item: JobSummary, width: int) -> Line:
        """Return a job's name, followed by its runs and slots drawn against time."""
        cursor_cell = None
        if item is self.current and (mark := self._cursor_mark()):
            cursor_cell = mark.cell
        drawn = lane(self._tracks.of(item), self._window, self.board, cursor_cell)
        return labelled_lane(item, drawn, width - self._window.cells)

    def detail(self, item: JobSummary, width: int, height: int) -> list[Line]:
        """Return the facts and the last output of what the cursor rests on."""
        name = styled(f"{item.job.name} ", "strong")
        mark = self._cursor_mark()
        if mark is None:
            hint = styled("Nothing in view. ← goes back in time, and - zooms out.", "muted")
            return [heading_line(name, width, legend()), hint]
        heading = heading_line(name + outcome_label(mark.item.outcome, late=mark.item.late), width, legend())
        output = partial(self.excerpts.get, item, mark.item.run)
        return [heading, *history_item_lines(item.job, mark.item, output, width, height - 1)]

    def selection(self) -> ActionTarget | None:
        """Return the run or slot under the cursor or, with nothing in view, the job."""
        mark = self._cursor_mark()
        if self.current is None or mark is None:
            return super().selection()
        item = mark.item
        return ActionTarget(
            self.current,
            item.run,
            item.slot,
            at=item.happened_at,
            gap=_gap_around(self.state.with_history(self.current), item.slot),
        )

    def _pan_to(self, end: float) -> None:
        """Move the view's right edge to the time `end`, keeping the whole view within the last 30 days."""
        now = self.board.at
        end = max(end, now - ZOOMS[-1] + self._zoom)
        self._panned_end = end if end < now else None
        self._ask_for_history()
        self.state.redraw()

    def action_hop(self, direction: int) -> None:
        """Move the cursor to the previous (-1) or next (1) run or slot, or pan that way if there is none in view."""
        if self.current is None:
            return
        cursor = self._cursor_mark()
        here = cursor.cell if cursor else 0
        ahead = [mark for mark in self._marks_in_view() if (mark.cell - here) * direction > 0]
        if ahead:
            nearest = min(ahead, key=lambda mark: abs(mark.cell - here))
            self._cursor_time = nearest.item.time
            self.state.redraw()
        else:
            self._cursor_time = self._window.start if direction < 0 else self._window.end
            self.action_pan(direction)

    def action_pan(self, direction: int) -> None:
        """Move the view earlier (-1) or later (1) by half its width."""
        self._pan_to(self._end + direction * self._zoom / 2)

    def action_zoom(self, direction: int) -> None:
        """Zoom in (-1) or out (1) one step, centred on the cursor. Zooming out from the present stays there."""
        position = ZOOMS.index(self._zoom) + direction
        self._zoom = ZOOMS[max(0, min(position, len(ZOOMS) - 1))]
        cursor = self._cursor_mark()
        self._cursor_time = cursor.item.time if cursor else None
        should_centre = direction < 0 or bool(self._panned_end)
        if self._cursor_time and should_centre:
            self._pan_to(self._cursor_time + self._zoom / 2)
        else:
            self._pan_to(self._end)
