"""Reading calls from stdin, and answering each on stdout from a thread of its own."""

import os
import signal
import time
from collections.abc import Callable
from contextlib import closing, suppress
from threading import BoundedSemaphore, Lock, Thread
from typing import Any, BinaryIO

import msgspec

from console import __version__
from console.backend.serve.host import ServedHost
from console.backend.wire.messages import LONGEST_MESSAGE, VERSION, Call, Failure, Hello, Reply, as_json, as_line
from console.backend.wire.methods import types_of
from console.backend.wire.values import Masking
from console.model.config import Config
from console.model.errors import RunrollError, UsageError, describe_bug

SIGN_OF_LIFE_EVERY = 2.0  # seconds, while any call is being answered
MOST_CALLS = 64  # at once; later ones wait


def serve(load: Callable[[], Config]) -> None:
    """Answer calls until stdin ends. `load` reads the config. An action that has begun still runs to its end."""
    signal.signal(signal.SIGHUP, lambda *_: None)  # unlike an ignored signal, a handler is not passed on to a job
    calls, replies = _take_standard_streams()
    with closing(ServedHost(load)) as host:
        _Server(host, replies).run(calls)


def _take_standard_streams() -> tuple[BinaryIO, BinaryIO]:
    """Return stdin and stdout, and point them elsewhere, so that no probe or job can read or write a message."""
    calls, replies = open(os.dup(0), "rb"), open(os.dup(1), "wb")  # noqa: SIM115 - open for as long as we run
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    return calls, replies


class _Server:
    """One connection."""

    def __init__(self, host: ServedHost, replies: BinaryIO) -> None:
        self._host = host
        self._replies = replies
        self._writing = Lock()
        self._room = BoundedSemaphore(MOST_CALLS)
        self._unanswered: set[int] = set()
        self._actions: list[Thread] = []  # these are waited for before the process exits

    def run(self, calls: BinaryIO) -> None:
        """Say hello, and answer each call. Raise UsageError at a line that is not one."""
        self._write(b"\n")  # a login shell's chatter may have left a line open
        self._write(as_line(Reply(VERSION, result=as_json(Hello(__version__)))))
        Thread(target=self._show_signs_of_life, daemon=True).start()
        try:
            with suppress(ConnectionError):
                while line := calls.readline(LONGEST_MESSAGE):
                    if line.strip():
                        self._start(_parse_call(line))
        finally:
            for action in self._actions:
                action.join()

    def _start(self, call: Call) -> None:
        """Begin to answer a call."""
        self._room.acquire()
        self._unanswered.add(call.id)
        if call.method == ServedHost.introduce.__name__:  # later calls depend on it
            self._answer(call)
            return
        thread = Thread(target=self._answer, args=(call,), daemon=True)
        if call.method == ServedHost.perform.__name__:
            self._actions.append(thread)
        thread.start()

    def _answer(self, call: Call) -> None:
        try:
            line = self._result_line(call)
        except RunrollError as error:
            line = _failure_line(call, Failure(str(error), error.exit_code))
        except Exception as error:  # the other calls are still answered
            line = _failure_line(call, Failure(describe_bug(error)))
        self._write(line)
        self._unanswered.discard(call.id)
        self._room.release()

    def _result_line(self, call: Call) -> bytes:
        """Make a call, and return its reply with this host's secrets masked."""
        method = self._host.method(call.method)
        result = method(**_arguments_for(method, call))
        line = as_line(Reply(VERSION, call.id, as_json(Masking().rewrite(result))))
        if len(line) > LONGEST_MESSAGE:
            raise RunrollError(f"the answer is over {LONGEST_MESSAGE // 2**20} MB; ask on the host itself")
        return line

    def _show_signs_of_life(self) -> None:
        """Keep telling the client that a slow call is still being worked on."""
        while True:
            earlier = set(self._unanswered)
            time.sleep(SIGN_OF_LIFE_EVERY / 2)
            if not earlier.isdisjoint(set(self._unanswered)):
                self._write(as_line(Reply(VERSION)))

    def _write(self, line: bytes) -> None:
        with self._writing, suppress(OSError):  # the link is lost, and what has begun must still end
            self._replies.write(line)
            self._replies.flush()


def _parse_call(line: bytes) -> Call:
    """Decode a call. Raise UsageError if the line is none, or is of another version."""
    try:
        call = msgspec.json.decode(line, type=Call)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise UsageError(f"that is not a call ({error}); `serve` is started by `runroll --host NAME`") from None
    if call.runroll != VERSION:
        raise UsageError(f"this runroll speaks version {VERSION} of the protocol, not {call.runroll}")
    return call


def _arguments_for(method: Callable[..., Any], call: Call) -> dict[str, Any]:
    """Decode a call's arguments as the method's types say. One that it does not know is refused, never ignored."""
    types = types_of(getattr(method, "__func__", method))
    try:
        return {name: msgspec.json.decode(value, type=types[name]) for name, value in call.arguments.items()}
    except (KeyError, msgspec.DecodeError) as error:
        raise UsageError(f"runroll {__version__} there can't take that request ({error}); upgrade it") from None


def _failure_line(call: Call, failure: Failure) -> bytes:
    return as_line(Reply(VERSION, call.id, failure=Masking().rewrite(failure)))
