"""One command of a job: started in a process group of its own, watched, and ended if it must be."""

import os
import select
import signal
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial

from msgspec import Struct

from console.host.descendants import ProcessFinder, send_signal, wait_then_kill
from console.model.evidence import LiveProcess

FORWARDED_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT)
POLL_INTERVAL = 0.1

# Exit codes, as `timeout` and the shell give them.
TIMED_OUT = 124
NOT_RUNNABLE = 126
NOT_FOUND = 127


class CaughtSignals(Struct, frozen=True):
    """The signals that the wrapper has been sent."""

    received: list[int]
    wakeup: int  # a descriptor that is readable after any signal, the end of a child among them


class ChildExit(Struct, frozen=True):
    """How a child ended."""

    code: int  # as a shell would give it
    timed_out: bool = False


@contextmanager
def catching_signals() -> Iterator[CaughtSignals]:
    """Collect the signals that would end the wrapper, so that it can pass them on and record how the job ended."""
    read_end, write_end = os.pipe()
    os.set_blocking(write_end, False)
    signals = CaughtSignals([], read_end)
    old_handlers = {}
    for number in FORWARDED_SIGNALS:
        if signal.getsignal(number) is not signal.SIG_IGN:
            old_handlers[number] = signal.signal(number, lambda received, _: signals.received.append(received))
    old_handlers[signal.SIGCHLD] = signal.signal(signal.SIGCHLD, lambda *_: None)
    old_wakeup = signal.set_wakeup_fd(write_end, warn_on_full_buffer=False)
    try:
        yield signals
    finally:
        signal.set_wakeup_fd(old_wakeup)
        for number, handler in old_handlers.items():
            signal.signal(number, handler)
        os.close(read_end)
        os.close(write_end)


def as_shell_code(exit_code: int) -> int:
    """Turn Python's exit code for a death by signal n, which is -n, into a shell's 128+n."""
    return 128 - exit_code if exit_code < 0 else exit_code


class ChildProcess:
    """A command that is forked at once but held back until `release`, so that its pid can be recorded first.

    If the wrapper dies in between, the child sees its gate close and exits.
    """

    def __init__(
        self, argv: Sequence[str], folder: str, environment: Mapping[str, str], stdin: int, output: int | None
    ) -> None:
        """Fork the child. With no `output`, it shares our stdout and stderr."""
        gate, self._gate = os.pipe()  # a byte lets the child go on
        self._errors, errors = os.pipe()  # a byte says that it is ready; any more say why it could not start
        self.pid = os.fork()
        if self.pid == 0:
            try:
                _isolate(stdin, output, keep={gate, errors})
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
        """Let the command run. Return why it could not be started, or "" if it started."""
        with suppress(BrokenPipeError):
            os.write(self._gate, b".")
        os.close(self._gate)
        with open(self._errors, "rb") as errors:
            return errors.read().decode(errors="replace")

    def cancel(self) -> None:
        """Make the child exit without running the command."""
        os.close(self._gate)
        os.close(self._errors)
        os.waitpid(self.pid, 0)

    def wait(
        self,
        signals: CaughtSignals,
        deadline: float | None,
        kill_after: float,
        find_processes: ProcessFinder,
        on_poll: Callable[[], None],
    ) -> ChildExit:
        """Wait for the command to exit, passing signals on, and end the whole run if the `deadline` passes.

        `find_processes` lists every process of the run. The deadline is on the monotonic clock.
        """
        forwarded = 0
        while (status := self._collect()) is None:
            for number in signals.received[forwarded:]:
                send_signal(find_processes(), number)
                forwarded += 1
            if deadline is not None and time.monotonic() >= deadline:
                send_signal(find_processes(), signal.SIGTERM)
                wait_then_kill(partial(self._find_after_reaping, find_processes), kill_after)
                self._collect()
                return ChildExit(TIMED_OUT, timed_out=True)
            readable, _, _ = select.select([signals.wakeup], [], [], POLL_INTERVAL)
            if readable:
                os.read(signals.wakeup, 512)
            on_poll()

        exit_code = os.waitstatus_to_exitcode(status)
        died_of_signal = exit_code < 0
        # A shell dies at once and leaves its children working. Only a job that ends by itself may leave any behind.
        if died_of_signal and not forwarded:
            send_signal(find_processes(), signal.SIGTERM)
        if died_of_signal or forwarded:
            wait_then_kill(find_processes, kill_after)
        return ChildExit(as_shell_code(exit_code))

    def _find_after_reaping(self, find_processes: ProcessFinder) -> list[LiveProcess]:
        """List the run's processes without its zombies, whose group can pass for one with hidden members."""
        self._collect()
        return find_processes()

    def _collect(self) -> int | None:
        """Reap every child of ours that has exited, adopted orphans too.

        Return this command's wait status if it was among them, and otherwise None.
        """
        own_status = None
        with suppress(ChildProcessError):
            while True:
                pid, status = os.waitpid(-1, os.WNOHANG)
                if not pid:
                    break
                if pid == self.pid:
                    own_status = status
        return own_status


def _isolate(stdin: int, output: int | None, keep: set[int]) -> None:
    """Give a forked child its own session and streams and default signals, and close its other descriptors."""
    os.setsid()
    signal.set_wakeup_fd(-1)
    for number in (*FORWARDED_SIGNALS, signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.dup2(stdin, 0)
    if output is not None:
        os.dup2(output, 1)
        os.dup2(output, 2)
    for descriptor in {int(name) for name in os.listdir("/dev/fd")} - {0, 1, 2} - keep:
        with suppress(OSError):
            os.close(descriptor)
