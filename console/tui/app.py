"""The console: it joins the poller to the screens."""

import time
from functools import partial

from textual.events import Event, Key

from console.backend.poller import BoardPoller
from console.tui.base_app import BaseApp
from console.tui.board_screen import BoardScreen
from console.tui.excerpts import ExcerptCache
from console.tui.home import HomeScreen
from console.tui.keys import PaletteItem
from console.tui.state import BoardState

CHECK_EVERY = 5  # seconds; a refresh that hangs sends no news of itself


class ConsoleApp(BaseApp):
    """Shows a poller's board, and keeps the topmost screen up to date with it."""

    def __init__(self, poller: BoardPoller, *, plain: bool = False, theme: str | None = None) -> None:
        super().__init__(plain=plain, theme=theme)
        self.state = BoardState(poller, self._redraw)

    @property
    def _board_screen(self) -> BoardScreen | None:
        """The topmost screen that shows the board, or None if no such screen is open."""
        return next((screen for screen in reversed(self.screen_stack) if isinstance(screen, BoardScreen)), None)

    def get_default_screen(self) -> HomeScreen:
        """Start listening to the poller, and return the first screen."""
        self.state.poller.on_change = lambda: self.call_later(self.show_latest_board)
        self.state.update()
        return HomeScreen(self.state, ExcerptCache(self, self.state))

    def on_ready(self) -> None:
        """Start the timer that notices when the board grows old."""
        self.set_interval(CHECK_EVERY, self.show_latest_board)

    async def on_event(self, event: Event) -> None:
        """Handle an event. For a key press, first record the time as when the operator last looked at the board."""
        if isinstance(event, Key):
            self.state.poller.looked_at = time.time()
        await super().on_event(event)

    def show_latest_board(self) -> None:
        """Take whatever the poller has now, and show it if it is new."""
        self.state.update()
        if screen := self._board_screen:
            screen.show_board_if_changed()

    def _redraw(self) -> None:
        if screen := self._board_screen:
            screen.redraw()

    def palette_places(self) -> list[PaletteItem]:
        """Return one palette entry for each job, which opens that job's screen."""
        return [
            PaletteItem(summary.job.name, f"Open this job ({summary.state})", partial(self._open_job, summary.job.name))
            for summary in self.state.board.jobs
        ]

    def _open_job(self, name: str) -> None:
        if screen := self._board_screen:
            screen.open_job(name)
