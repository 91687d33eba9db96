"""A command's output as a log: the journal, as journalctl prints it."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from threading import Lock, Thread
from time import monotonic

from console.logs.log import Log, LogError, Progress

HELD = 16 * 2**20  # only this much of the latest output is kept
_QUIET = 0.15  # a command that follows never ends, so a pause this long is taken for the end of what it had


class CommandLog(Log):
    def __init__(self, command: Sequence[str], env: Mapping[str, str], *, live: bool = False) -> None:
        self.live = live
        self._name = command[0]
        self._lock = Lock()
        self._data = bytearray()
        self._dropped = 0
        try:
            self._process = subprocess.Popen(
                command, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
            )
        except OSError as error:
            raise LogError(f"can't run {self._name}: {error.strerror}") from None
        self._reader = Thread(target=self._gather, daemon=True)
        self._reader.start()

    def _gather(self) -> None:
        assert self._process.stdout
        with self._process:
            while data := os.read(self._process.stdout.fileno(), 65536):
                with self._lock:
                    self._data += data
                    if len(self._data) > HELD:
                        excess = self._data.find(b"\n", HELD // 4) + 1 or HELD // 4
                        del self._data[:excess]
                        self._dropped += excess
                        self.problem = f"only the last part of what {self._name} printed is held"

    def measure(self, progress: Progress | None = None) -> None:
        began = monotonic()
        while self._reader.is_alive():
            self._reader.join(_QUIET)
            if not self.poll() and self.live and (self.end or monotonic() - began > 1):
                return
            if progress:
                progress(0)
        self.poll()
        if self._process.returncode:
            said = self.read(max(self.start, self.end - 300), 300).decode(errors="replace").strip()
            raise LogError(f"{self._name} failed: {said or f'exit {self._process.returncode}'}")

    def poll(self) -> bool:
        with self._lock:
            before, self.start, self.end = self.end, self._dropped, self._dropped + len(self._data)
        return self.end != before

    def read(self, offset: int, size: int) -> bytes:
        with self._lock:
            if offset < self._dropped:
                return b""
            return bytes(self._data[offset - self._dropped : max(offset, min(offset + size, self.end)) - self._dropped])

    def close(self) -> None:
        self._process.kill()
