"""Finding a job's crontab line, timer or plist: in the files that were named, or else on the host."""

import os
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

from console.adding.interview import Interview
from console.adding.paths import Candidate
from console.model.drafts import Question
from console.model.errors import UsageError
from console.model.scheduler import SchedulerEntry, command_line
from console.records.values import normalise_job_name
from console.schedule.schedule import explain_schedule
from console.schedulers.find import EntryFinder
from console.schedulers.registry import SCHEDULERS

_CRONTAB_PATH = r"(?i)(?:crontab[^/]*|[./]cron|/(?:cron\.d|crontabs|spool/cron|cron/tabs)/[^/]+)$"
_CRONTAB_LINE = (
    rb"(?m)^(?:@(?:reboot|hourly|daily|weekly|monthly)|[\d*,/-]+[ \t]+[\d*,/-]+(?:[ \t]+[\w*,/-]{1,20}){3})[ \t]+\S"
)
_NOT_A_CRONTAB = (".log", ".txt", ".md", ".sh", ".py", ".csv", ".tsv", ".out")
MOST_OFFERED = 30


class EntryChooser:
    """Chooses the scheduler entry of one job. `taken` are the refs that the config's other jobs have."""

    def __init__(self, job: str, taken: Collection[str], interview: Interview) -> None:
        self._job, self._taken, self._interview = job, taken, interview
        self._finder = EntryFinder()

    def is_scheduler_file(self, candidate: Candidate) -> bool:
        """Return whether a file is a crontab, or has a suffix that a scheduler claims."""
        path = candidate.newest
        if any(path.endswith(SCHEDULERS.load(name).traits.file_suffixes) for name in SCHEDULERS):
            return True
        if path.endswith(_NOT_A_CRONTAB) and "cron" not in os.path.basename(path):
            return False
        if re.search(_CRONTAB_PATH, path) and not path.endswith(".log"):
            return True
        with suppress(OSError), open(path, "rb") as file:
            head = file.read(8192)
            return candidate.was_named and bool(re.search(_CRONTAB_LINE, head)) and b"*" in head.replace(b"@", b"*")
        return False

    def from_files(self, files: Sequence[Candidate], others: Sequence[str]) -> SchedulerEntry | None:
        """Return the job's entry among those in some scheduler files. `others` are the paths of its other files."""
        timers = (re.sub(r"\.service$", ".timer", file.newest) for file in files)
        entries, problems = self._finder.read_files(list(dict.fromkeys(timers)))
        if not entries and any(file.was_named for file in files):
            raise UsageError(problems[0].message if problems else f"there is no job in {files[0].newest}")
        fitting = entries if len(entries) == 1 else self._fitting(entries, others)
        if len(fitting) == 1:
            return self._as_installed(fitting[0])
        chosen = self._ask(fitting or entries)
        return chosen and self._as_installed(chosen)

    def from_host(self, paths: Sequence[str]) -> SchedulerEntry | None:
        """Return the host's entry that has the job's name, or that writes to one of its files."""
        entries = [entry for entry in self._finder.discover().entries if entry.enabled and entry.ref not in self._taken]
        fitting = self._fitting(entries, paths)
        return fitting[0] if len(fitting) == 1 else self._ask(fitting)

    def keys_for(self, entry: SchedulerEntry) -> dict[str, Any]:
        """Return the keys that link a job to its entry or, if a config could not find that, copy its schedule."""
        keys: dict[str, Any] = {"scheduler": entry.ref}
        if self._resolved(entry) is None:
            schedule = entry.schedule[0] if len(entry.schedule) == 1 else list(entry.schedule)
            keys = {"schedule": schedule, "timezone": entry.timezone, "logs": list(entry.logs)}
        elif entry.user and self._finder.machine.account(entry.user):
            keys["user"] = entry.user
        return {key: value for key, value in keys.items() if value}

    def _fitting(self, entries: Sequence[SchedulerEntry], paths: Sequence[str]) -> list[SchedulerEntry]:
        """Return the entries whose command or logs name one of these paths, or else that have the job's name."""
        own = normalise_job_name(self._job)
        named = [
            entry
            for entry in entries
            if own in (normalise_job_name(entry.wraps or entry.name), normalise_job_name(f"{entry.name}.{entry.kind}"))
        ]
        using = [entry for entry in entries if any(_mentions(entry, path) for path in paths)]
        return [entry for entry in named if entry in using] or named or using

    def _ask(self, entries: Sequence[SchedulerEntry]) -> SchedulerEntry | None:
        """Ask which of some entries is the job's."""
        if not entries:
            return None
        offered = entries[:MOST_OFFERED]
        options = tuple(f"{command_line(each.command)[:70]} ({explain_schedule(each.schedule)})" for each in offered)
        question = Question("scheduler", f"Which of these starts {self._job}?", options, "Type its number; 0 for none")
        chosen = self._interview.choice(question)
        return None if chosen is None else offered[chosen]

    def _as_installed(self, entry: SchedulerEntry) -> SchedulerEntry:
        """Return the host's own entry if a named file is that or a copy of it, since only that has a history."""
        installed = (each for each in self._finder.discover().entries if each.kind == entry.kind)
        return next((each for each in installed if _is_same_work(each, entry)), entry)

    def _resolved(self, entry: SchedulerEntry) -> SchedulerEntry | None:
        """Return what a config that had the entry's ref would find, if that is the same entry."""
        with suppress(ValueError):
            found = self._finder.resolve(entry.ref, "/")
            if _is_same_work(found, entry):
                return found
        return None


def _is_same_work(one: SchedulerEntry, other: SchedulerEntry) -> bool:
    return (one.command, one.schedule) == (other.command, other.schedule)


def _mentions(entry: SchedulerEntry, path: str) -> bool:
    """Return whether an entry logs to a path, or has it, or a file directly inside it, in its command."""
    in_command = re.search(rf"(?<![\w./-]){re.escape(path)}(?:/[^/\s]*)?(?![\w./-])", command_line(entry.command))
    return path in entry.logs or bool(in_command)
