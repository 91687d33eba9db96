"""The console: one board, shared by its screens, and a way to do slow work beside them."""

import time
from collections.abc import Callable
from functools import partial
from threading import Thread
from typing import TypeVar

from textual.events import Event, Key

from console.backend.poller import BoardPoller, describe_error
from console.backend.protocol import Backend
from console.model.board import Board, JobDetail
from console.tui.base_app import BaseApp
from console.tui.board_screen import BoardScreen
from console.tui.excerpts import ExcerptCache
from console.tui.home import HomeScreen
from console.tui.screens.header import ConsoleHealth

T = TypeVar("T")
OLD = 12  # seconds without a refresh before the board is marked as old
NO_BOARD = Board(at=0, since=0, host="", timezone="UTC")


class ConsoleApp(BaseApp):
    def __init__(self, feed: BoardPoller, *, plain: bool = False, theme: str | None = None) -> None:
        super().__init__(plain=plain, theme=theme)
        self.feed = feed
        self.excerpts = ExcerptCache(self)
        self.board = NO_BOARD
        self.health = ConsoleHealth()
        self.edition = 0  # counts the changes to those two
        self.reach = 0.0  # how far back the operator has asked to look

    @property
    def backend(self) -> Backend:
        return self.feed.backend

    @property
    def loaded(self) -> bool:
        return self.board is not NO_BOARD

    @property
    def page(self) -> BoardScreen | None:
        """The topmost screen that shows the board."""
        return next((screen for screen in reversed(self.screen_stack) if isinstance(screen, BoardScreen)), None)

    def report(self, name: str) -> JobDetail | None:
        is_on_board = any(summary.job.name == name for summary in self.board.jobs)
        return self.feed.jobs[name].detail if is_on_board else None

    def get_default_screen(self) -> HomeScreen:
        self.feed.on_change = lambda: self.call_later(self.take_news)
        self._read_feed()
        return HomeScreen()

    def on_ready(self) -> None:
        self.set_interval(5, self.take_news)  # a refresh that hangs sends no news of itself

    async def on_event(self, event: Event) -> None:
        if isinstance(event, Key):
            self.feed.looked_at = time.time()
        await super().on_event(event)

    def _read_feed(self) -> None:
        feed, before = self.feed, (self.board, self.health)
        age = time.time() - feed.checked_at
        age = 0 if age < OLD else age // 60 * 60 or age // 10 * 10
        self.board = feed.board or NO_BOARD
        self.health = ConsoleHealth(feed.config.readonly, age, feed.failure, feed.config_problems, feed.progress)
        self.edition += self.board is not before[0] or self.health != before[1]

    def take_news(self) -> None:
        self._read_feed()
        if self.page:
            self.page.catch_up()

    def redraw(self) -> None:
        if self.page:
            self.page.redraw()

    def background(
        self,
        work: Callable[[], T],
        done: Callable[[T], object],
        failed: Callable[[str], object] | None = None,
        *,
        writes: bool = False,
    ) -> None:
        """Do `work` in a thread, and pass on what comes of it in this one. Quitting waits only for work that writes."""

        def run() -> None:
            try:
                result = work()
            except Exception as error:
                self.call_later(failed or partial(self.notify, severity="error"), describe_error(error))
            else:
                self.call_later(done, result)

        Thread(target=run, daemon=not writes).start()

    def open_job(self, name: str, *, at: float | None = None, rerun: str | None = None, verify: bool = False) -> None:
        """`at` is the time of the run or slot to select; `rerun` is the id of a run to follow."""
        from console.tui.job import JobScreen

        if (report := self.report(name)) is None:
            return
        screen = JobScreen(report, at=at, rerun=rerun, verify=verify)
        if isinstance(self.screen, JobScreen):
            self.switch_screen(screen)
        else:
            self.push_screen(screen)

    def destinations(self) -> list[tuple[str, str, Callable[[], object]]]:
        jobs = self.board.jobs
        return [(r.job.name, f"Open this job ({r.state})", partial(self.open_job, r.job.name)) for r in jobs]
