"""Doing slow work beside the screens."""

from collections.abc import Callable
from functools import partial
from threading import Thread
from typing import Any, TypeVar

from textual.app import App

from console.model.errors import describe_error

T = TypeVar("T")


def run_in_background(
    app: App[Any],
    work: Callable[[], T],
    done: Callable[[T], object],
    failed: Callable[[str], object] | None = None,
    *,
    writes: bool = False,
) -> None:
    """Run `work` in a thread, then call `done` with its result, or `failed` with its error's text, on the UI thread.

    Without `failed`, the error is shown as a message. Pass `writes` for work that changes something: the process then
    waits for that work before it exits.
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
