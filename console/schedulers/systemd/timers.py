"""One manager's timers as entries: from their files, and from the manager itself where it may be asked."""

import os
import re
import shlex
from collections.abc import Iterator
from functools import cached_property

from msgspec.structs import replace

from console.model.scheduler import Problem, SchedulerEntry
from console.schedulers.entries import Discovery, complete_entry, not_read, unreadable, with_problems
from console.schedulers.machine import Account, Machine
from console.schedulers.systemd.control import (
    Properties,
    is_manager_running,
    manager_environment,
    show_units,
    systemctl_text,
)
from console.schedulers.systemd.service import ServiceParser
from console.schedulers.systemd.syntax import fill_specifiers, name_specifiers
from console.schedulers.systemd.targets import services_under
from console.schedulers.systemd.triggers import parse_triggers
from console.schedulers.systemd.units import Unit, UnitFolders

_TIMER_PROPERTIES = ("ActiveState", "ConditionResult", "ConditionTimestamp", "NeedDaemonReload", "WantedBy", "Unit")


class ManagerTimers:
    """The timers of one manager: `owner`'s, or the system's if `owner` is None.

    With `only_folder`, they are instead the timer files in that folder, which are not installed.
    """

    def __init__(self, machine: Machine, owner: Account | None, only_folder: str | None = None) -> None:
        self.machine = machine
        self.owner = owner
        self.uid = owner.uid if owner else None
        self.folders = UnitFolders(machine, owner, only_folder)
        self.is_running = self.folders.installed and is_manager_running(machine, self.uid)
        self._query_problems: list[Problem] = []

    def has_timer(self, name: str) -> bool:
        """Return whether the manager has this timer.

        While a user's manager is not running, only the timers that are kept or enabled under that user's home count.
        """
        path = self.machine.host_path(self.folders.path(name) or "")
        if not path:
            return False
        if self.owner is None or self.is_running:
            return True
        home = os.path.join(self.owner.home, "")
        return path.startswith(home) or self.folders.enabled_units.get(name, "").startswith(home)

    def discover(self) -> Discovery:
        """Return every timer, with what the manager says of it."""
        # An instance of a template that was started by hand has no file or link of its own.
        instances = [name for name in self._states or () if "@" in name and name.endswith(".timer")]
        entries = []
        problems = []
        for name in filter(self.has_timer, sorted({*self.folders.timer_names(), *instances})):
            try:
                entries.append(self.entry(name, ask_manager=True))
            except OSError as error:
                problems.append(unreadable(self.machine.host_path(error.filename or name), error))
        return Discovery(entries, [*self.folders.problems, *self._query_problems, *problems])

    def entry(self, name: str, *, ask_manager: bool) -> SchedulerEntry:
        """Read one timer and its service. Raises OSError.

        With `ask_manager`, the manager says what is loaded, and which variables it hands to services.
        """
        timer = self.folders.load(name)
        if timer is None:
            raise FileNotFoundError(0, "No such file, or a link that leads nowhere", self.folders.path(name) or name)
        stem = name.removesuffix(".timer")
        unit = fill_specifiers(timer.value("Timer", "Unit"), name_specifiers(name)) or f"{stem}.service"
        triggers = parse_triggers(timer, service_starts_itself=unit in self.folders.enabled_units)
        selector = name if self.folders.installed else timer.path
        entry = SchedulerEntry(
            name=stem.removesuffix("@"),
            kind="systemd",
            ref=f"systemd:{selector}",
            origin=timer.path,
            schedule=triggers.schedule,
            timezone=self.machine.timezone,
            jitter=triggers.jitter,
            user=self.owner.name if self.owner else None,
            unit=unit,
            timer=name,
            manager_uid=self.uid,
            installed=self.folders.installed,
        )
        if not timer.masked:
            entry = with_problems(entry, *triggers.problems)
            entry = self._with_service(entry, self.folders.load(unit), ask_manager=ask_manager)
        if self.folders.installed:
            entry = self._with_state(entry, timer, ask_manager=ask_manager)
        return complete_entry(entry, has_journal=True)

    def _with_service(self, entry: SchedulerEntry, service: Unit | None, *, ask_manager: bool) -> SchedulerEntry:
        """Add to a timer's entry what its service runs, or why that is not known."""
        if service is None or service.masked:
            problem = self._missing_service_problem(entry, is_masked=service is not None)
            return with_problems(replace(entry, env_known=False), problem)
        if service.name.endswith(".target"):
            return replace(entry, services=services_under(service, self.folders))
        if not service.name.endswith(".service"):  # it has no command
            return entry
        is_template = "@." in service.name
        if is_template and re.search("%[iIf]", "".join(setting.value for setting in service.settings)):
            message = f"{service.name} is a template, so %i is not filled in"
            entry = with_problems(entry, Problem("template", message, "", "advice"))
        manager_env = self._manager_env if ask_manager else {}
        return ServiceParser(service, self.folders, manager_env).fill_entry(entry)

    def _missing_service_problem(self, entry: SchedulerEntry, *, is_masked: bool) -> Problem:
        if not entry.installed:
            message = f"{entry.unit} is not beside {entry.timer}, so its command is not known"
            return Problem("not-read", message, "", "advice")
        if is_masked:
            message = f"{entry.timer} starts {entry.unit}, which is masked"
            return Problem("never-fires", message, self._fix_command("unmask", entry.unit))
        message = f"{entry.timer} starts {entry.unit}, which does not exist"
        return Problem("never-fires", message, self._fix_command("edit --full --force", entry.unit))

    def _with_state(self, entry: SchedulerEntry, timer: Unit, *, ask_manager: bool) -> SchedulerEntry:
        """Return an installed timer's entry with `enabled` set, and with the problems that would keep it from firing.

        Enabled means that someone meant the timer to fire. So a timer that is enabled but stopped stays enabled, and
        its slots count as missed.
        """
        host_uses_systemd = self.machine.has_systemd or self.is_running
        if timer.masked or not host_uses_systemd:
            return replace(entry, enabled=False)
        is_enabled = timer.name in self.folders.enabled_units
        if not ask_manager or self._states is None:
            return with_problems(replace(entry, enabled=is_enabled), *self._session_problems(entry))
        state = self._states.get(timer.name, {})
        if _is_stopped_by_condition(state):
            return replace(entry, enabled=False)
        return with_problems(
            replace(entry, enabled=is_enabled or _is_started(state)),
            *self._session_problems(entry),
            *self._activation_problems(timer, state, is_enabled=is_enabled),
            *self._reload_problems((timer.name, entry.unit or ""), self._states),
        )

    def _session_problems(self, entry: SchedulerEntry) -> Iterator[Problem]:
        """Report a user's own timer whose manager is not running, or will stop when they log out."""
        if self.owner is None or not entry.origin.startswith(self.owner.home):
            return
        user = self.owner.name
        fix = shlex.join(["loginctl", "enable-linger", user])
        if not self.is_running:
            yield Problem("not-loaded", f"{user}'s systemd is not running, so it will not fire", fix)
        elif not self.machine.exists(f"/var/lib/systemd/linger/{user}"):
            yield Problem("linger", f"it fires only while {user} is logged in", fix, "advice")

    def _activation_problems(self, timer: Unit, state: Properties, *, is_enabled: bool) -> Iterator[Problem]:
        """Report a timer that is enabled but not started, or started but not enabled."""
        needs_enabling = not is_enabled and "/transient/" not in timer.path and not state.get("WantedBy")
        if is_enabled and not _is_started(state):
            message = f"{timer.name} is enabled, but it is not started, so it will not fire"
            yield Problem("not-loaded", message, self._fix_command("start", timer.name))
        elif needs_enabling and _is_started(state):
            message = f"{timer.name} is started but not enabled, so it will be gone after the next boot"
            yield Problem("not-loaded", message, self._fix_command("enable", timer.name))

    def _reload_problems(self, units: tuple[str, ...], states: dict[str, Properties]) -> Iterator[Problem]:
        """Report each unit whose file was edited after the manager loaded it."""
        for unit in units:
            if states.get(unit, {}).get("NeedDaemonReload") == "yes":
                message = f"{unit} was edited, and systemd still runs it as it was"
                yield Problem("not-loaded", message, self._fix_command("daemon-reload"))

    def _fix_command(self, verb: str, unit: str | None = None) -> str:
        """Return a systemctl command for this manager, for a person to copy."""
        command = f"{systemctl_text(is_system=self.owner is None)} {verb}"
        return f"{command} {shlex.quote(unit)}" if unit else command

    @cached_property
    def _states(self) -> dict[str, Properties] | None:
        """Return the properties of the manager's timers, and of the started timers' services, by unit name.

        Returns None if the manager is not running or does not answer.
        """
        if not self.is_running:
            return None
        try:
            states = show_units(self.machine, self.uid, ["*.timer"], _TIMER_PROPERTIES)
            if services := [state["Unit"] for state in states.values() if _is_started(state)]:
                states |= show_units(self.machine, self.uid, services, ["NeedDaemonReload"])
        except OSError as error:
            whose = f"{self.owner.name}'s" if self.owner else "the system's"
            problem = not_read(f"Which of {whose} timers are started", str(error), self._fix_command("list-timers"))
            self._query_problems.append(problem)
            return None
        return states

    @cached_property
    def _manager_env(self) -> dict[str, str]:
        """Return the variables that the manager hands to services, or {} if the manager can't be asked."""
        if self._states is None:
            return {}
        try:
            return manager_environment(self.machine, self.uid)
        except OSError:
            return {}


def _is_started(state: Properties) -> bool:
    return state.get("ActiveState") == "active"


def _is_stopped_by_condition(state: Properties) -> bool:
    """Return whether the timer's own condition kept it from starting. The result is also "no" before any check."""
    was_checked = state.get("ConditionTimestamp", "") not in ("", "n/a")
    return was_checked and state.get("ConditionResult") == "no" and not _is_started(state)
