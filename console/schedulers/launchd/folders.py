"""The plists in launchd's folders, and what launchctl says of them."""

import os
import re
import shlex
from collections.abc import Iterator
from functools import cached_property
from itertools import product
from typing import NamedTuple

from msgspec.structs import replace

from console.model.scheduler import Problem, SchedulerEntry
from console.schedulers.entries import not_read, unreadable
from console.schedulers.launchd.plist import is_scheduled, parse_plist, plist_entry
from console.schedulers.machine import Account, Machine, read_bytes, session_env

LAUNCHCTL = "/bin/launchctl"


class LaunchdStatus(NamedTuple):
    """What `launchctl list` says of a loaded job."""

    pid: int | None
    code: int  # of its last exit: negative for a signal, and 0 also if it never ran


def domain_name(manager_uid: int | None, machine: Machine, label: str | None = None) -> str:
    """Return launchctl's name for the system's domain, or for the domain of a user's that has the job with this label.

    That is `gui/UID` while the user is logged in at the screen, and `user/UID` on a Mac that has no such login.
    """
    if manager_uid is None:
        return "system"
    domains = (f"gui/{manager_uid}", f"user/{manager_uid}")
    if not machine.is_mac:
        return domains[0]
    suffixes = (f"/{label}", "") if label else ("",)
    for suffix, domain in product(suffixes, domains):
        # Only the exit code is used, since Apple says that the output may change.
        if machine.run((LAUNCHCTL, "print", domain + suffix), session_env(None), None).code == 0:
            return domain
    return domains[0]


def is_listed_for_caller(entry: SchedulerEntry, machine: Machine) -> bool:
    """Return whether the entry is in the domain that `launchctl list` shows: the caller's, or for root the system's."""
    return entry.manager_uid == (machine.uid or None)


def list_loaded_jobs(machine: Machine) -> dict[str, LaunchdStatus]:
    """Return the status of each job in the caller's domain, by its label. Raises OSError."""
    # Apple keeps this format stable, and says that `launchctl print` must not be parsed.
    output = machine.run((LAUNCHCTL, "list"), session_env(None), None)
    if output.code != 0:
        raise OSError(output.error_message)
    rows = re.findall(r"(?m)^(?:([0-9]+)|-)\s+(?:(-?[0-9]+)|-)\s+(.+)$", output.out)
    return {label: LaunchdStatus(int(pid) if pid else None, int(code or 0)) for pid, code, label in rows}


def _how_to_load(entry: SchedulerEntry, domain: str) -> str:
    """Return the command that loads a plist, after the key that an agent needs where nobody logs in at the screen."""
    bootstrap = shlex.join(["launchctl", "bootstrap", domain, entry.origin])
    if not domain.startswith("user/"):
        return bootstrap
    allow = shlex.join(["plutil", "-replace", "LimitLoadToSessionType", "-string", "Background", entry.origin])
    return f"{allow} && {bootstrap}"


def read_named_plist(path: str, machine: Machine) -> SchedulerEntry:
    """Read a file from anywhere, as if it were loaded. Raises OSError or ValueError."""
    plist = parse_plist(read_bytes(path))
    is_daemon = "/LaunchDaemons/" in path or ("UserName" in plist and "/LaunchAgents/" not in path)
    agent_of = None if is_daemon else machine.caller
    entry = plist_entry(plist, path, agent_of, machine)
    return replace(entry, ref=f"launchd:{path}", installed=False)


