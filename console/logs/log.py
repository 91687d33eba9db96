"""The interface that every kind of log has, and the log that is a plain file."""

import errno
import os
import stat
from abc import ABC, abstractmethod
from collections.abc import Callable
from io import BufferedReader
from pathlib import Path
from threading import Lock
from typing import Self

from console.host.files import open_regular
from console.model.errors import RunrollError

KEPT_AFTER_ROTATION = 128 * 1024  # bytes of a file's end that can still be read once it has been replaced
Progress = Callable[[float], None]  # called with the fraction done; it cancels the work by raising


class LogError(RunrollError):
    """A log can't be read."""


class Log(ABC):
    """Bytes from `start` to `end`. An offset keeps its meaning for as long as the log is open."""

    start = 0
    end = 0
    live = False  # it may still grow
    inode: int | None = None  # of the file that is being followed just now
    problem = ""  # why some of it is missing
    breaks: frozenset[int] = frozenset()  # the offsets of the lines that we put in to mark a rotation

    @abstractmethod
    def read(self, offset: int, size: int) -> bytes:
        """Return `size` bytes from an offset. Fewer come at the end, or if the disk fails, which sets `problem`."""

    @abstractmethod
    def close(self) -> None:
        """Release the file or process behind the log."""

    def measure(self, progress: Progress | None = None) -> None:
        """Set `end`, in a log where finding it takes work. A caller that only reads forwards can skip this."""
        return

    def poll(self) -> bool:
        """Move `end` past what was written since the last call, and return whether anything was."""
        return False

    def fraction(self, offset: int) -> float:
        """Return how far through the log an offset is, from 0 to 1."""
        return (offset - self.start) / max(1, self.end - self.start)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def open_log_file(path: str, owner: int | None = None) -> BufferedReader:
    """Open a regular file, without waiting on a FIFO or waking a device. Raise LogError for anything else.

    `owner` is the uid of the user who chose this path. If it is given, the file must not be a symbolic link, and root
    may open it only if it belongs to that user, or if that user is root.
    """
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise LogError(f"{path} is not a regular file")
        link_owners = {part.lstat().st_uid for part in (Path(path), *Path(path).parents) if part.is_symlink()}
        file = open_regular(path, follow_link=owner is None)
    except OSError as error:
        reason = "it is a symbolic link" if error.errno == errno.ELOOP else error.strerror
        raise LogError(f"can't read {path}: {reason}") from None
    except ValueError:
        raise LogError(f"{path} is not a possible file name") from None

    # Whoever chose the path, or made a link on the way, must not lead root to a file that is someone else's.
    other_users = {owner, *link_owners} - {None, 0, os.fstat(file.fileno()).st_uid}
    if os.geteuid() == 0 and other_users:
        file.close()
        raise LogError(f"won't read {path} as root: it leads to a file that is not its user's own")
    return file


class FileLog(Log):
    """A file, followed by name. After a rotation its last lines stay, then a mark, then the new file."""

    live = True

    def __init__(self, path: str, owner: int | None = None) -> None:
        self._path = path
        self._owner = owner
        self._lock = Lock()  # a search may be reading while the file is changed for another
        self._earlier = b""  # what comes before the present file
        self._file_start = 0  # the offset of the present file's first byte
        self._file = open_log_file(path, owner)
        self._remember(os.fstat(self._file.fileno()))

    def read(self, offset: int, size: int) -> bytes:
        """Return bytes from what was kept of earlier files, then from the present one."""
        with self._lock:
            stop = min(offset + size, self.end)
            if not self.start <= offset < stop or self._file.closed:
                return b""
            data = self._earlier[offset - self.start : stop - self.start]
            offset += len(data)
            if offset < stop:
                data += self._pread(offset - self._file_start, stop - offset)
            return data

    def close(self) -> None:
        """Close the file, once any read that is under way has finished."""
        with self._lock:
            self._file.close()

    def poll(self) -> bool:
        """Catch up with the file if it has grown, been truncated or been rotated, and return whether it had changed."""
        is_replaced = self._is_replaced()
        with self._lock:
            if self._file.closed:
                return False
            try:
                info = os.fstat(self._file.fileno())
            except OSError as error:  # a network file that was removed from another host
                raise LogError(f"can't read {self._path}: {error.strerror}") from None
            if (info.st_size, info.st_mtime_ns) != (self._known_size, self._modified):
                if self._was_truncated(info):
                    self._insert_break("truncated")
                self._remember(info)
                return True
            if is_replaced:  # only now that the old file has been read to its end
                self._switch_to_new_file()
            return is_replaced

    @property
    def _known_size(self) -> int:
        """The size of the present file when it was last polled."""
        return self.end - self._file_start

    def _was_truncated(self, info: os.stat_result) -> bool:
        if info.st_size < self._known_size:
            return True
        # Size alone would miss a file that was truncated and has grown back past where it was.
        return self._pread(self._known_size - len(self._tail), len(self._tail)) != self._tail

    def _is_replaced(self) -> bool:
        """Return whether the path now leads to a different file that is not empty.

        While the new file is empty, the writer may still be using the file that we have open.
        """
        try:
            info = os.stat(self._path)
        except OSError:
            return False
        return info.st_size > 0 and (info.st_dev, info.st_ino) != (self._device, self.inode)

    def _switch_to_new_file(self) -> None:
        """Start reading the file that now has the path, after a line that marks the rotation."""
        file = open_log_file(self._path, self._owner)
        self._file.close()
        self._file = file
        self._insert_break("rotated")
        self._remember(os.fstat(file.fileno()))

    def _pread(self, offset: int, size: int) -> bytes:
        """Read bytes at an offset in the present file, not in the log. A failure gives no bytes, and sets `problem`."""
        try:
            return os.pread(self._file.fileno(), size, offset)
        except OSError as error:
            self.problem = f"can't read all of {self._path}: {error.strerror}"
            return b""

    def _remember(self, info: os.stat_result) -> None:
        """Record the file's identity, size and last bytes, which the next poll compares."""
        self._device = info.st_dev
        self.inode = info.st_ino
        self._modified = info.st_mtime_ns
        tail_size = min(info.st_size, KEPT_AFTER_ROTATION)
        self._tail = self._pread(info.st_size - tail_size, tail_size)
        self.end = self._file_start + info.st_size

    def _insert_break(self, event: str) -> None:
        """Keep the old file's last lines, and add a line after them that says what happened to it.

        They are kept in memory, since holding a deleted file open would keep its space from being freed.
        """
        kept = self._earlier + self._tail
        if max(len(kept), self._known_size) > KEPT_AFTER_ROTATION:
            kept = kept[-KEPT_AFTER_ROTATION:]
            kept = kept[kept.find(b"\n") + 1 :]
        self.start = self.end - len(kept)
        if kept and not kept.endswith(b"\n"):
            kept += b"\n"
        earlier_breaks = (offset for offset in self.breaks if offset >= self.start)
        self.breaks = frozenset({*earlier_breaks, self.start + len(kept)})
        self._earlier = kept + f"--- the log was {event} here ---\n".encode()
        self._file_start = self.start + len(self._earlier)
