"""Cron's history of its jobs, from the journal or else from a syslog file."""

import os
import re
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from console.model.records import Outcome, Run, TimeWindow
from console.model.scheduler import History, SchedulerEntry
from console.schedule.schedule import REBOOT
from console.schedulers import journal
from console.schedulers.cron.daemon import STARTS, cron_daemon
from console.schedulers.cron.runs import CronLogLine, CronRuns, Key
from console.schedulers.cron.syslog import PLACES, Syslog, is_being_written
from console.schedulers.history_reader import FOREVER, HistoryReader, no_history, reach, schedule_of
from console.schedulers.journal import JournalReader, Record
from console.schedulers.machine import Machine

# The facility leaves out PAM's lines, which are two in every three.
MATCHES = (*(f"SYSLOG_IDENTIFIER={tag}" for tag in ("CRON", "CROND", "cron", "crond")), "SYSLOG_FACILITY=9")
SETTLE = 6  # seconds after a slot by which cron has logged the start


def _key(entry: SchedulerEntry) -> Key:
    return entry.user, entry.logged_as


def _lines(records: Iterable[Record]) -> list[CronLogLine]:
    pids = ((record, record["SYSLOG_PID"] or record["_PID"]) for record in records)
    return [CronLogLine(record.time, int(pid) if pid.isdecimal() else 0, record["MESSAGE"]) for record, pid in pids]


