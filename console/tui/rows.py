"""Things that scroll. Only what is in view is ever drawn, so their length costs nothing."""

from collections.abc import Callable, Hashable, Sequence
from typing import Generic, TypeVar

from textual.events import Click, MouseScrollDown, MouseScrollUp
from textual.geometry import Size

from console.tui.canvas import Canvas
from console.tui.keys import MOVES
from console.views.lines import BLANK, Line, pad, styled, wrap

T = TypeVar("T")
Draw = Callable[[int], Sequence[Line]]
FAR = 10**9


def with_scrollbar(lines: Sequence[Line], top: int, total: int, width: int) -> list[Line]:
    height = len(lines)
    if total <= height:
        return list(lines)
    length = max(1, height * height // total)
    start = (height - length) * top // (total - height)
    marks = [("┃", "faint") if start <= row < start + length else ("│", "rule") for row in range(height)]
    return [(*pad(line, width - 1), mark) for line, mark in zip(lines, marks, strict=True)]


class Scrolling(Canvas, can_focus=True):
    BINDINGS = [*MOVES]

    top = 0
    page = 1

    def move(self, by: int) -> None:
        raise NotImplementedError

    def action_down(self) -> None:
        self.move(1)

    def action_up(self) -> None:
        self.move(-1)

    def action_page_down(self) -> None:
        self.move(self.page)

    def action_page_up(self) -> None:
        self.move(-self.page)

    def action_top(self) -> None:
        self.move(-FAR)

    def action_bottom(self) -> None:
        self.move(FAR)

    def on_mouse_scroll_down(self, _: MouseScrollDown) -> None:
        self.move(1)

    def on_mouse_scroll_up(self, _: MouseScrollUp) -> None:
        self.move(-1)


class Pager(Scrolling):
    """A page of text, from a function of its width."""

    def __init__(self, source: Draw) -> None:
        super().__init__()
        self.source = source

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self.source(width - 3))

    def draw(self, width: int, height: int) -> list[Line]:
        lines = self.source(width - 3)
        self.page = max(1, height - 1)
        self.top = max(0, min(self.top, len(lines) - height))
        shown = [styled(" ") + line for line in lines[self.top : self.top + height]]
        return with_scrollbar(shown, self.top, len(lines), width)

    def move(self, by: int) -> None:
        self.top += by
        self.redraw()


class Rows(Scrolling, Generic[T]):
    """A list with a cursor, which stays on its item as the list changes."""

    items: Sequence[T] = ()
    cursor = 0
    lit = True  # False hides the cursor, where the keys would act on something else
    _first_row = 0

    def identity(self, item: T) -> Hashable:
        return item

    def heading(self, width: int) -> list[Line]:
        return []

    def row(self, item: T, width: int) -> Line:
        raise NotImplementedError

    def flag(self, item: T) -> Line:
        return styled(" ")

    def when_empty(self) -> Line:
        return BLANK

    @property
    def current(self) -> T | None:
        return self.items[self.cursor] if self.items else None

    def show(self, items: Sequence[T]) -> None:
        """They appear at the next `redraw`."""
        before, self.items = self.current, items
        self.cursor = max(0, min(self.cursor, len(items) - 1))
        if before is not None:
            self.seek(self.identity(before))

    def seek(self, identity: Hashable) -> None:
        if self.items and self.identity(self.items[self.cursor]) != identity:
            found = (row for row, item in enumerate(self.items) if self.identity(item) == identity)
            self.cursor = next(found, self.cursor)

    def move(self, by: int) -> None:
        cursor = max(0, min(self.cursor + by, len(self.items) - 1))
        if cursor != self.cursor:
            self.cursor = cursor
            self.moved()

    def moved(self) -> None:
        self.redraw()

    def draw(self, width: int, height: int) -> list[Line]:
        if not self.items:
            self.highlight = None
            return [BLANK, *wrap(self.when_empty(), width - 2, styled("  "))]
        heading = [styled("  ") + line for line in self.heading(width - 4)]
        self._first_row, self.page = len(heading), max(1, height - len(heading))
        self.top = max(0, min(self.top, self.cursor, len(self.items) - self.page), self.cursor - self.page + 1)
        self.highlight = len(heading) + self.cursor - self.top if self.lit else None
        rows = []
        for row in range(self.top, min(self.top + self.page, len(self.items))):
            item, selected = self.items[row], row == self.cursor and self.lit
            rows.append((("▌" if selected else " ", "accent"), *self.flag(item), *self.row(item, width - 4)))
        return heading + with_scrollbar(rows, self.top, len(self.items), width)

    def on_click(self, event: Click) -> None:
        row = self.top + event.y - self._first_row
        if self.top <= row < min(len(self.items), self.top + self.page):
            self.move(row - self.cursor)
            if event.chain == 2:
                self.app.simulate_key("enter")
