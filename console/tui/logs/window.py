"""Which rows of a log are in view, and where the cursor is. Places are byte offsets, since no line has a number."""

from collections.abc import Callable
from typing import NamedTuple

from console.logs.lines import LogLine
from console.logs.log import Log


class Spot(NamedTuple):
    offset: int  # where a line begins
    row: int = 0  # which of its rows, if it is wrapped


class LogWindow:
    def __init__(self, log: Log, line_at: Callable[[int], LogLine | None], rows_of: Callable[[LogLine], int]) -> None:
        self.log = log
        self.line_at = line_at
        self.rows_of = rows_of
        self.height = 1
        self.top = self.cursor = Spot(log.start)

    def spot(self, offset: int, row: int = 0) -> Spot:
        """The nearest place that exists: the log may have been cut short, or the screen made wider."""
        line = self.line_at(max(self.log.start, min(offset, self.log.end - 1)))
        return Spot(line.start, min(row, self.rows_of(line) - 1)) if line else Spot(self.log.start)

    def last(self) -> Spot:
        return self.spot(self.log.end, 10**9)

    def step(self, spot: Spot, by: int) -> Spot:
        """So many rows further on, or as far as there are any."""
        line = self.line_at(spot.offset)
        if line is None:
            return spot
        row = spot.row + by
        while row < 0 and (before := self.line_at(line.start - 1)):
            line, row = before, row + self.rows_of(before)
        while row >= (rows := self.rows_of(line)) and (after := self.line_at(line.end)):
            line, row = after, row - rows
        return Spot(line.start, max(0, min(row, rows - 1)))

    def visible(self) -> list[tuple[LogLine, int]]:
        """Each row in view, scrolled as little as it takes to show the cursor and fill the screen."""
        self.cursor, self.top = self.spot(*self.cursor), self.spot(*self.top)
        first, last = self._cursor_rows()
        self.top = min(self.top, first)
        rows = self._rows()
        if len(rows) < self.height or Spot(rows[-1][0].start, rows[-1][1]) < last:
            self.top = self.step(self.last() if len(rows) < self.height else last, 1 - self.height)
            rows = self._rows()
        return rows

    def _rows(self) -> list[tuple[LogLine, int]]:
        rows: list[tuple[LogLine, int]] = []
        offset, first = self.top
        while len(rows) < self.height and (line := self.line_at(offset)):
            rows += [(line, row) for row in range(first, self.rows_of(line))]
            offset, first = line.end, 0
        return rows[: self.height]

    def _cursor_rows(self) -> tuple[Spot, Spot]:
        """The first and last rows that the cursor covers: a whole line, unless that would fill much of the screen."""
        line = self.line_at(self.cursor.offset)
        if line and (rows := self.rows_of(line)) <= self.height // 2:
            return Spot(line.start), Spot(line.start, rows - 1)
        return self.cursor, self.cursor

    def under_cursor(self) -> Callable[[Spot], bool]:
        first, last = self._cursor_rows()
        return lambda spot: first <= spot <= last

    def at_end(self) -> bool:
        return self._cursor_rows()[1] >= self.last()

    def move(self, by: int) -> None:
        """One line, or else a page, which takes the view along with the cursor."""
        if abs(by) == 1:
            self.cursor = self.step(self._cursor_rows()[by > 0], by)
        else:
            self.top, self.cursor = self.step(self.top, by), self.step(self.cursor, by)

    def reveal(self, spot: Spot) -> None:
        """Put the cursor there, and in the middle of the screen if it is not already in view."""
        self.cursor = spot
        if not self.top <= spot <= self.step(self.top, self.height - 1):
            self.top = self.step(spot, -(self.height // 2))