class CronHistory(HistoryReader):
    def __init__(self, machine: Machine, entries: Sequence[SchedulerEntry]) -> None:
        super().__init__(machine, entries)
        self._log: JournalReader | Syslog | None = None
        self._runs: CronRuns | None = None
        self._starts: dict[Key, float] = {}  # from when the log has been read for each job
        self._end = FOREVER
        self._next_slot = FOREVER
        self._live: dict[Key, int] = {}

    def load(self, span: TimeWindow, now: float) -> None:
        if self.machine.is_mac:
            raise OSError("macOS keeps no usable log of cron; give the job a ledger, or wrap it in `runroll run`")
        daemon = cron_daemon(self.machine)
        if not daemon.log_level & STARTS:
            raise OSError("cron is set to log no starts; put EXTRA_OPTS='-L 15' in /etc/default/cron and restart it")
        log, begins, recent = self._open(span.since)

        def build(lines: list[CronLogLine]) -> CronRuns:
            runs = CronRuns(
                map(_key, self.entries), daemon, lossless=isinstance(log, JournalReader) or not self._forwarded
            )
            runs.feed(lines)
            return runs

        runs = build(recent)
        starts = dict.fromkeys(runs.runs, max(begins, span.since))
        sparse = [entry for entry in self.entries if entry.logged_as and len(runs.runs[_key(entry)]) < span.keep]
        if sparse and (begins < span.since or isinstance(log, Syslog)):
            older, start = self._older(log, sparse, span)
            runs = build(older + recent)
            starts |= dict.fromkeys(map(_key, sparse), max(start, begins) if isinstance(log, JournalReader) else start)
        self._log, self._runs, self._starts = log, runs, starts
        self._settle(now)

    @property
    def _forwarded(self) -> bool:
        """journald drops lines on their way to syslog, so there a line that is missing proves nothing."""
        return self.machine.exists("/run/systemd/journal/socket")

    def _open(self, since: float) -> tuple[JournalReader | Syslog, float, list[CronLogLine]]:
        causes = []
        if self._forwarded:
            log = JournalReader(self.machine, MATCHES)
            if (begins := log.begins((*MATCHES, "_UID=0"))) is not None:
                return log, begins, _lines(log.recent(since))
            causes.append("the journal shows nothing from cron")
        files = [path for path in PLACES if os.path.isfile(self.machine.path(path))]
        best: tuple[Syslog, float, list[CronLogLine]] | None = None
        for path in files:
            try:
                file = Syslog(self.machine, path)
                lines = file.recent(since) or file.older(since - 7 * 86400)
            except OSError as error:
                causes.append(f"{path}: {error.strerror}")
                continue
            if lines and file.begins is not None and (best is None or lines[-1].time > best[2][-1].time):
                best = file, file.begins, lines
            if best and best[2][-1].time > since:  # older than that, it may be a file that nothing writes any more
                break
            causes.append(f"{path} has nothing from cron")
        if best:
            return best
        fix = "check that cron and a syslog daemon are running" if self.machine.uid == 0 else f"{journal.FIX} or adm"
        raise OSError(f"cron's log can't be read ({'; '.join(causes) or 'there is none'}); {fix}")

    def _older(
        self, log: JournalReader | Syslog, sparse: list[SchedulerEntry], span: TimeWindow
    ) -> tuple[list[CronLogLine], float]:
        start = reach(sparse, span)
        if isinstance(log, Syslog):
            return log.older(start), log.begins or span.since
        # Every start of a job that runs each minute would be printed otherwise, for weeks.
        endings = {re.escape((entry.logged_as or "")[-40:]) for entry in sparse}
        grep = [f"--grep=grandchild|RELOAD|(?:{'|'.join(sorted(endings))})\\)$"] if len(endings) <= 200 else []
        try:
            return _lines(log.older(start, span.since, (*grep, *MATCHES))), start
        except OSError:  # journalctl may be built without --grep
            return [], span.since

    def stirred(self, now: float) -> bool:
        if isinstance(self._log, Syslog) and self._log.changed():
            return True
        return now > self._next_slot or any(not self._exists(pid) for pid in self._live.values())

    def poll(self, now: float) -> bool:
        if self._log is None or self._runs is None:
            return False
        lines = _lines(self._log.more()) if isinstance(self._log, JournalReader) else self._log.more()
        if lines is None or any(line.message.startswith(("(CRON) INFO (pidfile", "(CRON) STARTUP")) for line in lines):
            return False  # rotated; or cron was restarted, perhaps to log more or less
        before = self._live, self._end
        news = self._runs.feed(lines)
        self._settle(now)
        self.version += news or before != (self._live, self._end)
        return True

    def _settle(self, now: float) -> None:
        assert self._runs is not None
        if not now - SETTLE < self._next_slot < now:
            slots = (schedule_of(entry).next(now - SETTLE) for entry in self.entries)
            self._next_slot = min(filter(None, slots), default=FOREVER)
        dead = isinstance(self._log, Syslog) and not is_being_written(self.machine)
        self._end = self._log.modified if isinstance(self._log, Syslog) and dead else FOREVER
        newest = ((key, pid, self._runs.runs[key][-1]) for key, pid in self._runs.newest_pid.items())
        self._live = {key: pid for key, pid, run in newest if run.ended is None and self._is_process_of(run, pid)}

    def _exists(self, pid: int) -> bool:
        return self.machine.exists(f"/proc/{pid}")

    def _is_process_of(self, run: Run, pid: int) -> bool:
        if not pid or not self._exists(pid):
            return False
        import psutil

        try:
            process = psutil.Process(pid)
            return abs(process.create_time() - run.time) < 5 and process.status() != psutil.STATUS_ZOMBIE
        except psutil.Error:
            return False

    def history(self, entry: SchedulerEntry) -> History:
        if self._runs is None:
            return no_history(entry, self.failure or "")
        if entry.logged_as is None:
            return no_history(entry, "cron does not log a line that starts with -; remove the -")
        runs = self._runs.runs[_key(entry)]
        pid = self._live.get(_key(entry)) if entry.schedule != (REBOOT,) else None  # what starts at boot may stay
        if pid:
            runs = [*runs[:-1], replace(runs[-1], outcome=Outcome.RUNNING)]
        if entry.shares_log:
            schedule, allowed = schedule_of(entry), 60 + entry.jitter
            runs = [run for run in runs if run.time - (schedule.latest(run.time) or 0) < allowed]
        start: float | None = max(self._starts[_key(entry)], self._worded_since(entry, runs))
        limit = ""
        if isinstance(self._log, Syslog) and self._forwarded:
            start = None
            limit = f"this copy of the journal may lack lines, so no run is called missed; {journal.FIX}"
        elif self._end < FOREVER:
            limit = "no syslog daemon is running, so later runs are not known; start it"
        where = self._log.path if isinstance(self._log, Syslog) else "journal"
        known = self.known(runs, where, start, limit, self._end)
        return replace(known, active=True, pid=pid) if runs and runs[-1].outcome is Outcome.RUNNING else known

    def _worded_since(self, entry: SchedulerEntry, runs: list[Run]) -> float:
        """Before its crontab was last edited, the job may have run as another command, and been logged as that."""
        assert self._runs is not None
        try:
            edited = os.stat(self.machine.path(entry.origin.rpartition(":")[0])).st_mtime
        except OSError:  # only `crontab -l` can see it
            edited = self._runs.edited.get(entry.user, 0)
        return min(edited, schedule_of(entry).latest(runs[0].time) or runs[0].time) if runs else edited
