"""Asking one host for its board, in a thread, so that it holds up no other."""

import random
import time
from threading import Event, Thread

from msgspec import Struct
from msgspec.structs import replace

from console.backend.ssh.backend import SshBackend
from console.backend.ssh.command import LoginRefusedError
from console.model.board import Board
from console.model.errors import describe_error

FIRST_RETRY = 2.0  # seconds; it doubles with each failure
LONGEST_RETRY = 60.0
RETRY_LOGIN_AFTER = 900.0  # an sshd may ban an address that fails to log in a few times in ten minutes


class Heard(Struct, frozen=True):
    """What has come from a host."""

    board: Board | None = None  # its last
    at: float = 0  # when that came, by our clock
    clock_lead: float = 0
    failure: str = ""  # why the last try gave no board


class HostWatch:
    """Holds what was last heard from a host. `heard` is replaced whole, so any thread may read it."""

    def __init__(self, backend: SshBackend) -> None:
        self.backend = backend
        self.host = backend.host
        self.heard = Heard()
        self.is_idle = Event()
        self.is_idle.set()
        self._retry_pause = FIRST_RETRY
        self._retry_at = 0.0

    def ask(self, since: float | None, at: float | None) -> bool:
        """Start reading the board, unless that is under way or has just failed. Return whether it was started."""
        if not self.is_idle.is_set() or time.monotonic() < self._retry_at:
            return False
        self.is_idle.clear()
        Thread(target=self._read, args=(since, at), name=f"board {self.host.name}", daemon=True).start()
        return True

    def _read(self, since: float | None, at: float | None) -> None:
        try:
            board = self.backend.board(since=since, at=at)
        except Exception as error:  # whatever one host does, the others are still shown
            self.heard = replace(self.heard, failure=describe_error(error) or type(error).__name__)
            self._put_off_retry(error)
        else:
            self.heard = Heard(board, time.time(), self.backend.clock_lead)
            self._retry_pause = FIRST_RETRY
        finally:
            self.is_idle.set()

    def _put_off_retry(self, error: Exception) -> None:
        """Choose when to try again. The times are spread, since hosts that share a jump host fail together."""
        pause = RETRY_LOGIN_AFTER if isinstance(error, LoginRefusedError) else self._retry_pause
        self._retry_at = time.monotonic() + pause * random.uniform(0.7, 1)
        self._retry_pause = min(2 * self._retry_pause, LONGEST_RETRY)
