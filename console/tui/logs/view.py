"""The widget that shows a log's lines. Only those in view are ever read."""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial

from msgspec import Struct
from rich.cells import cell_len, split_text
from rich.segment import Segment
from textual.events import Click
from textual.message import Message
from textual.strip import Strip

from console.logs.lines import LogLine
from console.logs.log import Log
from console.logs.search import TextQuery
from console.tui.logs.highlighting import MATCH_INK, highlight_line, log_style
from console.tui.logs.reader import LogStalledError, TimedLogReader
from console.tui.logs.window import LAST_ROW, LogWindow, RowPosition, VisibleRow
from console.tui.rows import FAR, Scrolling, with_scrollbar
from console.views.lines import BLANK, Line, heading_line, styled, width_of, wrap

MARGINS = 4  # the cursor, the run's bar or an error's mark, a space; and the scrollbar
INDENT = styled("  ")
_ROWS_AFTER_RUN = 3  # of what follows a run's end, when the view opens on it
_COLUMNS_OF_MATCH = 8  # a match that begins nearer than this to the right edge is scrolled into view


class RunRange(Struct, frozen=True):
    """The offsets of one run's part of a shared log."""

    start: int
    end: float  # infinite while the run is still writing


class LineLayout(Struct, frozen=True):
    """The rows that one line takes on the screen."""

    rows: list[Line]
    is_error: bool = False


