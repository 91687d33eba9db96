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
from console.schedulers.cron.fields import MONTH_NAMES
from console.schedulers.cron.runs import CronLogLine
from console.schedulers.machine import Machine

SYSLOG_PATHS = ("/var/log/cron.log", "/var/log/cron", "/var/log/syslog", "/var/log/messages")
BUDGET = 256 * 2**20  # bytes read in all; history older than that is not covered
CHUNK = 4 * 2**20
HEAD_SIZE = 100  # bytes by which a file is recognised after it has grown
_STAMP = r"([0-9]{4}-\S+|[A-Z][a-z]{2} [ 0-9][0-9] [0-9:]{8}) "
_LINE = re.compile(rf"{_STAMP}(\S+) (?:\S+ )?(?i:(?:/usr/sbin/)?(?:crond?|anacron))\[([0-9]{{1,9}})\]: (.*)")
_LINE_END = re.compile(rb"\]: (?:\(|USER |Job `|crond \(|Anacron ).*\n")  # far quicker to find than the whole line

_LogFile = BinaryIO | GzipFile


def is_syslog_running(machine: Machine) -> bool:
    """Return whether a syslog daemon is listening. Nothing is sent to it."""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as probe:
        return probe.connect_ex(machine.path("/dev/log")) == 0


class SyslogReader:
    """Reads cron's lines from one syslog file, then follows it.

    Its methods raise OSError if the current file can't be read. A rotation that can't be read just ends the history.
    """

    def __init__(self, machine: Machine, path: str) -> None:
        self.path = path
        self.begins: float | None = None  # the time of the first line in the oldest file that has been read
        self.modified = 0.0  # the current file's mtime at the last reading
        self._file = machine.path(path)
        self._zone = ZoneInfo(machine.timezone)
        self._bytes_left = BUDGET
        self._inode = 0
        self._offset = 0  # how much of the current file has been read
        self._head = b""
        self._unread_rotations = self._find_rotations()
        self._has_seen_this_host = False
        self._previous_time = 0.0  # of the line before, where stamps have no zone

    def read_since(self, since: float) -> list[CronLogLine]:
        """Return the lines of the current file, after those of as many rotations as it takes to reach `since`."""
        with open_regular(self._file) as file:
            info = os.fstat(file.fileno())
            head = file.read(HEAD_SIZE)
            self.modified = info.st_mtime
            start = file.seek(max(info.st_size - BUDGET, 0))
            if start:
                file.readline(CHUNK)  # drop the part of a line
            lines = self._read_older_file(file, info.st_mtime)
            self._inode = info.st_ino
            self._offset = file.tell()
            self._head = head
        return self.read_rotations(since) + lines

    def read_rotations(self, since: float) -> list[CronLogLine]:
        """Return the lines of the rotations not yet read, as far back as it takes to reach `since`."""
        lines: list[CronLogLine] = []
        while self._unread_rotations and self._bytes_left > 0 and (self.begins is None or self.begins > since):
            lines = self._read_rotation(self._unread_rotations.pop(0)) + lines
        return lines

    def has_changed(self) -> bool:
        """Return whether the current file has been written, replaced or removed since the last reading."""
        try:
            info = os.stat(self._file)
        except OSError:
            return True
        return (info.st_ino, info.st_mtime) != (self._inode, self.modified)

    def read_new(self) -> list[CronLogLine] | None:
        """Return the lines that were added since the last reading, or None if the file must be read afresh."""
        with open_regular(self._file) as file:
            info = os.fstat(file.fileno())
            head = file.read(HEAD_SIZE)
            was_rotated = info.st_ino != self._inode or info.st_size < self._offset or not head.startswith(self._head)
            if was_rotated or info.st_size > self._offset + BUDGET:
                return None
            file.seek(self._offset)
            self.modified = info.st_mtime
            self._bytes_left = BUDGET
            lines = self._of_this_host(self._scan(file, info.st_mtime))
            self._offset = file.tell()
            self._head = head
        return lines

    def _find_rotations(self) -> list[str]:
        """Return the paths of the file's rotations, newest first, and no further than a missing number."""
        folder, name = os.path.split(self._file)
        rotations = RotatedNames(os.listdir(folder)).unbroken_series(name)
        return [os.path.join(folder, rotation) for rotation in rotations]

    def _read_rotation(self, path: str) -> list[CronLogLine]:
        """Return cron's lines from a rotated file. If it can't be read whole, return [] and read no older file."""
        begins = self.begins
        previous_time = self._previous_time
        lines = []
        try:
            with open_regular(path) as file:
                source: _LogFile = GzipFile(fileobj=file) if path.endswith(".gz") else file
                lines = self._read_older_file(source, os.fstat(file.fileno()).st_mtime)
        except (OSError, EOFError, zlib.error):
            self._bytes_left = -1
        self._previous_time = previous_time  # `read_new` goes on from the current file's last line
        if self._bytes_left < 0:  # only part of it was read, which would leave a hole
            self.begins = begins
            return []
        return lines

    def _read_older_file(self, file: _LogFile, modified: float) -> list[CronLogLine]:
        """Return cron's lines from the file's position on, and move `begins` back to the time of the first line there.

        The file must be older than any read so far. `modified` is its mtime.
        """
        start = file.tell()
        first_stamp = re.match(_STAMP, file.read(64).decode("utf-8", "replace"))
        file.seek(start)
        self._previous_time = 0
        if first_stamp and (time := self._parse_stamp(first_stamp[1], modified)) is not None:
            self.begins = time
        return self._of_this_host(self._scan(file, modified))

    def _scan(self, file: _LogFile, modified: float) -> Iterator[tuple[str, CronLogLine]]:
        """Yield each of cron's lines with the name of its host, and leave the file after its last whole line."""
        while self._bytes_left >= 0 and (chunk := file.read(CHUNK)):
            chunk += file.readline(CHUNK)
            self._bytes_left -= len(chunk)
            whole_lines_end = chunk.rfind(b"\n") + 1
            for line_end in _LINE_END.finditer(chunk, 0, whole_lines_end):
                start = chunk.rfind(b"\n", 0, line_end.start()) + 1
                match = _LINE.match(chunk[start : line_end.end()].decode("utf-8", "replace"))
                if match is None:
                    continue
                stamp, host, pid, message = match.groups()
                if time := self._parse_stamp(stamp, modified):
                    yield host, CronLogLine(time, int(pid), message)
            if not chunk.endswith(b"\n") and len(chunk) < CHUNK:  # the last line is still being written
                file.seek(whole_lines_end - len(chunk), os.SEEK_CUR)
                return

    def _of_this_host(self, lines: Iterator[tuple[str, CronLogLine]]) -> list[CronLogLine]:
        """Return the lines that this host logged, or every line if none so far has had this host's name.

        A log server's file holds other hosts' lines too.
        """
        this_host = hostname().partition(".")[0]
        every_line = list(lines)
        own_lines = [line for host, line in every_line if host.partition(".")[0] == this_host]
        if own_lines:
            self._has_seen_this_host = True
        if self._has_seen_this_host:
            return own_lines
        return [line for _, line in every_line]

    def _parse_stamp(self, stamp: str, modified: float) -> float | None:
        """Return the time of an ISO or a traditional stamp, in a file with this mtime, or None if it is not valid."""
        try:
            if stamp[0].isdigit():
                moment = datetime.fromisoformat(stamp)
                return moment.replace(tzinfo=moment.tzinfo or self._zone).timestamp()
            moment = self._parse_traditional_stamp(stamp, modified)
        except (ValueError, OverflowError):
            return None
        time = moment.timestamp()
        if time <= self._previous_time - 30:  # the clock went back, so this is the repeated hour
            time = moment.replace(fold=1).timestamp()
        self._previous_time = time
        return time

    def _parse_traditional_stamp(self, stamp: str, modified: float) -> datetime:
        """Return the time of a stamp like `Jan  4 08:00:01`, in the host's zone.

        The stamp has no year, so take the latest year that puts its date at most a day after the file's mtime.
        """
        latest = datetime.fromtimestamp(modified + 86400, self._zone)
        month = MONTH_NAMES.index(stamp[:3].lower()) + 1
        day = int(stamp[4:6])
        year = latest.year
        if (month, day) > (latest.month, latest.day):
            year -= 1
        return datetime.fromisoformat(f"{year}-{month:02}-{day:02} {stamp[7:]}").replace(tzinfo=self._zone)
