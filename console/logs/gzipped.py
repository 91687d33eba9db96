"""A gzipped log, read at any offset without unpacking it to a disk that may be full."""

import os
import zlib
from threading import Lock
from typing import TYPE_CHECKING, NamedTuple

from console.logs.log import Log, Progress, open_log_file

if TYPE_CHECKING:
    from zlib import _Decompress

BLOCK_SIZE = 4 * 2**20  # a saved decompressor costs 40 kB, and a jump costs the unpacking of one block
_CACHED_BLOCKS = 3  # two for a screen that straddles them, and one for a search
_READ_SIZE = 65536
_GZIP_FORMAT = zlib.MAX_WBITS | 16


class _ResumePoint(NamedTuple):
    """All that is needed to unpack from the start of a block."""

    position: int  # in the compressed file
    decompressor: "_Decompress"


class GzipLog(Log):
    """A gzip file. It saves the decompressor at the start of each block that it passes, and resumes from there."""

    def __init__(self, path: str, owner: int | None = None) -> None:
        self._path = path
        self._file = open_log_file(path, owner)
        self._compressed_size = os.fstat(self._file.fileno()).st_size
        self._lock = Lock()
        self._resume_points = [_ResumePoint(0, zlib.decompressobj(_GZIP_FORMAT))]
        self._blocks: dict[int, bytes] = {}  # by number, the least recently used first

    def read(self, offset: int, size: int) -> bytes:
        """Return up to `size` unpacked bytes from an offset. A block gives nothing until the one before it is read."""
        data = b""
        while len(data) < size:
            number, within = divmod(offset + len(data), BLOCK_SIZE)
            part = self._block(number)[within : within + size - len(data)]
            if not part:
                break
            data += part
        return data

    def measure(self, progress: Progress | None = None) -> None:
        """Unpack the whole file to find its end."""
        while self.read(self.end, 1):
            if progress:
                progress(self._resume_points[-1].position / self._compressed_size)

    def close(self) -> None:
        """Close the file, once any read that is under way has finished."""
        with self._lock:
            self._file.close()

    def _block(self, number: int) -> bytes:
        """Return one unpacked block, or no bytes if the file is closed or the block's start has not been found yet."""
        with self._lock:
            if number >= len(self._resume_points) or self._file.closed:
                return b""
            block = self._blocks.pop(number, None)
            if block is None:
                block = self._unpack(number)
            self._blocks[number] = block
            if len(self._blocks) > _CACHED_BLOCKS:
                del self._blocks[next(iter(self._blocks))]
            return block

    def _unpack(self, number: int) -> bytes:
        """Unpack one block, and save where the next begins. A damaged file gives what it can, and sets `problem`."""
        position, saved = self._resume_points[number]
        decompressor = saved.copy()
        parts = []
        remaining = BLOCK_SIZE
        try:
            while remaining:
                compressed = os.pread(self._file.fileno(), _READ_SIZE, position)
                if decompressor.eof:
                    if not compressed.strip(b"\0"):  # only padding is left
                        break
                    decompressor = zlib.decompressobj(_GZIP_FORMAT)  # gzip files may be joined end to end
                part = decompressor.decompress(compressed, remaining)
                parts.append(part)
                remaining -= len(part)
                unread = decompressor.unused_data if decompressor.eof else decompressor.unconsumed_tail
                position += len(compressed) - len(unread)
                if not compressed and not part:
                    self.problem = f"{self._path} ends early; it may still be being compressed"
                    break
        except zlib.error:
            self.problem = f"{self._path} is damaged, or is not gzip"
        except OSError as error:
            self.problem = f"can't read all of {self._path}: {error.strerror}"
        if not remaining and number + 1 == len(self._resume_points):
            self._resume_points.append(_ResumePoint(position, decompressor))
        self.end = max(self.end, (number + 1) * BLOCK_SIZE - remaining)
        return b"".join(parts)
