"""The commands that ask a job's scheduler to start or stop it, or to print its output."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from console.model.job import Job
from console.model.scheduler import Argv, SchedulerEntry
from console.schedulers.machine import session_env
from console.schedulers.protocol import JournalQuery, WrapperService
from console.schedulers.registry import scheduler_for

if TYPE_CHECKING:
    from console.host.root_helper import HostCommand

__all__ = [
    "journal_command",
    "manager_env",
    "root_start_commands",
    "session_env",
    "start_command",
    "startable_service",
    "stop_command",
    "wrapper_service",
]


def start_command(entry: SchedulerEntry) -> Argv | None:
    """Return the command that has the job's manager start it without waiting, or None if no manager has it."""
    return scheduler_for(entry).command(entry, "start")


def stop_command(entry: SchedulerEntry) -> Argv | None:
    """Return the command that has the job's manager stop it without waiting, or None if no manager has it."""
    return scheduler_for(entry).command(entry, "stop")


def wrapper_service(job: Job) -> WrapperService | None:
    """Return the running manager's service that calls `runroll run` for the job, or None if there is none."""
    entry = job.scheduler
    if entry is None or entry.wraps != job.name or not entry.installed:
        return None
    return scheduler_for(entry).wrapper_service(entry)


def startable_service(job: Job) -> WrapperService | None:
    """Return the job's `wrapper_service` if this process, which is the job's user, can have it started."""
    from console.host.root_helper import can_run_as_root

    service = wrapper_service(job)
    if service and not all(map(can_run_as_root, service.root_commands)):
        return None
    return service


def root_start_commands(jobs: Iterable[Job]) -> list["HostCommand"]:
    """Return the commands that start and watch these jobs' services, and that only root may run."""
    return [command for service in map(wrapper_service, jobs) if service for command in service.root_commands]


def manager_env(entry: SchedulerEntry) -> dict[str, str]:
    """Return the whole environment for a start or stop command, which runs as `entry.manager_uid` or else as root."""
    return session_env(entry.manager_uid)


def journal_command(
    entry: SchedulerEntry, since: float | None, until: float | None, run_id: str | None, follow: bool
) -> Argv | None:
    """Return the command that prints the job's output, or None if its scheduler keeps none."""
    query = JournalQuery(since=since, until=until, run_id=run_id, follow=follow)
    return scheduler_for(entry).journal_command(entry, query)
