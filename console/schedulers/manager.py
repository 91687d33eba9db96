"""The commands that ask a job's scheduler to start or stop it, or to print its output."""

from console.model.scheduler import Argv, SchedulerEntry
from console.schedulers.machine import session_env
from console.schedulers.protocol import JournalQuery
from console.schedulers.registry import scheduler_for

__all__ = ["journal_command", "manager_env", "session_env", "start_command", "stop_command"]


def start_command(entry: SchedulerEntry) -> Argv | None:
    """Return the command that has the job's manager start it without waiting, or None if no manager has it."""
    return scheduler_for(entry).command(entry, "start")


def stop_command(entry: SchedulerEntry) -> Argv | None:
    """Return the command that has the job's manager stop it without waiting, or None if no manager has it."""
    return scheduler_for(entry).command(entry, "stop")


def manager_env(entry: SchedulerEntry) -> dict[str, str]:
    """Return the whole environment for a start or stop command, which runs as `entry.manager_uid` or else as root."""
    return session_env(entry.manager_uid)


def journal_command(
    entry: SchedulerEntry, since: float | None, until: float | None, run_id: str | None, follow: bool
) -> Argv | None:
    """Return the command that prints the job's output, or None if its scheduler keeps none."""
    query = JournalQuery(since=since, until=until, run_id=run_id, follow=follow)
    return scheduler_for(entry).journal_command(entry, query)
