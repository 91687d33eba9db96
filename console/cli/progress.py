"""Showing, on a terminal, that slow work is still going."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

DELAY = 1.0
INTERVAL = 0.2


@contextmanager
def show_progress(doing: str) -> Iterator[Callable[[int, int], None]]:
    """Gives a function to tell how many jobs are done, and of how many. The line is wiped at the end."""
    count, over = "", threading.Event()

    def tell(done: int, total: int) -> None:
        nonlocal count
        count = f": {done:,} of {total:,} jobs" if total > 1 else ""

    def show() -> None:
        waited = DELAY
        if not over.wait(DELAY):
            while not over.is_set():
                print(f"\r{doing}{count} ({waited:.0f} s)\x1b[K", end="", file=sys.stderr, flush=True)
                over.wait(INTERVAL)
                waited += INTERVAL
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)

    if not (sys.stderr and sys.stderr.isatty()):
        yield tell
        return
    thread = threading.Thread(target=show)
    thread.start()
    try:
        yield tell
    finally:
        over.set()
        thread.join()
