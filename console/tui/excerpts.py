"""The few lines of output that a screen shows, fetched in the background and remembered briefly."""

import time
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from console.model.board import JobSummary
from console.model.records import Outcome, Run
from console.views.lines import Line, styled

if TYPE_CHECKING:
    from console.tui.app import ConsoleApp

Key = tuple[str, float | None, int]
MOST_KEPT = 64
MOST_AT_ONCE = 3  # more than one, so that a log on a dead mount holds up only its own job
FRESH_FOR = 50
SETTLE = 0.08  # while a key is held down, no log is opened for the rows that go by


class Excerpt(NamedTuple):
    at: float
    outcome: Outcome | None
    lines: Sequence[Line]


class ExcerptCache:
    def __init__(self, app: "ConsoleApp") -> None:
        self._app = app
        self._known: dict[Key, Excerpt] = {}
        self._asked: set[Key] = set()
        self._waiting = False

    def get(self, report: JobSummary, run: Run | None, limit: int) -> Sequence[Line]:
        """What is known now. The screen is drawn again when there is more."""
        key, outcome = (report.job.name, run.time if run else None, limit), run.outcome if run else None
        known, now = self._known.get(key), self._app.board.at
        fresh = known and known.outcome is outcome and now - known.at <= FRESH_FOR * (outcome is not Outcome.RUNNING)
        if not fresh and key not in self._asked and len(self._asked) < MOST_AT_ONCE and self._settled():
            self._asked.add(key)
            keep = partial(self._keep, key, now, outcome)

            def failed(why: str) -> None:
                keep([styled(f"The output could not be read: {why}", "warn")])

            self._app.call_after_refresh(self._app.background, partial(self._fetch, report, run, limit), keep, failed)
        return known.lines if known else ()

    def _settled(self) -> bool:
        if not 0 <= time.time() - self._app.feed.looked_at < SETTLE:
            return True
        if not self._waiting:
            self._waiting = True
            self._app.set_timer(SETTLE, self._look_again)
        return False

    def _look_again(self) -> None:
        self._waiting = False
        if self._settled():
            self._app.redraw()

    def _fetch(self, report: JobSummary, run: Run | None, limit: int) -> list[Line]:
        from console.tui.screens.output import output_lines

        return output_lines(self._app.feed.jobs[report.job.name].logs.excerpt(run, limit))

    def _keep(self, key: Key, at: float, outcome: Outcome | None, lines: Sequence[Line]) -> None:
        held_up = len(self._asked) >= MOST_AT_ONCE or at != self._app.board.at  # another fetch may be waiting
        self._asked.discard(key)
        before = self._known.pop(key, None)
        self._known[key] = Excerpt(at, outcome, lines)
        if len(self._known) > MOST_KEPT:
            del self._known[next(iter(self._known))]
        if held_up or list(lines) != list(before.lines if before else ()):
            self._app.redraw()
