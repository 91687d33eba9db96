"""A tab whose rows are not on the board, and are fetched in the background each time that it is chosen."""

from collections.abc import Sequence
from typing import TypeVar

from console.tui.dialog import TextDialog
from console.tui.keys import key
from console.tui.table_tab import UNWRAPPED, TableTab
from console.views.lines import Line, styled

T = TypeVar("T")


class FetchedTab(TableTab[T]):
    BINDINGS = [key("enter", "read", "Read", "Show this in full", footer=True)]
    WAITING = ""

    def __init__(self) -> None:
        super().__init__()
        self.fetched: Sequence[T] = ()
        self.busy = False
        self.failure = ""

    def fetch(self) -> Sequence[T]:
        """Called in another thread."""
        raise NotImplementedError

    def opened(self) -> None:
        if not self.busy:
            self.busy = True
            self.app.background(self.fetch, self._take, lambda why: self._take((), why))

    def _take(self, fetched: Sequence[T], failure: str = "") -> None:
        self.fetched, self.failure, self.busy = fetched, failure, False
        self.show_board()
        self.app.redraw()

    def _status(self) -> Line:
        return styled(self.WAITING, "busy") if self.busy else styled(f"That could not be done: {self.failure}", "bad")

    def when_empty(self) -> Line:
        return self._status() if self.busy or self.failure else super().when_empty()

    def heading(self, width: int) -> list[Line]:
        return [self._status()] if self.busy or self.failure else super().heading(width)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "read" or bool(self.items)

    def action_read(self) -> None:
        if item := self.current:
            self.app.push_screen(TextDialog(self.TITLE, lambda width: self.detail(item, width, UNWRAPPED)))
