"""Leaving when the terminal does. Left alone, Textual would spin for ever on a closed one."""

import os
import signal
import termios
import time
from collections.abc import Callable
from threading import Thread, Timer

CHECK_EVERY = 0.4
EXIT_WITHIN = 1.2  # after this, the process ends whether or not Textual has


class HangupWatcher:
    """Calls `leave` on SIGHUP, SIGTERM or SIGINT, or when the terminal closes without any of them."""

    def __init__(self, leave: Callable[[], object]) -> None:
        self.exit_code = 0
        self._leave = leave
        for number in (signal.SIGHUP, signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda number, _: self._leave_on(number))
        if _has_terminal():
            Thread(target=self._wait_for_close, name="hangup", daemon=True).start()

    def _wait_for_close(self) -> None:
        """Wait until the terminal closes, and then leave as if on SIGHUP."""
        while _has_terminal():
            time.sleep(CHECK_EVERY)
        self._leave_on(signal.SIGHUP)

    def _leave_on(self, number: int) -> None:
        """Set the exit code to 128 plus the signal's number, call `leave` once, and force the exit if that is slow."""
        if not _has_terminal():
            _redirect_streams_to_null()
        if self.exit_code:
            return
        self.exit_code = 128 + number
        deadline = Timer(EXIT_WITHIN, os._exit, (self.exit_code,))
        deadline.daemon = True
        deadline.start()
        # A signal handler interrupts the event loop's own thread, and only a call from another would wake it.
        Thread(target=self._leave, daemon=True).start()


def _redirect_streams_to_null() -> None:
    """Point stdin, stdout and stderr at /dev/null, so that the last writes don't fail on a closed terminal."""
    null = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1, 2):
        os.dup2(null, descriptor)


def _has_terminal() -> bool:
    """Return whether stdin is a terminal that is still open."""
    try:
        termios.tcgetattr(0)
    except termios.error:
        return False
    return True
