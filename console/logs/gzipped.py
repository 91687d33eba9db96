"""A gzipped log, read at any offset without unpacking it to a disk that may be full."""

import os
import zlib
from threading import Lock
from typing import TYPE_CHECKING

from console.logs.log import Log, Progress, open_log_file

if TYPE_CHECKING:
    from zlib import _Decompress

BLOCK = 4 * 2**20  # a saved decompressor costs 40 kB, and a jump costs the unpacking of one block
_GZIP = zlib.MAX_WBITS | 16


class GzipLog(Log):
    """Saves the decompressor's state at the start of each block that it passes, and resumes from there."""

    def __init__(self, path: str, owner: int | None = None) -> None:
        self._path = path
        self._file = open_log_file(path, owner)
        self._packed = os.fstat(self._file.fileno()).st_size
        self._lock = Lock()
        self._resume: list[tuple[int, _Decompress]] = [(0, zlib.decompressobj(_GZIP))]
        self._blocks: dict[int, bytes] = {}

    def read(self, offset: int, size: int) -> bytes:
        data = b""
        while len(data) < size:
            number, within = divmod(offset + len(data), BLOCK)
            if not (more := self._block(number)[within : within + size - len(data)]):
                break
            data += more
        return data

    def measure(self, progress: Progress | None = None) -> None:
        while self.read(self.end, 1):
            if progress:
                progress(self._resume[-1][0] / self._packed)

    def close(self) -> None:
        with self._lock:
            self._file.close()

    def _block(self, number: int) -> bytes:
        with self._lock:
            if number >= len(self._resume) or self._file.closed:
                return b""
            block = self._blocks.pop(number, None)
            self._blocks[number] = block = self._unpack(number) if block is None else block
            if len(self._blocks) > 3:  # two for a screen that straddles them, and one for a search
                del self._blocks[next(iter(self._blocks))]
            return block

    def _unpack(self, number: int) -> bytes:
        position, saved = self._resume[number]
        state, parts, room = saved.copy(), [], BLOCK
        try:
            while room:
                packed = os.pread(self._file.fileno(), 65536, position)
                if state.eof:
                    if not packed.strip(b"\0"):
                        break
                    state = zlib.decompressobj(_GZIP)  # gzip files may be joined end to end
                parts.append(state.decompress(packed, room))
                room -= len(parts[-1])
                position += len(packed) - len(state.unused_data if state.eof else state.unconsumed_tail)
                if not packed and not parts[-1]:
                    self.problem = f"{self._path} ends early; it may still be being compressed"
                    break
        except zlib.error:
            self.problem = f"{self._path} is damaged, or is not gzip"
        except OSError as error:
            self.problem = f"can't read all of {self._path}: {error.strerror}"
        if not room and number + 1 == len(self._resume):
            self._resume.append((position, state))
        self.end = max(self.end, (number + 1) * BLOCK - room)
        return b"".join(parts)
