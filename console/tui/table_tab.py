"""A tab: a table, with the selected row in detail beneath it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from console.model.board import Board, JobSummary
from console.model.records import Run
from console.tui.rows import Rows
from console.tui.screens import table
from console.tui.screens.table import Column
from console.views.lines import BLANK, Line, as_text, first_lines, styled

if TYPE_CHECKING:
    from console.tui.app import ConsoleApp

T = TypeVar("T")
UNWRAPPED = 200


class Selection(NamedTuple):
    """What an action would be about."""

    report: JobSummary
    run: Run | None = None
    slot: float | None = None
    entry: str | None = None
    at: float | None = None  # the place in the job's history to open


class TableTab(Rows[T]):
    DEFAULT_CSS = "TableTab { width: 1fr; height: 1fr; }"
    TITLE = ""
    WHAT = "this row"  # completes "Sent ... to the clipboard"
    DETAIL = 7  # the least height of the detail, which also takes what the table leaves
    FOLLOWS = False  # it opens on the job that was selected in the last tab

    app: "ConsoleApp"

    def __init__(self) -> None:
        super().__init__()
        self.filter = ""
        self.unfiltered: Sequence[T] = ()
        self._columns: tuple[int, list[Column[T]]] | None = None
        self._searched_columns: list[Column[T]] = []
        self._rows: dict[int, Line] = {}

    @property
    def board(self) -> Board:
        return self.app.board

    def collect(self) -> Sequence[T]:
        raise NotImplementedError

    def columns(self) -> list[Column[T]]:
        raise NotImplementedError

    def detail(self, item: T, width: int, height: int) -> list[Line]:
        raise NotImplementedError

    def nothing(self) -> Line:
        """What to say when there are no rows, with no filter."""
        raise NotImplementedError

    def searched(self, item: T) -> str:
        """The text that a filter looks in."""
        self._searched_columns = self._searched_columns or self.columns()
        return as_text(column.cell(item, self.board) for column in self._searched_columns)

    def target(self) -> Selection | None:
        return None

    def copied(self) -> str:
        item = self.current
        return as_text(self.detail(item, UNWRAPPED, UNWRAPPED)).replace("──", "").strip() if item else ""

    def opened(self) -> None:
        """Called each time that the tab is chosen."""

    def show_board(self) -> None:
        self._columns = None
        self.unfiltered = self.collect()
        words = self.filter.lower().split()
        self._searched_columns = []
        self.show([i for i in self.unfiltered if self._matches(i, words)] if words else self.unfiltered)

    def moved(self) -> None:
        self.app.redraw()  # the footer and any panel beside it follow the cursor

    def _matches(self, item: T, words: list[str]) -> bool:
        text = self.searched(item).lower()
        return all(word in text for word in words)

    def when_empty(self) -> Line:
        if not self.app.loaded:
            failure = self.app.health.failure
            return (
                styled(f"The jobs could not be read: {failure}", "bad")
                if failure
                else styled("Reading the jobs…", "muted")
            )
        if self.unfiltered:
            return ((f'Nothing matches "{self.filter}". ', "text"), ("esc", "key"), (" shows everything.", "muted"))
        return self.nothing()

    def _arranged(self, width: int) -> list[Column[T]]:
        if self._columns is None or self._columns[0] != width:
            self._columns, self._rows = (
                (width, table.fit_columns(table.shrink_to_cells(self.columns(), self.unfiltered, self.board), width)),
                {},
            )
        return self._columns[1]

    def heading(self, width: int) -> list[Line]:
        return [table.title_row(self._arranged(width))]

    def row(self, item: T, width: int) -> Line:
        columns = self._arranged(width)
        if len(self._rows) > 500:
            self._rows.clear()
        if id(item) not in self._rows:
            self._rows[id(item)] = table.item_row(columns, item, self.board)
        return self._rows[id(item)]

    def table_height(self, width: int, height: int) -> int:
        """With its blank row. The same with a filter as without, so that the detail stays where the eye left it."""
        wanted = len(self.unfiltered) + len(self.heading(width - 4)) + 1
        return min(wanted, max(height - max(self.DETAIL, height // 5), min(height, 5)))

    def draw(self, width: int, height: int) -> list[Line]:
        if (item := self.current) is None:
            return super().draw(width, height)
        above = self.table_height(width, height)
        lines = super().draw(width, above - 1)
        lines += [BLANK] * (above - len(lines))
        below = first_lines(self.detail(item, width - 2, height - above), height - above, width - 2)
        return lines + [styled(" ") + line for line in below]
