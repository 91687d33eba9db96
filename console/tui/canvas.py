"""The widget that the others are built on: it draws lines, and repaints only those that changed."""

from collections.abc import Callable, Sequence
from itertools import zip_longest

from rich.segment import Segment
from rich.style import Style
from textual.geometry import Region, Size
from textual.strip import Strip
from textual.widget import Widget

from console.tui.theme import style
from console.views.lines import BLANK, Line, pad


def _looks_the_same(text: str, wanted: Style, previous: Style | None) -> bool:
    """Return whether text would look the same in the `previous` style as in `wanted`. Spaces show only a background."""
    if previous is wanted:
        return True
    if previous is None or not text.isspace():
        return False
    return previous.bgcolor == wanted.bgcolor and previous.reverse == wanted.reverse


def paint(line: Line, width: int, theme: str, ground: str = "page") -> Strip:
    """Turn a line into what Textual shows: sanitized, never read as markup, and exactly as wide as asked."""
    segments: list[Segment] = []
    for text, ink in pad(line, width):
        wanted = style(theme, ink, ground)
        # Each change of style costs some 40 bytes on the wire, so segments are joined where that can't be seen.
        if segments and _looks_the_same(text, wanted, segments[-1].style):
            previous = segments[-1]
            segments[-1] = Segment(previous.text + text, previous.style)
        else:
            segments.append(Segment(text, wanted))
    return Strip(segments, width)


class Canvas(Widget):
    """A widget made of lines. Subclasses supply `draw`, and call `redraw` when it might give something new."""

    ALLOW_SELECT = False
    ground = "page"  # the theme's name for its background
    highlight: int | None = None  # the row to show as selected; `draw` sets it

    _lines: Sequence[Line] = ()
    _drawn_for: Size | None = None

    def draw(self, width: int, height: int) -> Sequence[Line]:
        """Return the lines to show, from the top."""
        raise NotImplementedError

    def redraw(self) -> None:
        """Draw again, and repaint the rows that changed."""
        size = self._drawn_for
        if size is None:
            return  # not on the screen yet, and it will be drawn when it is
        old_lines, old_highlight = self._lines, self.highlight
        self._lines = self.draw(*size)
        changed = {row for row, (old, new) in enumerate(zip_longest(old_lines, self._lines)) if old != new}
        if old_highlight != self.highlight:
            changed |= {row for row in (old_highlight, self.highlight) if row is not None}
        if changed:
            self.refresh(*(Region(0, row, size.width, 1) for row in changed))

    def render_line(self, y: int) -> Strip:
        """Give Textual one row, drawing first if the size has changed."""
        size = self.size
        if size != self._drawn_for:
            self._lines = self.draw(*size)
            self._drawn_for = size
        line = self._lines[y] if y < len(self._lines) else BLANK
        ground = "selected" if y == self.highlight else self.ground
        return paint(line, size.width, self.app.theme, ground)


class Panel(Canvas):
    """A canvas whose lines come from a function of its width and height."""

    def __init__(self, source: Callable[[int, int], Sequence[Line]], *, id: str | None = None) -> None:
        super().__init__(id=id)
        self.source = source

    def draw(self, width: int, height: int) -> Sequence[Line]:
        """Return the function's lines."""
        return self.source(width, height)
