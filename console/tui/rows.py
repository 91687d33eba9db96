"""Things that scroll. Only what is in view is ever drawn, so their length costs nothing."""

from collections.abc import Callable, Hashable, Sequence
from typing import Generic, TypeVar

from textual.events import Click, MouseScrollDown, MouseScrollUp
from textual.geometry import Size

from console.tui.canvas import Canvas
from console.tui.keys import MOVES
from console.views.lines import BLANK, Line, pad, styled, wrap

T = TypeVar("T")
LinesForWidth = Callable[[int], Sequence[Line]]
FAR = 10**9  # a move that reaches either end of anything


def with_scrollbar(lines: Sequence[Line], top: int, total: int, width: int) -> list[Line]:
    """Return the lines in view, with a scrollbar on their right unless they are all of the `total` lines.

    `top` is the index, among all the lines, of the first line in view.
    """
    height = len(lines)
    if total <= height:
        return list(lines)
    thumb_length = max(1, height * height // total)
    thumb_start = (height - thumb_length) * top // (total - height)
    thumb = range(thumb_start, thumb_start + thumb_length)
    marks = [("┃", "faint") if row in thumb else ("│", "rule") for row in range(height)]
    return [(*pad(line, width - 1), mark) for line, mark in zip(lines, marks, strict=True)]


class Scrolling(Canvas, can_focus=True):
    """A canvas that answers the movement keys and the mouse wheel. Subclasses supply `move`."""

    BINDINGS = [*MOVES]

    top = 0  # the number of the first line in view
    page = 1  # how many lines a page key moves by

    def move(self, by: int) -> None:
        """Move down by some lines, or up if the number is negative, stopping at either end."""
        raise NotImplementedError

    def action_down(self) -> None:
        """Move down a line."""
        self.move(1)

    def action_up(self) -> None:
        """Move up a line."""
        self.move(-1)

    def action_page_down(self) -> None:
        """Move down a page."""
        self.move(self.page)

    def action_page_up(self) -> None:
        """Move up a page."""
        self.move(-self.page)

    def action_top(self) -> None:
        """Go to the first line."""
        self.move(-FAR)

    def action_bottom(self) -> None:
        """Go to the last line."""
        self.move(FAR)

    def on_mouse_scroll_down(self, _: MouseScrollDown) -> None:
        """Move down a line."""
        self.move(1)

    def on_mouse_scroll_up(self, _: MouseScrollUp) -> None:
        """Move up a line."""
        self.move(-1)


class Pager(Scrolling):
    """Scrolling text. Its lines come from `source`, a function that is given the width."""

    def __init__(self, source: LinesForWidth) -> None:
        super().__init__()
        self.source = source

    def _all_lines(self, width: int) -> Sequence[Line]:
        """Return the whole text, leaving room for the margins and the scrollbar."""
        return self.source(width - 3)

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        """Tell Textual how tall the whole text is."""
        return len(self._all_lines(width))

    def draw(self, width: int, height: int) -> list[Line]:
        """Return the lines in view."""
        lines = self._all_lines(width)
        self.page = max(1, height - 1)
        self.top = max(0, min(self.top, len(lines) - height))
        shown = [styled(" ") + line for line in lines[self.top : self.top + height]]
        return with_scrollbar(shown, self.top, len(lines), width)

    def move(self, by: int) -> None:
        """Scroll down by some lines, or up if `by` is negative. Drawing stops the scroll at either end of the text."""
        self.top += by
        self.redraw()


class Rows(Scrolling, Generic[T]):
    """A list with a cursor, which stays on its item as the list changes. Subclasses supply `row`."""

    items: Sequence[T] = ()
    cursor = 0
    shows_cursor = True  # False where the keys would act on something else
    _heading_height = 0

    def identity(self, item: T) -> Hashable:
        """Return the key by which the cursor finds an item again in a new list. By default it is the item itself."""
        return item

    def heading(self, width: int) -> list[Line]:
        """Return the lines that stay above the rows."""
        return []

    def row(self, item: T, width: int) -> Line:
        """Return an item's line."""
        raise NotImplementedError

    def gutter_mark(self, item: T) -> Line:
        """Return the one character between the cursor's bar and an item's line."""
        return styled(" ")

    def empty_message(self) -> Line:
        """Return what to show when there are no items."""
        return BLANK

    @property
    def current(self) -> T | None:
        """The item under the cursor, or None if the list is empty."""
        return self.items[self.cursor] if self.items else None

    def show(self, items: Sequence[T]) -> None:
        """Replace the items, keeping the cursor on the same one. They appear at the next `redraw`."""
        selected = self.current
        self.items = items
        self.cursor = self._nearest_row(self.cursor)
        if selected is not None:
            self.seek(self.identity(selected))

    def _nearest_row(self, row: int) -> int:
        """Return a row's index, clamped to the rows that exist. It is 0 for an empty list."""
        return max(0, min(row, len(self.items) - 1))

    def seek(self, identity: Hashable) -> None:
        """Put the cursor on the item with this identity, if there is one."""
        if not self.items or self.identity(self.items[self.cursor]) == identity:
            return
        matches = (row for row, item in enumerate(self.items) if self.identity(item) == identity)
        self.cursor = next(matches, self.cursor)

    def move(self, by: int) -> None:
        """Move the cursor."""
        cursor = self._nearest_row(self.cursor + by)
        if cursor != self.cursor:
            self.cursor = cursor
            self.after_move()

    def after_move(self) -> None:
        """Redraw whatever follows the cursor."""
        self.redraw()

    def draw(self, width: int, height: int) -> list[Line]:
        """Return the heading and the rows in view, scrolled as little as keeps the cursor among them."""
        self.highlight = None
        if not self.items:
            return [BLANK, *wrap(self.empty_message(), width - 2, styled("  "))]
        heading = [styled("  ") + line for line in self.heading(width - 4)]
        self._heading_height = len(heading)
        self.page = max(1, height - len(heading))
        self.top = min(self.top, self.cursor, len(self.items) - self.page)
        self.top = max(self.top, self.cursor - self.page + 1, 0)
        if self.shows_cursor:
            self.highlight = len(heading) + self.cursor - self.top
        lines = [self._line_with_gutter(row, width) for row in self._rows_in_view()]
        return heading + with_scrollbar(lines, self.top, len(self.items), width)

    def _rows_in_view(self) -> range:
        return range(self.top, min(self.top + self.page, len(self.items)))

    def _line_with_gutter(self, row: int, width: int) -> Line:
        """Draw the row at an index, after two columns that hold the cursor's bar and the item's mark."""
        item = self.items[row]
        bar = "▌" if row == self.cursor and self.shows_cursor else " "
        return ((bar, "accent"), *self.gutter_mark(item), *self.row(item, width - 4))

    def on_click(self, event: Click) -> None:
        """Select the row that was clicked. A double click is also Enter."""
        row = self.top + event.y - self._heading_height
        if row not in self._rows_in_view():
            return
        self.move(row - self.cursor)
        if event.chain == 2:
            self.app.simulate_key("enter")