class InstalledPlists:
    """The entries of the plists in launchd's folders. Creating it reads them."""

    def __init__(self, machine: Machine, *, ask_manager: bool) -> None:
        """Read the plists. With `ask_manager`, also ask launchctl which jobs are loaded and which are disabled."""
        self.machine = machine
        self.ask_manager = ask_manager
        self.entries: list[SchedulerEntry] = []
        self.problems: list[Problem] = []
        self._overrides: dict[int | None, dict[str, bool]] = {}
        for folder, agent_of in self._folders():
            self._read_folder(folder, agent_of)

    def _folders(self) -> Iterator[tuple[str, Account | None]]:
        """Yield each of launchd's folders, with the user whose agents it holds, or None for the daemons' folder.

        /Library/LaunchAgents counts as the caller's, unless that is root. Apple's jobs, under /System, are left out.
        """
        yield "/Library/LaunchDaemons", None
        if not self.machine.is_root:
            yield "/Library/LaunchAgents", self.machine.caller
        for account in self.machine.visible_accounts:
            yield f"{account.home}/Library/LaunchAgents", account

    def _read_folder(self, folder: str, agent_of: Account | None) -> None:
        try:
            names = self.machine.list_folder(folder)
        except OSError as error:
            self.problems.append(unreadable(folder, error))
            return
        for name in names:
            if name.endswith(".plist"):
                self._read_plist(f"{folder}/{name}", agent_of)

    def _read_plist(self, path: str, agent_of: Account | None) -> None:
        try:
            plist = parse_plist(read_bytes(self.machine.path(path)))
            if is_scheduled(plist):
                entry = plist_entry(plist, path, agent_of, self.machine)
                self.entries.append(self._with_state(entry, disabled_in_plist=plist.get("Disabled") is True))
            elif isinstance(plist.get("Label"), str):  # it has no schedule, but a config may still name it
                entry = plist_entry(plist, path, agent_of, self.machine)
                self.entries.append(replace(entry, problems=()))
        except OSError as error:
            self.problems.append(unreadable(path, error))
        except ValueError as error:
            self.problems.append(not_read(path, str(error), shlex.join(["plutil", "-lint", path])))

    def _with_state(self, entry: SchedulerEntry, *, disabled_in_plist: bool) -> SchedulerEntry:
        """Return the entry marked as disabled, or with a problem that says why launchd has not loaded it.

        The entry is unchanged if it is loaded, or if nothing is known to be wrong.
        """
        is_loaded = self._is_loaded(entry)
        if is_loaded:
            return entry
        if self._disabled_labels(entry.manager_uid).get(entry.unit or "", disabled_in_plist):
            return replace(entry, enabled=False)
        if os.stat(self.machine.path(entry.origin)).st_mode & 0o022:
            message = f"launchd refuses {entry.origin}, since others may write it"
            problem = Problem("ignored", message, shlex.join(["chmod", "go-w", entry.origin]))
        elif is_loaded is False:
            fix = _how_to_load(entry, domain_name(entry.manager_uid, self.machine))
            problem = Problem("not-loaded", f"{entry.unit} is not loaded, so it will not fire", fix)
        else:
            return entry
        return replace(entry, problems=(problem, *entry.problems))

    def _is_loaded(self, entry: SchedulerEntry) -> bool | None:
        """Return whether launchd has loaded the entry, or None if that is not known."""
        if not self.ask_manager or not is_listed_for_caller(entry, self.machine) or self._loaded_jobs is None:
            return None
        return entry.unit in self._loaded_jobs

    @cached_property
    def _loaded_jobs(self) -> dict[str, LaunchdStatus] | None:
        """Return the status of each loaded job by its label. If launchctl fails, add a problem and return None."""
        try:
            return list_loaded_jobs(self.machine)
        except OSError as error:
            self.problems.append(not_read("Which jobs launchd has loaded", str(error), "launchctl list"))
            return None

    def _disabled_labels(self, manager_uid: int | None) -> dict[str, bool]:
        """Return the labels that `launchctl disable` (True) or `launchctl enable` (False) has set.

        These settings outrank a plist's Disabled key. The result is empty without `ask_manager`.
        """
        if self.ask_manager and manager_uid not in self._overrides:
            argv = (LAUNCHCTL, "print-disabled", domain_name(manager_uid, self.machine))
            output = self.machine.run(argv, session_env(None), None)
            rows = re.findall(r'"(.+)" => (true|false|disabled|enabled)', output.out)
            self._overrides[manager_uid] = {label: word in ("true", "disabled") for label, word in rows}
        return self._overrides.get(manager_uid, {})
