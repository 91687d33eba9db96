"""The frame that every dialog shares, and a line to type in."""

from collections.abc import Callable
from typing import TypeVar

from textual.app import ComposeResult
from textual.binding import Binding
from textual.screen import ModalScreen
from textual.widget import Widget
from textual.widgets import Input

from console.tui.canvas import Panel
from console.tui.clipboard import copy
from console.tui.footer import Footer
from console.tui.keys import SAVE_COPY, key
from console.tui.rows import Draw, Pager
from console.views.lines import BLANK, Line, as_text, spread, styled

T = TypeVar("T")


class TextField(Input):
    """Enter runs its dialog's `submit` action. Input's own messages go unused, since they come after later keys."""

    DEFAULT_CSS = """
    TextField, TextField.-textual-compact { width: 1fr; height: 1; border: none; padding: 0 1; background: $surface; }
    TextField:focus, TextField.-textual-compact:focus { background: $panel; background-tint: 0%; }
    TextField:ansi { text-style: underline; }
    """

    BINDINGS = [key("enter", "screen.submit", "Confirm", "Go on with what is typed", footer=True)]

    def __init__(self, value: str = "", *, hint: str = "", changed: Callable[[str], None] | None = None) -> None:
        super().__init__(value, placeholder=hint, compact=True, select_on_focus=False)
        self.cursor_blink = False  # it would repaint twice a second
        self._changed = changed

    def watch_value(self, value: str) -> None:
        if self.is_mounted and self._changed:
            self._changed(value)

    def validate_value(self, value: str) -> str:
        return "".join(char for char in value if char.isprintable())  # a paste can hold anything

    def take(self, text: str) -> None:
        self.replace(text, *self.selection)


class Labelled(Widget):
    DEFAULT_CSS = """
    Labelled { layout: horizontal; height: 1; padding: 0 1; }
    Labelled > Panel { width: 10; height: 1; }
    """

    def __init__(self, label: str, field: TextField) -> None:
        super().__init__(Panel(lambda width, height: [styled(label, "muted")]), field)


class Prompt(TextField):
    """A field in the footer's place until Enter or Esc. Subclasses supply the action, which moves the focus."""

    BINDINGS = [Binding("enter", "finish(True)"), Binding("escape", "finish(False)")]

    def action_finish(self, accepted: bool) -> None:
        raise NotImplementedError

    def on_blur(self) -> None:
        if self.app.app_focus:
            self.query_ancestor(Labelled).remove()


class Dialog(ModalScreen[T]):
    """A box with a title, over a dimmed screen. Subclasses supply `heading` and `contents`."""

    DEFAULT_CSS = """
    Dialog { align: center middle; overflow: hidden; background: $background 70%; }
    Dialog > #box { width: 96; max-width: 100%; height: auto; border: round $accent; background: $background; }
    Dialog #heading { height: 2; }
    Dialog Pager { height: auto; }
    """

    def heading(self) -> tuple[Line, Line]:
        """The title, and a note for the other end of its line."""
        raise NotImplementedError

    def contents(self) -> list[Widget]:
        raise NotImplementedError

    def rows_besides_text(self) -> int:
        return 0

    def compose(self) -> ComposeResult:
        title = Panel(lambda width, height: [styled(" ") + spread(*self.heading(), width - 2)], id="heading")
        yield Widget(title, *self.contents(), id="box")
        yield Footer()

    def on_resize(self) -> None:
        self.fit()

    @property
    def room(self) -> int:
        """The most rows that the text may have. Past that it scrolls, so that what is below it always shows."""
        frame = 5  # two borders, the heading and its gap, the footer
        return max(1, self.app.size.height - frame - self.rows_besides_text())

    def fit(self) -> None:
        for pager in self.query(Pager):
            pager.styles.max_height = self.room
            pager.redraw()
            pager.refresh(layout=True)

    def action_back(self) -> None:
        if self.is_active:
            self.dismiss()


class TextDialog(Dialog[None]):
    BINDINGS = [
        key("escape,q,enter,question_mark", "back", "Close", "Close this", footer=True),
        key("c", "copy", "Copy", "Copy this text", footer=True),
        SAVE_COPY,
    ]

    def __init__(self, title: str, text: Draw) -> None:
        super().__init__()
        self._heading, self._text = styled(title, "strong"), text

    def heading(self) -> tuple[Line, Line]:
        return self._heading, BLANK

    def contents(self) -> list[Widget]:
        return [Pager(self._text)]

    def action_copy(self) -> None:
        copy(self.app, as_text(self._text(100)), "this text")
