"""The log that cron and anacron write to: the journal, a syslog file, or the file for the time before the journal."""

import os
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from console.schedulers.cron.runs import CronLogLine
from console.schedulers.cron.syslog import SYSLOG_PATHS, SyslogReader, is_syslog_running
from console.schedulers.history_reader import DAY, FOREVER
from console.schedulers.journal import JOURNAL_ACCESS_FIX, JournalReader, JournalRecord
from console.schedulers.machine import Machine

_TAGS = ("CRON", "CROND", "cron", "crond", "anacron")
# The facility leaves out PAM's lines, which are two in every three.
MATCHES = (*(f"SYSLOG_IDENTIFIER={tag}" for tag in _TAGS), "SYSLOG_FACILITY=9")
# Red Hat's rsyslog fills this by reading the journal. Elsewhere journald forwards lines, and drops some in a burst.
_COPIED_FROM_JOURNAL = "/var/log/cron"


class LogCoverage(NamedTuple):
    """When the log would show every run."""

    stretches: tuple[tuple[float, float], ...]
    limit: str = ""  # what it can't show, for the user


class CronLog:
    """Reads cron's lines from some time on, and then follows them. Its methods raise OSError."""

    def __init__(self, machine: Machine, since: float) -> None:
        """Find the log, and put its lines from `since` on in `lines`. Raise OSError if nothing shows cron's lines."""
        self._machine = machine
        self._since = since
        self._has_journald = machine.exists("/run/systemd/journal/socket")
        self._causes: list[str] = []  # why each place was passed over
        self._journal: JournalReader | None = None
        self._journal_begins = FOREVER
        self._syslog: SyslogReader | None = None
        self._has_sought_syslog = False
        self._is_syslog_written = True
        journal_lines = self._open_journal()
        self.lines = self._read_syslog(since) + journal_lines
        if self._journal is None and self._syslog is None:
            fix = f"{JOURNAL_ACCESS_FIX} or adm"
            if machine.is_root:
                fix = "check that cron and a syslog daemon are running"
            raise OSError(f"cron's log can't be read ({'; '.join(self._causes) or 'there is none'}); {fix}")
        self._check_syslog_is_written()

    @property
    def name(self) -> str:
        """Return how to name the log to the user."""
        places = ("journal" if self._journal else "", self._syslog.path if self._syslog else "")
        return " and ".join(filter(None, places))

    @property
    def is_lossless(self) -> bool:
        """Return whether none of the latest lines can have been dropped."""
        return self._journal is not None or self._is_syslog_lossless

    def read_older(self, since: float, grep: Sequence[str]) -> tuple[list[CronLogLine], float]:
        """Read further back, to `since`. `grep` is journalctl's option that selects the lines wanted, if any.

        Return the lines from before `lines`, and the time from which the wanted lines have now been read.
        """
        if self._journal is None:
            return self._read_syslog(since), 0
        records = []
        if self._journal_begins < self._since:
            try:
                records = self._journal.read_between(since, self._since, (*grep, *MATCHES))
            except OSError:  # journalctl may be built without --grep
                return [], self._since
        return self._read_syslog(since) + _as_lines(records), since

    def has_changed(self) -> bool:
        """Return whether the log is known to have new lines. That is never known of the journal."""
        return self._journal is None and self._syslog is not None and self._syslog.has_changed()

    def read_new(self) -> list[CronLogLine] | None:
        """Return the lines that were added since the last reading, or None if the log must be read afresh."""
        if self._journal:
            return _as_lines(self._journal.read_new())
        assert self._syslog is not None
        lines = self._syslog.read_new()
        self._check_syslog_is_written()
        return lines

    def coverage(self, since: float) -> LogCoverage:
        """Return the stretches from `since` on in which a line that is missing means a run that did not happen."""
        in_journal = ((max(since, self._journal_begins), FOREVER),) if self._journal else ()
        syslog = self._syslog
        if syslog is None or syslog.begins is None:
            return LogCoverage(in_journal)
        if not self._is_syslog_lossless:
            limit = f"this copy of the journal may lack lines, so no run is called missed; {JOURNAL_ACCESS_FIX}"
            return LogCoverage(in_journal, "" if in_journal else limit)
        start = max(since, syslog.begins)
        if in_journal and syslog.modified >= self._journal_begins:
            return LogCoverage(((min(start, in_journal[0][0]), FOREVER),))
        if self._has_journald:  # it answers at /dev/log, whether or not anything still writes the file
            return LogCoverage(((start, syslog.modified), *in_journal))
        if self._is_syslog_written:
            return LogCoverage(((start, FOREVER),))
        limit = "no syslog daemon is running, so later runs are not known; start it"
        return LogCoverage(((start, syslog.modified),), limit)

    @property
    def _is_syslog_lossless(self) -> bool:
        return not self._has_journald or (self._syslog is not None and self._syslog.path == _COPIED_FROM_JOURNAL)

    def _check_syslog_is_written(self) -> None:
        self._is_syslog_written = self._journal is not None or is_syslog_running(self._machine)

    def _open_journal(self) -> list[CronLogLine]:
        """Take the journal as the log if it shows cron's lines, and return them."""
        if not self._has_journald:
            return []
        journal = JournalReader(self._machine, MATCHES)
        begins = journal.oldest_time((*MATCHES, "_UID=0"))
        if begins is None:
            self._causes.append("the journal shows nothing from cron")
            return []
        self._journal = journal
        self._journal_begins = begins
        return _as_lines(journal.read_since(self._since))

    def _read_syslog(self, since: float) -> list[CronLogLine]:
        """Return the syslog's lines that are not yet read, back to `since`, from before the journal begins."""
        if self._journal_begins <= since:
            return []
        lines = []
        if self._syslog:
            lines = self._syslog.read_rotations(since)
        elif not self._has_sought_syslog:
            self._has_sought_syslog = True
            lines = self._open_syslog(since)
        return [line for line in lines if line.time + 1 <= self._journal_begins]  # its stamps may be whole seconds

    def _open_syslog(self, since: float) -> list[CronLogLine]:
        """Take the syslog file that has cron's latest lines as the log, and return them, or [] if no file has any."""
        best: list[CronLogLine] = []
        for path in SYSLOG_PATHS:
            if not os.path.isfile(self._machine.path(path)):
                continue
            try:
                reader = SyslogReader(self._machine, path)
                lines = reader.read_since(since) or reader.read_rotations(since - 7 * DAY)
            except OSError as error:
                self._causes.append(f"{path}: {error.strerror}")
                continue
            is_newest = lines and (not best or lines[-1].time > best[-1].time)
            if is_newest and reader.begins is not None:
                self._syslog, best = reader, lines
            if best and best[-1].time > since:  # older than that, it may be a file that nothing writes any more
                break
            self._causes.append(f"{path} has nothing from cron")
        return best


def _as_lines(records: Iterable[JournalRecord]) -> list[CronLogLine]:
    lines = []
    for record in records:
        pid = record["SYSLOG_PID"] or record["_PID"]
        lines.append(CronLogLine(record.time, int(pid) if pid.isdecimal() else 0, record["MESSAGE"]))
    return lines
