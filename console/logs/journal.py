"""A command's output as a log: the journal, as journalctl prints it."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from threading import Lock, Thread
from time import monotonic

from console.logs.log import Log, LogError, Progress

MAX_BUFFER_SIZE = 16 * 2**20  # only this much of the latest output is kept
_QUIET_SECONDS = 0.15  # a command that follows never ends, so a pause this long is taken for the end of what it had
_FIRST_OUTPUT_SECONDS = 1  # how long such a command has to print anything at all
_QUOTED_BYTES = 300  # of a failed command's last output


class CommandLog(Log):
    """What a command prints, collected in memory by a thread."""

    def __init__(self, command: Sequence[str], env: Mapping[str, str], *, live: bool = False) -> None:
        self.live = live
        self._program = command[0]
        self._lock = Lock()
        self._buffer = bytearray()
        self._buffer_start = 0  # the offset of its first byte, which rises as old output is dropped
        try:
            self._process = subprocess.Popen(
                command, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
            )
        except OSError as error:
            raise LogError(f"can't run {self._program}: {error.strerror}") from None
        self._collector = Thread(target=self._collect_output, daemon=True)
        self._collector.start()

    def measure(self, progress: Progress | None = None) -> None:
        """Wait until the command ends or, for a `live` log, until its output pauses. Raise LogError if it failed."""
        began = monotonic()
        while self._collector.is_alive():
            self._collector.join(_QUIET_SECONDS)
            has_paused = not self.poll()
            has_had_time = self.end > 0 or monotonic() - began > _FIRST_OUTPUT_SECONDS
            if self.live and has_paused and has_had_time:
                return
            if progress:
                progress(0)
        self.poll()
        if self._process.returncode:
            last_output = self.read(max(self.start, self.end - _QUOTED_BYTES), _QUOTED_BYTES)
            reason = last_output.decode(errors="replace").strip() or f"exit {self._process.returncode}"
            raise LogError(f"{self._program} failed: {reason}")

    def poll(self) -> bool:
        """Move `start` and `end` to cover the output collected so far, and return whether any of it is new."""
        with self._lock:
            previous_end = self.end
            self.start = self._buffer_start
            self.end = self._buffer_start + len(self._buffer)
        return self.end != previous_end

    def read(self, offset: int, size: int) -> bytes:
        """Return bytes of the output, or none if they have been dropped."""
        with self._lock:
            if offset < self._buffer_start:
                return b""
            stop = max(offset, min(offset + size, self.end))
            return bytes(self._buffer[offset - self._buffer_start : stop - self._buffer_start])

    def close(self) -> None:
        """Kill the command."""
        self._process.kill()

    def _collect_output(self) -> None:
        """Add the command's output to the buffer until it ends, and drop the oldest when the buffer is too large."""
        assert self._process.stdout
        with self._process:
            while data := os.read(self._process.stdout.fileno(), 65536):
                with self._lock:
                    self._buffer += data
                    if len(self._buffer) > MAX_BUFFER_SIZE:
                        self._drop_oldest_output()

    def _drop_oldest_output(self) -> None:
        """Drop the first quarter of the buffer, and the rest of the line that it ends in."""
        size = MAX_BUFFER_SIZE // 4
        newline = self._buffer.find(b"\n", size)
        if newline >= 0:
            size = newline + 1
        del self._buffer[:size]
        self._buffer_start += size
        self.problem = f"only the last part of what {self._program} printed is held"
