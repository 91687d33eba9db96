"""The unit files that one manager sees: its folders in order, templates, drop-ins, masks and links."""

import os
import stat
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from console.model.scheduler import Problem
from console.schedulers.entries import unreadable
from console.schedulers.machine import Account, Machine, read_text
from console.schedulers.systemd.syntax import UnitSetting, parse_unit

# Where a manager looks for units. The first folder that has a name wins.
SYSTEM_FOLDERS = (
    "/etc/systemd/system.control",
    "/run/systemd/system.control",
    "/run/systemd/transient",
    "/run/systemd/generator.early",
    "/etc/systemd/system",
    "/etc/systemd/system.attached",
    "/run/systemd/system",
    "/run/systemd/system.attached",
    "/run/systemd/generator",
    "/usr/local/lib/systemd/system",
    "/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/run/systemd/generator.late",
)
USER_FOLDERS = (
    "{home}/.config/systemd/user.control",
    "{run}/user.control",
    "{run}/transient",
    "{run}/generator.early",
    "{home}/.config/systemd/user",
    "/etc/xdg/systemd/user",
    "/etc/systemd/user",
    "{run}/user",
    "/run/systemd/user",
    "{run}/generator",
    "{home}/.local/share/systemd/user",
    "/usr/local/share/systemd/user",
    "/usr/share/systemd/user",
    "/usr/local/lib/systemd/user",
    "/usr/lib/systemd/user",
    "{run}/generator.late",
)


class Unit(NamedTuple):
    """A unit's file, read together with its drop-ins."""

    name: str
    path: str
    settings: list[UnitSetting]  # the file's, then its drop-ins'
    masked: bool = False

    def values(self, section: str, key: str) -> list[str]:
        """Return the values of a setting that may be repeated. An empty value clears the values before it."""
        values: list[str] = []
        for setting in self.settings:
            if setting.key != key or setting.section != section:
                continue
            if setting.value:
                values.append(setting.value)
            else:
                values.clear()
        return values

    def value(self, section: str, key: str) -> str:
        """Return a setting's last value, or "" if it has none."""
        values = self.values(section, key)
        return values[-1] if values else ""


