"""What every screen shares."""

import time
from collections.abc import Callable

from console.backend.poller import BoardPoller
from console.backend.protocol import Backend, JobLogs
from console.model.board import Board, JobDetail
from console.tui.screens.header import ConsoleHealth

OLD_AFTER = 12  # seconds without a refresh before the board is marked as old
NO_BOARD = Board(at=0, since=0, host="", timezone="UTC")


class BoardState:
    """The board that is on the screen, and the poller behind it. Only the UI thread changes it.

    Widgets are given this, and know nothing of the app. `redraw` repaints the screen that shows the board.
    """

    def __init__(self, poller: BoardPoller, redraw: Callable[[], None]) -> None:
        self.poller = poller
        self.redraw = redraw
        self.board = NO_BOARD
        self.health = ConsoleHealth()
        self.version = 0  # counts the changes to those two
        self.lookback = 0  # how many seconds back the operator has asked to look

    @property
    def backend(self) -> Backend:
        """The backend for the config as it is now. Its calls may block, so they belong in the background."""
        return self.poller.backend

    @property
    def is_loaded(self) -> bool:
        """Whether the first board has come."""
        return self.board is not NO_BOARD

    def detail(self, name: str) -> JobDetail | None:
        """Return a job in full, or None if it is not on the board."""
        is_on_board = any(summary.job.name == name for summary in self.board.jobs)
        return self.poller.jobs[name].detail if is_on_board else None

    def logs(self, name: str) -> JobLogs:
        """Return the logs of a job that is on the board, or once was."""
        return self.poller.jobs[name].logs

    def update(self) -> None:
        """Copy the poller's latest board and health, and add one to `version` if either has changed."""
        poller = self.poller
        board = poller.board or NO_BOARD
        health = ConsoleHealth(
            readonly=poller.config.readonly,
            age=_shown_age(time.time() - poller.checked_at),
            failure=poller.failure,
            config_problems=poller.config_problems,
            progress=poller.progress,
        )
        if board is not self.board or health != self.health:
            self.version += 1
        self.board = board
        self.health = health


def _shown_age(seconds: float) -> float:
    """Return a board's age rounded down to 10 seconds or, past a minute, to minutes. It is 0 below `OLD_AFTER`.

    The rounding keeps the screen from changing every second.
    """
    if seconds < OLD_AFTER:
        return 0
    step = 10 if seconds < 60 else 60
    return seconds // step * step
