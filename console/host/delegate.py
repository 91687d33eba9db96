"""Calling a function as another user, in a process of its own.

A fresh interpreter is used, not a fork, because the console has threads and a terminal that must not be inherited.
"""

import gc
import json
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import Any, TypeVar

import msgspec

from console.host.users import become_user
from console.model.errors import RunrollError, UsageError
from console.text.sanitizing import sanitize

T = TypeVar("T")

FINISHING = (
    b"\nrunroll: the action has begun, and will finish. Another ctrl-c stops only the waiting;"
    b" `runroll audit` then has the result.\n"
)


def call_as_user(
    user: str, returns: type[T], function: Callable[..., T], *arguments: Any, must_finish: bool = False
) -> T:
    """Call the function as that user. With `must_finish`, nothing that interrupts this process ends the call.

    The answer comes back as JSON: a process that has given up root must not hand root a pickle.
    """
    request = pickle.dumps((user, function, arguments))
    with _waiting_through_ctrl_c() if must_finish else nullcontext():
        worker = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,  # out of reach of a dropped SSH link, and of the terminal's ctrl-c
        )
        try:
            answer, errors = worker.communicate(request)
        except BaseException:
            if not must_finish:
                worker.kill()
            raise
    if worker.returncode:
        message = errors.decode(errors="replace").strip() or f"it ended with status {worker.returncode}"
        raise (UsageError if worker.returncode == UsageError.exit_code else RunrollError)(message)
    return msgspec.convert(json.loads(answer), type=returns)


@contextmanager
def _waiting_through_ctrl_c() -> Iterator[None]:
    """Answer the first ctrl-c with a note, so that the operator still learns how the action ended."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    if not is_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return

    def note(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with suppress(OSError):
            os.write(2, FINISHING)

    signal.signal(signal.SIGINT, note)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def _serve() -> None:
    gc.set_threshold(100_000)  # as for any command: it ends too soon to be worth much collecting
    user, function, arguments = pickle.load(sys.stdin.buffer)
    try:
        become_user(user)
        # The standard encoder, unlike msgspec's, keeps a file name that is not UTF-8.
        sys.stdout.write(json.dumps(msgspec.to_builtins(function(*arguments))))
    except (RunrollError, OSError) as error:
        print(sanitize(str(error), multiline=True), file=sys.stderr)
        sys.exit(getattr(error, "exit_code", 1))


if __name__ == "__main__":
    _serve()
