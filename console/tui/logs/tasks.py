"""Work on a log, done off the thread that answers keys. It can report progress, and can be cancelled."""

from collections.abc import Callable
from functools import partial
from threading import Event, Thread
from time import monotonic
from typing import TypeVar

from textual.message import Message
from textual.widget import Widget

from console.logs.log import LogError, Progress

T = TypeVar("T")

_PROGRESS_INTERVAL = 0.1  # seconds


class _TaskCancelledError(Exception):
    """Unwinds the work of a task that has been cancelled."""


class LogTask:
    """One piece of work on a log, run in a daemon thread, that reports its progress and can be cancelled.

    It is not a Textual worker, because there a read that hung on a dead mount would hold up quitting.
    """

    class Updated(Message, bubble=False):
        """Asks the owner to run `callback` and redraw, unless the task has been cancelled since."""

        def __init__(self, task: "LogTask", callback: Callable[[], None] | None) -> None:
            super().__init__()
            self.task = task
            self.callback = callback

    def __init__(self, owner: Widget, label: str) -> None:
        self.label = label
        self.fraction: float | None = None  # None until it has taken long enough to be worth showing
        self.cancelled = Event()
        self._owner = owner
        self._last_reported = monotonic()

    def start(self, work: Callable[[], None], on_error: Callable[[LogError], None]) -> None:
        """Run `work` in a new thread. On the main thread, pass a LogError to `on_error`, and raise any other error."""

        def run() -> None:
            try:
                work()
            except _TaskCancelledError:
                return
            except LogError as error:
                self.post_update(partial(on_error, error))
            except Exception as error:
                self.post_update(partial(_raise, error))

        Thread(target=run, daemon=True).start()

    def post_update(self, callback: Callable[[], None] | None = None) -> None:
        """Have the owner redraw, after it runs `callback` on the main thread."""
        self._owner.post_message(self.Updated(self, callback))

    def report_progress(self, fraction: float) -> None:
        """Record how much is done, and have it shown now and then. Stop the work if the task has been cancelled."""
        if self.cancelled.is_set():
            raise _TaskCancelledError
        if monotonic() - self._last_reported > _PROGRESS_INTERVAL:
            self.fraction = fraction
            self._last_reported = monotonic()
            self.post_update()


class LogTaskRunner:
    """Runs the work that the operator is waiting for, one task at a time."""

    def __init__(self, owner: Widget, on_error: Callable[[LogError], None]) -> None:
        self.current: LogTask | None = None
        self._owner = owner
        self._on_error = on_error

    def start(self, label: str, work: Callable[[Progress], T], on_done: Callable[[T], None]) -> None:
        """Cancel the current task, run `work` in a thread, and pass its result to `on_done` on the main thread."""
        self.cancel()
        task = self.current = LogTask(self._owner, label)

        def run() -> None:
            result = work(task.report_progress)
            task.post_update(partial(finish, result))

        def finish(result: T) -> None:
            self.current = None
            on_done(result)

        task.start(run, self._on_error)

    def cancel(self) -> None:
        """Cancel the current task, if there is one."""
        if self.current:
            self.current.cancelled.set()
        self.current = None


def _raise(error: Exception) -> None:
    raise error
