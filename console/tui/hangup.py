"""Leaving when the terminal does. Left alone, Textual would spin for ever on a closed one."""

import os
import signal
import termios
import time
from collections.abc import Callable
from threading import Thread, Timer

LOOK_EVERY = 0.4
PATIENCE = 1.2


class HangupWatcher:
    """Calls `leave` on SIGHUP, SIGTERM or SIGINT, or when the terminal closes without any of them."""

    def __init__(self, leave: Callable[[], object]) -> None:
        self.exit_code = 0
        self._leave = leave
        for number in (signal.SIGHUP, signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda number, _: self.end(number))
        if _terminal_is_there():
            Thread(target=self._watch, name="hangup", daemon=True).start()

    def _watch(self) -> None:
        while _terminal_is_there():
            time.sleep(LOOK_EVERY)
        self.end(signal.SIGHUP)

    def end(self, number: int) -> None:
        if not _terminal_is_there():
            # So that restoring the screen, and Python's last flush, have somewhere to write.
            nowhere = os.open(os.devnull, os.O_RDWR)
            for descriptor in (0, 1, 2):
                os.dup2(nowhere, descriptor)
        if not self.exit_code:
            self.exit_code = 128 + number
            deadline = Timer(PATIENCE, os._exit, (self.exit_code,))
            deadline.daemon = True
            deadline.start()
            # A signal handler interrupts the event loop's own thread, and only a call from another would wake it.
            Thread(target=self._leave, daemon=True).start()


def _terminal_is_there() -> bool:
    try:
        termios.tcgetattr(0)
    except termios.error:
        return False
    return True
