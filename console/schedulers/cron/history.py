"""Cron's history of its jobs, from the journal or else from a syslog file."""

import os
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from console.model.records import Outcome, Run, TimeWindow
from console.model.scheduler import History, SchedulerEntry
from console.schedule.schedule import REBOOT
from console.schedulers.cron.crontab import crontab_path
from console.schedulers.cron.daemon import LOGS_STARTS, CronDaemon, find_daemon
from console.schedulers.cron.runs import CronLogLine, CronRuns, LogKey
from console.schedulers.cron.syslog import SYSLOG_PATHS, SyslogReader, is_syslog_running
from console.schedulers.history_reader import DAY, FOREVER, HistoryReader, look_back_time, no_history, schedule_of
from console.schedulers.journal import JOURNAL_ACCESS_FIX, JournalReader, JournalRecord
from console.schedulers.machine import Machine

# The facility leaves out PAM's lines, which are two in every three.
MATCHES = (*(f"SYSLOG_IDENTIFIER={tag}" for tag in ("CRON", "CROND", "cron", "crond")), "SYSLOG_FACILITY=9")
LOGGING_DELAY = 6  # seconds after a slot by which cron has logged the start
MOST_GREP_COMMANDS = 200
_RESTART_MESSAGES = ("(CRON) INFO (pidfile", "(CRON) STARTUP")


class _OpenCronLog(NamedTuple):
    """The log that cron writes to, after its first reading."""

    reader: JournalReader | SyslogReader
    begins: float  # the time of its oldest line, among those read for a syslog file
    lines: list[CronLogLine]


