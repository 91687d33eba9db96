"""cron as a `Scheduler`, with the checks and advice that are its own."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import islice, pairwise
from typing import TYPE_CHECKING

from msgspec.structs import replace

from console.model.job import Job
from console.model.scheduler import Command, GeneratedFiles, Problem, SchedulerEntry, command_line
from console.schedule.schedule import parse_schedule
from console.schedulers.cron.crontab import crontab_path
from console.schedulers.cron.dialect import dialect_of
from console.schedulers.cron.files import read_host_crontabs, read_named_crontab
from console.schedulers.cron.selectors import CronSelector
from console.schedulers.entries import Discovery
from console.schedulers.protocol import Scheduler, SchedulerTraits
from console.schedulers.shell import how_to_source
from console.text.words import as_sentence, exact_time

if TYPE_CHECKING:
    from console.schedulers.history_reader import HistoryReader
    from console.schedulers.wrapped_job import WrappedJob

SLOTS_COMPARED = 2000  # of each line
_SCRIPT_PREFIX = "(run-parts) "
_PROTECTED_ON_MAC = r"(?:~|\$HOME|/Users/[^/]+)/(?:Desktop|Documents|Downloads|Library/Mobile\\? Documents)\b|/Volumes/"


class CronScheduler(Scheduler):
    """The host's cron, in whichever dialect. It can't be asked to start or stop a job."""

    traits = SchedulerTraits(ref_form="cron:<text in its command>", documents_clock_changes=True)

    def discover(self) -> Discovery:
        """Return the lines of the system's crontabs, and of the users' that the caller may read, with their scripts."""
        from console.schedulers.cron.daemon import unread_daemon_problems

        found = self._with_scripts(self._host_lines.discovery())
        return Discovery(found.entries, [*found.problems, *unread_daemon_problems(self.machine)])

    def resolve(self, selector: str, folder: str) -> SchedulerEntry:
        """Return the one line that has this text in its command or, if none has, the script with this path."""
        path = selector.removeprefix(_SCRIPT_PREFIX)
        if path.startswith("/") and not self._host_lines.has_match(selector):
            for entry in self._with_scripts(self._host_lines.discovery()).entries:
                if entry.folder and entry.origin == path:
                    return entry
        line = self._host_lines.select(selector)
        return self._with_scripts(Discovery([line], [])).entries[0]

    def read_file(self, path: str) -> Discovery:
        """Read a file as a crontab."""
        return CronSelector(read_named_crontab(path, self.machine)).discovery()

    def history(self, entries: Sequence[SchedulerEntry]) -> "HistoryReader":
        """Return a reader of cron's log."""
        from console.schedulers.cron.history import CronHistory

        return CronHistory(self.machine, entries)

    def check(self, entry: SchedulerEntry, now: float) -> Iterator[Problem]:
        """Report two lines with one command that fire in the same minute."""
        if len(entry.schedule) < 2:
            return
        zone = entry.timezone or "UTC"
        slots: list[float] = []
        for expression in entry.schedule:
            slots += islice(parse_schedule((expression,), zone).forward(now), SLOTS_COMPARED)
        shared = next((slot for slot, following in pairwise(sorted(slots)) if slot == following), None)
        if shared:
            message = f"two lines with this command both fire at {exact_time(shared, zone)}, so it starts twice"
            yield Problem("started-twice", message, "Make their times differ, or remove one.")

    def check_job(self, job: Job, entry: SchedulerEntry) -> Iterator[Problem]:
        """Report a job that uses a folder which macOS closes to cron."""
        if not self.machine.is_mac:
            return
        places = " ".join(map(str, (entry.command, job.command, job.cwd, *job.logs)))
        if folder := re.search(_PROTECTED_ON_MAC, places):
            message = f"macOS keeps cron out of {folder[0]}, with no prompt, unless cron has Full Disk Access"
            yield Problem("privacy", message, "Move the job to another folder, such as ~/jobs.")

    def check_daemon(self, entries: Sequence[SchedulerEntry]) -> Iterator[Problem]:
        """Report that cron is not running, if an enabled line needs it, or that it could log which folders fail."""
        from console.schedulers.cron.daemon import LOGS_FAILURES, find_daemon

        if not any(entry.enabled for entry in entries):
            return
        daemon, dialect = find_daemon(self.machine), dialect_of(self.machine)
        could_log_more = daemon.is_running and dialect.has_log_levels and not daemon.log_level & LOGS_FAILURES
        if could_log_more and any(entry.folder for entry in entries):
            message = "cron logs no results, so a script that fails in a folder such as /etc/cron.daily shows as ran"
            yield Problem("no-results", message, as_sentence(dialect.how_to_log_starts), "advice")
        if daemon.is_running is not False:
            return
        fix = "Install cron if need be, and start it."
        if self.machine.has_systemd:
            fix = f"systemctl enable --now {dialect.service}"
        yield Problem("not-loaded", "cron is not running, so no crontab line will fire", fix)

    def prevents_overlap(self, entry: SchedulerEntry) -> bool:
        """Return whether the line uses flock. Only BusyBox's crond itself holds back a job that is running."""
        return "flock" in str(entry.command) or dialect_of(self.machine).is_busybox

    def source_files(self, entry: SchedulerEntry) -> tuple[str, ...]:
        """Return the line's crontab."""
        return (crontab_path(entry),)

    def how_to_enable(self, entry: SchedulerEntry) -> str:
        """Say why a line with no fault is not enabled: it defers to another scheduler."""
        return "It leaves the work to systemd or anacron; name that as the job's scheduler."

    def how_to_set_variable(self, entry: SchedulerEntry, name: str, value: str) -> str:
        """Say which line to add to the crontab."""
        return f"Above {entry.line_origin}, add {name}={value}"

    def how_to_load_env_file(self, job: Job, entry: SchedulerEntry, path: str) -> str:
        """Say how to have the line's shell read the file."""
        return how_to_source(path)

    def mended_lines(self, entry: SchedulerEntry, mend: Callable[[Command], Command]) -> str:
        """Return the entry's whole crontab lines, with the mended command."""
        from console.schedulers.cron.write import escape_command

        dialect = dialect_of(self.machine)
        text = escape_command(command_line(mend(entry.command or "")), dialect)
        if entry.stdin is not None:
            text += "%" + entry.stdin.removesuffix("\n").replace("%", "\\%").replace("\n", "%")
        return "\n".join(f"{start} {text}" for start in entry.line_starts)

    def generate(self, job: "WrappedJob") -> GeneratedFiles:
        """Return the job's crontab lines, and an @reboot line that catches up."""
        from console.schedulers.cron.write import write_crontab

        return write_crontab(job, self.machine)

    def is_system_entry(self, entry: SchedulerEntry) -> bool:
        """Return whether the line is in /etc/crontab or /etc/cron.d."""
        return (
            crontab_path(entry).startswith(("/etc/crontab", "/etc/cron.d/")) and not dialect_of(self.machine).is_busybox
        )

    def _with_scripts(self, lines: Discovery) -> Discovery:
        """Return the lines, with an entry for each script in the folders that they run."""
        commands = " ".join(str(line.command) for line in lines.entries if line.enabled)
        if "run-parts" not in commands and "run-crons" not in commands:
            return lines
        from console.schedulers.cron.run_crons import run_crons_scripts
        from console.schedulers.run_parts import with_scripts

        found = with_scripts(lines, self.machine)
        if line := next((line for line in lines.entries if line.enabled and "run-crons" in str(line.command)), None):
            found.add(run_crons_scripts(line, self.machine))
        return Discovery(list(map(self._with_unique_ref, found.entries)), found.problems)

    def _with_unique_ref(self, entry: SchedulerEntry) -> SchedulerEntry:
        """Return a script's entry with a longer ref if its bare path would select a line that also names it."""
        if entry.folder and self._host_lines.has_match(entry.origin):
            return replace(entry, ref=f"cron:{_SCRIPT_PREFIX}{entry.origin}")
        return entry

    @cached_property
    def _host_lines(self) -> CronSelector:
        return CronSelector(read_host_crontabs(self.machine))
