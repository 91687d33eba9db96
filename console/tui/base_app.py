"""What every screen can count on: the themes, help, the palette, safe messages and ASCII mode."""

import os
import signal
import traceback
from collections.abc import Callable, Sequence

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
from console.tui.keys import HELP, SAVE_COPY, KeyListener, TextReceiver, key
from console.tui.theme import DARK, LIGHT, TERMINAL, choose_theme, themes
from console.views.ascii import to_ascii

# What only the console draws: bars, borders, cursors and shading.
DRAWING = str.maketrans("▌▐▊▎┃┊━╌░▀▔▁▂▃▄▅▆▇█╭╮╰╯┌┐└┘", ">|||#:=-/--__.-=+*#++++++++")


class AsciiFilter(LineFilter):
    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [Segment(to_ascii(text).translate(DRAWING), style, control) for text, style, control in segments]


class BaseApp(App[None], inherit_bindings=False):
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
        for each in themes():
            self.register_theme(each)
        # Setting `theme` in the usual way would style the whole app a second time before its first paint.
        self.set_reactive(App.theme, theme)
        self.stylesheet.set_variables(self.get_css_variables())
        self.animation_level = "none"
        self._ascii = [AsciiFilter()] if plain else []
        self._said = False

    def get_line_filters(self) -> Sequence[LineFilter]:
        return [*super().get_line_filters(), *self._ascii]

    def notify(
        self,
        message: str,
        *,
        title: str = "",
        severity: SeverityLevel = "information",
        timeout: float | None = None,
        markup: bool = False,
    ) -> None:
        """Shown as written, in place of the last message. It covers the footer, the one row that holds no news."""
        self.clear_notifications()
        self._said = True
        super().notify(sanitize(message), title=sanitize(title), severity=severity, timeout=timeout, markup=False)

    async def on_event(self, event: Event) -> None:
        await (self._take(event) if isinstance(event, Key | Paste) else super().on_event(event))

    async def _take(self, event: Key | Paste) -> None:
        """Each key is dealt with wholly before the next.

        Textual would pass it from queue to queue, where keys that a slow link delivers together overtake each other,
        and an action could fall on the job that the cursor had just left.
        """
        if not self.screen.is_mounted:
            await AwaitMount(self.screen, [self.screen])
        self.app_focus = True
        if self._said:
            self._said = False
            self.clear_notifications()
        text = event.text if isinstance(event, Paste) else event.character if event.is_printable else None
        if text and isinstance(self.focused, TextReceiver):
            self.focused.take(text.splitlines()[0])
        elif isinstance(event, Key):
            if isinstance(self.screen, KeyListener):
                self.screen.hear(event.key)
            if not await self._check_bindings(event.key, priority=True):
                await self._check_bindings(event.key)

    def _handle_exception(self, error: Exception) -> None:
        # Textual's own report lists local variables, which may hold keys and ping URLs.
        cause = getattr(error, "error", error)  # a worker's failure wraps the real one
        self._exit_renderables.append(Text(sanitize("".join(traceback.format_exception(cause)), multiline=True)))
        super()._handle_exception(error)
        del self._exit_renderables[1:]

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "palette":
            return not self.screen.is_modal
        if action == "save_copy":
            return bool(self.clipboard)
        return not (action == "next_theme" and self.no_color)

    def destinations(self) -> list[tuple[str, str, Callable[[], object]]]:
        """What the palette offers besides actions: a name, a few words about it, and what choosing it does."""
        return []

    def action_help(self) -> None:
        from console.tui.help import help_dialog

        self.push_screen(help_dialog(self.screen))

    def action_palette(self) -> None:
        from console.tui.palette import Palette

        self.push_screen(Palette(self.screen, self.destinations()))

    def action_suspend(self) -> None:
        """The whole group stops, as in any program, or a `make` or `sudo` above us would keep the shell waiting."""
        if self.is_headless or os.getpgrp() == os.getsid(0):
            self.notify("There is no shell here to go back to.", severity="warning")
        else:
            with self.suspend():  # first, since the shell takes the terminal as soon as any of the group stops
                os.killpg(os.getpgrp(), signal.SIGTSTP)

    def action_save_copy(self) -> None:
        from console.tui.clipboard import save_copy

        save_copy(self)

    def action_next_theme(self) -> None:
        following = {DARK: LIGHT, LIGHT: TERMINAL, TERMINAL: DARK}[self.theme]
        self.ansi_color = following == TERMINAL
        self.theme = following
        self.notify(f"To start like this every time, set RUNROLL_THEME={following}")
