"""A tab: a table, with the selected row in detail beneath it."""

from collections.abc import Sequence
from typing import TypeVar

from msgspec import Struct

from console.model.board import Board, JobSummary
from console.model.records import Run
from console.tui.excerpts import ExcerptCache
from console.tui.rows import Rows
from console.tui.screens import table
from console.tui.screens.table import Column
from console.tui.state import BoardState
from console.views.lines import BLANK, Line, as_text, first_lines, styled

T = TypeVar("T")
UNWRAPPED = 200  # a width or height that cuts nothing short, for text that is copied
MOST_CACHED_ROWS = 500


class ActionTarget(Struct, frozen=True):
    """The job that an action would apply to, with the selected run, slot or queue entries if there are any."""

    summary: JobSummary
    run: Run | None = None
    slot: float | None = None
    entries: tuple[str, ...] = ()  # ids
    at: float | None = None  # the place in the job's history to open
    gap: tuple[float, float] | None = None  # the first and last of the undone slots in a row that `slot` is among


class TableTab(Rows[T]):
    """A table that can be filtered. Subclasses supply `all_items`, `columns`, `detail` and `no_items_message`."""

    DEFAULT_CSS = "TableTab { width: 1fr; height: 1fr; }"
    COPY_DESCRIPTION = "this row"  # completes "Sent ... to the clipboard"
    DETAIL_HEIGHT = 7  # at least; the detail also takes what the table leaves
    KEEPS_SELECTED_JOB = False  # it opens on the job that was selected in the last tab

    def __init__(self, state: BoardState, excerpts: ExcerptCache) -> None:
        super().__init__()
        self.state = state
        self.excerpts = excerpts
        self.filter = ""
        self.unfiltered: Sequence[T] = ()
        self._searched_columns: list[Column[T]] = []
        self._fitted_columns: list[Column[T]] = []
        self._fitted_width: int | None = None
        self._rows: dict[int, Line] = {}  # by the id of the item, for those columns

    @property
    def board(self) -> Board:
        """The board that is being shown."""
        return self.state.board

    def all_items(self) -> Sequence[T]:
        """Return an item for each row, before any filter."""
        raise NotImplementedError

    def columns(self) -> list[Column[T]]:
        """Return every column, before any is dropped for want of room."""
        raise NotImplementedError

    def detail(self, item: T, width: int, height: int) -> list[Line]:
        """Return the lines beneath the table for the selected item."""
        raise NotImplementedError

    def no_items_message(self) -> Line:
        """Return what to say when there are no rows, even with no filter."""
        raise NotImplementedError

    def searchable_text(self, item: T) -> str:
        """Return the text that a filter looks in: by default, that of all the item's cells."""
        if not self._searched_columns:
            self._searched_columns = self.columns()
        return as_text(column.cell(item, self.board) for column in self._searched_columns)

    def selection(self) -> ActionTarget | None:
        """Return the selected row's job, with any run, slot or entry, or None if the cursor is not on a job."""
        return None

    def text_to_copy(self) -> str:
        """Return the selected item's detail as plain text, or "" if there is no item."""
        item = self.current
        if not item:
            return ""
        return as_text(self.detail(item, UNWRAPPED, UNWRAPPED)).replace("──", "").strip()

    def activate(self) -> None:
        """Get ready to be shown. Called each time that the tab is chosen."""

    def show_board(self) -> None:
        """Fill the table from the present board, with the rows that hold every word of the filter."""
        self._fitted_width = None
        self._searched_columns = []
        self.unfiltered = self.all_items()
        words = self.filter.lower().split()
        if words:
            self.show([item for item in self.unfiltered if self._matches(item, words)])
        else:
            self.show(self.unfiltered)

    def _matches(self, item: T, words: list[str]) -> bool:
        """Return whether an item passes each lower-case word: as `matches_word` says, or else by holding it."""
        verdicts = {word: self.matches_word(item, word) for word in words}
        if False in verdicts.values():
            return False
        text = self.searchable_text(item).lower()
        return all(verdict or word in text for word, verdict in verdicts.items())

    def matches_word(self, item: T, word: str) -> bool | None:
        """Return whether an item passes a word that has a meaning of its own, or None for a word that is just text."""
        return None

    def after_move(self) -> None:
        """Redraw the whole screen, since the footer and any side panel follow the cursor."""
        self.state.redraw()

    def empty_message(self) -> Line:
        """Return why there are no rows: the jobs are loading or unreadable, the filter hides all, or none exist."""
        failure = self.state.health.failure
        if not self.state.is_loaded and failure:
            return styled(f"The jobs could not be read: {failure}", "bad")
        if not self.state.is_loaded:
            return styled("Reading the jobs…", "muted")
        if self.unfiltered:
            return ((f'Nothing matches "{self.filter}". ', "text"), ("esc", "key"), (" shows everything.", "muted"))
        return self.no_items_message()

    def _columns_for(self, width: int) -> list[Column[T]]:
        """Return the columns that fit a width, working them out only when it or the board has changed."""
        if self._fitted_width != width:
            columns = table.shrink_to_cells(self.columns(), self.unfiltered, self.board)
            self._fitted_columns = table.fit_columns(columns, width)
            self._fitted_width = width
            self._rows = {}
        return self._fitted_columns

    def heading(self, width: int) -> list[Line]:
        """Return the columns' titles."""
        return [table.title_row(self._columns_for(width))]

    def row(self, item: T, width: int) -> Line:
        """Return an item's cells as one line."""
        columns = self._columns_for(width)
        if len(self._rows) > MOST_CACHED_ROWS:
            self._rows.clear()
        if id(item) not in self._rows:
            self._rows[id(item)] = table.item_row(columns, item, self.board)
        return self._rows[id(item)]

    def table_height(self, width: int, height: int) -> int:
        """Return how many lines the table takes, counting the blank line after it.

        A filter does not change the number, so the detail beneath the table stays in place.
        """
        wanted = len(self.unfiltered) + len(self.heading(width - 4)) + 1
        kept_for_detail = max(self.DETAIL_HEIGHT, height // 5)
        room = max(height - kept_for_detail, min(height, 5))
        return min(wanted, room)

    def draw(self, width: int, height: int) -> list[Line]:
        """Return the table, and then the selected item's detail."""
        item = self.current
        if item is None:
            return super().draw(width, height)
        table_height = self.table_height(width, height)
        lines = super().draw(width, table_height - 1)
        lines += [BLANK] * (table_height - len(lines))
        detail_height = height - table_height
        detail = first_lines(self.detail(item, width - 2, detail_height), detail_height, width - 2)
        return lines + [styled(" ") + line for line in detail]
