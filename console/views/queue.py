"""A queue's figures in words."""

from collections.abc import Callable

from console.model.queue import QueueFigures
from console.text.words import short_duration


def backlog_phrases(queue: QueueFigures, now: float, say_time: Callable[[float], str] = short_duration) -> list[str]:
    """Return what always shows of a queue, like `["2 failed", "5 waiting, oldest 3h"]`. An idle queue has nothing."""
    phrases = []
    if queue.failed:
        phrases.append(f"{queue.failed:,} failed")
    if queue.waiting:
        phrases.append(f"{queue.waiting:,} waiting, {describe_wait(queue, now, say_time)}")
    return phrases


def describe_wait(queue: QueueFigures, now: float, say_time: Callable[[float], str] = short_duration) -> str:
    """Say how long the oldest of the waiting entries has waited, like "oldest 3h", or why that is not known."""
    wait = queue.oldest_wait(now)
    if wait is None:
        return "age unknown"
    if queue.undated:
        return f"oldest {say_time(wait)} or more"
    if queue.waiting_since and queue.waiting_since > now:
        return "none due yet"
    return f"oldest {say_time(wait)}"
