"""What schedulers share when they have one manager for the system and one for each user, as systemd and launchd do."""

import os
import re
from abc import abstractmethod
from collections.abc import Sequence

from msgspec.structs import replace

from console.model.errors import EntryGoneError
from console.model.scheduler import SchedulerEntry
from console.schedulers.protocol import Scheduler


class ManagedScheduler(Scheduler):
    """A scheduler whose entries are selected by a file's path, by `NAME`, or by `(OWNER) NAME`."""

    def resolve(self, selector: str, folder: str) -> SchedulerEntry:
        """Return the entry with this path or name."""
        is_path = "/" in selector or selector.endswith(".plist")  # a bare NAME.timer is a unit's name
        try:
            if is_path:
                path = os.path.join(folder, os.path.expanduser(selector))
                return self.entry_at(os.path.normpath(path))
            if qualified := re.fullmatch(r"\((\S+)\) (.+)", selector):
                return self.entry_named(qualified[2], qualified[1], folder)
            return self.entry_named(selector, None, folder)
        except OSError as error:
            path = self.machine.host_path(error.filename or selector)
            raise EntryGoneError(f"can't read {path}: {error.strerror}") from None

    @abstractmethod
    def entry_at(self, path: str) -> SchedulerEntry:
        """Return the entry in this file, which need not be installed. Raises OSError or ValueError."""

    @abstractmethod
    def entry_named(self, name: str, owner: str | None, folder: str) -> SchedulerEntry:
        """Return the entry of this name in `owner`'s manager, or in any. Raises OSError or ValueError."""

    def prevents_overlap(self, entry: SchedulerEntry) -> bool:
        """Return True: a manager never starts a job that is still running."""
        return True


def choose_entry(candidates: Sequence[SchedulerEntry], owner: str | None) -> SchedulerEntry | None:
    """Return the candidate that `owner` has, preferring an enabled entry. The candidates all share a name.

    `owner` is a user's name, "system", or None for anyone. Returns None if no candidate fits, and raises ValueError if
    several do.
    """
    owned = [entry for entry in candidates if owner in (None, _owner_of(entry))]
    best = [entry for entry in owned if entry.enabled] or owned
    if len(best) > 1:
        listing = "".join(f'\n  "{entry.ref}"  {entry.origin}' for entry in best)
        raise ValueError(f"{len(best)} managers have one of that name; use one of these:{listing}")
    return best[0] if best else None


def with_owner_in_ref(entry: SchedulerEntry) -> SchedulerEntry:
    """Add `(OWNER)` to the ref of an entry whose name another manager also has."""
    return replace(entry, ref=entry.ref.replace(":", f":({_owner_of(entry)}) ", 1))


def _owner_of(entry: SchedulerEntry) -> str | None:
    return "system" if entry.manager_uid is None else entry.user