class CronHistory(HistoryReader):
    """Reads the starts, and where they are logged the ends and failures, of crontab lines."""

    def __init__(self, machine: Machine, entries: Sequence[SchedulerEntry]) -> None:
        super().__init__(machine, entries)
        self._log: JournalReader | SyslogReader | None = None
        self._runs: CronRuns | None = None
        self._read_since: dict[LogKey, float] = {}  # from when the log has been read for each job
        self._log_ends = FOREVER  # when it was last written, if nothing writes it any more
        self._next_slot = FOREVER  # of any job
        self._live_pids: dict[LogKey, int] = {}

    def load(self, window: TimeWindow, now: float) -> None:
        """Find cron's log and read the window from it, and further back for the jobs that have few runs in that."""
        daemon = self._logging_daemon()
        log = self._open_log(window.since)
        runs = self._build_runs(log.lines, log, daemon)
        read_since = dict.fromkeys(runs.runs, max(log.begins, window.since))
        sparse = [entry for entry in self.entries if entry.logged_as and len(runs.runs[_log_key(entry)]) < window.keep]
        may_have_older = log.begins < window.since or isinstance(log.reader, SyslogReader)
        if sparse and may_have_older:
            older_lines, older_since = _read_older(log, sparse, window)
            runs = self._build_runs(older_lines + log.lines, log, daemon)
            read_since |= dict.fromkeys(map(_log_key, sparse), older_since)
        self._log = log.reader
        self._runs = runs
        self._read_since = read_since
        self._update_present(runs, now)

    def may_have_changed(self, now: float) -> bool:
        """Return whether the syslog file has changed, a slot has come, or a running job's process has gone."""
        if isinstance(self._log, SyslogReader) and self._log.has_changed():
            return True
        return now > self._next_slot or any(not self._has_process(pid) for pid in self._live_pids.values())

    def poll(self, now: float) -> bool:
        """Read the new lines. Return False if the log was rotated, or cron restarted, perhaps to log more or less."""
        if self._log is None or self._runs is None:
            return False
        lines = _read_new(self._log)
        if lines is None or any(line.message.startswith(_RESTART_MESSAGES) for line in lines):
            return False
        before = (self._live_pids, self._log_ends)
        has_news = self._runs.add_lines(lines)
        self._update_present(self._runs, now)
        if has_news or before != (self._live_pids, self._log_ends):
            self.version += 1
        return True

    def history(self, entry: SchedulerEntry) -> History:
        """Return the runs of one line, and the stretch of time in which the log would show every one."""
        if self._runs is None:
            return no_history(entry, self.failure or "")
        if entry.logged_as is None:
            return no_history(entry, "cron does not log a line that starts with -; remove the -")
        key = _log_key(entry)
        runs = self._runs.runs[key]
        pid = self._live_pids.get(key)
        if pid and entry.schedule != (REBOOT,):  # what starts at boot may be meant to stay
            runs = [*runs[:-1], replace(runs[-1], outcome=Outcome.RUNNING)]
        if entry.shares_log:
            runs = _runs_on_schedule(entry, runs)
        since = max(self._read_since[key], self._command_unchanged_since(entry, runs))
        history = self._with_log_limits(runs, since)
        if runs and runs[-1].outcome is Outcome.RUNNING:
            return replace(history, active=True, pid=pid)
        return history

    def _with_log_limits(self, runs: list[Run], since: float) -> History:
        """Return the history of these runs, marked with the stretch of time in which the log would show every run.

        That stretch starts at `since`, and ends early if the syslog file is no longer written. There is no such stretch
        for a syslog file that journald feeds, which may lack lines.
        """
        if not isinstance(self._log, SyslogReader):
            return self.build_history(runs, "journal", since=since)
        if self._has_journald:  # it drops lines on their way to syslog, so there a line that is missing proves nothing
            limit = f"this copy of the journal may lack lines, so no run is called missed; {JOURNAL_ACCESS_FIX}"
            return self.build_history(runs, self._log.path, since=None, limit=limit)
        limit = ""
        if self._log_ends < FOREVER:
            limit = "no syslog daemon is running, so later runs are not known; start it"
        return self.build_history(runs, self._log.path, since=since, until=self._log_ends, limit=limit)

    def _command_unchanged_since(self, entry: SchedulerEntry, runs: list[Run]) -> float:
        """Return from when the line is known to have had its present command.

        Before its crontab was last edited, the job may have run as another command, and been logged as that.
        """
        assert self._runs is not None
        try:
            edited = os.stat(self.machine.path(crontab_path(entry))).st_mtime
        except OSError:  # only `crontab -l` can see it
            edited = self._runs.reloaded_at.get(entry.user, 0)
        if not runs:
            return edited
        first_slot = schedule_of(entry).latest(runs[0].time) or runs[0].time
        return min(edited, first_slot)

    @property
    def _has_journald(self) -> bool:
        return self.machine.exists("/run/systemd/journal/socket")

    def _logging_daemon(self) -> CronDaemon:
        """Return what can be seen of the cron daemon. Raises OSError if it does not log the starts of jobs."""
        if self.machine.is_mac:
            raise OSError("macOS keeps no usable log of cron; give the job a ledger, or wrap it in `runroll run`")
        daemon = find_daemon(self.machine)
        if not daemon.log_level & LOGS_STARTS:
            raise OSError("cron is set to log no starts; put EXTRA_OPTS='-L 15' in /etc/default/cron and restart it")
        return daemon

    def _open_log(self, since: float) -> _OpenCronLog:
        """Read cron's log from `since` on: the journal if that shows cron's lines, or else a syslog file.

        Raises OSError if neither shows cron's lines.
        """
        causes = []
        if self._has_journald:
            journal = JournalReader(self.machine, MATCHES)
            begins = journal.oldest_time((*MATCHES, "_UID=0"))
            if begins is not None:
                return _OpenCronLog(journal, begins, _as_lines(journal.read_since(since)))
            causes.append("the journal shows nothing from cron")
        if syslog := self._open_syslog(since, causes):
            return syslog
        fix = f"{JOURNAL_ACCESS_FIX} or adm"
        if self.machine.is_root:
            fix = "check that cron and a syslog daemon are running"
        raise OSError(f"cron's log can't be read ({'; '.join(causes) or 'there is none'}); {fix}")

    def _open_syslog(self, since: float, causes: list[str]) -> _OpenCronLog | None:
        """Open and read the syslog file that has cron's latest lines, or return None if no file has any.

        The reason for passing over a file is appended to `causes`.
        """
        best: _OpenCronLog | None = None
        for path in SYSLOG_PATHS:
            if not os.path.isfile(self.machine.path(path)):
                continue
            try:
                reader = SyslogReader(self.machine, path)
                lines = reader.read_since(since) or reader.read_rotations(since - 7 * DAY)
            except OSError as error:
                causes.append(f"{path}: {error.strerror}")
                continue
            is_newest = lines and (best is None or lines[-1].time > best.lines[-1].time)
            if is_newest and reader.begins is not None:
                best = _OpenCronLog(reader, reader.begins, lines)
            if best and best.lines[-1].time > since:  # older than that, it may be a file that nothing writes any more
                break
            causes.append(f"{path} has nothing from cron")
        return best

    def _build_runs(self, lines: list[CronLogLine], log: _OpenCronLog, daemon: CronDaemon) -> CronRuns:
        lossless = isinstance(log.reader, JournalReader) or not self._has_journald
        runs = CronRuns(map(_log_key, self.entries), daemon, lossless=lossless)
        runs.add_lines(lines)
        return runs

    def _update_present(self, runs: CronRuns, now: float) -> None:
        """Store the next slot of any job, when the log stopped being written, and the pids of the running jobs."""
        is_start_awaited = now - LOGGING_DELAY < self._next_slot < now
        if not is_start_awaited:
            slots = (schedule_of(entry).next(now - LOGGING_DELAY) for entry in self.entries)
            self._next_slot = min(filter(None, slots), default=FOREVER)
        if isinstance(self._log, SyslogReader) and not is_syslog_running(self.machine):
            self._log_ends = self._log.modified
        else:
            self._log_ends = FOREVER
        self._live_pids = {key: pid for key, pid in runs.newest_pid.items() if self._is_alive(runs.runs[key][-1], pid)}

    def _has_process(self, pid: int) -> bool:
        return self.machine.exists(f"/proc/{pid}")

    def _is_alive(self, run: Run, pid: int) -> bool:
        """Return whether the run is still going, in a process with this pid that began when it did."""
        if run.ended is not None or not pid or not self._has_process(pid):
            return False
        import psutil

        try:
            process = psutil.Process(pid)
            return abs(process.create_time() - run.time) < 5 and process.status() != psutil.STATUS_ZOMBIE
        except psutil.Error:
            return False


