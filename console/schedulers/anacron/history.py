"""anacron's history of its jobs: its lines in cron's log, and the stamp that holds the day of each job's last run."""

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime, time
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from console.model.records import Outcome, Run, TimeWindow
from console.model.scheduler import History, SchedulerEntry
from console.schedulers.anacron.table import TABLE
from console.schedulers.cron.log import CronLog, LogCoverage
from console.schedulers.cron.runs import CronLogLine
from console.schedulers.history_reader import FOREVER, LONGEST_LOOK_BACK, HistoryReader, no_history
from console.schedulers.machine import Machine, read_text
from console.schedulers.script_history import as_known_of
from console.schedulers.script_output import ScriptOutput

STAMP_FOLDER = "/var/spool/anacron"
_PRINTED = ("(mailing output)", "(produced output)")
_EVENT = re.compile(
    r"Job `(\S+)' (?:(started)|terminated(?: \(exit status: ([0-9]{1,3})\)| due to signal ([0-9]{1,3})|( abnormally))?)"
)


class AnacronHistory(HistoryReader):
    """Reads the starts and results of anacron's jobs. Without the log, it knows only the day of each last run."""

    def __init__(self, machine: Machine, entries: Sequence[SchedulerEntry]) -> None:
        super().__init__(machine, entries)
        self._names = {entry.logged_as or "" for entry in entries}
        self._log: CronLog | None = None
        self._why_no_log = ""
        self._read_since = FOREVER
        self._runs: dict[str, list[Run]] = {}
        self._stamps: dict[str, Run | None] = {}
        self._output: ScriptOutput | None = None
        self._printed: dict[str, set[float]] = {}  # the times of each job's runs that printed something
        self._live_pids: set[int] = set()  # of the anacrons that have a job running

    def load(self, window: TimeWindow, now: float) -> None:
        """Read the stamps, and the log as far back as a monthly job needs."""
        self._stamps = self._read_stamps()
        self._runs = {name: [] for name in self._names}
        self._printed = {name: set() for name in self._names}
        self._output = ScriptOutput(self.machine, self.entries, window.since - LONGEST_LOOK_BACK)
        self._output.read_new()
        try:
            log = CronLog(self.machine, window.since)
        except OSError as error:
            self._log, self._why_no_log = None, str(error)
            return
        older_lines, self._read_since = log.read_older(window.since - LONGEST_LOOK_BACK, ["--grep=^Job "])
        self._log = log
        self._add_lines(older_lines + log.lines)
        self.poll(now)

    def may_have_changed(self, now: float) -> bool:
        """Return whether the log or a stamp has changed, or an anacron with a running job has gone."""
        has_new_lines = any(each and each.has_changed() for each in (self._log, self._output))
        return has_new_lines or self._stamps != self._read_stamps() or self._live_pids != self._find_live_pids()

    def poll(self, now: float) -> bool:
        """Read the stamps and the new lines. Return False if the log was rotated, or has yet to be found."""
        before = (self._stamps, self._live_pids)
        self._stamps = self._read_stamps()
        self._live_pids = self._find_live_pids()  # first, so that an anacron that has gone has its last lines read
        lines = self._log.read_new() if self._log else None
        if lines is None:
            return False
        self._live_pids |= self._add_lines(lines)
        has_new_output = self._output is not None and self._output.read_new()
        if lines or has_new_output or before != (self._stamps, self._live_pids):
            self.version += 1
        return True

    def history(self, entry: SchedulerEntry) -> History:
        """Return the runs of one job, or of one script in the folder that it runs."""
        name = entry.logged_as or ""
        if name not in self._stamps:
            return no_history(entry, self.failure or f"{STAMP_FOLDER} can't be read; run runroll as root")
        runs = [self._closed_if_over(run) for run in self._runs[name]]
        stamp = self._stamps[name]
        last_logged = (runs[-1].ended or runs[-1].time) if runs else 0
        if stamp and last_logged < self._start_of_day(stamp.time):
            runs.append(stamp)
        coverage = self._coverage(stamp)
        source = self._log.name if self._log else f"{STAMP_FOLDER}/{name}"
        history = self.build_history(runs, source, covered=coverage.stretches, limit=coverage.limit)
        if runs and runs[-1].outcome is Outcome.RUNNING:
            history = replace(history, active=True)
        return as_known_of(entry, history, self.machine, self._output, self._printed[name])

    def _coverage(self, stamp: Run | None) -> LogCoverage:
        """Return when every run would be known: where the log shows it, and since the job's stamp or its table."""
        since = self._start_of_day(stamp.time) if stamp else self._table_changed_at()
        if self._log is None:
            return LogCoverage(((since, FOREVER),), f"only the day of the last run is known: {self._why_no_log}")
        earlier = self._log.coverage(self._read_since).stretches
        return LogCoverage((*((start, min(end, since)) for start, end in earlier if start < since), (since, FOREVER)))

    def _add_lines(self, lines: Iterable[CronLogLine]) -> set[int]:
        """Take in more lines, and return the pids of the anacrons that started a job in them."""
        pids = set()
        for line in lines:
            event = _EVENT.match(line.message)
            if event is None or event[1] not in self._runs:
                continue
            runs = self._runs[event[1]]
            if event[2]:
                runs.append(Run(Outcome.RUNNING, line.time, pid=line.pid, origin="scheduler"))
                pids.add(line.pid)
            elif runs and runs[-1].outcome is Outcome.RUNNING and runs[-1].pid == line.pid:
                runs[-1] = _ended(runs[-1], event, line.time)
            else:  # its start is no longer in the log
                runs.append(
                    _ended(Run(Outcome.RUNNING, line.time, has_one_time=True, origin="scheduler"), event, line.time)
                )
            if line.message.endswith(_PRINTED):
                self._printed[event[1]].add(runs[-1].time)
        return pids

    def _closed_if_over(self, run: Run) -> Run:
        """Return a run without anacron's pid, and ended if it has no end though that anacron has gone."""
        if run.outcome is not Outcome.RUNNING or run.pid in self._live_pids:
            return replace(run, pid=None)
        if self._log and self._log.is_lossless:
            return replace(run, pid=None, outcome=Outcome.FAILED, reason="anacron ended before it had finished")
        return replace(run, pid=None, outcome=Outcome.RAN)

    def _find_live_pids(self) -> set[int]:
        """Return the pids of the anacrons that are still there, among those whose latest job has no end."""
        open_runs = (runs[-1] for runs in self._runs.values() if runs and runs[-1].outcome is Outcome.RUNNING)
        return {run.pid for run in open_runs if run.pid and self._may_be_anacron(run.pid)}

    def _may_be_anacron(self, pid: int) -> bool:
        try:
            return bool(re.match(r"[0-9]+ \(anacron\) [^Z]", read_text(self.machine.path(f"/proc/{pid}/stat"))))
        except OSError:
            return not self.machine.exists("/proc/1/comm")  # other users' processes are hidden

    def _read_stamps(self) -> dict[str, Run | None]:
        """Return the run that each job's stamp shows, or None if it never ran. Leave out a stamp that is closed."""
        stamps = {}
        for name in self._names:
            with suppress(OSError):
                stamps[name] = self._read_stamp(self.machine.path(f"{STAMP_FOLDER}/{name}"))
        return stamps

    def _read_stamp(self, path: str) -> Run | None:
        """Return the run that a stamp shows. It has no result, as a failure is stamped too. Raises OSError."""
        try:
            info = os.stat(path)
        except FileNotFoundError:
            return None
        if not info.st_size:
            return None
        written = info.st_mtime
        with suppress(PermissionError, ValueError):  # only root may read the day in it
            day = datetime.strptime(read_text(path)[:8], "%Y%m%d").replace(tzinfo=self._zone).timestamp()
            if self._start_of_day(written) != day:
                written = day
        return Run(Outcome.RAN, written, has_one_time=True, origin="scheduler")

    def _table_changed_at(self) -> float:
        try:
            return os.stat(self.machine.path(TABLE)).st_mtime
        except OSError:
            return FOREVER

    @property
    def _zone(self) -> ZoneInfo:
        return ZoneInfo(self.machine.timezone)

    def _start_of_day(self, moment: float) -> float:
        return datetime.combine(datetime.fromtimestamp(moment, self._zone), time(), self._zone).timestamp()


def _ended(run: Run, event: re.Match[str], ended: float) -> Run:
    """Return a run with the result that a `terminated` line gives."""
    _, _, status, signal, abnormally = event.groups()
    if signal:
        return replace(
            run, outcome=Outcome.FAILED, ended=ended, exit_code=128 + int(signal), reason=f"killed by signal {signal}"
        )
    if status or abnormally:
        return replace(run, outcome=Outcome.FAILED, ended=ended, exit_code=int(status or 1))
    return replace(run, outcome=Outcome.OK, ended=ended, exit_code=0)
