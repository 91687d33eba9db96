"""What every screen can count on: the themes, help, the palette, safe messages and ASCII mode."""

import os
import signal
import traceback
from collections.abc import Sequence

from rich.segment import Segment
from rich.text import Text
from textual.app import App
from textual.binding import Binding
from textual.color import Color
from textual.events import Event, Key, Paste
from textual.filter import LineFilter
from textual.notifications import SeverityLevel
from textual.widget import AwaitMount

from console.text.sanitizing import sanitize
from console.tui.keys import HELP, SAVE_COPY, KeyListener, PaletteItem, TextReceiver, key
from console.tui.theme import DARK, LIGHT, TERMINAL, choose_theme, themes
from console.views.ascii import to_ascii

# What only the console draws: bars, borders, cursors and shading.
DRAWING_TO_ASCII = str.maketrans("▌▐▊▎┃┊━╌░▀▔▁▂▃▄▅▆▇█╭╮╰╯┌┐└┘", ">|||#:=-/--__.-=+*#++++++++")


class AsciiFilter(LineFilter):
    """Draws everything with ASCII, for poor fonts."""

    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        """Replace each mark and border with its nearest ASCII character."""
        return [
            Segment(to_ascii(text).translate(DRAWING_TO_ASCII), style, control) for text, style, control in segments
        ]


def _typed_text(event: Key | Paste) -> str | None:
    """Return the pasted text or the key's character, or None for a key that prints nothing, such as an arrow."""
    if isinstance(event, Paste):
        return event.text
    return event.character if event.is_printable else None


class BaseApp(App[None], inherit_bindings=False):
    """An app that handles keys strictly in order. It knows nothing of the board."""

    TITLE = "runroll"
    ALLOW_SELECT = False
    ENABLE_COMMAND_PALETTE = False
    CSS = """
    ToastRack { margin-bottom: 0; overflow-y: hidden; }
    Toast { width: 100%; max-width: 100%; padding: 0 1; margin: 0; background: $panel; }
    Toast:ansi { background: ansi_default; text-style: reverse; }
    Toast.-information { border-left: outer $accent; }
    """
    BINDINGS = [
        HELP,
        key("ctrl+p,colon", "palette", "Commands", "Search the actions and the jobs", palette=False),
        SAVE_COPY,
        key("t", "next_theme", "Theme", "Switch between dark, light and the terminal's own colours"),
        key("ctrl+z", "suspend", "Suspend", "Go to the shell; fg comes back", palette=False, first=True),
        Binding("ctrl+c", "quit", priority=True),
    ]

    def __init__(self, *, plain: bool = False, theme: str | None = None) -> None:
        theme = theme or choose_theme()
        super().__init__(ansi_color=theme == TERMINAL)
        for known_theme in themes():
            self.register_theme(known_theme)
        # Setting `theme` in the usual way would style the whole app a second time before its first paint.
        self.set_reactive(App.theme, theme)
        self.stylesheet.set_variables(self.get_css_variables())
        self.animation_level = "none"
        self._ascii_filters = [AsciiFilter()] if plain else []
        self._is_message_shown = False

    def get_line_filters(self) -> Sequence[LineFilter]:
        """Return Textual's output filters, and also the ASCII filter if the app was started with `plain`."""
        return [*super().get_line_filters(), *self._ascii_filters]

    def notify(
        self,
        message: str,
        *,
        title: str = "",
        severity: SeverityLevel = "information",
        timeout: float | None = None,
        markup: bool = False,
    ) -> None:
        """Show a message over the footer, replacing any earlier message. The text is sanitized, and is never markup."""
        self.clear_notifications()
        self._is_message_shown = True
        super().notify(sanitize(message), title=sanitize(title), severity=severity, timeout=timeout, markup=False)

    async def on_event(self, event: Event) -> None:
        """Handle keys and pastes here, and leave every other event to Textual."""
        if isinstance(event, Key | Paste):
            await self._handle_input(event)
        else:
            await super().on_event(event)

    async def _handle_input(self, event: Key | Paste) -> None:
        """Deal with a key or a paste wholly before the next.

        Textual would pass it from queue to queue, where keys that a slow link delivers together overtake each other,
        and an action could fall on the job that the cursor had just left.
        """
        if not self.screen.is_mounted:
            await AwaitMount(self.screen, [self.screen])
        self.app_focus = True
        if self._is_message_shown:
            self._is_message_shown = False
            self.clear_notifications()
        text = _typed_text(event)
        if text and isinstance(self.focused, TextReceiver):
            self.focused.type_text(text.splitlines()[0])
        elif isinstance(event, Key):
            await self._run_binding(event.key)

    async def _run_binding(self, pressed: str) -> None:
        """Tell the screen of a key, and then run the action that is bound to it, priority bindings first."""
        if isinstance(self.screen, KeyListener):
            self.screen.before_key(pressed)
        if not await self._check_bindings(pressed, priority=True):
            await self._check_bindings(pressed)

    def _handle_exception(self, error: Exception) -> None:
        """Exit with a plain traceback. Textual's own lists local variables, which may hold keys and ping URLs."""
        cause = getattr(error, "error", error)  # a worker's failure wraps the real one
        self._exit_renderables.append(Text(sanitize("".join(traceback.format_exception(cause)), multiline=True)))
        super()._handle_exception(error)
        del self._exit_renderables[1:]

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """Return whether a key applies: not the palette in a dialog, saving before a copy, or themes under NO_COLOR."""
        if action == "palette":
            return not self.screen.is_modal
        if action == "save_copy":
            return bool(self.clipboard)
        if action == "next_theme":
            return not self.no_color
        return True

    def palette_places(self) -> list[PaletteItem]:
        """Return the palette's entries that go somewhere, such as to a job. There are none by default."""
        return []

    def action_help(self) -> None:
        """Show the help for the present screen."""
        from console.tui.help import help_dialog

        self.push_screen(help_dialog(self.screen))

    def action_palette(self) -> None:
        """Open the palette."""
        from console.tui.palette import Palette

        self.push_screen(Palette(self.screen, self.palette_places()))

    def action_suspend(self) -> None:
        """Suspend the console and return to the shell, as ctrl-z does. If there is no shell, only show a warning."""
        has_no_shell = self.is_headless or os.getpgrp() == os.getsid(0)
        if has_no_shell:
            self.notify("There is no shell here to go back to.", severity="warning")
            return
        # The whole group stops, as in any program, or a `make` or `sudo` above us would keep the shell waiting.
        with self.suspend():  # first, since the shell takes the terminal as soon as any of the group stops
            os.killpg(os.getpgrp(), signal.SIGTSTP)

    def action_save_copy(self) -> None:
        """Save what was last copied to a file."""
        from console.tui.clipboard import save_copy

        save_copy(self)

    def action_next_theme(self) -> None:
        """Switch to the next theme, and say how to keep it."""
        next_theme = {DARK: LIGHT, LIGHT: TERMINAL, TERMINAL: DARK}[self.theme]
        self.ansi_color = next_theme == TERMINAL
        self.theme = next_theme
        self.notify(f"To start like this every time, set RUNROLL_THEME={next_theme}")
