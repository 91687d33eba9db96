"""Showing, on a terminal, that slow work is still going."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

DELAY = 1.0  # work that is quicker than this shows nothing
INTERVAL = 0.2
ERASE_REST_OF_LINE = "\x1b[K"


class _ProgressLine:
    """A line on stderr that says what is being done, how far it has got, and for how long."""

    def __init__(self, activity: str) -> None:
        self.finished = threading.Event()
        self._activity = activity
        self._count = ""

    def set_count(self, done: int, total: int) -> None:
        """Record how many jobs are done, and of how many."""
        self._count = f": {done:,} of {total:,} jobs" if total > 1 else ""

    def draw_until_finished(self) -> None:
        """Redraw the line until the work is finished, and then erase it."""
        if self.finished.wait(DELAY):
            return
        elapsed = DELAY
        while not self.finished.is_set():
            self._draw(f"{self._activity}{self._count} ({elapsed:.0f} s)")
            self.finished.wait(INTERVAL)
            elapsed += INTERVAL
        self._draw("")

    def _draw(self, text: str) -> None:
        print(f"\r{text}{ERASE_REST_OF_LINE}", end="", file=sys.stderr, flush=True)


@contextmanager
def show_progress(activity: str) -> Iterator[Callable[[int, int], None]]:
    """Show a progress line while a block is slow, if stderr is a terminal.

    The block is given a function to call with how many jobs are done, and of how many.
    """
    line = _ProgressLine(activity)
    if not (sys.stderr and sys.stderr.isatty()):
        yield line.set_count
        return
    thread = threading.Thread(target=line.draw_until_finished)
    thread.start()
    try:
        yield line.set_count
    finally:
        line.finished.set()
        thread.join()