class LogView(Scrolling):
    """A log with a cursor. It can follow the end, wrap or scroll sideways, and mark a run, errors and matches."""

    DEFAULT_CSS = "LogView { height: 1fr; }"

    class Moved(Message):
        """The cursor or the view has changed."""

    reader: TimedLogReader | None = None
    window: LogWindow | None = None
    cursor_line: LogLine | None = None  # as last drawn
    run_range: RunRange | None = None
    search_query: TextQuery | None = None
    selection_anchor: int | None = None  # the offset of the line at which selecting began
    is_following = False
    is_wrapping = True
    hidden_columns = 0  # scrolled off to the left
    notice: Line = BLANK  # shown while there are no lines

    _text_width = 76
    _visible_rows: list[VisibleRow] = []
    _highlighted_rows: frozenset[int] = frozenset()
    _pending_jump: Callable[[], None] | None = None  # one that is waiting for the log to answer

    def show(self, log: Log | None, notice: Line, run_range: RunRange | None = None) -> None:
        """Show a log from its start, or the notice if there is no log or it has no lines."""
        self.reader = self.window = self.cursor_line = self._pending_jump = None
        if log:
            self.reader = TimedLogReader(log, partial(self.call_later, self._resume_after_stall))
            self.window = LogWindow(log, self.reader.line_at, lambda line: len(self._layout_of(line).rows))
        self.notice = notice
        self.run_range = run_range
        self.selection_anchor = None
        self.hidden_columns = 0
        self.is_following = False
        self._fit_to(*self.size)

    def selection(self) -> tuple[int, int]:
        """Return the offsets of the first and last selected lines, or the cursor's twice if none is selected."""
        cursor = self.window.cursor.offset if self.window else 0
        if self.selection_anchor is None:
            return cursor, cursor
        return min(self.selection_anchor, cursor), max(self.selection_anchor, cursor)

    def move(self, by: int) -> None:
        """Move the cursor down, or up if `by` is negative.

        Moving down onto the end of a log that may still grow starts following it. Any other move stops following.
        """
        window = self.window
        if window is None:
            return
        self.is_following = False
        self._pending_jump = None
        with suppress(LogStalledError):
            if by == FAR:
                window.cursor = window.last_position()
            elif by == -FAR:
                window.cursor = RowPosition(window.log.start)
            else:
                window.move(by)
            may_follow = by > 0 and window.log.live and self.selection_anchor is None
            self.is_following = may_follow and window.is_at_end()
        self._show_change()

    def pan(self, direction: int) -> None:
        """Scroll half a screen to the left (-1) or right (1), no further than the widest line in view."""
        widest = max((width_of(self._layout_of(row.line).rows[0]) for row in self._visible_rows), default=0)
        wanted = self.hidden_columns + direction * self._text_width // 2
        self.hidden_columns = max(0, min(wanted, widest - self._text_width))
        self._show_change()

    def go_to_end_of_run(self, end: int, cursor: int | None) -> None:
        """Scroll so that the line before the offset `end` is near the bottom, and put the cursor on that line.

        If `cursor` is given, the cursor goes to the line at that offset instead.
        """
        self._jump(partial(self._scroll_to_end_of_run, end, cursor))

    def go_to_match(self, offset: int) -> None:
        """Move the cursor to the line at an offset, and scroll so that the line's first search match is in view."""
        self._jump(partial(self._scroll_to_match, offset))
        self._show_change()

    def on_click(self, event: Click) -> None:
        """Move the cursor to the row that was clicked."""
        if self.window and event.y < len(self._visible_rows):
            self.window.cursor = self._visible_rows[event.y].position
            self.is_following = False
            self._show_change()

    def draw(self, width: int, height: int) -> list[Line]:
        """Return the rows of the screen. While the log is not answering, they stay as they were."""
        self._fit_to(width, height)
        window = self.window
        try:
            if window and self.is_following:
                window.cursor = window.last_position()
            self._visible_rows = window.visible_rows() if window else []
            if window and self._visible_rows:
                return self._draw_rows(window, height)
        except LogStalledError:
            return list(self._lines)
        self._highlighted_rows = frozenset()
        return [BLANK, *wrap(self.notice, width - 2, INDENT)]

    def render_line(self, y: int) -> Strip:
        """Paint one row. Unlike other canvases, this keeps the log's own styles, and highlights many rows."""
        size, theme = self.size, self.app.theme
        if size != self._drawn_for:
            self._drawn_for, self._lines = size, self.draw(*size)
            self.post_message(self.Moved())
        ground = "selected" if y in self._highlighted_rows else "page"
        line = self._lines[y] if y < len(self._lines) else BLANK
        segments = [Segment(text, log_style(theme, ink, ground)) for text, ink in line if text]
        return Strip(segments).adjust_cell_length(size.width, log_style(theme, "text", ground))

    def _draw_rows(self, window: LogWindow, height: int) -> list[Line]:
        """Draw the visible rows, and record which of them are highlighted and which line has the cursor."""
        cursor_first, cursor_last = window.cursor_range()
        self.cursor_line = window.line_at(window.cursor.offset)
        scrollbar = self._draw_scrollbar(window.log, height)
        drawn = []
        highlighted = set()
        for y, (row, bar) in enumerate(zip(self._visible_rows, scrollbar, strict=False)):
            pointer = " "
            if cursor_first <= row.position <= cursor_last:
                pointer = "▌"
            elif self._is_selected(row.line):
                pointer = "+"
            if pointer != " ":
                highlighted.add(y)
            drawn.append(((pointer, "accent"), *self._draw_row(row), *bar))
        self._highlighted_rows = frozenset(highlighted)
        return drawn

    def _draw_row(self, row: VisibleRow) -> Line:
        """Draw one row's mark, for an error or for the run, and its text, padded to the full width."""
        layout = self._layout_of(row.line)
        if layout.is_error and row.row == 0:
            mark = ("✗", "bad")
        elif self._is_in_run(row.line.start):
            mark = ("│", "accent")
        else:
            mark = (" ", "accent")
        if self.is_wrapping:
            text = layout.rows[row.row]
        else:
            text = _crop(layout.rows[0], self.hidden_columns, self._text_width)
        padding = " " * (self._text_width - width_of(text))
        return (mark, (" ", "text"), *text, (padding, "text"))

    def _draw_scrollbar(self, log: Log, height: int) -> list[Line]:
        """Draw the scrollbar, one cell for each row. It estimates the log's length in rows from the lines in view."""
        first = self._visible_rows[0].line.start
        visible_bytes = self._visible_rows[-1].line.end - first
        hidden_bytes = log.end - log.start - visible_bytes
        hidden_rows = -(-hidden_bytes * height // visible_bytes)  # rounded up
        rows_above = hidden_rows * (first - log.start) // max(1, hidden_bytes)
        return with_scrollbar([BLANK] * height, rows_above, height + hidden_rows, 1)

    def _layout_of(self, line: LogLine) -> LineLayout:
        """Return a log line's screen rows: coloured, wrapped if that is on, and perhaps dimmed if outside the run."""
        window = self.window
        if window and line.start in window.log.breaks:
            return LineLayout([heading_line(styled(line.text.strip("- "), "warn"), self._text_width)])
        # Other runs' lines recede, but only until the cursor goes among them.
        is_cursor_in_run = window is not None and self._is_in_run(window.cursor.offset)
        dim = is_cursor_in_run and not self._is_in_run(line.start)
        return _lay_out(line.text, self.search_query, dim, self._text_width if self.is_wrapping else None)

    def _is_in_run(self, offset: int) -> bool:
        return self.run_range is not None and self.run_range.start <= offset < self.run_range.end

    def _is_selected(self, line: LogLine) -> bool:
        first, last = self.selection()
        return self.selection_anchor is not None and first <= line.start <= last

    def _fit_to(self, width: int, height: int) -> None:
        """Set the text's width, the page size and the window's height from the widget's size."""
        self._text_width = max(10, width - MARGINS)
        self.page = max(2, height - 1)
        if self.window:
            self.window.height = max(1, height)

    def _show_change(self) -> None:
        """Redraw, and have the screen redraw its bars."""
        self.redraw()
        self.post_message(self.Moved())

    def _jump(self, jump: Callable[[], None]) -> None:
        """Call `jump`, a function that scrolls the view. If the log is not answering, call it again when it does."""
        try:
            jump()
            self._pending_jump = None
        except LogStalledError:
            self._pending_jump = jump

    def _resume_after_stall(self) -> None:
        """Retry any scroll that was waiting for a slow read, and redraw."""
        if self._pending_jump:
            self._jump(self._pending_jump)
        self._show_change()

    def _scroll_to_end_of_run(self, end: int, cursor: int | None) -> None:
        assert self.window
        window = self.window
        window.cursor = window.nearest_position(end - 1, LAST_ROW)
        window.top = window.step(window.cursor, _ROWS_AFTER_RUN + 1 - window.height)
        if cursor is not None:
            window.reveal(RowPosition(cursor))

    def _scroll_to_match(self, offset: int) -> None:
        if self.window is None:
            return
        line = self.window.line_at(offset)
        if line is None:
            return
        self.is_following = False
        row, column = _locate_match(self._layout_of(line).rows)
        is_in_view = 0 <= column - self.hidden_columns < self._text_width - _COLUMNS_OF_MATCH
        if not self.is_wrapping and not is_in_view:
            self.hidden_columns = max(0, column - self._text_width // 2)
        self.window.reveal(RowPosition(line.start, row))


@lru_cache(256)
def _lay_out(raw: str, query: TextQuery | None, dim: bool, wrap_at: int | None) -> LineLayout:
    """Colour a raw line, and wrap it if a width is given. Rows after the first are indented."""
    spans, is_error = highlight_line(raw, query.pattern if query else None, dim=dim)
    if wrap_at is None or width_of(spans) <= wrap_at:
        return LineLayout([spans], is_error)
    first, *rest = wrap(spans, wrap_at - width_of(INDENT))
    return LineLayout([first, *(INDENT + row for row in rest)], is_error)


def _locate_match(rows: list[Line]) -> tuple[int, int]:
    """Return the row and column of the first highlighted search match in a line's rows, or (0, 0) if there is none."""
    for row_number, row in enumerate(rows):
        for index, (_, ink) in enumerate(row):
            if ink == MATCH_INK:
                return row_number, width_of(row[:index])
    return 0, 0


def _crop(line: Line, start: int, width: int) -> Line:
    """Return the cells of a line from column `start` on that fit in a width, with an ellipsis if more follow."""
    stop = start + width
    is_cut = width_of(line) > stop
    if is_cut:
        stop -= 1
    spans = []
    column = 0
    for text, ink in line:
        span_width = cell_len(text)
        if start < column + span_width and column < stop:
            before_stop, _ = split_text(text, min(span_width, stop - column))
            _, visible = split_text(before_stop, max(0, start - column))
            spans.append((visible, ink))
        column += span_width
    if is_cut:
        spans.append(("…", "faint"))
    return tuple(spans)
