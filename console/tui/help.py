"""The keys of the screen that help was asked from, and what each state means."""

from typing import Any

from textual.screen import Screen

from console.tui.dialog import TextDialog
from console.tui.keys import MOVES, available_bindings, declared_bindings
from console.tui.screens.parts import section, state_glossary
from console.views.lines import Line, pad, styled, wrap


def help_dialog(screen: Screen[Any]) -> TextDialog:
    bindings = sorted(declared_bindings(screen), key=lambda binding: not binding.show)
    usable = {active.binding.key_display for active in available_bindings(screen)}
    moves = {binding.key for binding in MOVES}

    def entries(width: int, *, moving: bool) -> list[Line]:
        lines: list[Line] = []
        for binding in bindings:
            if (binding.key in moves) == moving:
                inks = ("key", "text") if binding.key_display in usable else ("faint", "faint")
                lines += wrap(
                    styled(binding.tooltip, inks[1]), width, pad(styled(binding.key_display or "", inks[0]), 15)
                )
        return lines

    def text(width: int) -> list[Line]:
        moving = section("Moving", entries(width, moving=True), width)
        return entries(width, moving=False) + moving + section("States, worst first", state_glossary(width), width)

    return TextDialog("Help: no key changes anything until you confirm it", text)
