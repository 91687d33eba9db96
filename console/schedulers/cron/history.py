"""Cron's history of its jobs, from its log."""

import os
import re
from collections.abc import Sequence

from msgspec.structs import replace

from console.model.records import Outcome, Run, TimeWindow
from console.model.scheduler import History, SchedulerEntry
from console.schedule.schedule import REBOOT
from console.schedulers.cron.crontab import crontab_path
from console.schedulers.cron.daemon import LOGS_STARTS, CronDaemon, find_daemon
from console.schedulers.cron.dialect import CronDialect, dialect_of
from console.schedulers.cron.log import CronLog
from console.schedulers.cron.run_crons import stamp_history
from console.schedulers.cron.runs import CronLogLine, CronRuns, LogKey
from console.schedulers.history_reader import FOREVER, HistoryReader, look_back_time, no_history, schedule_of
from console.schedulers.machine import Machine
from console.schedulers.script_history import as_known_of
from console.schedulers.script_output import ScriptOutput

LOGGING_DELAY = 6  # seconds after a slot by which cron has logged the start
MOST_GREP_COMMANDS = 200
_RESTART_MESSAGES = ("(CRON) INFO (pidfile", "(CRON) STARTUP", "crond (busybox")


class CronHistory(HistoryReader):
    """Reads the starts, and where they are logged the ends and failures, of crontab lines."""

    def __init__(self, machine: Machine, entries: Sequence[SchedulerEntry]) -> None:
        super().__init__(machine, entries)
        self._log: CronLog | None = None
        self._runs: CronRuns | None = None
        self._output: ScriptOutput | None = None
        self._read_since: dict[LogKey, float] = {}  # from when the log has been read for each job
        self._next_slot = FOREVER  # of any job
        self._live_pids: dict[LogKey, int] = {}

    def load(self, window: TimeWindow, now: float) -> None:
        """Find cron's log and read the window from it, and further back for the jobs that have few runs in that."""
        daemon = self._logging_daemon()
        log = CronLog(self.machine, window.since)
        runs = self._build_runs(log.lines, log, daemon)
        read_since = dict.fromkeys(runs.runs, window.since)
        sparse = [entry for entry in self.entries if entry.logged_as and len(runs.runs[_log_key(entry)]) < window.keep]
        if sparse:
            grep = _grep_option(sparse, dialect_of(self.machine))
            older_lines, older_since = log.read_older(look_back_time(sparse, window), grep)
            runs = self._build_runs(older_lines + log.lines, log, daemon)
            read_since |= dict.fromkeys(map(_log_key, sparse), older_since)
        self._log = log
        self._runs = runs
        self._read_since = read_since
        self._output = ScriptOutput(self.machine, self.entries, min(read_since.values()))
        self._output.read_new()
        self._update_present(runs, now)

    def may_have_changed(self, now: float) -> bool:
        """Return whether the syslog file has changed, a slot has come, or a running job's process has gone."""
        if any(each and each.has_changed() for each in (self._log, self._output)):
            return True
        return now > self._next_slot or any(not self._has_process(pid) for pid in self._live_pids.values())

    def poll(self, now: float) -> bool:
        """Read the new lines. Return False if the log was rotated, or cron restarted, perhaps to log more or less."""
        if self._log is None or self._runs is None:
            return False
        before = (self._live_pids, self._log.coverage(0))
        lines = self._log.read_new()
        if lines is None or any(line.message.startswith(_RESTART_MESSAGES) for line in lines):
            return False
        has_news = self._runs.add_lines(lines)
        has_news |= self._output is not None and self._output.read_new()
        self._update_present(self._runs, now)
        has_stamps = any(entry.folder and entry.folder.stamp for entry in self.entries)
        if has_news or has_stamps or before != (self._live_pids, self._log.coverage(0)):
            self.version += 1
        return True

    def history(self, entry: SchedulerEntry) -> History:
        """Return the runs of one line, and the stretch of time in which the log would show every one."""
        if entry.folder and entry.folder.stamp:
            return stamp_history(entry, entry.folder.stamp, self.machine)
        if self._runs is None or self._log is None:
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
        coverage = self._log.coverage(since)
        history = self.build_history(runs, self._log.name, covered=coverage.stretches, limit=coverage.limit)
        if runs and runs[-1].outcome is Outcome.RUNNING:
            history = replace(history, active=True, pid=pid)
        return as_known_of(entry, history, self.machine, self._output, self._runs.printed[key])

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

    def _logging_daemon(self) -> CronDaemon:
        """Return what can be seen of the cron daemon. Raises OSError if it does not log the starts of jobs."""
        if self.machine.is_mac:
            raise OSError("macOS keeps no usable log of cron; give the job a ledger, or wrap it in `runroll run`")
        daemon = find_daemon(self.machine)
        if not daemon.log_level & LOGS_STARTS:
            raise OSError(f"cron is set to log no starts; {dialect_of(self.machine).how_to_log_starts}")
        return daemon

    def _build_runs(self, lines: list[CronLogLine], log: CronLog, daemon: CronDaemon) -> CronRuns:
        runs = CronRuns(map(_log_key, self.entries), daemon, lossless=log.is_lossless)
        runs.add_lines(lines)
        return runs

    def _update_present(self, runs: CronRuns, now: float) -> None:
        """Store the next slot of any job, and the pids of the running jobs."""
        is_start_awaited = now - LOGGING_DELAY < self._next_slot < now
        if not is_start_awaited:
            slots = (schedule_of(entry).next(now - LOGGING_DELAY) for entry in self.entries)
            self._next_slot = min(filter(None, slots), default=FOREVER)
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


def _grep_option(entries: list[SchedulerEntry], dialect: CronDialect) -> list[str]:
    """Return journalctl's --grep option that selects these jobs' lines, or [] if their lines can't be listed."""
    endings = {re.escape((entry.logged_as or "")[-40:]) for entry in entries}
    if len(endings) > MOST_GREP_COMMANDS or dialect.is_busybox:
        return []
    return [f"--grep=grandchild|RELOAD|(?:{'|'.join(sorted(endings))})\\)$"]


def _runs_on_schedule(entry: SchedulerEntry, runs: list[Run]) -> list[Run]:
    """Return the runs that began at one of this line's slots. Other runs belong to a line that is logged alike."""
    schedule = schedule_of(entry)
    longest_delay = 60 + entry.jitter
    return [run for run in runs if run.time - (schedule.latest(run.time) or 0) < longest_delay]
