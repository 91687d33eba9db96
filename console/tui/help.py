"""The keys of the screen that help was asked from, and what each state means."""

from typing import Any

from textual.binding import Binding
from textual.screen import Screen

from console.tui.dialog import TextDialog
from console.tui.keys import MOVES, available_bindings, declared_bindings
from console.tui.screens.parts import section, state_glossary
from console.views.lines import Line, pad, styled, wrap

KEY_WIDTH = 15


def help_dialog(screen: Screen[Any]) -> TextDialog:
    """Build a screen's help dialog, which lists its action keys, the movement keys and the states of a job."""
    bindings = sorted(declared_bindings(screen), key=lambda binding: not binding.show)
    usable = {active.binding.key_display for active in available_bindings(screen)}
    bindings = [binding for binding in bindings if not _is_absent_tab(binding, usable)]
    move_keys = {binding.key for binding in MOVES}
    actions = [binding for binding in bindings if binding.key not in move_keys]
    moves = [binding for binding in bindings if binding.key in move_keys]

    def help_lines(width: int) -> list[Line]:
        lines = _key_lines(actions, usable, width)
        lines += section("Moving", _key_lines(moves, usable, width), width)
        return lines + section("States, worst first", state_glossary(width), width)

    return TextDialog("Help: no key changes anything until you confirm it", help_lines)


def _is_absent_tab(binding: Binding, usable: set[str | None]) -> bool:
    """Return whether a key is that of a tab which the screen does not have, as Hosts is with no other hosts."""
    return binding.action.startswith("tab(") and binding.key_display not in usable


def _key_lines(bindings: list[Binding], usable: set[str | None], width: int) -> list[Line]:
    """Draw each binding's keys and meaning. A binding whose `key_display` is not in `usable` is drawn faintly."""
    lines: list[Line] = []
    for binding in bindings:
        key_ink, text_ink = ("key", "text") if binding.key_display in usable else ("faint", "faint")
        keys = pad(styled(binding.key_display or "", key_ink), KEY_WIDTH)
        lines += wrap(styled(binding.tooltip, text_ink), width, keys)
    return lines
