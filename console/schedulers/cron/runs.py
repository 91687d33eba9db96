"""Cron's log lines, made into runs."""

import re
import signal
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from console.model.records import Outcome, Run
from console.schedulers.cron.daemon import LOGS_ENDS, LOGS_FAILURES, CronDaemon
from console.schedulers.cron.syntax import as_logged_by_busybox

_START_OR_END = re.compile(r"\((\S+)\) (CMD|END|CMDEND) \((?:\[([0-9]{1,9})\] )?(.*)\)", re.DOTALL)
_FAILURE = re.compile(
    r"\(CRON\) error \(grandchild #([0-9]{1,9}) (failed with exit status|terminated by signal) ([0-9]{1,3})"
)
_BUSYBOX_START = re.compile(r"USER (\S+) pid +([0-9]{1,9}) cmd (.*)", re.DOTALL)
_PRINTED = re.compile(r"\(CRON\) info \(No MTA installed|\(\S+\) (?:CMDOUT \(|MAIL \(mailed )")
LONGEST_RUN = 6 * 3600  # seconds after which a pid may be another process's
FARTHEST_CHILD = 50  # how far a job's pid may be above that of the process that watches it
_RELOAD = re.compile(r"\((\S+)\) RELOAD \(")

LogKey = tuple[str | None, str | None]  # how the log names a job: by its user, and its command as it is logged


class CronLogLine(NamedTuple):
    """One line that cron logged."""

    time: float
    pid: int  # of the process that logged it
    message: str


