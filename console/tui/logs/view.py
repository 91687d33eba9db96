"""The lines of a log. Only those in view are ever read."""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from typing import NamedTuple

from rich.cells import cell_len, split_text
from rich.segment import Segment
from textual.events import Click
from textual.message import Message
from textual.strip import Strip

from console.logs import lines
from console.logs.log import Log
from console.logs.search import TextQuery
from console.tui.logs.inks import MATCH, inked, look
from console.tui.logs.reader import Stalled, TimedLogReader
from console.tui.logs.window import LogWindow, Spot
from console.tui.rows import FAR, Scrolling, with_scrollbar
from console.views.lines import BLANK, Line, heading_line, styled, width_of, wrap

MARGINS = 4  # the cursor, the run's bar or an error's mark, a space; and the scrollbar
INDENT = styled("  ")


class LineLayout(NamedTuple):
    rows: list[Line]
    error: bool = False


class LogView(Scrolling):
    DEFAULT_CSS = "LogView { height: 1fr; }"

    class Moved(Message):
        pass

    reader: TimedLogReader | None = None
    window: LogWindow | None = None
    current: lines.LogLine | None = None  # under the cursor, as last drawn
    stretch: tuple[int, float] | None = None  # the run's part of a shared log
    sought: TextQuery | None = None
    selecting_from: int | None = None
    following = False
    wrapping = True
    shift = 0  # columns scrolled off to the left
    notice: Line = BLANK  # shown while there are no lines

    _room = 76
    _rows: list[tuple[lines.LogLine, int]] = []
    _selected: frozenset[int] = frozenset()
    _unmade: Callable[[], None] | None = None  # a jump that is waiting for the log to answer

    def show(self, log: Log | None, notice: Line, stretch: tuple[int, float] | None = None) -> None:
        self.reader = self.window = self.current = self._unmade = None
        if log:
            self.reader = TimedLogReader(log, partial(self.call_later, self._answered))
            self.window = LogWindow(log, self.reader.line_at, lambda line: len(self._shape(line).rows))
        self.notice, self.stretch, self.selecting_from, self.shift, self.following = notice, stretch, None, 0, False
        self._measure(*self.size)

    def _jump(self, jump: Callable[[], None]) -> None:
        try:
            jump()
            self._unmade = None
        except Stalled:
            self._unmade = jump

    def _answered(self) -> None:
        if self._unmade:
            self._jump(self._unmade)
        self.changed()

    def _measure(self, width: int, height: int) -> None:
        self._room, self.page = max(10, width - MARGINS), max(2, height - 1)
        if self.window:
            self.window.height = max(1, height)

    def _in_run(self, offset: int) -> bool:
        return self.stretch is not None and self.stretch[0] <= offset < self.stretch[1]

    def _shape(self, line: lines.LogLine) -> LineLayout:
        if self.window and line.start in self.window.log.breaks:
            return LineLayout([heading_line(styled(line.text.strip("- "), "warn"), self._room)])
        # Other runs' lines recede, but only until the cursor goes among them.
        dim = self.window is not None and self._in_run(self.window.cursor.offset) and not self._in_run(line.start)
        return _shape(line.text, self.sought, dim, self._room if self.wrapping else None)

    def draw(self, width: int, height: int) -> list[Line]:
        self._measure(width, height)
        try:
            return self._draw(width, height)
        except Stalled:
            return list(self._lines)

    def _draw(self, width: int, height: int) -> list[Line]:
        window = self.window
        if window and self.following:
            window.cursor = window.last()
        self._rows = window.visible() if window else []
        if not window or not self._rows:
            self._selected = frozenset()
            return [BLANK, *wrap(self.notice, width - 2, styled("  "))]
        under_cursor, (first, last) = window.under_cursor(), self.selection()
        self.current = window.line_at(window.cursor.offset)
        drawn, chosen = [], set()
        for y, ((line, row), bar) in enumerate(zip(self._rows, self._scrollbar(window, height), strict=False)):
            shape, current = self._shape(line), under_cursor(Spot(line.start, row))
            if current or (self.selecting_from is not None and first <= line.start <= last):
                chosen.add(y)
            mark = ("✗", "bad") if shape.error and not row else ("│" if self._in_run(line.start) else " ", "accent")
            pointer = ("▌" if current else "+" if y in chosen else " ", "accent")
            text = shape.rows[row] if self.wrapping else _panned(shape.rows[0], self.shift, self._room)
            drawn.append((pointer, mark, (" ", "text"), *text, (" " * (self._room - width_of(text)), "text"), *bar))
        self._selected = frozenset(chosen)
        return drawn

    def _scrollbar(self, window: LogWindow, height: int) -> list[Line]:
        """By bytes, as if all lines were as long as these."""
        log, first, last = window.log, self._rows[0][0].start, self._rows[-1][0].end
        hidden = log.end - log.start - (last - first)
        beyond = -(-hidden * height // (last - first))
        return with_scrollbar([BLANK] * height, beyond * (first - log.start) // max(1, hidden), height + beyond, 1)

    def render_line(self, y: int) -> Strip:
        size, theme = self.size, self.app.theme
        if size != self._drawn_for:
            self._drawn_for, self._lines = size, self.draw(*size)
            self.post_message(self.Moved())
        ground = "selected" if y in self._selected else "page"
        line = self._lines[y] if y < len(self._lines) else BLANK
        segments = [Segment(text, look(theme, ink, ground)) for text, ink in line if text]
        return Strip(segments).adjust_cell_length(size.width, look(theme, "text", ground))

    def selection(self) -> tuple[int, int]:
        """Where the first and last selected lines begin."""
        cursor = self.window.cursor.offset if self.window else 0
        other = cursor if self.selecting_from is None else self.selecting_from
        return min(other, cursor), max(other, cursor)

    def move(self, by: int) -> None:
        if window := self.window:
            self.following, self._unmade = False, None
            with suppress(Stalled):
                if abs(by) == FAR:
                    window.cursor = window.last() if by > 0 else Spot(window.log.start)
                else:
                    window.move(by)
                self.following = by > 0 and window.log.live and self.selecting_from is None and window.at_end()
            self.changed()

    def land(self, end: int, telling: int | None) -> None:
        """Show what leads up to `end`, and a little of what follows, with the cursor on the line that tells most."""
        self._jump(partial(self._land, end, telling))

    def _land(self, end: int, telling: int | None) -> None:
        assert self.window
        window = self.window
        window.cursor = window.spot(end - 1, FAR)
        window.top = window.step(window.cursor, 4 - window.height)
        if telling is not None:
            window.reveal(Spot(telling))

    def go(self, offset: int) -> None:
        """Bring a line into view, and within it the first match."""
        self._jump(partial(self._go, offset))
        self.changed()

    def _go(self, offset: int) -> None:
        if not self.window or not (line := self.window.line_at(offset)):
            return
        self.following = False
        rows = self._shape(line).rows
        found = ((y, x) for y, row in enumerate(rows) for x, (_, ink) in enumerate(row) if ink == MATCH)
        y, x = next(found, (0, 0))
        column = width_of(rows[y][:x])
        if not self.wrapping and not self.shift <= column < self.shift + self._room - 8:
            self.shift = max(0, column - self._room // 2)
        self.window.reveal(Spot(line.start, y))

    def pan(self, direction: int) -> None:
        widest = max((width_of(self._shape(line).rows[0]) for line, _ in self._rows), default=0)
        self.shift = max(0, min(self.shift + direction * self._room // 2, widest - self._room))
        self.changed()

    def changed(self) -> None:
        self.redraw()
        self.post_message(self.Moved())

    def on_click(self, event: Click) -> None:
        if self.window and event.y < len(self._rows):
            line, row = self._rows[event.y]
            self.window.cursor, self.following = Spot(line.start, row), False
            self.changed()


@lru_cache(256)
def _shape(raw: str, sought: TextQuery | None, dim: bool, room: int | None) -> LineLayout:
    line, error = inked(raw, sought.pattern if sought else None, dim)
    if room is None or width_of(line) <= room:
        return LineLayout([line], error)
    first, *rest = wrap(line, room - width_of(INDENT))
    return LineLayout([first, *(INDENT + row for row in rest)], error)


def _panned(line: Line, shift: int, room: int) -> Line:
    """The cells from `shift` on that fit, with an ellipsis if more follow."""
    more = width_of(line) > shift + room
    spans, column, stop = [], 0, shift + room - more
    for text, ink in line:
        width = cell_len(text)
        if shift < column + width and column < stop:
            spans.append((split_text(split_text(text, min(width, stop - column))[0], max(0, shift - column))[1], ink))
        column += width
    return (*spans, ("…", "faint")) if more else tuple(spans)