def _log_key(entry: SchedulerEntry) -> LogKey:
    return entry.user, entry.logged_as


def _as_lines(records: Iterable[JournalRecord]) -> list[CronLogLine]:
    lines = []
    for record in records:
        pid = record["SYSLOG_PID"] or record["_PID"]
        lines.append(CronLogLine(record.time, int(pid) if pid.isdecimal() else 0, record["MESSAGE"]))
    return lines


def _read_new(log: JournalReader | SyslogReader) -> list[CronLogLine] | None:
    """Return the lines that were added since the last reading, or None if the log must be read afresh."""
    if isinstance(log, JournalReader):
        return _as_lines(log.read_new())
    return log.read_new()


def _read_older(log: _OpenCronLog, sparse: list[SchedulerEntry], window: TimeWindow) -> tuple[list[CronLogLine], float]:
    """Read the log from before the window, for the `sparse` entries, which have few runs in the window.

    Returns the older lines, and the time from which the log has now been read in full for those entries.
    """
    since = look_back_time(sparse, window)
    if isinstance(log.reader, SyslogReader):
        lines = log.reader.read_rotations(since)
        return lines, log.reader.begins or window.since
    try:
        records = log.reader.read_between(since, window.since, (*_grep_option(sparse), *MATCHES))
    except OSError:  # journalctl may be built without --grep
        return [], max(window.since, log.begins)
    return _as_lines(records), max(since, log.begins)


def _grep_option(entries: list[SchedulerEntry]) -> list[str]:
    """Return journalctl's --grep option that selects these jobs' lines, or [] if there are too many jobs to list."""
    endings = {re.escape((entry.logged_as or "")[-40:]) for entry in entries}
    if len(endings) > MOST_GREP_COMMANDS:
        return []
    return [f"--grep=grandchild|RELOAD|(?:{'|'.join(sorted(endings))})\\)$"]


def _runs_on_schedule(entry: SchedulerEntry, runs: list[Run]) -> list[Run]:
    """Return the runs that began at one of this line's slots. Other runs belong to a line that is logged alike."""
    schedule = schedule_of(entry)
    longest_delay = 60 + entry.jitter
    return [run for run in runs if run.time - (schedule.latest(run.time) or 0) < longest_delay]
