"""Each action is declared once, with `key`; its footer entry, help line and palette entry all come from that.

A screen or widget lists its keys in BINDINGS, answers `check_action` with False for those that don't apply just now,
and calls `refresh_bindings` when that answer may have changed.
"""

from collections.abc import Callable
from typing import Any, Protocol, runtime_checkable

from msgspec import Struct
from textual.binding import ActiveBinding, Binding
from textual.keys import format_key
from textual.screen import Screen

KEY_SPELLINGS = {"enter": "enter", "pageup": "pgup", "pagedown": "pgdn"}


@runtime_checkable
class KeyListener(Protocol):
    """A screen that is told of each key, before anything is done about it."""

    def before_key(self, key: str) -> None:
        """Take note of a key. Its binding, if it has one, runs next."""


@runtime_checkable
class TextReceiver(Protocol):
    """A focused widget that is given printable keys and pastes, which then trigger no binding."""

    def type_text(self, text: str) -> None:
        """Insert what was typed or pasted."""


class PaletteItem(Struct, frozen=True):
    """An entry in the palette: an action, or a place to go."""

    name: str
    meaning: str
    run: Callable[[], object]
    key: str = ""


def key(
    keys: str, action: str, label: str, meaning: str, *, footer: bool = False, palette: bool = True, first: bool = False
) -> Binding:
    """Return a binding of comma-separated `keys` to an action, with a short `label` and a `meaning` for the help.

    `footer` and `palette` say whether the action is listed in those places. A narrow footer keeps the entries that are
    declared earliest. With `first`, the key has priority, and so works in every dialog and text field too.
    """
    spelled = " ".join(KEY_SPELLINGS.get(name) or format_key(name).replace("ctrl+", "^") for name in keys.split(","))
    return Binding(
        keys, action, label, show=footer, key_display=spelled, priority=first, tooltip=meaning, system=not palette
    )


def first_key(binding: Binding) -> str:
    """Return the first of a binding's keys, as the footer spells it."""
    return (binding.key_display or binding.key).split()[0]


def available_bindings(screen: Screen[Any]) -> list[ActiveBinding]:
    """Return the screen's bindings that can be used now, one for each action, with the focused widget's first."""
    found: dict[tuple[int, str], ActiveBinding] = {}
    for active in screen.active_bindings.values():
        if _was_declared_with_key(active.binding):
            found.setdefault((id(active.node), active.binding.action), active)
    return list(found.values())


def declared_bindings(screen: Screen[Any]) -> list[Binding]:
    """Return the bindings made with `key` for the focused widget, its screen and the app, usable now or not."""
    found: dict[str, Binding] = {}
    for node in (screen.focused or screen).ancestors_with_self:
        for node_class in type(node).__mro__:
            for binding in vars(node_class).get("BINDINGS", ()):
                if isinstance(binding, Binding) and _was_declared_with_key(binding):
                    found.setdefault(first_key(binding), binding)
    return list(found.values())


def _was_declared_with_key(binding: Binding) -> bool:
    """Return whether a binding was made by `key`. Textual's own bindings and our plain `Binding`s were not."""
    return bool(binding.key_display and binding.tooltip)


# For whatever scrolls. It supplies action_down, action_up and so on.
MOVES = (
    key("j,down", "down", "Down", "Move down", palette=False),
    key("k,up", "up", "Up", "Move up", palette=False),
    key("pagedown,ctrl+f", "page_down", "Page down", "Move down a page", palette=False),
    key("pageup,ctrl+b", "page_up", "Page up", "Move up a page", palette=False),
    key("g,home", "top", "Top", "Go to the top", palette=False),
    key("G,end", "bottom", "Bottom", "Go to the bottom", palette=False),
)
BACK = key("escape,q", "back", "Back", "Go back", footer=True)
HELP = key("question_mark", "app.help", "Help", "List the keys, and what each mark means", footer=True)
SAVE_COPY = key("C", "app.save_copy", "Save copy", "Save what was last copied to a file")
