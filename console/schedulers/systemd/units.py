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

SYSTEM_FOLDERS = (
    *("/etc/systemd/system.control", "/run/systemd/system.control", "/run/systemd/transient"),
    *("/run/systemd/generator.early", "/etc/systemd/system", "/etc/systemd/system.attached", "/run/systemd/system"),
    *("/run/systemd/system.attached", "/run/systemd/generator", "/usr/local/lib/systemd/system"),
    *("/lib/systemd/system", "/usr/lib/systemd/system", "/run/systemd/generator.late"),
)
USER_FOLDERS = (
    *("{home}/.config/systemd/user.control", "{run}/user.control", "{run}/transient", "{run}/generator.early"),
    *("{home}/.config/systemd/user", "/etc/xdg/systemd/user", "/etc/systemd/user", "{run}/user", "/run/systemd/user"),
    *("{run}/generator", "{home}/.local/share/systemd/user", "/usr/local/share/systemd/user"),
    *("/usr/share/systemd/user", "/usr/local/lib/systemd/user", "/usr/lib/systemd/user", "{run}/generator.late"),
)


class Unit(NamedTuple):
    name: str
    path: str
    settings: list[UnitSetting]  # the file's, then its drop-ins'
    masked: bool = False

    def values(self, section: str, key: str) -> list[str]:
        """Of a setting that may be repeated, and that an empty value clears."""
        values: list[str] = []
        for setting in self.settings:
            if setting.key == key and setting.section == section:
                values = [*values, setting.value] if setting.value else []
        return values

    def value(self, section: str, key: str) -> str:
        return "".join(self.values(section, key)[-1:])


def template_of(name: str) -> str:
    prefix, at, rest = name.partition("@")
    return f"{prefix}@.{rest.rpartition('.')[2]}" if at else name


class UnitFolders:
    def __init__(self, machine: Machine, owner: Account | None, only: str | None = None) -> None:
        """The system's folders, or those of `owner`'s manager; or `only` the folder of a file that was named."""
        self.machine = machine
        self.owner = owner
        self.installed = only is None
        self.problems: list[Problem] = []
        folders: tuple[str, ...] = SYSTEM_FOLDERS
        if owner:
            folders = tuple(each.format(home=owner.home, run=f"/run/user/{owner.uid}/systemd") for each in USER_FOLDERS)
        self._folders = [only] if only else [machine.path(folder) for folder in folders]

    @cached_property
    def _index(self) -> dict[str, list[str]]:
        """The paths that have each name, the one that counts first."""
        index: dict[str, list[str]] = {}
        for folder in self._folders:
            for name in self._list(folder):
                index.setdefault(name, []).append(f"{folder}/{name}")
        return index

    def _list(self, folder: str) -> list[str]:
        try:
            return os.listdir(folder)
        except (FileNotFoundError, NotADirectoryError):
            return []
        except OSError as error:
            self.problems.append(unreadable(self.machine.shown(folder), error))
            return []

    @cached_property
    def wanted(self) -> dict[str, str]:
        """The units that are enabled, each with the folder that says so."""
        links = (
            path for name, paths in self._index.items() if name.endswith((".wants", ".requires")) for path in paths
        )
        return {name: self.machine.shown(folder) for folder in links for name in self._list(folder)}

    def timers(self) -> list[str]:
        names = (name for name in (*self._index, *self.wanted) if name.endswith(".timer") and "@." not in name)
        return sorted({name for name in names if self.path(name) and not self._is_alias(name)})

    def _is_alias(self, name: str) -> bool:
        path = self.path(name) or ""
        target = os.path.basename(os.readlink(path)) if os.path.islink(path) else name
        return target not in (name, template_of(name)) and target in self._index

    def path(self, name: str) -> str | None:
        paths = self._index.get(name) or self._index.get(template_of(name))
        return paths[0] if paths else None

    def load(self, name: str) -> Unit | None:
        """None if there is no such unit. Raises OSError if any of its files can't be read."""
        path = self.path(name)
        if path is None or not os.path.exists(path):
            return None
        shown = self.machine.shown(path)
        if _is_null(path) or not (text := self.read(path)):
            return Unit(name, shown, [], masked=True)
        settings = parse_unit(text, shown)
        for drop_in in self._drop_ins(name):
            settings += parse_unit(self.read(drop_in), self.machine.shown(drop_in))
        return Unit(name, shown, settings)

    def read(self, path: str) -> str:
        """Root takes for a user's unit only what that user could read: its variables may be handed to their job."""
        if self.owner and self.installed and self.machine.uid != self.owner.uid:
            real = Path(self.machine.shown(os.path.realpath(path)))
            modes = [(self.machine.path(str(folder)), stat.S_IXOTH) for folder in real.parents[:-1]]
            public = all(os.stat(each).st_mode & bit for each, bit in (*modes, (path, stat.S_IROTH)))
            if not public and os.stat(path).st_uid != self.owner.uid:
                raise OSError(0, f"It is neither {self.owner.name}'s nor public", path)
        return read_text(path)

    def _drop_ins(self, name: str) -> list[str]:
        """In the order of their names. Of two with one name, the earlier folder wins, then the more specific."""
        stem, _, kind = name.rpartition(".")
        prefix = stem.partition("@")[0]
        families = [f"{prefix[: end + 1]}.{kind}" for end in range(len(prefix) - 1, 0, -1) if prefix[end] == "-"]
        own = [path for each in (name, template_of(name), *families) for path in self._index.get(f"{each}.d", ())]
        own.sort(key=lambda path: self._folders.index(os.path.dirname(path)))
        files: dict[str, str] = {}
        for folder in (*own, *self._index.get(f"{kind}.d", ())):
            for file in os.listdir(folder) if os.path.isdir(folder) else ():
                files.setdefault(file, f"{folder}/{file}")
        usable = (file for file in sorted(files) if file.endswith(".conf") and not file.startswith("."))
        return [files[file] for file in usable if os.path.exists(files[file]) and not _is_null(files[file])]


def _is_null(path: str) -> bool:
    return os.path.islink(path) and os.path.realpath(path) == os.devnull
