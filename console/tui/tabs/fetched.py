"""A tab whose rows are not on the board, and are fetched in the background each time that it is chosen."""

from collections.abc import Sequence
from typing import TypeVar

from console.model.errors import PartialAnswerError
from console.tui.background import run_in_background
from console.tui.dialog import TextDialog
from console.tui.keys import key
from console.tui.table_tab import UNWRAPPED, TableTab
from console.views.lines import Line, styled

T = TypeVar("T")


class FetchedTab(TableTab[T]):
    """A table whose rows come from the subclass's `fetch`, run in the background each time that the tab is chosen.

    The tab says so while the fetch runs, and after it has failed.
    """

    BINDINGS = [key("enter", "read", "Read", "Show this in full", footer=True)]
    TITLE = ""  # of the dialog that shows a row in full
    WAITING_MESSAGE = ""

    fetched: Sequence[T] = ()
    status: Line | None = None  # set while there is no good answer to show
    _is_fetching = False

    def fetch(self) -> Sequence[T]:
        """Ask the backend for the items. Called in another thread."""
        raise NotImplementedError

    def activate(self) -> None:
        """Start fetching, unless a fetch is under way."""
        if self._is_fetching:
            return
        self._is_fetching = True
        self.status = styled(self.WAITING_MESSAGE, "busy")
        run_in_background(
            self.app, self._fetch_with_warning, lambda answer: self._show_fetched(*answer), self._show_failure
        )

    def _fetch_with_warning(self) -> tuple[Sequence[T], Line | None]:
        """Return the items, with a line that says which hosts are left out if any are."""
        try:
            return self.fetch(), None
        except PartialAnswerError as error:
            return error.answer, styled(str(error), "warn")

    def _show_fetched(self, fetched: Sequence[T], status: Line | None = None) -> None:
        """Fill the table with the fetched items, and redraw. `status` is a failure to show, or None after a success."""
        self._is_fetching = False
        self.fetched = fetched
        self.status = status
        self.show_board()
        self.state.redraw()

    def _show_failure(self, reason: str) -> None:
        self._show_fetched((), styled(f"That could not be done: {reason}", "bad"))

    def empty_message(self) -> Line:
        """Return the fetch's waiting or failure message if there is one, or else the usual reason for no rows."""
        return self.status or super().empty_message()

    def heading(self, width: int) -> list[Line]:
        """Return the fetch's waiting or failure message if there is one, or else the columns' titles."""
        return [self.status] if self.status else super().heading(width)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """Offer Read only when there is a row."""
        return action != "read" or bool(self.items)

    def action_read(self) -> None:
        """Show the selected row in full, in a dialog."""
        if item := self.current:
            self.app.push_screen(TextDialog(self.TITLE, lambda width: self.detail(item, width, UNWRAPPED)))
