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
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import msgspec

from console.host.logout import own_scope_prefix
from console.host.root_helper import HostCommand, keep_root_for
from console.host.users import become_user, current_user, is_current_user
from console.model.errors import RunrollError, UsageError
from console.text.sanitizing import sanitize

T = TypeVar("T")

CTRL_C_NOTICE = (
    b"\nrunroll: the action has begun, and will finish. Another ctrl-c stops only the waiting;"
    b" `runroll audit` then has the result.\n"
)


def call_as_user(
    user: str,
    returns: type[T],
    function: Callable[..., T],
    *arguments: Any,
    must_finish: bool = False,
    root_commands: Sequence[HostCommand] = (),
) -> T:
    """Call a function as a user, and return its result, which is of the type `returns`.

    With `must_finish`, nothing that interrupts this process ends the call, and a logout does not either. If root calls
    it, the function may still run `root_commands` as root. If the call fails, raise RunrollError.
    """
    request = pickle.dumps((user, root_commands, function, arguments))
    if must_finish:
        with _ignoring_first_ctrl_c():
            answer = _ask_worker(request, own_scope_prefix(), kill_if_interrupted=False)
    else:
        answer = _ask_worker(request, (), kill_if_interrupted=True)
    # The answer is JSON, since a process that has given up root must not hand root a pickle.
    return msgspec.convert(json.loads(answer), type=returns)


def call_unforked(returns: type[T], function: Callable[..., T], *arguments: Any) -> T:
    """Call a function in a fresh interpreter, as the current user. If the call fails, raise RunrollError."""
    return call_as_user(current_user().name, returns, function, *arguments)


def _ask_worker(request: bytes, prefix: Sequence[str], *, kill_if_interrupted: bool) -> bytes:
    """Start a worker process through the command `prefix`, send it a pickled request and return its JSON answer.

    If the worker fails, raise UsageError or RunrollError with the message that it printed.
    """
    worker = subprocess.Popen(
        [*prefix, sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,  # out of reach of a dropped SSH link, and of the terminal's ctrl-c
    )
    try:
        answer, errors = worker.communicate(request)
    except BaseException:
        if kill_if_interrupted:
            worker.kill()
        raise
    if worker.returncode == 0:
        return answer
    message = errors.decode(errors="replace").strip() or f"it ended with status {worker.returncode}"
    if worker.returncode == UsageError.exit_code:
        raise UsageError(message)
    raise RunrollError(message)


@contextmanager
def _ignoring_first_ctrl_c() -> Iterator[None]:
    """Print a notice at the first ctrl-c and carry on, so that the operator still learns how the action ended."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    if not is_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return

    def print_notice_once(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with suppress(OSError):
            os.write(2, CTRL_C_NOTICE)

    signal.signal(signal.SIGINT, print_notice_once)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def _run_worker() -> None:
    """Read a request from stdin, make the call as its user, and write the result to stdout."""
    gc.set_threshold(100_000)  # as for any command: it ends too soon to be worth much collecting
    user, root_commands, function, arguments = pickle.load(sys.stdin.buffer)
    try:
        if root_commands and os.geteuid() == 0 and not is_current_user(user):
            keep_root_for(root_commands)
        become_user(user)
        result = function(*arguments)
        # The standard encoder, unlike msgspec's, keeps a file name that is not UTF-8.
        sys.stdout.write(json.dumps(msgspec.to_builtins(result)))
    except (RunrollError, OSError) as error:
        print(sanitize(str(error), multiline=True), file=sys.stderr)
        sys.exit(getattr(error, "exit_code", 1))


if __name__ == "__main__":
    _run_worker()
