"""The line in which a filter is typed."""

from collections.abc import Callable
from typing import Any

from textual.binding import Binding

from console.tui.dialog import Prompt
from console.tui.table_tab import TableTab


class FilterLine(Prompt):
    """A prompt that filters a tab as it is typed in."""

    BINDINGS = [
        Binding("down", "move(1)"),
        Binding("up", "move(-1)"),
    ]

    def __init__(self, tab: TableTab[Any], apply: Callable[[str], None]) -> None:
        hint = "A name, a state or any words; enter keeps them, esc clears them"
        super().__init__(tab.filter, hint=hint, changed=apply)
        self._tab = tab

    def action_finish(self, accepted: bool) -> None:
        """Keep or clear the filter, and give the keys back to the tab."""
        if not accepted:
            self.value = ""
        self.screen.set_focus(self._tab)

    def action_move(self, by: int) -> None:
        """Move the tab's cursor, while the focus stays here."""
        self._tab.move(by)
