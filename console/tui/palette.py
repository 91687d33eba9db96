"""Search the actions that apply just now, and the jobs."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from textual.binding import Binding
from textual.screen import Screen
from textual.widget import Widget

from console.tui.dialog import Dialog, TextField
from console.tui.keys import available_bindings, first_key, key
from console.tui.rows import Rows
from console.views.lines import BLANK, Line, pad, spread, styled


class PaletteItem(NamedTuple):
    name: str
    meaning: str
    does: Callable[[], object]
    key: str = ""


class PaletteList(Rows[PaletteItem], can_focus=False):
    def row(self, item: PaletteItem, width: int) -> Line:
        return spread(pad(styled(item.name), 18) + styled(f" {item.meaning}", "muted"), styled(item.key, "key"), width)

    def when_empty(self) -> Line:
        return styled("Nothing here matches that.", "muted")


class Palette(Dialog[None]):
    DEFAULT_CSS = """
    Palette TextField { margin: 0 1 1 1; }
    Palette PaletteList { height: 14; max-height: 60vh; }
    """
    BINDINGS = [
        key("escape", "back", "Close", "Close this", footer=True),
        Binding("down,ctrl+n", "move(1)"),
        Binding("up,ctrl+p", "move(-1)"),
    ]

    def __init__(self, over: Screen[Any], destinations: list[tuple[str, str, Callable[[], object]]]) -> None:
        super().__init__()
        run = over.app.run_action
        self._all = [
            PaletteItem(binding.description, binding.tooltip, partial(run, binding.action, node), first_key(binding))
            for node, binding, *_ in sorted(available_bindings(over), key=lambda active: not active.binding.show)
            if not binding.system
        ]
        self._all += [PaletteItem(*destination) for destination in destinations]
        self._choices = PaletteList()
        self._choices.show(self._all)

    def heading(self) -> tuple[Line, Line]:
        return styled("Commands", "strong"), BLANK

    def contents(self) -> list[Widget]:
        return [TextField(hint="Type an action or a job", changed=self._narrow), self._choices]

    def on_mount(self) -> None:
        self.set_focus(self.query_one(TextField))

    def _narrow(self, text: str) -> None:
        typed = text.lower().strip()
        found = [each for each in self._all if all(w in f"{each.name} {each.meaning}".lower() for w in typed.split())]
        found.sort(key=lambda each: (not each.name.lower().startswith(typed), typed not in each.name.lower()))
        self._choices.items, self._choices.cursor = (), 0
        self._choices.show(found)
        self._choices.redraw()

    def action_move(self, by: int) -> None:
        self._choices.move(by)

    def action_submit(self) -> None:
        if (choice := self._choices.current) and self.is_active:
            self.dismiss()
            self.app.call_next(choice.does)
