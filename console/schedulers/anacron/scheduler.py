"""anacron as a `Scheduler`, with the advice that is its own."""

import shlex
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from console.model.errors import EntryGoneError
from console.model.job import Job
from console.model.scheduler import Command, GeneratedFile, GeneratedFiles, SchedulerEntry, command_line
from console.schedulers.anacron.table import DAILY, TABLE, table_entries
from console.schedulers.entries import Discovery, unreadable
from console.schedulers.machine import read_text
from console.schedulers.protocol import Scheduler, SchedulerTraits
from console.schedulers.run_parts import with_scripts
from console.schedulers.shell import how_to_source

if TYPE_CHECKING:
    from console.schedulers.history_reader import HistoryReader
    from console.schedulers.wrapped_job import WrappedJob

DAY = 86400
DELAY_MINUTES = 5  # of a generated line


class AnacronScheduler(Scheduler):
    """The host's anacron, which runs each job once in so many days. It can't be asked to start or stop a job."""

    traits = SchedulerTraits(
        ref_form="anacron:NAME",
        file_suffixes=("anacrontab",),
        generated_parts=("job",),
        root_uses_system_entries=True,
    )

    def discover(self) -> Discovery:
        """Return the jobs of /etc/anacrontab, and the scripts in the folders that they run."""
        return Discovery(list(self._jobs.entries), list(self._jobs.problems))

    def resolve(self, selector: str, folder: str) -> SchedulerEntry:
        """Return the job with this name in the table, or the script with this path."""
        for entry in self._jobs.entries:
            if entry.ref == f"anacron:{selector}":
                return entry
        unread = "".join(f"; {problem.message}" for problem in self._jobs.problems if problem.check == "not-read")
        raise EntryGoneError(f"anacron has no such job or script{unread}; `runroll discover` lists them")

    def read_file(self, path: str) -> Discovery:
        """Read a file as an anacrontab."""
        return table_entries(path, read_text(path), self.machine, installed=False)

    def history(self, entries: Sequence[SchedulerEntry]) -> "HistoryReader":
        """Return a reader of anacron's stamps, and of cron's log."""
        from console.schedulers.anacron.history import AnacronHistory

        return AnacronHistory(self.machine, entries)

    def prevents_overlap(self, entry: SchedulerEntry) -> bool:
        """Return True: anacron locks a job's stamp while it runs."""
        return True

    def source_files(self, entry: SchedulerEntry) -> tuple[str, ...]:
        """Return the table."""
        return (entry.line_origin.rpartition(":")[0],)

    def how_to_enable(self, entry: SchedulerEntry) -> str:
        """Say why a job with no fault is not enabled."""
        if entry.folder:
            return "The script leaves its work to a systemd timer; name that as the job's scheduler."
        return "Install anacron."

    def how_to_set_variable(self, entry: SchedulerEntry, name: str, value: str) -> str:
        """Say which line to add to the table."""
        return f"Above {entry.line_origin}, add {name}={value}"

    def how_to_load_env_file(self, job: Job, entry: SchedulerEntry, path: str) -> str:
        """Say how to have the job's shell read the file."""
        return how_to_source(path)

    def mended_lines(self, entry: SchedulerEntry, mend: Callable[[Command], Command]) -> str:
        """Return the job's whole line, with the mended command."""
        return " ".join((*entry.line_starts, command_line(mend(entry.command or ""))))

    def generate(self, job: "WrappedJob") -> GeneratedFiles:
        """Return the job's line for the table. anacron itself catches up after a boot."""
        variables = [f"{name}={shlex.quote(value)}" for name, value in job.run_call.env.items()]
        command = " ".join((*variables, shlex.join(job.run_call.argv)))
        if "\n" in command:
            raise ValueError("a command in its table is one line")
        line = f"{_period_in_days(job.schedule)}\t{DELAY_MINUTES}\t{job.name}\t{command}\n"
        return GeneratedFiles((GeneratedFile("job", TABLE, line),), f"anacron:{job.name}", install=())

    @cached_property
    def _jobs(self) -> Discovery:
        try:
            text = read_text(self.machine.path(TABLE))
        except FileNotFoundError:
            return Discovery([], [])
        except OSError as error:
            return Discovery([], [unreadable(TABLE, error)])
        return with_scripts(table_entries(TABLE, text, self.machine, installed=True), self.machine)


def _period_in_days(schedule: tuple[str, ...]) -> int:
    """Return the period of a schedule such as `@daily` or `every 7d`. Raises ValueError for any other."""
    from console.schedulers.wrapped_job import interval_of

    expression, *others = schedule
    interval = interval_of(expression)
    if not others and expression in (DAILY, "@daily", "@midnight"):
        return 1
    if others or interval is None or interval.from_end or interval.seconds % DAY:
        raise ValueError("it knows no times of day, only `@daily` and whole days such as `every 7d`")
    return interval.seconds // DAY
