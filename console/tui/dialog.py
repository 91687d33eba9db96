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
from console.tui.rows import LinesForWidth, Pager
from console.views.lines import BLANK, Line, as_text, spread, styled

T = TypeVar("T")


class TextField(Input):
    """A line to type in. Enter runs its screen's `submit` action.

    Input's own messages go unused, since they would arrive after later keys.
    """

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
        """Pass the new text to the `changed` callback, if there is one, as soon as the text changes."""
        if self.is_mounted and self._changed:
            self._changed(value)

    def validate_value(self, value: str) -> str:
        """Return the text without its unprintable characters, since a paste can hold anything."""
        return "".join(char for char in value if char.isprintable())

    def type_text(self, text: str) -> None:
        """Insert text at the cursor, in place of any selection."""
        self.replace(text, *self.selection)


class Labelled(Widget):
    """A text field with a label before it."""

    DEFAULT_CSS = """
    Labelled { layout: horizontal; height: 1; padding: 0 1; }
    Labelled > Panel { width: 10; height: 1; }
    """

    def __init__(self, label: str, field: TextField) -> None:
        super().__init__(Panel(lambda width, height: [styled(label, "muted")]), field)


class Prompt(TextField):
    """A text field that covers the footer until Enter or Esc. A subclass's `action_finish` must move the focus."""

    BINDINGS = [Binding("enter", "finish(True)"), Binding("escape", "finish(False)")]

    def action_finish(self, accepted: bool) -> None:
        """End the prompt. `accepted` is True if Enter was pressed, and False if Esc was."""
        raise NotImplementedError

    def on_blur(self) -> None:
        """Remove the prompt when another widget takes the focus, but not when the terminal's window loses the focus."""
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
        """Return the two parts of the top line: the title for the left, and a note for the right."""
        raise NotImplementedError

    def contents(self) -> list[Widget]:
        """Return the widgets beneath the title."""
        raise NotImplementedError

    def rows_besides_text(self) -> int:
        """Return how many rows the contents need apart from the scrolling text."""
        return 0

    def compose(self) -> ComposeResult:
        """Put the title and the contents in a box, above the footer."""
        title = Panel(lambda width, height: [styled(" ") + spread(*self.heading(), width - 2)], id="heading")
        yield Widget(title, *self.contents(), id="box")
        yield Footer()

    def on_resize(self) -> None:
        """Fit the text to the new size."""
        self.fit_to_screen()

    @property
    def text_height(self) -> int:
        """The most rows that the dialog's text may take. Longer text scrolls, so fields and buttons stay in view."""
        frame = 5  # two borders, the heading and its gap, the footer
        return max(1, self.app.size.height - frame - self.rows_besides_text())

    def fit_to_screen(self) -> None:
        """Limit the text to the rows that are left for it, and draw it again."""
        for pager in self.query(Pager):
            pager.styles.max_height = self.text_height
            pager.redraw()
            pager.refresh(layout=True)

    def action_back(self) -> None:
        """Close with no result, unless already closed."""
        if self.is_active:
            self.dismiss()


class TextDialog(Dialog[None]):
    """A dialog that only shows text."""

    BINDINGS = [
        key("escape,q,enter,question_mark", "back", "Close", "Close this", footer=True),
        key("c", "copy", "Copy", "Copy this text", footer=True),
        SAVE_COPY,
    ]

    def __init__(self, title: str, text: LinesForWidth) -> None:
        super().__init__()
        self._heading = styled(title, "strong")
        self._text = text

    def heading(self) -> tuple[Line, Line]:
        """Return the title, and a blank note."""
        return self._heading, BLANK

    def contents(self) -> list[Widget]:
        """Return the text, which scrolls."""
        return [Pager(self._text)]

    def action_copy(self) -> None:
        """Copy the whole text."""
        copy(self.app, as_text(self._text(100)), "this text")
