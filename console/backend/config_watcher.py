"""Loading the config again when it changes, for a process that stays up."""

import os
import time
from collections.abc import Callable

from console.model.config import Config
from console.model.errors import describe_error

REDISCOVER_EVERY = 300  # a config that draws on the schedulers is loaded again, even if its file is unchanged


class ConfigWatcher:
    """Holds the last good config, and what is wrong with any later one."""

    def __init__(self, load: Callable[[], Config], config: Config) -> None:
        self.config = config
        self.problems: tuple[str, ...] = ()  # why the config could not be loaded again
        self._load = load
        self._version = _file_version(config.path)
        self._loaded_at = time.monotonic()

    def expire(self) -> None:
        """Make the next `reload` load the config, even if there is no file to watch."""
        self._version = ()

    def reload(self) -> bool:
        """Load the config again if it may have changed, and return whether `config` is now another."""
        version = _file_version(self.config.path)
        if version == self._version and not self._is_rediscovery_due():
            return False
        self._version = version
        self._loaded_at = time.monotonic()
        try:
            config = self._load()
        except Exception as error:
            self.problems = getattr(error, "problems", (describe_error(error),))
            return False
        self.problems = ()
        if config == self.config:
            return False
        self.config = config
        return True

    def _is_rediscovery_due(self) -> bool:
        """Return whether the config depends on more than its own file, and has not been loaded for a while."""
        if time.monotonic() - self._loaded_at <= REDISCOVER_EVERY:
            return False
        config = self.config
        reads_schedulers = config.discover or not config.path or any(job.scheduler for job in config.jobs)
        return reads_schedulers or bool(self.problems)  # a mistake may be mended in another file


def _file_version(path: str | None) -> tuple[int, ...] | None:
    """Return a value that changes whenever a file does, or None if there is no such file."""
    try:
        stat = os.stat(path or "")
    except OSError:
        return None
    return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
