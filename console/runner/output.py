"""A run's log file. The job writes to it directly, so that it outlives the wrapper; we only look after it."""

import os
import re
import sys
from contextlib import suppress

from console.host.locks import private_folder
from console.store.logfiles import mask_log
from console.text import clean

TAIL = 4096
CHUNK = 2**20
LONGEST_ECHO = 65536


def tell(text: str) -> None:
    """To whoever started us. A closed terminal or a full disk there must not disturb the run."""
    with suppress(OSError, ValueError):
        print(clean(text, multiline=True), file=sys.stderr, flush=True)


def _readable(output: bytes) -> str:
    return clean(re.sub(rb"\x1b\[[0-9;]*[mK]", b"", output).decode(errors="replace"), multiline=True)


def tail_of(path: str) -> str:
    with suppress(OSError), open(path, "rb") as file:
        start = max(file.seek(0, os.SEEK_END) - TAIL, 0)
        file.seek(start)
        lines = _readable(file.read(TAIL)).splitlines()
        return "\n".join(lines[bool(start) :][-20:])  # a line that is cut could show the end of a secret
    return ""


class Echo:
    """Shows a growing log on the terminal, a whole line at a time."""

    def __init__(self, path: str) -> None:
        self.path, self.shown = path, 0

    def catch_up(self, *, final: bool = False) -> None:
        with suppress(OSError), open(self.path, "rb") as file:
            size = file.seek(0, os.SEEK_END)
            self.shown = file.seek(max(min(self.shown, size), size - CHUNK))  # a terminal can't keep up with a flood
            fresh = file.read(size - self.shown)
            if not final and len(fresh) < LONGEST_ECHO:
                fresh = fresh[: fresh.rfind(b"\n") + 1]
            self.shown += len(fresh)
            print(_readable(fresh), end="", flush=True)


class RunLog:
    def __init__(self, path: str, cap: int) -> None:
        private_folder(os.path.dirname(path))
        self.path, self.cap = path, cap
        self._masked = 0
        self.descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL | os.O_APPEND, 0o600)

    def say(self, line: str) -> None:
        with suppress(OSError):
            os.write(self.descriptor, f"[runroll] {clean(line)}\n".encode())

    def keep_small(self) -> None:
        """Past the cap, the start and the end are kept, since those explain a failure, and the middle is cut."""
        size, keep = os.fstat(self.descriptor).st_size, min(self.cap // 4, 4 * CHUNK)
        if size > self.cap:
            with suppress(OSError):
                tail = os.pread(self.descriptor, keep, size - keep)
                os.ftruncate(self.descriptor, keep)
                self._masked = 0
                os.write(self.descriptor, b"\n[runroll] output was cut here: the log passed max_log_size\n" + tail)

    def mask(self) -> None:
        """Overwrite any secret that the job has printed since the last call."""
        self._masked = mask_log(self.path, self._masked)

    def close(self) -> None:
        self.keep_small()
        os.close(self.descriptor)
        mask_log(self.path)
