"""Doing slow work beside the screens."""

from collections.abc import Callable
from functools import partial
from threading import Thread
from typing import Any, TypeVar

from textual.app import App

from console.backend.poller import describe_error

T = TypeVar("T")


def run_in_background(
    app: App[Any],
    work: Callable[[], T],
    done: Callable[[T], object],
    failed: Callable[[str], object] | None = None,
    *,
    writes: bool = False,
) -> None:
    """Do `work` in a thread, then call `done` with its result, or `failed` with the reason, on the UI thread.

    Quitting waits only for work that `writes`.
    """
    report_failure = failed or partial(app.notify, severity="error")

    def run() -> None:
        try:
            result = work()
        except Exception as error:
            app.call_later(report_failure, describe_error(error))
        else:
            app.call_later(done, result)

    Thread(target=run, daemon=not writes).start()
