"""One command of a job: started in a process group of its own, watched, and ended if it must be."""

import os
import select
import signal
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

from console.host.descendants import ProcessFinder, send_signal, wait_then_kill

FORWARDED = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT)
TIMED_OUT, NOT_FOUND, NOT_RUNNABLE = 124, 127, 126
POLL = 0.1


class CaughtSignals(NamedTuple):
    received: list[int]
    wakeup: int  # readable after any signal, the end of a child among them


@contextmanager
def catching_signals() -> Iterator[CaughtSignals]:
    """The wrapper outlives a signal, so that it can pass it on, keep the lock and record how the job ended."""
    wakeup, notify = os.pipe()
    os.set_blocking(notify, False)
    signals = CaughtSignals([], wakeup)
    caught = [number for number in FORWARDED if signal.getsignal(number) is not signal.SIG_IGN]
    before = {number: signal.signal(number, lambda number, _: signals.received.append(number)) for number in caught}
    before[signal.SIGCHLD] = signal.signal(signal.SIGCHLD, lambda *_: None)
    earlier = signal.set_wakeup_fd(notify, warn_on_full_buffer=False)
    try:
        yield signals
    finally:
        signal.set_wakeup_fd(earlier)
        for number, handler in before.items():
            signal.signal(number, handler)
        os.close(wakeup)
        os.close(notify)


class ChildProcess:
    """Forked at once but held back until `release`, so that its pid is on record before it has done anything.

    If the wrapper dies in between, the child sees its gate close and exits.
    """

    def __init__(
        self, argv: Sequence[str], folder: str, environment: Mapping[str, str], stdin: int, output: int | None
    ) -> None:
        gate, self._gate = os.pipe()
        self._errors, errors = os.pipe()
        self.pid = os.fork()
        if self.pid == 0:
            try:
                os.setsid()
                signal.set_wakeup_fd(-1)
                for number in (*FORWARDED, signal.SIGPIPE, signal.SIGXFSZ):
                    signal.signal(number, signal.SIG_DFL)
                os.dup2(stdin, 0)
                if output is not None:
                    os.dup2(output, 1)
                    os.dup2(output, 2)
                for descriptor in {int(name) for name in os.listdir("/dev/fd")} - {0, 1, 2, gate, errors}:
                    with suppress(OSError):
                        os.close(descriptor)
                os.write(errors, b".")
                if os.read(gate, 1):
                    os.chdir(folder)
                    os.execvpe(argv[0], list(argv), environment)
            except OSError as error:
                culprit = folder if error.filename == folder else argv[0]
                os.write(errors, f"{culprit}: {error.strerror}".encode(errors="replace"))
                os._exit(NOT_FOUND if isinstance(error, FileNotFoundError) else NOT_RUNNABLE)
            finally:
                os._exit(NOT_RUNNABLE)
        os.close(gate)
        os.close(errors)
        os.read(self._errors, 1)  # it now has its own group, and none of our locks

    def release(self) -> str:
        """Lets it run. Returns why it could not be started, if it could not."""
        with suppress(BrokenPipeError):
            os.write(self._gate, b".")
        os.close(self._gate)
        with open(self._errors, "rb") as errors:
            return errors.read().decode(errors="replace")

    def cancel(self) -> None:
        os.close(self._gate)
        os.close(self._errors)
        os.waitpid(self.pid, 0)

    def wait(
        self,
        signals: CaughtSignals,
        deadline: float | None,
        kill_after: float,
        find: ProcessFinder,
        tick: Callable[[], None],
    ) -> tuple[int, bool]:
        """Return its exit code, as a shell would give it, and whether it was ended for passing the `deadline`.

        `find` lists every process of the run. The deadline is on the monotonic clock.
        """
        forwarded = 0
        while (status := self._collect()) is None:
            for number in signals.received[forwarded:]:
                send_signal(find(), number)
                forwarded += 1
            if deadline is not None and time.monotonic() >= deadline:
                send_signal(find(), signal.SIGTERM)
                wait_then_kill(find, kill_after)
                self._collect()
                return TIMED_OUT, True
            if select.select([signals.wakeup], [], [], POLL)[0]:
                os.read(signals.wakeup, 512)
            tick()
        code = os.waitstatus_to_exitcode(status)
        if code < 0 or forwarded:
            # A shell dies at once and leaves its children working. Only a job that ends by itself may leave any behind.
            if not forwarded:
                send_signal(find(), signal.SIGTERM)
            wait_then_kill(find, kill_after)
        return (128 - code if code < 0 else code), False

    def _collect(self) -> int | None:
        """Collect every child that has exited, adopted orphans too. Return this one's status if it was among them."""
        status = None
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self.pid:
                    status = ended[1]
        return status
