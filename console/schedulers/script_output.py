"""What run-parts printed about its scripts, wherever that was kept: in a local mailbox, a log file or the journal."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

from console.host.files import open_regular
from console.model.scheduler import SchedulerEntry
from console.schedulers.journal import JournalReader
from console.schedulers.machine import Machine

TAIL_SIZE = 2**20  # bytes read from the end of a mailbox or a log
MAIL_FOLDERS = ("/var/mail", "/var/spool/mail")
# Debian's two wordings of a failure and BusyBox's, and then the heading above a script's output.
_SCRIPT_LINE = re.compile(
    r"(?m)^(?:run-parts: (/\S+?)(?: exited with return code| exited because of uncaught (signal)|: exit status)"
    r" ([0-9]{1,3})|(/\S+):)$"
)
_MAIL_START = re.compile(r"(?m)^From \S+ +(\w{3} \w{3} [ 0-9][0-9] [0-9:]{8} [0-9]{4})$")
_FROM_SCHEDULER = re.compile(r"(?m)^Subject: (?:Cron <|cron: |Anacron job )")


class ScriptLine(NamedTuple):
    """A line in which run-parts says that a script failed, or that it printed something."""

    time: float
    path: str
    exit_code: int | None  # None if it only printed something
    may_be_older: bool = False  # than the run that was going at `time`


class ScriptOutput:
    """Reads run-parts' lines for the entries that run a folder. A place that can't be read gives none."""

    def __init__(self, machine: Machine, entries: Sequence[SchedulerEntry], since: float) -> None:
        self._machine = machine
        calls = [(entry, entry.run_parts) for entry in entries if entry.run_parts]
        self._mailboxes = {f"{folder}/{_recipient(entry)}" for entry, _ in calls for folder in MAIL_FOLDERS}
        self._logs = {path for entry, _ in calls for path in entry.logs}
        tags = {f"SYSLOG_IDENTIFIER={call.log_tag}" for _, call in calls if call.log_tag}
        self._journal = JournalReader(machine, sorted(tags)) if tags else None
        self._since: float | None = since  # until the journal has been read
        self._in_journal: list[ScriptLine] = []
        self._in_files: dict[str, list[ScriptLine]] = {}
        self._mtimes: dict[str, float] = {}

    def lines_about(self, folder: str) -> list[ScriptLine]:
        """Return the lines about the scripts of one folder."""
        places = (self._in_journal, *self._in_files.values())
        return [line for lines in places for line in lines if os.path.dirname(line.path) == folder]

    def has_changed(self) -> bool:
        """Return whether a mailbox or a log was written since it was read."""
        return self._mtimes != self._find_mtimes()

    def read_new(self) -> bool:
        """Read what has changed, and return whether anything had."""
        mtimes = self._find_mtimes()
        changed = [path for path, mtime in mtimes.items() if self._mtimes.get(path) != mtime]
        for path in changed:
            with suppress(OSError):
                self._in_files[path] = self._read_file(path, mtimes[path])
        self._mtimes = mtimes
        logged = self._read_journal()
        self._in_journal += logged
        return bool(changed or logged)

    def _find_mtimes(self) -> dict[str, float]:
        mtimes = {}
        for path in (*self._mailboxes, *self._logs):
            with suppress(OSError):
                mtimes[path] = os.stat(self._machine.path(path)).st_mtime
        return mtimes

    def _read_file(self, path: str, mtime: float) -> list[ScriptLine]:
        with open_regular(self._machine.path(path)) as file:
            file.seek(max(file.seek(0, os.SEEK_END) - TAIL_SIZE, 0))
            text = file.read(TAIL_SIZE).decode(errors="replace")
        if path in self._mailboxes:
            return list(_lines_in_mailbox(text, ZoneInfo(self._machine.timezone)))
        return _lines_of_last_run(text, mtime)

    def _read_journal(self) -> list[ScriptLine]:
        if self._journal is None:
            return []
        try:
            records = self._journal.read_new() if self._since is None else self._journal.read_since(self._since)
        except OSError:
            return []
        self._since = None
        return [line for record in records for line in _lines_in(record["MESSAGE"], record.time)]


def _recipient(entry: SchedulerEntry) -> str:
    """Return the local user whose mailbox may have the entry's output."""
    address = dict(entry.env).get("MAILTO", "")
    return address if re.fullmatch(r"[\w-]+", address) else entry.user or "root"


def _lines_in(text: str, time: float) -> Iterator[ScriptLine]:
    for failed, signal, number, printed in _SCRIPT_LINE.findall(text):
        if printed:
            yield ScriptLine(time, os.path.normpath(printed), None)
        else:
            yield ScriptLine(time, os.path.normpath(failed), int(number) + (128 if signal else 0))


def _lines_in_mailbox(text: str, zone: ZoneInfo) -> Iterator[ScriptLine]:
    """Yield the lines in the mail from cron and anacron, each dated by its delivery."""
    _, *parts = _MAIL_START.split(text)
    for stamp, mail in zip(parts[::2], parts[1::2], strict=True):
        headers, _, body = mail.partition("\n\n")
        if _FROM_SCHEDULER.search(headers):
            with suppress(ValueError):
                yield from _lines_in(body, datetime.strptime(stamp, "%c").replace(tzinfo=zone).timestamp())


def _lines_of_last_run(text: str, written: float) -> list[ScriptLine]:
    """Return the lines at the end of a log that can be from one run. Only those of its last script surely are.

    The lines have no times, but a run takes its scripts in the order of their names.
    """
    every_line = list(_lines_in(text, written))
    ends_with_one = _SCRIPT_LINE.match(text.rstrip("\n").rpartition("\n")[2])
    if not every_line or (every_line[-1].exit_code and not ends_with_one):
        return []  # something else has written since
    lines = [every_line.pop()]
    while every_line and _place(every_line[-1]) < _place(lines[-1]):
        line = every_line.pop()
        lines.append(line._replace(may_be_older=line.path != lines[0].path))
    return lines


def _place(line: ScriptLine) -> tuple[str, bool]:
    return line.path, line.exit_code is not None
