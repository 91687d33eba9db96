"""launchd as a `Scheduler`, with the advice that is its own."""

import os
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from console.model.errors import EntryGoneError
from console.model.scheduler import Argv, GeneratedFiles, SchedulerEntry, SchedulerVerb
from console.schedulers.entries import Discovery
from console.schedulers.launchd.folders import LAUNCHCTL, InstalledPlists, domain_name, read_named_plist
from console.schedulers.managed import ManagedScheduler, choose_entry, with_owner_in_ref
from console.schedulers.protocol import SchedulerTraits

if TYPE_CHECKING:
    from console.schedulers.history_reader import HistoryReader
    from console.schedulers.wrapped_job import WrappedJob

_VERB_ARGUMENTS: dict[SchedulerVerb, Argv] = {"start": ("kickstart",), "stop": ("kill", "SIGTERM")}


class LaunchdScheduler(ManagedScheduler):
    """The daemons and agents of macOS."""

    traits = SchedulerTraits(ref_form="launchd:LABEL", file_suffixes=(".plist",), root_uses_system_entries=True)

    def discover(self) -> Discovery:
        """Return an entry for each plist that has a schedule, or whose schedule keys could not be read."""
        plists = self._plists_with_state
        scheduled = [entry for entry in plists.entries if entry.schedule or entry.problems]
        return Discovery([_with_unique_ref(entry, scheduled) for entry in scheduled], list(plists.problems))

    def entry_named(self, name: str, owner: str | None, folder: str) -> SchedulerEntry:
        """Return the plist with this label."""
        labelled = [entry for entry in self._plists.entries if entry.unit == name]
        entry = choose_entry([_with_unique_ref(entry, labelled) for entry in labelled], owner)
        if entry is None:
            unread = "".join(f"; {problem.message}" for problem in self._plists.problems)
            raise EntryGoneError(
                f"there is no plist with the label {name}{unread}; `runroll discover --all` lists them"
            )
        return entry

    def entry_at(self, path: str) -> SchedulerEntry:
        """Return the plist at this path: as launchd has it if it is installed, or else as the file stands."""
        if self.machine.is_mac:
            real_path = os.path.realpath(path)
            for entry in self._plists.entries:
                if os.path.realpath(self.machine.path(entry.origin)) == real_path:
                    return _with_unique_ref(entry, self._plists.entries)
        return read_named_plist(path, self.machine)

    def read_file(self, path: str) -> Discovery:
        """Read a plist."""
        return Discovery([read_named_plist(path, self.machine)], [])

    def history(self, entries: Sequence[SchedulerEntry]) -> "HistoryReader":
        """Return a reader of `launchctl list`."""
        from console.schedulers.launchd.history import LaunchdHistory

        return LaunchdHistory(self.machine, entries)

    def command(self, entry: SchedulerEntry, verb: SchedulerVerb) -> Argv | None:
        """Return the launchctl command for an installed job."""
        if entry.unit is None or not entry.installed:
            return None
        return (LAUNCHCTL, *_VERB_ARGUMENTS[verb], self._service_target(entry))

    def how_to_enable(self, entry: SchedulerEntry) -> str:
        """Give the launchctl command that enables the job."""
        return f"launchctl enable {self._service_target(entry)}"

    def how_to_set_variable(self, entry: SchedulerEntry, name: str, value: str) -> str:
        """Say which key to add to the plist."""
        return f"Under EnvironmentVariables in {entry.origin}, add <key>{name}</key><string>{value}</string>"

    def generate(self, job: "WrappedJob") -> GeneratedFiles:
        """Return the job's plist, and one that catches up at boot."""
        from console.schedulers.launchd.write import write_plists

        return write_plists(job, self.machine)

    def _service_target(self, entry: SchedulerEntry) -> str:
        """Return launchctl's name for the job, such as `gui/501/com.acme.backup`."""
        return f"{domain_name(entry.manager_uid, self.machine, entry.unit)}/{entry.unit}"

    @cached_property
    def _plists(self) -> InstalledPlists:
        """Read the plists among which `resolve` chooses."""
        if self.ask_manager:
            return self._plists_with_state
        return InstalledPlists(self.machine, ask_manager=False)

    @cached_property
    def _plists_with_state(self) -> InstalledPlists:
        """Read the plists and, on a Mac, ask launchd which are loaded."""
        return InstalledPlists(self.machine, ask_manager=self.machine.is_mac)


def _with_unique_ref(entry: SchedulerEntry, entries: Sequence[SchedulerEntry]) -> SchedulerEntry:
    """Return the entry, with `(OWNER)` added to its ref if several of `entries` have its label."""
    is_label_shared = sum(other.unit == entry.unit for other in entries) > 1
    return with_owner_in_ref(entry) if is_label_shared else entry
