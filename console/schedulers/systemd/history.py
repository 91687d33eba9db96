"""One manager's history of its services: the journal for the past, and the manager itself for now."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress

from msgspec.structs import replace

from console.model.records import Outcome, Run, TimeWindow
from console.model.scheduler import History, SchedulerEntry
from console.schedulers import journal
from console.schedulers.history_reader import HistoryReader, no_history, reach, schedule_of
from console.schedulers.journal import JournalReader, Record
from console.schedulers.machine import Machine
from console.schedulers.systemd import control
from console.schedulers.systemd.runs import PROPERTIES, ServiceRuns, is_active, latest_run


class SystemdHistory(HistoryReader):
    def __init__(self, machine: Machine, entries: Sequence[SchedulerEntry]) -> None:
        super().__init__(machine, entries)
        self.uid = entries[0].manager_uid
        self._units = {entry.unit or "": entry for entry in entries}
        self._journal: JournalReader | None = None
        self._services: dict[str, ServiceRuns] = {}
        self._starts: dict[str, float] = {}
        self._states: dict[str, control.Properties] = {}
        self._stamps: tuple[object, object] = (None, None)  # at the last two times of asking
        self._why_no_journal = ""

    def _matches(self, units: Iterable[str]) -> list[str]:
        """Anyone can log a unit's name, so the writer is matched too."""
        if self.uid is None:
            return ["_PID=1", *(f"UNIT={unit}" for unit in units)]
        return [f"_UID={self.uid}", "SYSLOG_IDENTIFIER=systemd", *(f"USER_UNIT={unit}" for unit in units)]

    def load(self, span: TimeWindow, now: float) -> None:
        self._ask_manager()
        log = JournalReader(self.machine, self._matches(self._units))
        try:
            begins = log.begins([f"_UID={self.uid or 0}"])
            if begins is None:
                raise OSError("it shows nothing of this manager")
        except OSError as error:
            fix = "check that systemd-journald is running" if self.machine.uid == 0 else journal.FIX
            self._journal, self._services, self._starts = None, {}, {}
            self._why_no_journal = f"the journal can't be read ({error}); {fix}"
            return
        recent = log.recent(span.since)
        services, starts = self._build(recent), dict.fromkeys(self._units, max(begins, span.since))
        sparse = [unit for unit, service in services.items() if len(service.runs) < span.keep]
        if sparse and begins < span.since:
            start = max(begins, reach([self._units[unit] for unit in sparse], span))
            services = self._build(log.older(start, span.since, self._matches(sparse)) + recent)
            starts |= dict.fromkeys(sparse, start)
        self._journal, self._services, self._starts = log, services, starts

    def _build(self, records: list[Record]) -> dict[str, ServiceRuns]:
        services = {unit: ServiceRuns(oneshot=entry.oneshot) for unit, entry in self._units.items()}
        self._feed(services, records)
        return services

    def _feed(self, services: dict[str, ServiceRuns], records: list[Record]) -> None:
        for record in records:
            if service := services.get(record["UNIT" if self.uid is None else "USER_UNIT"]):
                service.feed(record)

    def _stamp(self) -> object:
        """The manager keeps a link in this folder for each unit that is running."""
        try:
            return os.stat(self.machine.path(f"{control.runtime_folder(self.uid)}/units")).st_mtime_ns
        except OSError:
            return None

    def stirred(self, now: float) -> bool:
        # Asked once more after each change, since the journal is a moment behind the manager.
        return self._stamps != (self._stamp(),) * 2

    def _ask_manager(self) -> None:
        """Before the journal is read, so that whatever ends in between has its end there."""
        self._stamps = (self._stamps[1], self._stamp())
        states = {}
        if control.is_running(self.machine, self.uid):
            with suppress(OSError):  # then it is not known to be idle, which is never taken for dead
                states = control.show(self.machine, self.uid, list(self._units), *PROPERTIES)
        self.version += states != self._states
        self._states = states

    def poll(self, now: float) -> bool:
        self._ask_manager()
        if self._journal and (records := self._journal.more()):
            self._feed(self._services, records)
            self.version += 1
        return True

    def history(self, entry: SchedulerEntry) -> History:
        unit = entry.unit or ""
        state = self._states.get(unit, {})
        current = latest_run(state)
        active = is_active(state) if state.get("LoadState") == "loaded" else None
        if unit in self._services:
            runs = self._reconcile(self._services[unit].runs, current, entry)
            known = self.known(runs, "journal", self._starts[unit])
            if runs and runs[-1].outcome is Outcome.RUNNING and not active and runs[-1].time >= self.asked_at:
                active = None  # it began after the manager was asked
        elif current:
            start = schedule_of(entry).latest(current.time + 1) or current.time
            known = self.known([current], "systemctl", start, f"only the last run is known: {self._why}")
        else:
            known = no_history(entry, self._why)
        pid = state.get("MainPID", "")
        return replace(known, active=active, pid=int(pid) or None if active and pid.isdecimal() else None)

    @property
    def _why(self) -> str:
        return self.failure or self._why_no_journal

    def _reconcile(self, logged: list[Run], current: Run | None, entry: SchedulerEntry) -> list[Run]:
        runs = list(logged)
        if current and runs and current.id and current.id == runs[-1].id:
            runs[-1] = _settled(runs[-1], current)
        elif current and (not runs or current.time > runs[-1].time):
            runs.append(current)
        if self.uid is None or entry.oneshot:
            return runs
        # A user's manager logs no end for a plain service that ends well, so an open run is no sign of a crash.
        return [
            replace(run, outcome=Outcome.RAN)
            if run.outcome is Outcome.RUNNING and run.time < self.asked_at and not (current and run.id == current.id)
            else run
            for run in runs
        ]


def _settled(logged: Run, current: Run) -> Run:
    """The journal's end if it has one, else the manager's, whose times are whole seconds."""
    if logged.outcome is not Outcome.RUNNING:
        return replace(logged, started=current.started, lone=False) if logged.lone else logged
    return replace(current, started=logged.started, ended=current.ended and max(current.ended, logged.time))
