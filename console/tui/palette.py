"""Search the actions that apply just now, and the jobs."""

from functools import partial
from typing import Any

from textual.binding import Binding
from textual.screen import Screen
from textual.widget import Widget

from console.tui.dialog import Dialog, TextField
from console.tui.keys import PaletteItem, available_bindings, first_key, key
from console.tui.rows import Rows
from console.views.lines import BLANK, Line, pad, spread, styled


def _action_items(screen: Screen[Any]) -> list[PaletteItem]:
    """Return a palette entry for each action that can be used on a screen now, with the footer's actions first."""
    items = []
    for active in sorted(available_bindings(screen), key=lambda active: not active.binding.show):
        binding = active.binding
        if not binding.system:
            run = partial(screen.app.run_action, binding.action, active.node)
            items.append(PaletteItem(binding.description, binding.tooltip, run, first_key(binding)))
    return items


def _has_words(item: PaletteItem, words: list[str]) -> bool:
    """Return whether every one of the lower-case words is in an entry's name or meaning."""
    text = f"{item.name} {item.meaning}".lower()
    return all(word in text for word in words)


class PaletteList(Rows[PaletteItem], can_focus=False):
    """The entries that match what is typed. The focus stays in the field above."""

    def row(self, item: PaletteItem, width: int) -> Line:
        """Return an entry's name and meaning, with its key at the right."""
        return spread(pad(styled(item.name), 18) + styled(f" {item.meaning}", "muted"), styled(item.key, "key"), width)

    def empty_message(self) -> Line:
        """Say that nothing matches."""
        return styled("Nothing here matches that.", "muted")


class Palette(Dialog[None]):
    """A dialog that searches the actions of the screen beneath it, and the jobs, and runs the chosen entry."""

    DEFAULT_CSS = """
    Palette TextField { margin: 0 1 1 1; }
    Palette PaletteList { height: 14; max-height: 60vh; }
    """
    BINDINGS = [
        key("escape", "back", "Close", "Close this", footer=True),
        Binding("down,ctrl+n", "move(1)"),
        Binding("up,ctrl+p", "move(-1)"),
    ]

    def __init__(self, over: Screen[Any], places: list[PaletteItem]) -> None:
        super().__init__()
        self._items = _action_items(over) + places
        self._choices = PaletteList()
        self._choices.show(self._items)

    def heading(self) -> tuple[Line, Line]:
        """Return the title, and a blank note."""
        return styled("Commands", "strong"), BLANK

    def contents(self) -> list[Widget]:
        """Return the field, and the list beneath it."""
        return [TextField(hint="Type an action or a job", changed=self._show_matches), self._choices]

    def on_mount(self) -> None:
        """Put the focus in the search field."""
        self.set_focus(self.query_one(TextField))

    def _show_matches(self, text: str) -> None:
        """List the entries that hold every typed word, those that match by name first."""
        typed = text.lower().strip()
        matches = [item for item in self._items if _has_words(item, typed.split())]
        matches.sort(key=lambda item: (not item.name.lower().startswith(typed), typed not in item.name.lower()))
        self._choices.items = ()  # so that the cursor goes to the best match, and does not stay on its item
        self._choices.cursor = 0
        self._choices.show(matches)
        self._choices.redraw()

    def action_move(self, by: int) -> None:
        """Move the list's cursor."""
        self._choices.move(by)

    def action_submit(self) -> None:
        """Close the palette, and then run the chosen entry."""
        choice = self._choices.current
        if choice and self.is_active:
            self.dismiss()
            self.app.call_next(choice.run)