class CronRuns:
    """The runs of some jobs, built up from cron's log lines in the order in which they were logged."""

    def __init__(self, keys: Iterable[LogKey], daemon: CronDaemon, *, lossless: bool) -> None:
        """Start with no runs for the jobs in `keys`. `lossless` says that the log can't have dropped a line."""
        self.runs: dict[LogKey, list[Run]] = {key: [] for key in keys}
        self.printed: dict[LogKey, set[float]] = defaultdict(set)  # the times of the runs that printed something
        self.newest_pid: dict[LogKey, int] = {}
        self.reloaded_at: dict[str | None, float] = {}  # when cron last reloaded each user's crontab
        # An end with no failure before it is a success only if cron was logging both, and no line can have been lost.
        logs_results = daemon.log_level & LOGS_ENDS and daemon.log_level & LOGS_FAILURES
        self._results_since = daemon.started if logs_results and lossless else float("inf")
        self._run_of_pid: dict[int, tuple[LogKey, int]] = {}  # the job, and the index among its runs
        self._start_of_pid: dict[int, float] = {}  # for other jobs too
        self._starts_by_minute: Counter[float] = Counter()  # likewise
        self._unended: dict[LogKey, list[int]] = defaultdict(list)  # the indexes of each job's runs with no end yet
        self._failed_pid_by_logger: dict[int, int] = {}  # the process that logged a failure logs that run's end next

    def add_lines(self, lines: Iterable[CronLogLine]) -> bool:
        """Take in more lines, and return whether any of them may concern one of the jobs."""
        changed = False
        for line in lines:
            if start_or_end := _START_OR_END.fullmatch(line.message):
                changed |= self._add_start_or_end(start_or_end, line)
            elif start := _BUSYBOX_START.fullmatch(line.message):
                changed |= self._add_busybox_start(start, line)
            elif failure := _FAILURE.match(line.message):
                changed |= self._add_failure(failure, line)
            elif _PRINTED.match(line.message):
                changed |= self._add_output(line)
            elif reload := _RELOAD.match(line.message):
                self.reloaded_at[reload[1]] = line.time
                changed = True
        return changed

    def _add_start_or_end(self, match: re.Match[str], line: CronLogLine) -> bool:
        """Record a start or an end, and return whether it was of one of the jobs."""
        user, event, pid_text, command = match.groups()
        key = (user, command)
        stated_pid = int(pid_text or 0)
        if event == "CMD":
            self._start_of_pid[stated_pid or line.pid] = line.time
            self._starts_by_minute[line.time // 60] += 1
        if key not in self.runs:
            self._run_of_pid.pop(stated_pid or line.pid, None)  # the pid has been reused by another job
            return False
        if event == "CMD":
            self._add_start(key, stated_pid or line.pid, line.time)
        else:
            self._add_end(key, stated_pid, line)
        return True

    def _add_busybox_start(self, match: re.Match[str], line: CronLogLine) -> bool:
        """Record a start, which is all that BusyBox's crond logs, and return whether it was of one of the jobs."""
        user, pid, command = match.groups()
        key = (user, as_logged_by_busybox(command))
        is_ours = key in self.runs and int(pid) > 0  # it logs the pid 0 if it could not start the job
        if is_ours:
            self._add_start(key, int(pid), line.time)
        return is_ours

    def _add_start(self, key: LogKey, pid: int, time: float) -> None:
        index = len(self.runs[key])
        self.runs[key].append(Run(Outcome.RAN, time, origin="scheduler"))
        self._run_of_pid[pid] = key, index
        self._unended[key].append(index)
        self.newest_pid[key] = pid

    def _add_output(self, line: CronLogLine) -> bool:
        """Note that a run printed something, and return whether it was of one of the jobs.

        The line names no job, and comes from the run's parent. That tells the run only if none other began with it.
        """
        pids = range(line.pid + 1, line.pid + FARTHEST_CHILD)
        pid = next((pid for pid in pids if line.time - self._start_of_pid.get(pid, 0) < LONGEST_RUN), 0)
        if pid not in self._run_of_pid or self._starts_by_minute[self._start_of_pid.get(pid, 0) // 60] != 1:
            return False
        key, index = self._run_of_pid[pid]
        self.printed[key].add(self.runs[key][index].time)
        return True

    def _add_failure(self, match: re.Match[str], line: CronLogLine) -> bool:
        """Mark as failed the run whose pid a line names, and return whether it was of one of the jobs."""
        pid = int(match[1])
        was_signalled = "signal" in match[2]
        number = int(match[3])
        is_ours = pid in self._run_of_pid
        if not is_ours and was_signalled and number == signal.SIGPIPE:
            return False  # cron's own helper, which was feeding input to a job that did not read it
        self._failed_pid_by_logger[line.pid] = pid
        if not is_ours:
            return False
        key, index = self._run_of_pid[pid]
        run = replace(self.runs[key][index], outcome=Outcome.FAILED, ended=line.time, exit_code=number, reason="")
        if was_signalled:
            run = replace(run, exit_code=128 + number, reason=f"killed by signal {number}")
        self.runs[key][index] = run
        return True

    def _add_end(self, key: LogKey, stated_pid: int, line: CronLogLine) -> None:
        """Record the end of the run that an END line belongs to, if that run is known.

        The run counts as a success only if cron would have logged a failure, and the line can't be another run's.
        """
        failed_pid = self._failed_pid_by_logger.pop(line.pid, 0)
        index = self._take_unended(key, stated_pid or failed_pid)
        if index is None:
            return
        run = self.runs[key][index]
        if run.outcome is not Outcome.RAN:
            return
        unended = self._unended[key]
        may_be_another_run = not stated_pid and unended and self.runs[key][unended[-1]].time >= self._results_since
        if run.time >= self._results_since and not may_be_another_run:
            self.runs[key][index] = replace(run, ended=line.time, outcome=Outcome.OK, exit_code=0)
        else:
            self.runs[key][index] = replace(run, ended=line.time)

    def _take_unended(self, key: LogKey, pid: int) -> int | None:
        """Return the index of the run that an END line belongs to, and take a run off the job's unended list.

        `pid` is 0 if the run's pid is not known. Returns None if no run matches.
        """
        unended = self._unended[key]
        if not pid:  # start and end are logged by different processes, so the newest start is taken
            return unended.pop() if unended else None
        owner, index = self._run_of_pid.pop(pid, (None, -1))
        if owner != key:
            return None
        if index in unended:
            unended.remove(index)
        elif unended:  # an earlier end with no pid was taken for this run's, so it was really another's
            unended.pop()
        return index
