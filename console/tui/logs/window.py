"""Which rows of a log are in view, and where the cursor is. Places are byte offsets, since no line has a number."""

from collections.abc import Callable
from typing import NamedTuple

from msgspec import Struct

from console.logs.lines import LogLine
from console.logs.log import Log

LAST_ROW = 10**9  # past the last row of any line


class RowPosition(NamedTuple):
    """The place of one row of the screen in a log. Positions compare in reading order."""

    offset: int  # where a line begins
    row: int = 0  # which of its rows, if it is wrapped


class VisibleRow(Struct, frozen=True):
    """One row of the screen: a line, and which of its rows."""

    line: LogLine
    row: int

    @property
    def position(self) -> RowPosition:
        """This row's place in the log."""
        return RowPosition(self.line.start, self.row)


class LogWindow:
    """A screen's worth of a log, and a cursor. `count_rows` says how many rows a line takes."""

    def __init__(
        self, log: Log, line_at: Callable[[int], LogLine | None], count_rows: Callable[[LogLine], int]
    ) -> None:
        self.log = log
        self.line_at = line_at
        self.height = 1
        self.top = self.cursor = RowPosition(log.start)
        self._count_rows = count_rows

    def nearest_position(self, offset: int, row: int = 0) -> RowPosition:
        """Return the position of `row` in the line that holds `offset`, clamping both to what exists.

        An old position may be gone, because the log was cut short or the screen was made wider.
        """
        line = self.line_at(max(self.log.start, min(offset, self.log.end - 1)))
        if line is None:
            return RowPosition(self.log.start)
        return RowPosition(line.start, min(row, self._count_rows(line) - 1))

    def last_position(self) -> RowPosition:
        """Return the position of the log's last row."""
        return self.nearest_position(self.log.end, LAST_ROW)

    def step(self, position: RowPosition, by: int) -> RowPosition:
        """Return the position `by` rows below another, or above it if `by` is negative, stopping at the log's ends."""
        line = self.line_at(position.offset)
        if line is None:
            return position
        row = position.row + by
        while row < 0:
            previous = self.line_at(line.start - 1)
            if previous is None:
                return RowPosition(line.start)
            line = previous
            row += self._count_rows(line)
        while row >= (row_count := self._count_rows(line)):
            following = self.line_at(line.end)
            if following is None:
                return RowPosition(line.start, row_count - 1)
            line = following
            row -= row_count
        return RowPosition(line.start, row)

    def visible_rows(self) -> list[VisibleRow]:
        """Scroll as little as it takes to show the cursor and fill the screen, and return the rows in view."""
        self.cursor, self.top = self.nearest_position(*self.cursor), self.nearest_position(*self.top)
        cursor_first, cursor_last = self.cursor_range()
        self.top = min(self.top, cursor_first)
        rows = self._rows_from_top()
        if len(rows) < self.height:
            bottom = self.last_position()
        elif rows[-1].position < cursor_last:
            bottom = cursor_last
        else:
            return rows
        self.top = self.step(bottom, 1 - self.height)
        return self._rows_from_top()

    def cursor_range(self) -> tuple[RowPosition, RowPosition]:
        """Return the positions of the first and last rows of the cursor's line.

        If that line is over half a screen tall, both are the cursor's own row.
        """
        line = self.line_at(self.cursor.offset)
        if line:
            row_count = self._count_rows(line)
            if row_count <= self.height // 2:
                return RowPosition(line.start), RowPosition(line.start, row_count - 1)
        return self.cursor, self.cursor

    def is_at_end(self) -> bool:
        """Return whether the cursor covers the log's last row."""
        _, cursor_last = self.cursor_range()
        return cursor_last >= self.last_position()

    def move(self, by: int) -> None:
        """Move the cursor by one line if `by` is 1 or -1. Otherwise move both the cursor and the view by `by` rows."""
        if abs(by) == 1:
            cursor_first, cursor_last = self.cursor_range()
            self.cursor = self.step(cursor_last if by > 0 else cursor_first, by)
        else:
            # In one statement, so that a read that stalls moves neither.
            self.top, self.cursor = self.step(self.top, by), self.step(self.cursor, by)

    def reveal(self, position: RowPosition) -> None:
        """Put the cursor at a position, and in the middle of the screen if it is not already in view."""
        self.cursor = position
        if not self.top <= position <= self.step(self.top, self.height - 1):
            self.top = self.step(position, -(self.height // 2))

    def _rows_from_top(self) -> list[VisibleRow]:
        """Return up to a screenful of rows, starting at `top`."""
        rows: list[VisibleRow] = []
        offset, first_row = self.top
        while len(rows) < self.height:
            line = self.line_at(offset)
            if line is None:
                break
            rows += [VisibleRow(line, row) for row in range(first_row, self._count_rows(line))]
            offset, first_row = line.end, 0
        return rows[: self.height]
