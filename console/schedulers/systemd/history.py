"""One manager's history of its services: the journal for the past, and the manager itself for now."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from msgspec.structs import replace

from console.model.records import EXTRA_TRIGGER, Outcome, Run, TimeWindow
from console.model.scheduler import History, SchedulerEntry, TargetService
from console.schedulers.history_reader import HistoryReader, look_back_time, no_history, schedule_of
from console.schedulers.journal import JOURNAL_ACCESS_FIX, JournalReader, JournalRecord
from console.schedulers.machine import Machine
from console.schedulers.systemd.control import Properties, is_manager_running, runtime_folder, show_units
from console.schedulers.systemd.runs import (
    SERVICE_PROPERTIES,
    ServiceRuns,
    hides_starts,
    is_active,
    last_trigger,
    latest_run,
)
from console.schedulers.systemd.target_runs import target_runs

LONGEST_START_DELAY = 120  # seconds after a timer fires, for the units that its service waits for


class SystemdHistory(HistoryReader):
    """Reads the runs of one manager's services. Without the journal, it knows only the last run of each."""

    def __init__(self, machine: Machine, entries: Sequence[SchedulerEntry]) -> None:
        super().__init__(machine, entries)
        self._uid = entries[0].manager_uid
        services = [_entry_of(service, entry) for entry in entries for service in entry.services]
        self._entries_by_unit = {entry.unit or "": entry for entry in (*services, *entries)}
        self._journal: JournalReader | None = None
        self._why_no_journal = ""
        self._services: dict[str, ServiceRuns] = {}
        self._read_since: dict[str, float] = {}  # from when the journal has been read for each service
        self._states: dict[str, Properties] = {}
        self._last_two_mtimes: tuple[int | None, int | None] = (None, None)  # `_units_mtime` at each time of asking

    def load(self, window: TimeWindow, now: float) -> None:
        """Ask the manager, then read the window from the journal, and further back for services with few runs in it."""
        self._ask_manager()
        journal = JournalReader(self.machine, self._matches(self._entries_by_unit))
        try:
            begins = journal.oldest_time([f"_UID={self._uid or 0}"])
        except OSError as error:
            self._do_without_journal(str(error))
            return
        if begins is None:
            self._do_without_journal("it shows nothing of this manager")
            return
        records = journal.read_since(window.since)
        services = self._build_services(records)
        read_since = dict.fromkeys(services, max(begins, window.since))
        sparse = [unit for unit, service in services.items() if len(service.runs) < window.keep]
        if sparse and begins < window.since:
            older_since = max(begins, look_back_time([self._entries_by_unit[unit] for unit in sparse], window))
            older_records = journal.read_between(older_since, window.since, self._matches(sparse))
            services = self._build_services(older_records + records)
            read_since |= dict.fromkeys(sparse, older_since)
        self._journal = journal
        self._services = services
        self._read_since = read_since

    def may_have_changed(self, now: float) -> bool:
        """Return whether a unit has started or stopped since the reading before last, as the journal lags a moment."""
        mtime = self._units_mtime()
        return self._last_two_mtimes != (mtime, mtime)

    def poll(self, now: float) -> bool:
        """Ask the manager for each service's state, then read the journal's new records. Always returns True."""
        self._ask_manager()
        if self._journal and (records := self._journal.read_new()):
            self._add_records(self._services, records)
            self.version += 1
        return True

    def history(self, entry: SchedulerEntry) -> History:
        """Return the runs of a timer's service or target, and whether it is running now."""
        history = self._history_of_unit(entry)
        runs: Sequence[Run] = history.reading.items
        if entry.services:
            by_service = {service: self._history_of_unit(_entry_of(service, entry)) for service in entry.services}
            runs = target_runs(runs, {service: each.reading.items for service, each in by_service.items()})
            is_running = bool(runs) and runs[-1].outcome is Outcome.RUNNING
            states = {each.active for each in by_service.values()}
            history = replace(history, active=None if None in states else is_running and True in states)
        runs = tuple(_with_extra_skips(runs, entry, last_trigger(self._states.get(entry.timer or "", {}))))
        return replace(history, reading=replace(history.reading, items=runs))

    def _history_of_unit(self, entry: SchedulerEntry) -> History:
        unit = entry.unit or ""
        state = self._states.get(unit, {})
        remembered = latest_run(state)
        active = is_active(state) if state.get("LoadState") == "loaded" else None
        if unit in self._services:
            runs = _merge_remembered(self._services[unit].runs, remembered)
            if self._uid is not None and not entry.oneshot:
                runs = [self._closed_if_over(run, remembered) for run in runs]
            history = self._history_from_journal(entry, runs, remembered)
            if not active and runs and self._began_after_asking(runs[-1]):
                active = None
        else:
            history = self._history_without_journal(entry, remembered)
        if active:
            return replace(history, active=True, pid=_main_pid(state))
        return replace(history, active=active)

    def _history_from_journal(self, entry: SchedulerEntry, runs: list[Run], remembered: Run | None) -> History:
        """Return the history of these runs. If starts are not logged, it covers only the manager's latest run on."""
        unit = entry.unit or ""
        if hides_starts(self._states.get(unit, {})):
            limit = f"LogLevelMax= keeps starts out of the journal, so only the last is known; remove it from {unit}"
        elif remembered and self._lacks_start_of(remembered, unit):
            limit = "the journal lacks its last start, so only that is known; see LogLevel= and MaxLevelStore="
        else:
            return self.build_history(runs, "journal", since=self._read_since[unit])
        since = _slot_of(remembered, entry) if remembered else None
        return self.build_history(runs, "journal", since=since, limit=limit)

    def _lacks_start_of(self, remembered: Run, unit: str) -> bool:
        """Return whether the journal has no start of the manager's latest run, though it was read for that time."""
        if not remembered.id or remembered.outcome is Outcome.SKIPPED or remembered.time < self._read_since[unit]:
            return False
        return not any(run.id == remembered.id and not run.has_one_time for run in self._services[unit].runs[-2:])

    def _history_without_journal(self, entry: SchedulerEntry, remembered: Run | None) -> History:
        """Return a history of only the manager's latest run, or an unknown history if the manager remembers no run."""
        why = self.failure or self._why_no_journal
        if remembered is None:
            return no_history(entry, why)
        since = _slot_of(remembered, entry)
        return self.build_history([remembered], "systemctl", since=since, limit=f"only the last run is known: {why}")

    def _began_after_asking(self, run: Run) -> bool:
        """Return whether the run has no end yet, and began after the manager was last asked what is running."""
        return run.outcome is Outcome.RUNNING and run.time >= self.asked_at

    def _closed_if_over(self, run: Run, remembered: Run | None) -> Run:
        """Return the run with the outcome RAN if the journal shows no end, but the manager has moved on from it.

        `remembered` is the manager's latest run. Any other run is returned unchanged. A user's manager logs no end for
        a plain service that ends well, so there a missing end is no sign of a crash.
        """
        if run.outcome is not Outcome.RUNNING or self._began_after_asking(run):
            return run
        if remembered and run.id == remembered.id:
            return run
        return replace(run, outcome=Outcome.RAN)

    def _do_without_journal(self, cause: str) -> None:
        """Forget what was read from the journal, and note why it can't be read."""
        fix = "check that systemd-journald is running" if self.machine.is_root else JOURNAL_ACCESS_FIX
        self._why_no_journal = f"the journal can't be read ({cause}); {fix}"
        self._journal = None
        self._services = {}
        self._read_since = {}

    def _matches(self, units: Iterable[str]) -> list[str]:
        """Return journalctl's matches for what the manager logged of these units.

        They match the sender too, since any process can log a unit's name.
        """
        if self._uid is None:
            return ["_PID=1", *(f"UNIT={unit}" for unit in units)]
        return [f"_UID={self._uid}", "SYSLOG_IDENTIFIER=systemd", *(f"USER_UNIT={unit}" for unit in units)]

    def _build_services(self, records: list[JournalRecord]) -> dict[str, ServiceRuns]:
        services = {unit: ServiceRuns(oneshot=entry.oneshot) for unit, entry in self._entries_by_unit.items()}
        self._add_records(services, records)
        return services

    def _add_records(self, services: dict[str, ServiceRuns], records: list[JournalRecord]) -> None:
        unit_field = "UNIT" if self._uid is None else "USER_UNIT"
        for record in records:
            if service := services.get(record[unit_field]):
                service.add_record(record)

    def _units_mtime(self) -> int | None:
        """Return the mtime of the folder where the manager links each running unit, or None if it can't be read."""
        try:
            return os.stat(self.machine.path(f"{runtime_folder(self._uid)}/units")).st_mtime_ns
        except OSError:
            return None

    def _ask_manager(self) -> None:
        """Ask the manager for each service's state, and store it in `_states`, which is empty if there is no answer.

        Call this before reading the journal, so that a run that ends between the two has its end in the journal.
        """
        self._last_two_mtimes = (self._last_two_mtimes[1], self._units_mtime())
        states = {}
        if is_manager_running(self.machine, self._uid):
            with suppress(OSError):  # then it is not known to be idle, which is never taken for dead
                timers = [entry.timer for entry in self.entries if entry.timer]
                states = show_units(self.machine, self._uid, [*self._entries_by_unit, *timers], SERVICE_PROPERTIES)
        if states != self._states:
            self.version += 1
        self._states = states


