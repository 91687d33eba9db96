"""The thread that keeps the board fresh and reloads the config. It knows nothing of Textual."""

import time
from collections.abc import Callable
from contextlib import suppress
from threading import Event, Lock, Thread

from msgspec.structs import replace

from console.backend.config_watcher import ConfigWatcher
from console.backend.connect import connect
from console.backend.details import DetailCache
from console.backend.protocol import Backend
from console.model.board import Board
from console.model.config import Config
from console.model.errors import RunrollError, describe_error
from console.model.hosts import HostStatus
from console.model.states import State

INTERVAL = 2.0  # seconds between refreshes
SHOWN_WITHIN = 5.0  # how soon a change should be on the screen, even if refreshes are costly
HURRIED_INTERVAL = 0.4  # just after an action, so that its effect shows at once
SHOW_PROGRESS_AFTER = 0.5
SHOW_PROGRESS_EVERY = 0.2
MARK_LOOKED_EVERY = 180


def connect_console(config: Config) -> Backend:
    """Return a backend that never waits for the outside monitor, or for another host."""
    return connect(config, monitor="background")


class BoardPoller:
    """Refreshes the board in a thread, and calls `on_change` from there when there is something new to show.

    Its public attributes are replaced whole, so the UI thread may read them at any time.
    """

    def __init__(
        self, load: Callable[[], Config], config: Config, connect: Callable[[Config], Backend] = connect_console
    ) -> None:
        """Start from `config`. `load` reads it again, and `connect` makes a backend for each version of it."""
        self.config = config
        self.backend = connect(config)
        self.board: Board | None = None
        self.details = DetailCache(lambda: self.on_change())
        self.board_backend = self.backend  # the one that gave `board`, which a new config may since have replaced
        self.changing = Lock()  # held while those two are replaced
        self.failure = ""  # why the last refresh gave no board
        self.config_problems: tuple[str, ...] = ()  # why the config could not be loaded again
        self.progress: tuple[int, int] | None = None  # jobs read and jobs in all, while a refresh is slow
        self.checked_at = time.time()  # when a refresh last succeeded
        self.looked_at = self.checked_at  # the operator's last key press; the console sets it
        self.on_change: Callable[[], object] = lambda: None
        self.first_answer = Event()  # set once the first refresh has ended, well or not

        self._watcher = ConfigWatcher(load, config)
        self._connect = connect
        self._marked_at = self.looked_at
        self._recap_lookback: float | None = None
        self._asked_lookback = 0.0
        self._wake = Event()
        self._is_stopped = False

        # By the monotonic clock.
        self._refresh_began = time.monotonic()
        self._hurry_until = 0.0
        self._progress_shown_at = 0.0

    def start(self) -> None:
        """Start refreshing in a thread."""
        Thread(target=self._run, name="poller", daemon=True).start()

    def stop(self) -> None:
        """Let the thread end after any refresh that is under way."""
        self._is_stopped = True
        self._wake.set()

    def hurry(self, seconds: float = 0) -> None:
        """Refresh at once, and then more often for `seconds`. A second call in that time only extends the time."""
        now = time.monotonic()
        if now >= self._hurry_until:
            self._wake.set()
        self._hurry_until = max(self._hurry_until, now + seconds)

    def reload(self) -> None:
        """Load the config again at once, even if there was no file to watch."""
        self._watcher.expire()
        self._wake.set()

    def look_back(self, seconds: float) -> None:
        """Make the board cover at least the last `seconds`. With 0, go back to the period that it covers by default."""
        if seconds != self._asked_lookback:
            self._asked_lookback = seconds
            self._wake.set()

    def mark_looked(self) -> None:
        """Record the time of the operator's last key press as when they last looked at the board.

        The present time is not used, since a console left open overnight has not been looked at.
        """
        self._marked_at = self.looked_at
        if self.board is None:
            return
        with suppress(OSError, RunrollError):  # all that is lost is that the next recap is longer
            self.backend.mark_looked(self.looked_at)

    def _run(self) -> None:
        """Refresh the board again and again, with a pause in between, until `stop` is called."""
        while not self._is_stopped:
            self._wake.clear()
            self.refresh()
            pause = _pause_after(time.monotonic() - self._refresh_began)
            if self.looked_at - self._marked_at > MARK_LOOKED_EVERY:
                self.mark_looked()
            is_filling_in = self.board is not None and any(host.is_awaited for host in self.board.hosts)
            if is_filling_in or time.monotonic() < self._hurry_until:
                pause = HURRIED_INTERVAL
            self._wake.wait(pause)

    def refresh(self) -> None:
        """Reload the config if it is due, read the board, and call `on_change` if the screen should change."""
        old_board, old_failure, old_problems = self.board, self.failure, self.config_problems
        self._refresh_began = time.monotonic()
        try:
            self._reload_config()
            board = self.backend.board(since=self._window_start(), progress=self._show_progress)
        except Exception as error:  # the console stays up, and says that its board is old
            self.failure = describe_error(error)
        else:
            self.failure = ""
            self.checked_at = time.time()
            if _looks_different(old_board, board):
                with self.changing:
                    self.board_backend, self.board = self.backend, board
        was_progress_shown = self.progress is not None
        self.progress = None
        self.first_answer.set()
        has_health_changed = self.failure != old_failure or self.config_problems != old_problems
        if self.board is not old_board or has_health_changed or was_progress_shown:
            self.on_change()

    def _window_start(self) -> float | None:
        """Return the hour that the board should reach back to, or None if the config's window is enough."""
        now = time.time()
        if self._recap_lookback is None:
            self._recap_lookback = now - self.backend.recap_since(now)
        lookback = max(self._recap_lookback, self._asked_lookback)
        if lookback <= self.config.window + 1:
            return None
        return (now - lookback) // 3600 * 3600

    def _show_progress(self, done: int, total: int) -> None:
        """Publish how many jobs have been read, if the refresh is slow."""
        now = time.monotonic()
        is_slow = now - self._refresh_began > SHOW_PROGRESS_AFTER
        if is_slow and now - self._progress_shown_at > SHOW_PROGRESS_EVERY:
            self.progress = (done, total)
            self._progress_shown_at = now
            self.on_change()

    def _reload_config(self) -> None:
        """Load the config again if it may have changed. While it is broken, the last good one stays in use."""
        has_changed = self._watcher.reload()
        self.config_problems = self._watcher.problems
        if has_changed:
            earlier, self.config = self.backend, self._watcher.config
            self.backend = self._connect(self.config)
            earlier.close()


def _pause_after(refresh_seconds: float) -> float:
    """Return the seconds to wait after a refresh: at least INTERVAL, and more after a slow refresh.

    The extra wait is limited so that a change can still reach the screen within SHOWN_WITHIN seconds.
    """
    return max(INTERVAL, min(20 * refresh_seconds, SHOWN_WITHIN - 3 * refresh_seconds))


def _looks_different(old: Board | None, new: Board) -> bool:
    """Return whether a new board could change what is on the screen."""
    if old is None:
        return True
    is_another_minute = old.at // 60 != new.at // 60
    is_another_window = abs(old.since - new.since) > 120
    if is_another_minute or is_another_window:
        return True
    if len(old.jobs) != len(new.jobs) or old.outages != new.outages or old.problems != new.problems:
        return True
    if _without_times(old.hosts) != _without_times(new.hosts):
        return True
    # A running job's output grows even while its summary stays the same.
    pairs = zip(old.jobs, new.jobs, strict=True)
    return any(before is not after or after.state is State.RUNNING for before, after in pairs)


def _without_times(hosts: tuple[HostStatus, ...]) -> list[object]:
    """Return what is shown of some hosts, leaving out the times that move on with every answer."""
    return [replace(host, as_of=None, findings=()) for host in hosts]
