"""The few lines of output that a screen shows, fetched in the background and remembered briefly."""

import time
from collections.abc import Sequence
from functools import partial
from typing import Any

from msgspec import Struct
from msgspec.structs import replace
from textual.app import App

from console.model.board import JobSummary
from console.model.records import Outcome, Run
from console.tui.background import run_in_background
from console.tui.state import BoardState
from console.views.lines import Line, styled

MOST_KEPT = 64
MOST_AT_ONCE = 3  # more than one, so that a log on a dead mount holds up only its own job
FRESH_FOR = 50
KEY_PAUSE = 0.08  # while a key is held down, no log is opened for the rows that go by


class ExcerptKey(Struct, frozen=True):
    """Names an excerpt by its job, its run's time (None if no run was given) and the most lines wanted."""

    job: str
    run_time: float | None
    limit: int


class Excerpt(Struct, frozen=True):
    """Some lines of a run's output, with the board's time and the run's outcome when they were asked for."""

    at: float
    outcome: Outcome | None
    lines: Sequence[Line] = ()

    def is_fresh(self, outcome: Outcome | None, now: float) -> bool:
        """Return whether these lines can be reused, given the run's present `outcome` and the board's time `now`.

        They can if the outcome is unchanged and they are at most `FRESH_FOR` seconds old. A running job's lines expire
        with the next board.
        """
        lifetime = 0 if outcome is Outcome.RUNNING else FRESH_FOR
        return self.outcome is outcome and now - self.at <= lifetime


class ExcerptCache:
    """Keeps a few lines of each run's output. It fetches missing lines in the background, then redraws the screen."""

    def __init__(self, app: App[Any], state: BoardState) -> None:
        self._app = app
        self._state = state
        self._known: dict[ExcerptKey, Excerpt] = {}  # oldest first
        self._fetching: set[ExcerptKey] = set()
        self._is_timer_set = False

    def get(self, summary: JobSummary, run: Run | None, limit: int) -> Sequence[Line]:
        """Return up to `limit` cached lines of a run's output, and start fetching them if they are missing or old.

        The result is empty until the first fetch ends. The screen is redrawn when new lines come.
        """
        key = ExcerptKey(summary.job.name, run.time if run else None, limit)
        outcome = run.outcome if run else None
        now = self._state.board.at
        known = self._known.get(key)
        if known and known.is_fresh(outcome, now):
            return known.lines
        has_room = key not in self._fetching and len(self._fetching) < MOST_AT_ONCE
        if has_room and self._check_keys_paused():
            self._start_fetch(key, run, Excerpt(now, outcome))
        return known.lines if known else ()

    def _check_keys_paused(self) -> bool:
        """Return whether the operator has stopped pressing keys. If not, arrange a redraw for when they have."""
        since_key = time.time() - self._state.poller.looked_at
        if not 0 <= since_key < KEY_PAUSE:
            return True
        if not self._is_timer_set:
            self._is_timer_set = True
            self._app.set_timer(KEY_PAUSE, self._redraw_if_keys_paused)
        return False

    def _redraw_if_keys_paused(self) -> None:
        self._is_timer_set = False
        if self._check_keys_paused():
            self._state.redraw()

    def _start_fetch(self, key: ExcerptKey, run: Run | None, asked: Excerpt) -> None:
        """Fetch a run's lines in the background after the next paint, and cache `asked` with those lines filled in."""

        def keep(lines: Sequence[Line]) -> None:
            self._keep(key, replace(asked, lines=lines))

        def keep_failure(reason: str) -> None:
            keep([styled(f"The output could not be read: {reason}", "warn")])

        self._fetching.add(key)
        self._app.call_after_refresh(run_in_background, self._app, partial(self._fetch, key, run), keep, keep_failure)

    def _fetch(self, key: ExcerptKey, run: Run | None) -> list[Line]:
        """Read a few lines of a run's output from its log, and style them. This may be slow."""
        from console.tui.screens.output import output_lines

        return output_lines(self._state.logs(key.job).excerpt(run, key.limit))

    def _keep(self, key: ExcerptKey, excerpt: Excerpt) -> None:
        """Cache a fetched excerpt. Redraw if its lines changed, the board is newer, or other fetches may be waiting."""
        was_full = len(self._fetching) >= MOST_AT_ONCE
        is_outdated = excerpt.at != self._state.board.at
        self._fetching.discard(key)
        previous = self._known.pop(key, None)
        self._known[key] = excerpt
        if len(self._known) > MOST_KEPT:
            del self._known[next(iter(self._known))]
        previous_lines = previous.lines if previous else ()
        if was_full or is_outdated or list(excerpt.lines) != list(previous_lines):
            self._state.redraw()