def _entry_of(service: TargetService, target: SchedulerEntry) -> SchedulerEntry:
    """Return an entry for one service of a target, as if the target's timer started it."""
    return replace(target, unit=service.name, oneshot=service.oneshot, services=())


def _with_extra_skips(runs: Sequence[Run], entry: SchedulerEntry, triggered: float | None) -> Iterator[Run]:
    """Yield the runs, with each skip that was not the timer's marked as an extra, so that it excuses no slot.

    The timer's is on time for a slot, or is the first run since `triggered`, when the timer last fired.
    """
    schedule = schedule_of(entry)
    first_since_trigger = next((run for run in runs if triggered and run.time >= triggered), None)
    for run in runs:
        is_in_doubt = run.outcome is Outcome.SKIPPED and schedule.calendars and run is not first_since_trigger
        if is_in_doubt and run.time - _slot_of(run, entry) > entry.jitter + LONGEST_START_DELAY:
            yield replace(run, trigger=EXTRA_TRIGGER)
        else:
            yield run


def _slot_of(run: Run, entry: SchedulerEntry) -> float:
    """Return the slot at which a run was started, or its own time if the entry has no slots."""
    return schedule_of(entry).latest(run.time + 1) or run.time


def _main_pid(state: Properties) -> int | None:
    pid = state.get("MainPID", "")
    if not pid.isdecimal():
        return None
    return int(pid) or None


def _merge_remembered(logged: list[Run], remembered: Run | None) -> list[Run]:
    """Return the journal's runs with the manager's latest run merged into the last, or added if it is a newer run."""
    if remembered is None:
        return logged
    if logged and remembered.id and remembered.id == logged[-1].id:
        return [*logged[:-1], _merge_same_run(logged[-1], remembered)]
    if not logged or remembered.time > logged[-1].time:
        return [*logged, remembered]
    return logged


def _merge_same_run(logged: Run, remembered: Run) -> Run:
    """Combine two accounts of a run. The journal's times come first, since the manager's are whole seconds."""
    if logged.outcome is Outcome.RUNNING:
        ended = remembered.ended
        if ended:  # cut to the second, it may seem to come before the start
            ended = max(ended, logged.time)
        return replace(remembered, started=logged.started, ended=ended)
    if logged.outcome is Outcome.OK and remembered.outcome is Outcome.FAILED:
        # systemd logs a death by TERM, HUP, INT or PIPE as a success. Only the manager's memory shows the signal.
        logged = replace(logged, outcome=Outcome.FAILED, exit_code=remembered.exit_code, reason=remembered.reason)
    if logged.has_one_time:
        return replace(logged, started=remembered.started, has_one_time=False)
    return logged
