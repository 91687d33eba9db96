"""Each action is declared once, with `key`; its footer entry, help line and palette entry all come from that.

A screen or widget lists its keys in BINDINGS, answers `check_action` with False for those that don't apply just now,
and calls `refresh_bindings` when that answer may have changed.
"""

from typing import Any, Protocol, runtime_checkable

from textual.binding import ActiveBinding, Binding
from textual.keys import format_key
from textual.screen import Screen

SPELLED = {"enter": "enter", "pageup": "pgup", "pagedown": "pgdn"}


@runtime_checkable
class KeyListener(Protocol):
    """A screen that is told of each key, before anything is done about it."""

    def hear(self, key: str) -> None: ...


@runtime_checkable
class TextReceiver(Protocol):
    def take(self, text: str) -> None: ...


def key(
    keys: str, action: str, label: str, meaning: str, *, footer: bool = False, palette: bool = True, first: bool = False
) -> Binding:
    """`keys` are separated by commas. A narrow footer keeps the entries that are declared first.

    A key that is taken `first` works in every dialog and text field too.
    """
    spelled = " ".join(SPELLED.get(name) or format_key(name).replace("ctrl+", "^") for name in keys.split(","))
    return Binding(keys, action, label, footer, spelled, priority=first, tooltip=meaning, system=not palette)


def first_key(binding: Binding) -> str:
    return (binding.key_display or binding.key).split()[0]


def available_bindings(screen: Screen[Any]) -> list[ActiveBinding]:
    """The actions that apply now, each once, those of the focused widget first."""
    found: dict[tuple[int, str], ActiveBinding] = {}
    for active in screen.active_bindings.values():
        if _is_ours(active.binding):
            found.setdefault((id(active.node), active.binding.action), active)
    return list(found.values())


def declared_bindings(screen: Screen[Any]) -> list[Binding]:
    """Every action of a screen, whether or not it applies now."""
    nodes = (screen.focused or screen).ancestors_with_self
    bindings = [each for node in nodes for kind in type(node).__mro__ for each in vars(kind).get("BINDINGS", ())]
    found: dict[str, Binding] = {}
    for binding in bindings:
        if isinstance(binding, Binding) and _is_ours(binding):
            found.setdefault(first_key(binding), binding)
    return list(found.values())


def _is_ours(binding: Binding) -> bool:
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
