"""Finding scheduled jobs: all of the host's, the one that a `scheduler` key names, or those in named files."""

import os
import re
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec.structs import replace

from console.model.errors import EntryGoneError
from console.model.scheduler import Problem, SchedulerEntry
from console.schedulers.entries import Found, distinguish, not_read
from console.schedulers.machine import Machine

if TYPE_CHECKING:
    from console.schedulers.cron.select import CronLines
    from console.schedulers.launchd.jobs import Plists
    from console.schedulers.systemd.jobs import Timers


class EntryFinder:
    """Reads each scheduler at most once, and only the one that is asked about: `runroll run` comes through here."""

    def __init__(self, machine: Machine | None = None, *, ask: bool = False) -> None:
        """With `ask`, `resolve` also asks the manager whether the job is loaded, as `discover` always does."""
        self.machine = machine or Machine()
        self.ask = ask
        self._plists: dict[bool, Plists] = {}

    def discover(self) -> Found:
        entries, problems = self._cron.all(), list(self._cron.problems)
        if self.machine.is_mac:
            found, unread = self._launchd(ask=True).scheduled()
            return distinguish(entries + [self._qualified(entry, found) for entry in found]), problems + unread
        for timers in self._managers:
            found, unread = timers.all()
            entries += map(self._qualified_timer, found)
            problems += unread
        return distinguish(entries), list(dict.fromkeys(problems))

    def unread_without_root(self) -> list[Problem]:
        """What only root can see. It is no fault, so it is kept off the board."""
        message = "other users' own crontabs, timers and agents were not read"
        return [Problem("not-read", message, "Run runroll as root to see them.", "advice")] if self.machine.uid else []

    def read_files(self, paths: Sequence[str]) -> Found:
        """Files from anywhere, as if they were installed and enabled. A bad one fails alone."""
        from console.schedulers.cron.files import named_crontab
        from console.schedulers.cron.select import CronLines

        entries: list[SchedulerEntry] = []
        problems: list[Problem] = []
        for path in map(os.path.abspath, paths):
            try:
                if path.endswith((".timer", ".plist")):
                    entries.append(self._named_file(path))
                elif path.endswith(".service"):
                    raise ValueError("a service has no schedule; name its .timer")
                else:
                    lines = CronLines(*named_crontab(path, self.machine))
                    entries += lines.all()
                    problems += lines.problems
            except (OSError, ValueError) as error:
                problems.append(not_read(path, error.strerror if isinstance(error, OSError) else str(error), ""))
        return distinguish(entries), problems

    def resolve(self, ref: str, folder: str) -> SchedulerEntry:
        """The entry that a `scheduler` value selects, just as `discover` gives it. Raises ValueError."""
        kind, _, text = (part.strip() for part in ref.partition(":"))
        if kind not in ("cron", "systemd", "launchd") or not text or "\0" in text:
            raise ValueError("write cron:<text in its command>, systemd:NAME.timer or launchd:LABEL")
        if kind == "cron":
            return self._cron.one(text)
        try:
            if "/" in text or text.endswith(".plist"):
                return self._by_path(kind, os.path.normpath(os.path.join(folder, os.path.expanduser(text))))
            qualified = re.fullmatch(r"\((\S+)\) (.+)", text)
            whose, name = qualified.groups() if qualified else (None, text)
            return self._by_name(kind, name, whose, folder)
        except OSError as error:
            raise EntryGoneError(f"can't read {self.machine.shown(error.filename or text)}: {error.strerror}") from None

    def _by_name(self, kind: str, name: str, whose: str | None, folder: str) -> SchedulerEntry:
        if kind == "systemd":
            name = f"{name.removesuffix('.service').removesuffix('.timer')}.timer"
            holders = [timers for timers in self._managers if timers.has(name)]
            found = [self._qualified_timer(timers.entry(name, ask=self.ask)) for timers in holders]
            if not found and os.path.exists(beside := os.path.join(folder, name)):
                return self._named_file(beside)
        else:
            labelled = [entry for entry in self._launchd(self.ask).entries if entry.unit == name]
            found = [self._qualified(entry, labelled) for entry in labelled]
        found = [entry for entry in found if whose in (None, _whose(entry))]
        found = [entry for entry in found if entry.enabled] or found
        if len(found) > 1:
            listed = "".join(f'\n  "{entry.ref}"  {entry.origin}' for entry in found)
            raise ValueError(f"{len(found)} managers have one of that name; use one of these:{listed}")
        if not found:
            unread = "" if kind == "systemd" else "".join(f"; {p.message}" for p in self._launchd(self.ask).problems)
            what = "timer" if kind == "systemd" else "plist with the label"
            raise EntryGoneError(f"there is no {what} {name}{unread}; `runroll discover --all` lists them")
        return found[0]

    def _by_path(self, kind: str, path: str) -> SchedulerEntry:
        name, real = os.path.basename(path), os.path.realpath(path)
        if kind == "systemd":
            if not name.endswith(".timer"):
                raise ValueError("name the .timer file")
            for timers in self._managers:
                if timers.has(name) and os.path.realpath(timers.folders.path(name) or "") == real:
                    return self._qualified_timer(timers.entry(name, ask=self.ask))
        elif self.machine.is_mac:
            entries = self._launchd(self.ask).entries
            for entry in entries:
                if os.path.realpath(self.machine.path(entry.origin)) == real:
                    return self._qualified(entry, entries)
        return self._named_file(path)

    def _named_file(self, path: str) -> SchedulerEntry:
        if not path.endswith(".timer"):
            from console.schedulers.launchd.jobs import named_plist

            return named_plist(path, self.machine)
        from console.schedulers.systemd.jobs import Timers

        folder, name = os.path.split(path)
        owner = self.machine.caller if folder.endswith("/systemd/user") else None
        timers = Timers(self.machine, owner, only=folder)
        if timers.folders.path(name) is None:
            raise FileNotFoundError(0, "No such file or directory", path)
        entry = timers.entry(name, ask=False)
        return replace(entry, ref=f"systemd:{path}")

    def _qualified_timer(self, entry: SchedulerEntry) -> SchedulerEntry:
        return _with_owner(entry) if sum(timers.has(entry.timer or "") for timers in self._managers) > 1 else entry

    def _qualified(self, entry: SchedulerEntry, others: Sequence[SchedulerEntry]) -> SchedulerEntry:
        return _with_owner(entry) if sum(other.unit == entry.unit for other in others) > 1 else entry

    @cached_property
    def _cron(self) -> "CronLines":
        from console.schedulers.cron.files import host_crontabs
        from console.schedulers.cron.select import CronLines

        return CronLines(*host_crontabs(self.machine))

    @cached_property
    def _managers(self) -> "list[Timers]":
        from console.schedulers.systemd.jobs import Timers

        machine = self.machine
        own = (
            person
            for person in machine.people
            if machine.exists(f"{person.home}/.config/systemd", f"/run/user/{person.uid}")
        )
        return [Timers(machine, owner) for owner in (None, *own)]

    def _launchd(self, ask: bool) -> "Plists":
        from console.schedulers.launchd.jobs import Plists

        if ask not in self._plists:
            self._plists[ask] = Plists(self.machine, ask=ask and self.machine.is_mac)
        return self._plists[ask]


def _whose(entry: SchedulerEntry) -> str | None:
    return "system" if entry.manager_uid is None else entry.user


def _with_owner(entry: SchedulerEntry) -> SchedulerEntry:
    return replace(entry, ref=entry.ref.replace(":", f":({_whose(entry)}) ", 1))
