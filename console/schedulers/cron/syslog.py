"""Cron's lines in a syslog file and its rotations."""

import os
import re
import socket
import zlib
from collections.abc import Iterator
from datetime import datetime
from gzip import GzipFile
from typing import BinaryIO
from zoneinfo import ZoneInfo

from console.host.files import open_regular
from console.host.rotation import RotatedNames
from console.host.system import hostname
from console.schedulers.cron.fields import FIELDS
from console.schedulers.cron.runs import CronLogLine
from console.schedulers.machine import Machine

PLACES = ("/var/log/cron.log", "/var/log/cron", "/var/log/syslog", "/var/log/messages")
BUDGET = 256 * 2**20  # bytes read in all; history older than that is not covered
CHUNK = 4 * 2**20
_STAMP = r"([0-9]{4}-\S+|[A-Z][a-z]{2} [ 0-9][0-9] [0-9:]{8}) "
_LINE = re.compile(rf"{_STAMP}(\S+) (?:\S+ )?(?i:(?:/usr/sbin/)?crond?)\[([0-9]{{1,9}})\]: (\(.*)")
_CLUE = re.compile(rb"\]: \(.*\n")  # far quicker to search for than the whole line

Readable = BinaryIO | GzipFile


def is_being_written(machine: Machine) -> bool:
    """Whether a syslog daemon is listening. Nothing is sent to it."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as probe:
        return probe.connect_ex(machine.path("/dev/log")) == 0


class Syslog:
    """Each method raises OSError if the current file can't be read. A rotation that can't just ends the history."""

    def __init__(self, machine: Machine, path: str) -> None:
        self.path = path
        self.begins: float | None = None
        self.modified = 0.0
        self._file = machine.path(path)
        self._zone = ZoneInfo(machine.timezone)
        self._budget = BUDGET
        self._place = (0, 0, b"")  # the inode, how much of it has been read, and how it starts
        self._rotations = self._find_rotations()
        self._seen_here = False
        self._last = 0.0

    def recent(self, since: float) -> list[CronLogLine]:
        with open_regular(self._file) as file:
            info, head = os.fstat(file.fileno()), file.read(100)
            self.modified = info.st_mtime
            if file.seek(max(info.st_size - BUDGET, 0)):
                file.readline(CHUNK)
            lines = self._read_whole(file, info.st_mtime)
            self._place = (info.st_ino, file.tell(), head)
        return self.older(since) + lines

    def older(self, since: float) -> list[CronLogLine]:
        """From the rotations not yet read, as far back as it takes."""
        lines: list[CronLogLine] = []
        while self._rotations and self._budget > 0 and (self.begins is None or self.begins > since):
            path, begins, last = self._rotations.pop(0), self.begins, self._last
            try:
                with open_regular(path) as file:
                    source: Readable = GzipFile(fileobj=file) if path.endswith(".gz") else file
                    found = self._read_whole(source, os.fstat(file.fileno()).st_mtime)
            except (OSError, EOFError, zlib.error):
                self._budget = -1
            if self._budget < 0:  # only part of it was read, which would leave a hole
                self.begins = begins
            else:
                lines = found + lines
            self._last = last
        return lines

    def changed(self) -> bool:
        try:
            info = os.stat(self._file)
        except OSError:
            return True
        return (info.st_ino, info.st_mtime) != (self._place[0], self.modified)

    def more(self) -> list[CronLogLine] | None:
        """None if the file was rotated."""
        inode, offset, head = self._place
        with open_regular(self._file) as file:
            info, start = os.fstat(file.fileno()), file.read(100)
            if info.st_ino != inode or not offset <= info.st_size <= offset + BUDGET or not start.startswith(head):
                return None
            file.seek(offset)
            self.modified, self._budget = info.st_mtime, BUDGET
            lines = self._ours(self._scan(file, info.st_mtime))
            self._place = (inode, file.tell(), start)
        return lines

    def _find_rotations(self) -> list[str]:
        """Newest first, and no further than a missing number."""
        folder, name = os.path.split(self._file)
        rotations = RotatedNames(os.listdir(folder)).unbroken_series(name)
        return [os.path.join(folder, rotation) for rotation in rotations]

    def _read_whole(self, file: Readable, modified: float) -> list[CronLogLine]:
        start = file.tell()
        first = re.match(_STAMP, file.read(64).decode("utf-8", "replace"))
        file.seek(start)
        self._last = 0
        if first and (time := self._time(first[1], modified)) is not None:
            self.begins = time
        return self._ours(self._scan(file, modified))

    def _scan(self, file: Readable, modified: float) -> Iterator[tuple[str, CronLogLine]]:
        while self._budget >= 0 and (chunk := file.read(CHUNK)):
            chunk += file.readline(CHUNK)
            self._budget -= len(chunk)
            for clue in _CLUE.finditer(chunk, 0, chunk.rfind(b"\n") + 1):
                start = chunk.rfind(b"\n", 0, clue.start()) + 1
                line = _LINE.match(chunk[start : clue.end()].decode("utf-8", "replace"))
                if line and (time := self._time(line[1], modified)):
                    yield line[2], CronLogLine(time, int(line[3]), line[4])
            if not chunk.endswith(b"\n") and len(chunk) < CHUNK:  # the last line is still being written
                file.seek(chunk.rfind(b"\n") + 1 - len(chunk), os.SEEK_CUR)
                return

    def _ours(self, lines: Iterator[tuple[str, CronLogLine]]) -> list[CronLogLine]:
        """A log server's file also holds other hosts' lines."""
        here = hostname().partition(".")[0]
        found = [(host.partition(".")[0] == here, line) for host, line in lines]
        self._seen_here |= any(ours for ours, _ in found)
        return [line for ours, line in found if ours or not self._seen_here]

    def _time(self, stamp: str, modified: float) -> float | None:
        try:
            if stamp[0].isdigit():
                moment = datetime.fromisoformat(stamp)
                return moment.replace(tzinfo=moment.tzinfo or self._zone).timestamp()
            # The traditional stamp has no year and no zone, but a line is never newer than its file.
            latest = datetime.fromtimestamp(modified + 86400, self._zone)
            month, day = FIELDS[3].names.index(stamp[:3].lower()) + 1, int(stamp[4:6])
            year = latest.year - ((month, day) > (latest.month, latest.day))
            moment = datetime.fromisoformat(f"{year}-{month:02}-{day:02} {stamp[7:]}").replace(tzinfo=self._zone)
        except (ValueError, OverflowError):
            return None
        time = moment.timestamp()
        self._last = time if time > self._last - 30 else moment.replace(fold=1).timestamp()  # the repeated hour
        return self._last
