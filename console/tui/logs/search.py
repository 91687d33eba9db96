"""Searching in the viewer: the text as it is typed, and going from match to match in the background."""

from collections import deque
from collections.abc import Callable
from functools import partial

from msgspec import Struct

from console.logs.lines import LogLine
from console.logs.log import Log, Progress
from console.logs.search import ErrorQuery, SearchQuery, TextQuery, search
from console.tui.dialog import Prompt
from console.tui.logs.tasks import LogTaskRunner
from console.tui.logs.view import LogView

LONGEST_QUERY = 200
MAX_QUEUED_KEYS = 8


class LogSearchPrompt(Prompt):
    """The field in which the text to find is typed."""

    def __init__(self, on_submit: Callable[[str], None]) -> None:
        super().__init__(hint="Any text; case matters if it has a capital; esc cancels")
        self.max_length = LONGEST_QUERY
        self._on_submit = on_submit

    def action_finish(self, accepted: bool) -> None:
        """Give the focus back to the log, and search unless the prompt was cancelled."""
        self.screen.set_focus(self.screen.query_one(LogView))
        if accepted:
            self._on_submit(self.value)


class _Sweep(Struct, frozen=True):
    """A search from an offset to one end of the log."""

    offset: int
    back: bool


class LogSearch:
    """Moves a view's cursor to matches and errors. `on_not_found` is given a message when there is none."""

    def __init__(self, view: LogView, tasks: LogTaskRunner, on_not_found: Callable[[str], None]) -> None:
        self._view = view
        self._tasks = tasks
        self._on_not_found = on_not_found
        self._queued: deque[Callable[[], None]] = deque(maxlen=MAX_QUEUED_KEYS)  # keys pressed during a search

    def find(self, text: str) -> None:
        """Search for text from the top of the screen down and, failing that, upwards, and move the cursor to the match.

        Empty text repeats the last search.
        """
        if text:
            self._view.search_query = TextQuery(text)
        window, query = self._view.window, self._view.search_query
        if window and query:
            self._queued.clear()
            sweeps = [_Sweep(window.top.offset, back=False), _Sweep(window.top.offset, back=True)]
            self._start(window.log, query, sweeps, f'No line has "{query.text}".')

    def next_match(self, back: bool) -> None:
        """Go to the next match of the last search, or with `back`, the previous one."""
        if query := self._view.search_query:
            not_found = "No more matches above; n looks below." if back else "No more matches below; N looks above."
            self._search_from_cursor(query, back, not_found)

    def next_error(self, back: bool) -> None:
        """Go to the next line that reports an error, or with `back`, the previous one."""
        not_found = "No more errors above; e looks below." if back else "No more errors below; E looks above."
        self._search_from_cursor(ErrorQuery(), back, not_found)

    def drop_queued_keys(self) -> None:
        """Forget the keys that were pressed during a search."""
        self._queued.clear()

    def _search_from_cursor(self, query: SearchQuery, back: bool, not_found: str) -> None:
        """Search down from the cursor's line, or up with `back`. If a task is running, queue the search for later.

        `not_found` is the message to show if nothing matches.
        """
        if self._tasks.current:
            self._queued.append(partial(self._search_from_cursor, query, back, not_found))
            return
        window, line = self._view.window, self._view.cursor_line
        if window and line:
            sweep = _Sweep(line.start if back else line.end, back)
            self._start(window.log, query, [sweep], not_found)

    def _start(self, log: Log, query: SearchQuery, sweeps: list[_Sweep], not_found: str) -> None:
        """Search the log in the background, and then go to the first match or show the message `not_found`."""
        work = partial(_first_match, log, query, sweeps)
        self._tasks.start("Searching", work, partial(self._finish, not_found=not_found))

    def _finish(self, line: LogLine | None, not_found: str) -> None:
        """Go to the matching line, and start the next queued search.

        If `line` is None, drop the queued searches and show the message `not_found`.
        """
        if line is None:
            self._queued.clear()
            self._on_not_found(not_found)
            return
        self._view.go_to_match(line.start)
        if self._queued:
            next_search = self._queued.popleft()
            next_search()


def _first_match(log: Log, query: SearchQuery, sweeps: list[_Sweep], progress: Progress) -> LogLine | None:
    """Search from each sweep's offset in its direction, and return the first matching line, or None if none does."""
    for sweep in sweeps:
        if sweep.back:
            matches = search(log, query, log.start, sweep.offset, back=True, progress=progress)
        else:
            matches = search(log, query, sweep.offset, log.end, progress=progress)
        if line := next(matches, None):
            return line
    return None
