"""systemd as a `Scheduler`, with the commands and advice that are its own."""

import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from math import ceil
from typing import TYPE_CHECKING

from msgspec.structs import replace

from console.model.errors import EntryGoneError
from console.model.job import Job
from console.model.scheduler import Argv, Command, GeneratedFiles, SchedulerEntry, SchedulerVerb
from console.schedulers.entries import Discovery
from console.schedulers.managed import ManagedScheduler, choose_entry, with_owner_in_ref
from console.schedulers.protocol import JournalQuery, SchedulerTraits, WrapperService
from console.schedulers.systemd.control import is_manager_running, systemctl_argv, systemctl_text
from console.schedulers.systemd.timers import ManagerTimers
from console.schedulers.systemd.units import UnitFolders

if TYPE_CHECKING:
    from console.schedulers.history_reader import HistoryReader
    from console.schedulers.wrapped_job import WrappedJob

_VERB_ARGUMENTS: dict[SchedulerVerb, Argv] = {"start": ("start", "--no-block"), "stop": ("stop", "--no-block")}


class SystemdScheduler(ManagedScheduler):
    """The timers of the system's manager, and of the users' own."""

    traits = SchedulerTraits(
        ref_form="systemd:NAME.timer",
        file_suffixes=(".timer", ".service"),
        generated_parts=("timer", "service", "boot"),
        keeps_output=True,
        documents_clock_changes=True,
        root_uses_system_entries=True,
    )

    def discover(self) -> Discovery:
        """Return the timers of every manager that the caller may see."""
        found = Discovery([], [])
        for manager in self._managers:
            found.add(manager.discover())
        return Discovery([self._with_unique_ref(entry) for entry in found.entries], found.problems)

    def entry_named(self, name: str, owner: str | None, folder: str) -> SchedulerEntry:
        """Return the entry for a timer named as `NAME`, `NAME.timer` or `NAME.service`.

        If no manager has the timer, look for its file in `folder`. Raises EntryGoneError if it is not there either.
        """
        timer = name.removesuffix(".service").removesuffix(".timer") + ".timer"
        candidates = [self._installed_entry(manager, timer) for manager in self._managers if manager.has_timer(timer)]
        path_in_folder = os.path.join(folder, timer)
        if not candidates and os.path.exists(path_in_folder):
            return self._uninstalled_entry(path_in_folder)
        entry = choose_entry(candidates, owner)
        if entry is None:
            raise EntryGoneError(f"there is no timer {timer}; `runroll discover --all` lists them")
        return entry

    def entry_at(self, path: str) -> SchedulerEntry:
        """Return the timer at this path: as its manager has it if it is installed, or else as the file stands."""
        timer = os.path.basename(path)
        if not timer.endswith(".timer"):
            raise ValueError("name the .timer file")
        real_path = os.path.realpath(path)
        for manager in self._managers:
            if manager.has_timer(timer) and os.path.realpath(manager.folders.path(timer) or "") == real_path:
                return self._installed_entry(manager, timer)
        return self._uninstalled_entry(path)

    def read_file(self, path: str) -> Discovery:
        """Read a timer, and the service that is beside it."""
        if path.endswith(".service"):
            raise ValueError("a service has no schedule; name its .timer")
        return Discovery([self._uninstalled_entry(path)], [])

    def history(self, entries: Sequence[SchedulerEntry]) -> "HistoryReader":
        """Return a reader of the journal and of the entries' manager."""
        from console.schedulers.systemd.history import SystemdHistory

        return SystemdHistory(self.machine, entries)

    def command(self, entry: SchedulerEntry, verb: SchedulerVerb) -> Argv | None:
        """Return the systemctl command for the service of an installed timer."""
        if entry.unit is None or not entry.installed:
            return None
        return (*systemctl_argv(entry.manager_uid), *_VERB_ARGUMENTS[verb], "--", entry.unit)

    def wrapper_service(self, entry: SchedulerEntry) -> WrapperService | None:
        """Return the timer's service, if its manager is running."""
        from console.schedulers.systemd.wrapper_service import SystemdWrapperService

        if entry.unit is None or not is_manager_running(self.machine, entry.manager_uid):
            return None
        return SystemdWrapperService(self.machine, entry.unit, entry.manager_uid)

    def journal_command(self, entry: SchedulerEntry, query: JournalQuery) -> Argv | None:
        """Return the journalctl command that prints the service's output, with what the manager said of it."""
        if entry.unit is None or not entry.installed:
            return None
        command = ["journalctl", "--no-pager", "--quiet", "--all", "--no-hostname", "--output=short-iso"]
        if query.follow:
            command.append("--follow")
        if query.run_id and re.fullmatch("[0-9a-f]{32}", query.run_id):
            return (*command, *_invocation_matches(query.run_id))
        if query.since is not None:
            command.append(f"--since=@{int(query.since)}")
        if query.until is not None:
            command.append(f"--until=@{ceil(query.until)}")
        units = (entry.unit, *(service.name for service in entry.services))
        return (*command, *_unit_matches(units, entry.manager_uid))

    def how_to_enable(self, entry: SchedulerEntry) -> str:
        """Give the systemctl command that enables and starts the timer."""
        return f"{systemctl_text(is_system=entry.manager_uid is None)} enable --now {entry.timer}"

    def how_to_set_variable(self, entry: SchedulerEntry, name: str, value: str) -> str:
        """Say which Environment= line to add to the service."""
        return f"Under [Service] in {entry.unit}, add Environment={name}={value}"

    def how_to_load_env_file(self, job: Job, entry: SchedulerEntry, path: str) -> str:
        """Say which EnvironmentFile= line to add to the service."""
        return f"Under [Service] in {entry.unit}, add EnvironmentFile={path}"

    def mended_lines(self, entry: SchedulerEntry, mend: Callable[[Command], Command]) -> str:
        """Return the service's Exec...= lines that need mending, mended."""
        from console.schedulers.systemd.drop_in import mended_settings

        with suppress(OSError, ValueError):
            service = self._folders_of(entry).load(entry.unit or "")
            if service and (lines := list(mended_settings(service, mend))):
                return "\n".join(lines)
        return super().mended_lines(entry, mend)

    def how_to_hide_secret(self, file_text: str) -> str | None:
        """Say to move a secret out of a unit file, whose content systemd shows to everyone whatever its mode."""
        if "[Service]" in file_text:
            return "Move it to an EnvironmentFile= of mode 600."
        return None

    def generate(self, job: "WrappedJob") -> GeneratedFiles:
        """Return a drop-in for the job's service if it has one in that manager, or else a new timer and service."""
        from console.schedulers.systemd.write import write_drop_ins, write_units

        entry = job.present
        if entry and (job.is_system == self.is_system_entry(entry) or not entry.installed):
            folders = self._folders_of(entry)
            try:
                timer, service = folders.load(entry.timer or ""), folders.load(entry.unit or "")
            except OSError as error:
                raise ValueError(f"can't read {error.filename}: {error.strerror}") from None
            if timer and service and service.values("Service", "ExecStart"):
                return write_drop_ins(job, timer, service, folders)
        return write_units(job, self.machine)

    def uses_env_files(self, entry: SchedulerEntry) -> bool:
        """Return whether the entry has a file that is neither its service nor one of that service's drop-ins."""
        return any(".service" not in path for path in entry.files)

    @cached_property
    def _managers(self) -> list[ManagerTimers]:
        """Return the timers of the system's manager, then of each user who has unit files or a session."""
        managers = [ManagerTimers(self.machine, None)]
        for account in self.machine.visible_accounts:
            if self.machine.exists(f"{account.home}/.config/systemd", f"/run/user/{account.uid}"):
                managers.append(ManagerTimers(self.machine, account))
        return managers

    def _folders_of(self, entry: SchedulerEntry) -> UnitFolders:
        """Return the folders from which an entry's units were read."""
        owner = None if entry.manager_uid is None else self.machine.account(entry.manager_uid)
        return UnitFolders(
            self.machine, owner, None if entry.installed else os.path.dirname(entry.ref.partition(":")[2])
        )

    def _installed_entry(self, manager: ManagerTimers, timer: str) -> SchedulerEntry:
        return self._with_unique_ref(manager.entry(timer, ask_manager=self.ask_manager))

    def _uninstalled_entry(self, path: str) -> SchedulerEntry:
        """Read a timer as if its folder were the only one that a manager has. Raises OSError."""
        folder, timer = os.path.split(path)
        owner = self.machine.caller if folder.endswith("/systemd/user") else None
        timers = ManagerTimers(self.machine, owner, only_folder=folder)
        if timers.folders.path(timer) is None:
            raise FileNotFoundError(0, "No such file or directory", path)
        return replace(timers.entry(timer, ask_manager=False), ref=f"systemd:{path}")

    def _with_unique_ref(self, entry: SchedulerEntry) -> SchedulerEntry:
        """Return the entry, with `(OWNER)` added to its ref if several managers have a timer of its name."""
        is_name_shared = sum(manager.has_timer(entry.timer or "") for manager in self._managers) > 1
        return with_owner_in_ref(entry) if is_name_shared else entry


def _invocation_matches(run_id: str) -> Argv:
    """Return journalctl's matches for what one run printed, and for what either kind of manager said of it."""
    return (f"_SYSTEMD_INVOCATION_ID={run_id}", "+", f"INVOCATION_ID={run_id}", "+", f"USER_INVOCATION_ID={run_id}")


def _unit_matches(units: Sequence[str], manager_uid: int | None) -> Argv:
    """Return journalctl's matches for what some units printed, and for what their manager said of them."""
    if manager_uid is None:
        return tuple(f"--unit={unit}" for unit in units)
    owner = f"_UID={manager_uid}"  # --user-unit would look at the caller's units
    return (
        *(f"_SYSTEMD_USER_UNIT={unit}" for unit in units),
        owner,
        "+",
        *(f"USER_UNIT={unit}" for unit in units),
        owner,
    )
