"""The commands that ask systemd or launchd to start, stop or show a job, and what cron gives one."""

import os
import re
from math import ceil

from console.model.scheduler import SchedulerEntry

LAUNCHCTL = "/bin/launchctl"


def start_command(entry: SchedulerEntry) -> tuple[str, ...] | None:
    """Starts the job through its manager and returns at once. None if no manager has it."""
    return _command(entry, systemd=("start", "--no-block"), launchd=("kickstart",))


def stop_command(entry: SchedulerEntry) -> tuple[str, ...] | None:
    return _command(entry, systemd=("stop", "--no-block"), launchd=("kill", "SIGTERM"))


def _command(entry: SchedulerEntry, *, systemd: tuple[str, ...], launchd: tuple[str, ...]) -> tuple[str, ...] | None:
    if entry.unit is None or not entry.installed:
        return None
    if entry.kind == "systemd":
        return (*systemctl(entry.manager_uid), *systemd, "--", entry.unit)
    return (LAUNCHCTL, *launchd, f"{launchd_domain(entry.manager_uid)}/{entry.unit}")


def systemctl(manager_uid: int | None) -> tuple[str, ...]:
    return ("systemctl", "--system" if manager_uid is None else "--user", "--no-ask-password")


def launchd_domain(manager_uid: int | None) -> str:
    return "system" if manager_uid is None else f"gui/{manager_uid}"


def manager_env(entry: SchedulerEntry) -> dict[str, str]:
    """The whole environment for those commands. They run as `entry.manager_uid`, or as root where that is None."""
    return session_env(entry.manager_uid)


def session_env(manager_uid: int | None) -> dict[str, str]:
    env = {
        "PATH": f"{os.environ.get('PATH') or os.defpath}:/usr/bin:/bin",
        "LC_ALL": "C",
        "TZ": "UTC",
    }
    return env if manager_uid is None else {**env, "XDG_RUNTIME_DIR": f"/run/user/{manager_uid}"}


def journal_command(
    entry: SchedulerEntry, since: float | None, until: float | None, run_id: str | None, follow: bool
) -> tuple[str, ...] | None:
    """Prints a systemd job's output, with what the manager said of it. None if it has no journal."""
    if entry.kind != "systemd" or entry.unit is None or not entry.installed:
        return None
    command = ["journalctl", "--no-pager", "--quiet", "--all", "--no-hostname", "--output=short-iso"]
    if follow:
        command.append("--follow")
    if run_id and re.fullmatch("[0-9a-f]{32}", run_id):
        ids = (f"_SYSTEMD_INVOCATION_ID={run_id}", "+", f"INVOCATION_ID={run_id}", "+", f"USER_INVOCATION_ID={run_id}")
        return (*command, *ids)
    if since is not None:
        command.append(f"--since=@{int(since)}")
    if until is not None:
        command.append(f"--until=@{ceil(until)}")
    if entry.manager_uid is None:
        return (*command, f"--unit={entry.unit}")
    owner = f"_UID={entry.manager_uid}"  # --user-unit would look at the caller's units
    return (*command, f"_SYSTEMD_USER_UNIT={entry.unit}", owner, "+", f"USER_UNIT={entry.unit}", owner)
