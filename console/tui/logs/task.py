"""Work on a log, done off the thread that answers keys."""

from collections.abc import Callable
from functools import partial
from threading import Event, Thread
from time import monotonic
from typing import TypeVar

from textual.message import Message
from textual.widget import Widget

from console.logs.log import LogError, Progress

T = TypeVar("T")
Act = Callable[[], None]


class Cancelled(Exception):
    pass


class Task:
    """A daemon thread, not one of Textual's workers: a read that hangs on a dead mount must not hold up quitting."""

    class Said(Message, bubble=False):
        """Something for the owner to do on the main thread, unless the task has been cancelled since."""

        def __init__(self, task: "Task", act: Act | None) -> None:
            super().__init__()
            self.task, self.act = task, act

    def __init__(self, owner: Widget, label: str) -> None:
        self.label = label
        self.fraction: float | None = None  # None until it has taken long enough to be worth showing
        self.cancelled = Event()
        self._owner = owner
        self._told = monotonic()

    def start(self, work: Act, failed: Callable[[LogError], None]) -> None:
        def run() -> None:
            try:
                work()
            except Cancelled:
                return
            except LogError as error:
                self.say(partial(failed, error))
            except Exception as error:
                self.say(partial(_throw, error))

        Thread(target=run, daemon=True).start()

    def say(self, act: Act | None = None) -> None:
        """With nothing to do, the owner only looks again at what it shows."""
        self._owner.post_message(self.Said(self, act))

    def progress(self, fraction: float) -> None:
        if self.cancelled.is_set():
            raise Cancelled
        if monotonic() - self._told > 0.1:
            self.fraction, self._told = fraction, monotonic()
            self.say()


class Tasks:
    """Work that the operator is waiting for: one piece at a time, and a new one cancels the last."""

    def __init__(self, owner: Widget, failed: Callable[[LogError], None]) -> None:
        self.current: Task | None = None
        self._owner, self._failed = owner, failed

    def start(self, label: str, work: Callable[[Progress], T], done: Callable[[T], None]) -> None:
        def finished(result: T) -> None:
            self.current = None
            done(result)

        self.cancel()
        task = self.current = Task(self._owner, label)
        task.start(lambda: task.say(partial(finished, work(task.progress))), self._failed)

    def cancel(self) -> None:
        if self.current:
            self.current.cancelled.set()
        self.current = None


def _throw(error: Exception) -> None:
    raise error