class UnitFolders:
    """The folders in which one manager looks for units: `owner`'s manager, or the system's if `owner` is None.

    With `only_folder`, only that folder is searched, and its units count as not installed.
    """

    def __init__(self, machine: Machine, owner: Account | None, only_folder: str | None = None) -> None:
        self.machine = machine
        self.owner = owner
        self.installed = only_folder is None
        self.problems: list[Problem] = []
        if only_folder:
            self._folders = [only_folder]
        elif owner:
            run = f"/run/user/{owner.uid}/systemd"
            self._folders = [machine.path(folder.format(home=owner.home, run=run)) for folder in USER_FOLDERS]
        else:
            self._folders = [machine.path(folder) for folder in SYSTEM_FOLDERS]

    @cached_property
    def enabled_units(self) -> dict[str, str]:
        """Return the units that are enabled, each with the .wants or .requires folder that says so."""
        enabled: dict[str, str] = {}
        for name, folders in self._paths_by_name.items():
            if name.endswith((".wants", ".requires")):
                for folder in folders:
                    enabled |= dict.fromkeys(self._list_folder(folder), self.machine.host_path(folder))
        return enabled

    def linked_to(self, name: str) -> list[str]:
        """Return the units in a unit's .wants and .requires folders."""
        folders = (folder for kind in ("wants", "requires") for folder in self._paths_by_name.get(f"{name}.{kind}", ()))
        return [unit for folder in folders for unit in self._list_folder(folder)]

    def timer_names(self) -> list[str]:
        """Return the names of the timers that have a file, leaving out bare templates and aliases."""
        names = {name for name in (*self._paths_by_name, *self.enabled_units) if name.endswith(".timer")}
        return sorted(name for name in names if "@." not in name and self.path(name) and not self._is_alias(name))

    def path(self, name: str) -> str | None:
        """Return the path of the file that counts for a unit, which may be its template's, or None if it has none."""
        paths = self._paths_by_name.get(name) or self._paths_by_name.get(_template_of(name))
        return paths[0] if paths else None

    def load(self, name: str) -> Unit | None:
        """Read a unit, or return None if there is no such unit. Raises OSError if any of its files can't be read."""
        path = self.path(name)
        if path is None or not os.path.exists(path):
            return None
        host_path = self.machine.host_path(path)
        text = "" if _is_link_to_null(path) else self.read_as_owner(path)
        if not text:
            return Unit(name, host_path, [], masked=True)
        settings = parse_unit(text, host_path)
        for drop_in in self._drop_ins(name):
            settings += parse_unit(self.read_as_owner(drop_in), self.machine.host_path(drop_in))
        return Unit(name, host_path, settings)

    def read_as_owner(self, path: str) -> str:
        """Return the text of a file that a unit uses. Raises OSError.

        For another user's installed unit, the file must be public or belong to that user, since its variables may be
        handed to that user's job.
        """
        owner = self.owner
        if owner is None or not self.installed or self.machine.uid == owner.uid:
            return read_text(path)
        if not self._is_public(path) and os.stat(path).st_uid != owner.uid:
            raise OSError(0, f"It is neither {owner.name}'s nor public", path)
        return read_text(path)

    def _is_public(self, path: str) -> bool:
        """Return whether every user may reach and read the file."""
        real_path = Path(self.machine.host_path(os.path.realpath(path)))
        folders = (self.machine.path(str(folder)) for folder in real_path.parents[:-1])
        is_reachable = all(os.stat(folder).st_mode & stat.S_IXOTH for folder in folders)
        return is_reachable and bool(os.stat(path).st_mode & stat.S_IROTH)

    @cached_property
    def _paths_by_name(self) -> dict[str, list[str]]:
        """Return the paths of everything in the folders, by file name. The path that systemd uses comes first."""
        paths: dict[str, list[str]] = {}
        for folder in self._folders:
            for name in self._list_folder(folder):
                paths.setdefault(name, []).append(f"{folder}/{name}")
        return paths

    def _list_folder(self, folder: str) -> list[str]:
        """Return a folder's names, unsorted. A missing or unreadable folder gives none; the latter joins `problems`."""
        try:
            return os.listdir(folder)
        except (FileNotFoundError, NotADirectoryError):
            return []
        except OSError as error:
            self.problems.append(unreadable(self.machine.host_path(folder), error))
            return []

    def _is_alias(self, name: str) -> bool:
        """Return whether the name is only a link to another unit in these folders."""
        path = self.path(name) or ""
        if not os.path.islink(path):
            return False
        target = os.path.basename(os.readlink(path))
        return target not in (name, _template_of(name)) and target in self._paths_by_name

    def _drop_ins(self, name: str) -> list[str]:
        """Return the paths of a unit's drop-ins, in the order of their names."""
        paths: dict[str, str] = {}
        for folder in filter(os.path.isdir, self._drop_in_folders(name)):
            for file in os.listdir(folder):
                if file.endswith(".conf") and not file.startswith("."):
                    paths.setdefault(file, f"{folder}/{file}")
        return [path for _, path in sorted(paths.items()) if os.path.exists(path) and not _is_link_to_null(path)]

    def _drop_in_folders(self, name: str) -> list[str]:
        """Return the .d folders that apply to a unit. If two drop-ins share a name, the earlier folder wins."""
        stem, _, unit_type = name.rpartition(".")
        prefix = stem.partition("@")[0]
        # a-b-c.service also takes the drop-ins of a-b-.service and of a-.service
        families = [f"{prefix[: end + 1]}.{unit_type}" for end in range(len(prefix) - 1, 0, -1) if prefix[end] == "-"]
        folders = []
        for unit in (name, _template_of(name), *families):
            folders += self._paths_by_name.get(f"{unit}.d", [])
        folders.sort(key=lambda folder: self._folders.index(os.path.dirname(folder)))  # then the more specific first
        return folders + self._paths_by_name.get(f"{unit_type}.d", [])


def _template_of(name: str) -> str:
    """Return `backup@.timer` for `backup@home.timer`, and any other name as it is."""
    prefix, at, rest = name.partition("@")
    if not at:
        return name
    return f"{prefix}@.{rest.rpartition('.')[2]}"


def _is_link_to_null(path: str) -> bool:
    return os.path.islink(path) and os.path.realpath(path) == os.devnull
