"""Finding scheduled jobs: all of the host's, the one that a `scheduler` key names, or those in named files."""

import os
from collections.abc import Sequence

from console.model.scheduler import Problem, SchedulerEntry
from console.schedulers.entries import Discovery, not_read, with_unique_names
from console.schedulers.machine import Machine
from console.schedulers.protocol import Scheduler
from console.schedulers.registry import DEFAULT_SCHEDULER, SCHEDULERS, scheduler_names_on


class EntryFinder:
    """Finds entries in any scheduler.

    It imports and reads each scheduler at most once, and only when asked about it, to keep `runroll run` quick.
    """

    def __init__(self, machine: Machine | None = None, *, ask_manager: bool = False) -> None:
        """Make a finder. With `ask_manager`, `resolve` also asks systemd or launchd whether the job is loaded."""
        self.machine = machine or Machine()
        self._ask_manager = ask_manager
        self._schedulers: dict[str, Scheduler] = {}

    def scheduler(self, name: str) -> Scheduler:
        """Return the scheduler with this name. Raises UnknownNameError if there is none."""
        if name not in self._schedulers:
            self._schedulers[name] = SCHEDULERS.load(name)(self.machine, ask_manager=self._ask_manager)
        return self._schedulers[name]

    def discover(self) -> Discovery:
        """Return the entries of every scheduler on the host, each under a name of its own."""
        found = Discovery([], [])
        for name in scheduler_names_on(self.machine):
            found.add(self.scheduler(name).discover())
        return Discovery(with_unique_names(found.entries), list(dict.fromkeys(found.problems)))

    def unread_without_root(self) -> list[Problem]:
        """Return advice that other users' jobs were not read, or [] for root. `discover` leaves this advice out."""
        if self.machine.is_root:
            return []
        message = "other users' own crontabs, timers and agents were not read"
        return [Problem("not-read", message, "Run runroll as root to see them.", "advice")]

    def read_files(self, paths: Sequence[str]) -> Discovery:
        """Read files from anywhere, as if they were installed and enabled. A bad file becomes a problem."""
        found = Discovery([], [])
        for path in map(os.path.abspath, paths):
            try:
                found.add(self._scheduler_of_file(path).read_file(path))
            except OSError as error:
                found.problems.append(not_read(path, error.strerror, fix=""))
            except ValueError as error:
                found.problems.append(not_read(path, str(error), fix=""))
        return Discovery(with_unique_names(found.entries), found.problems)

    def resolve(self, ref: str, folder: str) -> SchedulerEntry:
        """Return the entry that a config's `scheduler` value selects, just as `discover` gives it.

        A path in `ref` is relative to `folder`. Raises ValueError unless it selects exactly one.
        """
        name, _, selector = (part.strip() for part in ref.partition(":"))
        if name not in SCHEDULERS or not selector or "\0" in selector:
            *forms, last_form = (SCHEDULERS.load(known).traits.ref_form for known in SCHEDULERS)
            raise ValueError(f"write {', '.join(forms)} or {last_form}")
        return self.scheduler(name).resolve(selector, folder)

    def _scheduler_of_file(self, path: str) -> Scheduler:
        """Return the scheduler that claims the file's suffix, or else the default scheduler."""
        for scheduler in map(self.scheduler, SCHEDULERS):
            if path.endswith(scheduler.traits.file_suffixes):
                return scheduler
        return self.scheduler(DEFAULT_SCHEDULER)
