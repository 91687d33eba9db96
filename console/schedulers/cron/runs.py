"""Cron's log lines, made into runs."""

import re
import signal
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from console.model.records import Outcome, Run
from console.schedulers.cron.daemon import ENDS, FAILURES, Daemon

_JOB = re.compile(r"\((\S+)\) (CMD|END|CMDEND) \((?:\[([0-9]{1,9})\] )?(.*)\)", re.DOTALL)
_FAILURE = re.compile(
    r"\(CRON\) error \(grandchild #([0-9]{1,9}) (failed with exit status|terminated by signal) ([0-9]{1,3})"
)
_RELOAD = re.compile(r"\((\S+)\) RELOAD \(")

Key = tuple[str | None, str | None]  # the user, and the command as it is logged


class CronLogLine(NamedTuple):
    time: float
    pid: int  # of the process that logged it
    message: str


class CronRuns:
    def __init__(self, keys: Iterable[Key], daemon: Daemon, *, lossless: bool) -> None:
        self.runs: dict[Key, list[Run]] = {key: [] for key in keys}
        self.newest_pid: dict[Key, int] = {}
        self.edited: dict[str | None, float] = {}  # when cron last reloaded each user's crontab
        # An end with no failure before it is a success only if cron was logging both, and no line can have been lost.
        both = daemon.log_level & (ENDS | FAILURES) == ENDS | FAILURES
        self._results_since = daemon.since if both and lossless else float("inf")
        self._by_pid: dict[int, tuple[Key, int]] = {}
        self._unended: dict[Key, list[int]] = defaultdict(list)
        self._failed_under: dict[int, int] = {}  # the pid that logged a failure logs that run's end next

    def feed(self, lines: Iterable[CronLogLine]) -> bool:
        """Whether any of them was about one of our jobs."""
        news = False
        for line in lines:
            if job := _JOB.fullmatch(line.message):
                key, pid = (job[1], job[4]), int(job[3] or 0)
                if key not in self.runs:
                    self._by_pid.pop(pid or line.pid, None)
                    continue
                news = True
                if job[2] == "CMD":
                    self._start(key, pid or line.pid, line.time)
                else:
                    self._end(key, pid, line)
            elif failure := _FAILURE.match(line.message):
                news |= self._fail(int(failure[1]), "signal" in failure[2], int(failure[3]), line)
            elif reload := _RELOAD.match(line.message):
                self.edited[reload[1]], news = line.time, True
        return news

    def _start(self, key: Key, pid: int, time: float) -> None:
        self._by_pid[pid] = key, len(self.runs[key])
        self._unended[key].append(len(self.runs[key]))
        self.newest_pid[key] = pid
        self.runs[key].append(Run(Outcome.RAN, time, origin="scheduler"))

    def _fail(self, pid: int, signalled: bool, number: int, line: CronLogLine) -> bool:
        if pid not in self._by_pid and signalled and number == signal.SIGPIPE:
            return False  # cron's own helper, which was feeding input to a job that did not read it
        self._failed_under[line.pid] = pid
        if pid not in self._by_pid:
            return False
        key, index = self._by_pid[pid]
        code, reason = (128 + number, f"killed by signal {number}") if signalled else (number, "")
        run = self.runs[key][index]
        self.runs[key][index] = replace(run, outcome=Outcome.FAILED, ended=line.time, exit_code=code, reason=reason)
        return True

    def _end(self, key: Key, pid: int, line: CronLogLine) -> None:
        """Start and end are logged by different processes, so with no pid in the text the newest start is taken."""
        failed = self._failed_under.pop(line.pid, 0)
        unended = self._unended[key]
        if pid or failed:
            owner, index = self._by_pid.pop(pid or failed, (None, -1))
            if owner != key:
                return
            del unended[unended.index(index) if index in unended else slice(-1, None)]
        elif unended:
            index = unended.pop()
        else:
            return
        run = self.runs[key][index]
        if run.outcome is Outcome.RAN:
            rivals = unended and self.runs[key][unended[-1]].time >= self._results_since
            succeeded = run.time >= self._results_since and (pid or not rivals)
            ended = replace(run, ended=line.time)
            self.runs[key][index] = replace(ended, outcome=Outcome.OK, exit_code=0) if succeeded else ended
