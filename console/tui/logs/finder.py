"""Searching: the text as it is typed, and going from match to match in the background."""

from collections import deque
from collections.abc import Callable
from functools import partial

from console.logs.lines import LogLine
from console.logs.log import Log, Progress
from console.logs.search import ErrorQuery, SearchQuery, TextQuery, search
from console.tui.dialog import Prompt
from console.tui.logs.task import Tasks
from console.tui.logs.view import LogView

LONGEST_QUERY = 200


class FindLine(Prompt):
    def __init__(self, find: Callable[[str], None]) -> None:
        super().__init__(hint="Any text; case matters if it has a capital; esc cancels")
        self.max_length = LONGEST_QUERY
        self._find = find

    def action_finish(self, accepted: bool) -> None:
        self.screen.set_focus(self.screen.query_one(LogView))
        if accepted:
            self._find(self.value)


class LogSearch:
    def __init__(self, view: LogView, tasks: Tasks, missed: Callable[[str], None]) -> None:
        self._view, self._tasks, self._missed = view, tasks, missed
        self._waiting: deque[Callable[[], None]] = deque(maxlen=8)  # keys that were pressed during a search

    def find(self, text: str) -> None:
        """A new search finds the first match from the top of the screen on, and failing that the nearest above."""
        view = self._view
        view.sought = TextQuery(text) if text else view.sought
        if view.window and view.sought:
            top = view.window.top.offset
            self._waiting.clear()
            self._seek(view.window.log, view.sought, [(top, False), (top, True)], f'No line has "{view.sought.text}".')

    def next_match(self, back: bool) -> None:
        if self._view.sought:
            self._next(self._view.sought, back, "matches", "nN")

    def next_error(self, back: bool) -> None:
        self._next(ErrorQuery(), back, "errors", "eE")

    def forget(self) -> None:
        self._waiting.clear()

    def _next(self, query: SearchQuery, back: bool, what: str, keys: str) -> None:
        window = self._view.window
        if self._tasks.current:
            self._waiting.append(partial(self._next, query, back, what, keys))
        elif window and (line := self._view.current):
            here, there = ("above", "below") if back else ("below", "above")
            missing = f"No more {what} {here}; {keys[not back]} looks {there}."
            self._seek(window.log, query, [(line.start if back else line.end, back)], missing)

    def _seek(self, log: Log, query: SearchQuery, legs: list[tuple[int, bool]], missing: str) -> None:
        """Each leg is an offset, and whether to look back from it."""

        def work(progress: Progress) -> LogLine | None:
            for offset, back in legs:
                start, stop = (log.start, offset) if back else (offset, log.end)
                if line := next(search(log, query, start, stop, back=back, progress=progress), None):
                    return line
            return None

        def done(line: LogLine | None) -> None:
            if line is None:
                self._waiting.clear()
                self._missed(missing)
                return
            self._view.go(line.start)
            if self._waiting:
                self._waiting.popleft()()

        self._tasks.start("Searching", work, done)
