"""What every screen shares."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

from textual.app import App

from console.backend.poller import BoardPoller
from console.backend.protocol import Backend, JobLogs
from console.model.board import Board, JobDetail, JobSummary
from console.tui.background import run_in_background
from console.tui.screens.header import ConsoleHealth
from console.views.board import cache_per_board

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
        self.version = 0  # counts the changes to those two, and the details that come late
        self.lookback = 0  # how many seconds back the operator has asked to look
        self._board_backend = poller.backend
        self._details_version = 0
        self._logs: dict[str, JobLogs] = {}

    @property
    def backend(self) -> Backend:
        """The backend for the config as it is now. Its calls may block, so they belong in the background."""
        return self.poller.backend

    @property
    def is_loaded(self) -> bool:
        """Whether the first board has come."""
        return self.board is not NO_BOARD

    def summary(self, name: str) -> JobSummary | None:
        """Return a job's summary, or None if it is not on the board."""
        return _jobs_by_name(self.board).get(name)

    def detail(self, name: str) -> JobDetail | None:
        """Return a job in full, or None if it is not on the board or its host has yet to send that."""
        summary = self.summary(name)
        return self.poller.details.get(self._board_backend, summary) if summary else None

    def when_detailed(self, app: App[Any], name: str, use: Callable[[JobDetail], object]) -> None:
        """Call `use` with a job's detail, at once or when its host has sent that. Do nothing if it is off the board."""
        summary = self.summary(name)
        if detail := self.detail(name):
            use(detail)
        elif summary:
            run_in_background(app, partial(self.poller.details.fetch, self._board_backend, summary), use)

    def with_history(self, summary: JobSummary) -> JobSummary:
        """Return a job with all its runs, slots and beats. Another host's stays brief until those have come."""
        if not summary.is_brief:
            return summary
        return self.poller.details.get(self._board_backend, summary) or summary

    def logs(self, name: str) -> JobLogs:
        """Return the logs of a job that is on the board, or was when they were last asked for."""
        if self.summary(name):
            self._logs[name] = self._board_backend.logs(name)
        return self._logs[name]

    def update(self) -> None:
        """Copy the poller's latest board and health, and add one to `version` if either has changed."""
        poller = self.poller
        with poller.changing:
            board, backend = poller.board or NO_BOARD, poller.board_backend
        health = ConsoleHealth(
            readonly=poller.config.readonly,
            age=_shown_age(time.time() - poller.checked_at),
            failure=poller.failure,
            config_problems=poller.config_problems,
            progress=poller.progress,
        )
        if board is not self.board or health != self.health or poller.details.version != self._details_version:
            self.version += 1
        self._details_version = poller.details.version
        self._board_backend = backend
        self.board = board
        self.health = health


@cache_per_board
def _jobs_by_name(board: Board) -> dict[str, JobSummary]:
    return {summary.job.name: summary for summary in board.jobs}


def _shown_age(seconds: float) -> float:
    """Return a board's age rounded down to 10 seconds or, past a minute, to minutes. It is 0 below `OLD_AFTER`.

    The rounding keeps the screen from changing every second.
    """
    if seconds < OLD_AFTER:
        return 0
    step = 10 if seconds < 60 else 60
    return seconds // step * step
