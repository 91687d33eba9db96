"""The cron daemon itself: whether it is running, and how much it logs."""

import os
import re
from typing import NamedTuple

from console.schedulers.cron.dialect import dialect_of
from console.schedulers.machine import Machine, read_text

PID_FILE = "/run/crond.pid"
# The bits of Debian's -L option
LOGS_STARTS = 1
LOGS_ENDS = 2
LOGS_FAILURES = 4


class CronDaemon(NamedTuple):
    """What can be seen of the running cron."""

    is_running: bool | None  # None if that can't be seen
    log_level: int = LOGS_STARTS
    started: float = 0  # infinite if it is running and that is not known


def find_daemon(machine: Machine) -> CronDaemon:
    """Return whether cron is running, how much it logs and when it started.

    The process in cron's pid file is tried first, then every other process.
    """
    if machine.is_mac or not machine.exists("/proc/1/cmdline"):  # launchd starts it on demand; /proc may hide others
        return CronDaemon(is_running=None)
    recorded_pid = _recorded_pid(machine)
    for pid in (recorded_pid, *machine.list_folder("/proc")):
        try:
            if not _is_cron(pid, machine):
                continue
            log_level = _log_level(pid, machine)
            started = os.stat(machine.path(PID_FILE)).st_mtime if pid == recorded_pid else float("inf")
        except OSError:  # it has just ended
            continue
        return CronDaemon(is_running=True, log_level=log_level, started=started)
    return CronDaemon(is_running=False)


def _recorded_pid(machine: Machine) -> str:
    """Return the pid in cron's pid file, or "" if that file can't be read."""
    try:
        return read_text(machine.path(PID_FILE)).strip()
    except OSError:
        return ""


def _is_cron(pid: str, machine: Machine) -> bool:
    return pid.isdecimal() and read_text(machine.path(f"/proc/{pid}/comm")).strip() in ("cron", "crond")


def _log_level(pid: str, machine: Machine) -> int:
    """Return the LOGS_* bits of the daemon's -L option, or LOGS_STARTS if it has no such option. Raises OSError."""
    option = re.search(r"\0-[a-zA-Z]*L\0?([0-9]{1,3})", read_text(machine.path(f"/proc/{pid}/cmdline")))
    if option and dialect_of(machine).has_log_levels:
        return int(option[1])
    return LOGS_STARTS
