"""What every kind of log offers, and the plain file."""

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

KEPT = 128 * 1024  # how much of a file's end outlives its rotation
Progress = Callable[[float], None]  # told the fraction done; it cancels the work by raising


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
        """Fewer bytes at the end, or where the disk fails, which `problem` then says."""

    @abstractmethod
    def close(self) -> None: ...

    def measure(self, progress: Progress | None = None) -> None:
        """Make `end` right, where that takes work. Reading forwards needs no such thing."""
        return

    def poll(self) -> bool:
        """Take in what was written since the last look, and say whether anything was."""
        return False

    def fraction(self, offset: int) -> float:
        return (offset - self.start) / max(1, self.end - self.start)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def open_log_file(path: str, owner: int | None = None) -> BufferedReader:
    """Open a file, and never wait on a FIFO or wake a device.

    `owner` is the user who chose this path. Root then reads only that user's own file, and nobody follows a link.
    """
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise LogError(f"{path} is not a regular file")
        links = {part.lstat().st_uid for part in (Path(path), *Path(path).parents) if part.is_symlink()}
        file = open_regular(path, follow_link=owner is None)
    except OSError as error:
        reason = "it is a symbolic link" if error.errno == errno.ELOOP else error.strerror
        raise LogError(f"can't read {path}: {reason}") from None
    except ValueError:
        raise LogError(f"{path} is not a possible file name") from None
    found = os.fstat(file.fileno())
    borrowed = os.geteuid() == 0 and {owner, *links} - {None, 0, found.st_uid}
    if borrowed:
        file.close()
        raise LogError(f"won't read {path} as root: it leads to a file that is not its user's own")
    return file


class FileLog(Log):
    """A file, followed by name. After a rotation its last lines stay, then a mark, then the new file."""

    live = True

    def __init__(self, path: str, owner: int | None = None) -> None:
        self._path, self._owner = path, owner
        self._lock = Lock()  # a search may be reading while the file is changed for another
        self._past = b""  # what comes before the present file
        self._base = 0  # the offset of the present file's first byte
        self._file = open_log_file(path, owner)
        self._note(os.fstat(self._file.fileno()))

    def read(self, offset: int, size: int) -> bytes:
        with self._lock:
            stop = min(offset + size, self.end)
            if not self.start <= offset < stop or self._file.closed:
                return b""
            past = self._past[offset - self.start : stop - self.start]
            offset += len(past)
            return past + self._pread(offset - self._base, stop - offset) if offset < stop else past

    def close(self) -> None:
        with self._lock:
            self._file.close()

    def poll(self) -> bool:
        successor = self._successor()
        with self._lock:
            if self._file.closed:
                return False
            try:
                now, size = os.fstat(self._file.fileno()), self.end - self._base
            except OSError as error:  # a network file that was removed from another host
                raise LogError(f"can't read {self._path}: {error.strerror}") from None
            if (now.st_size, now.st_mtime_ns) != (size, self._modified):
                # Size alone would miss a file that was truncated and has grown back past where it was.
                if now.st_size < size or self._pread(size - len(self._tail), len(self._tail)) != self._tail:
                    self._break("truncated")
                self._note(now)
            elif successor:  # only now that the old file has been read to its end
                file = open_log_file(self._path, self._owner)
                self._file.close()
                self._file = file
                self._break("rotated")
                self._note(os.fstat(file.fileno()))
            else:
                return False
        return True

    def _successor(self) -> bool:
        """Whether another file has the name. While that one is empty, the writer may still be using ours."""
        try:
            named = os.stat(self._path)
        except OSError:
            return False
        return named.st_size > 0 and (named.st_dev, named.st_ino) != (self._device, self.inode)

    def _pread(self, offset: int, size: int) -> bytes:
        try:
            return os.pread(self._file.fileno(), size, offset)
        except OSError as error:
            self.problem = f"can't read all of {self._path}: {error.strerror}"
            return b""

    def _note(self, found: os.stat_result) -> None:
        self._device, self.inode = found.st_dev, found.st_ino
        self._modified = found.st_mtime_ns
        kept = min(found.st_size, KEPT)
        self._tail = self._pread(found.st_size - kept, kept)
        self.end = self._base + found.st_size

    def _break(self, what: str) -> None:
        """Keep the old end in memory: holding a deleted file open would keep its space from being freed."""
        past = self._past + self._tail
        if len(past) > KEPT or self.end - self._base > KEPT:
            past = past[-KEPT:]
            past = past[past.find(b"\n") + 1 :]
        self.start = self.end - len(past)
        if past and not past.endswith(b"\n"):
            past += b"\n"
        self.breaks = frozenset({*(at for at in self.breaks if at >= self.start), self.start + len(past)})
        self._past = past + f"--- the log was {what} here ---\n".encode()
        self._base = self.start + len(self._past)
