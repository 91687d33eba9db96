"""Failures whose text is written for the operator, and is shown without a traceback."""

import os
from typing import Any


class RunrollError(Exception):
    """Something could not be done. A command that ends with this exits with its `exit_code`."""

    exit_code = 1


class UsageError(RunrollError):
    """A command was given something that it can't use."""

    exit_code = 2


class Refused(RunrollError):
    """A guard or a lock has stopped an action or a run."""

    exit_code = 3


class EntryGoneError(ValueError):
    """The scheduler entry that a job names is not there, or can't be read."""


class ConfigError(UsageError):
    """A config can't be used. `problems` lists everything that is wrong with it."""

    def __init__(self, *problems: str) -> None:
        super().__init__("\n".join(problems))
        self.problems = problems


class PartialAnswerError(RunrollError):
    """Some hosts gave no answer. `answer` is what the others gave, and may be shown if this error is too."""

    def __init__(self, answer: Any, message: str) -> None:
        super().__init__(message)
        self.answer = answer


def describe_error(error: Exception) -> str:
    """Return an error's message, after its class unless it is one of ours."""
    if isinstance(error, RunrollError):
        return str(error)
    return f"{type(error).__name__}: {error}"


def describe_bug(error: BaseException) -> str:
    """Say what an unexpected exception was. With RUNROLL_DEBUG=1, give its traceback."""
    if os.environ.get("RUNROLL_DEBUG", "0") not in ("", "0"):
        import traceback

        return "".join(traceback.format_exception(error)).rstrip()
    return f"{type(error).__name__}: {error}. This is a fault in runroll; set RUNROLL_DEBUG=1 for a traceback"
