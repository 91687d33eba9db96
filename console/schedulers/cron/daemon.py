"""The cron daemon itself: whether it is running, how much it logs, and whether we can read its jobs at all."""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from console.model.scheduler import Problem
from console.schedulers.cron.dialect import KNOWN_SPOOLS, dialect_of
from console.schedulers.cron.process import PID_FILE, CronProcess, recorded_pid, running_cron, running_daemons
from console.schedulers.entries import not_read
from console.schedulers.machine import Machine

# The bits of Debian's -L option
LOGS_STARTS = 1
LOGS_ENDS = 2
LOGS_FAILURES = 4

BUSYBOX_START_LEVEL = 8  # its -l option hides what is below the level given


class CronDaemon(NamedTuple):
    """What can be seen of the running cron."""

    is_running: bool | None  # None if that can't be seen
    log_level: int = LOGS_STARTS
    started: float = 0  # infinite if it is running and that is not known


def find_daemon(machine: Machine) -> CronDaemon:
    """Return whether cron is running, how much it logs and when it started."""
    if machine.is_mac or not machine.exists("/proc/1/cmdline"):  # launchd starts it on demand; /proc may hide others
        return CronDaemon(is_running=None)
    process = running_cron(machine)
    if process is None:
        return CronDaemon(is_running=False)
    started = float("inf")
    if process.pid == recorded_pid(machine):
        with suppress(OSError):  # it has just ended
            started = os.stat(machine.path(PID_FILE)).st_mtime
    return CronDaemon(is_running=True, log_level=_log_level(process, machine), started=started)


def unread_daemon_problems(machine: Machine) -> Iterator[Problem]:
    """Report each scheduler that is running, and whose jobs are not among those that were read."""
    if machine.is_mac:
        return
    fix = "Describe its jobs in the config, and set discover = false."
    dialect = dialect_of(machine)
    for process in running_daemons(machine):
        if not process.is_cron or (process.is_busybox and not dialect.is_busybox):
            name = "BusyBox's crond" if process.is_busybox else process.name
            yield not_read(f"The table of {name}", "it is running, and is not a scheduler that runroll reads here", fix)
        elif machine.is_root and (spool := _unread_spool(machine)):
            yield not_read(spool, f"{process.name} is running, and was taken to use {dialect.spool}", fix)


def _unread_spool(machine: Machine) -> str | None:
    """Return another cron's folder that has crontabs while this dialect's has none, or None if there is no such."""
    if _has_crontabs(dialect_of(machine).spool, machine):
        return None
    return next((spool for spool in KNOWN_SPOOLS if _has_crontabs(spool, machine)), None)


def _has_crontabs(spool: str, machine: Machine) -> bool:
    try:
        names = machine.list_folder(spool)
    except OSError:  # that is reported where the folder is read
        return False
    return any(machine.account(name) and os.path.isfile(machine.path(f"{spool}/{name}")) for name in names)


def _log_level(process: CronProcess, machine: Machine) -> int:
    """Return the LOGS_* bits for what the daemon sends to syslog."""
    dialect = dialect_of(machine)
    if dialect.is_busybox:
        level = process.option_value("l") or ""
        is_quiet = level.isdecimal() and int(level[:9]) > BUSYBOX_START_LEVEL
        logs_elsewhere = process.option_value("L") or process.option_value("d")
        return 0 if is_quiet or logs_elsewhere else LOGS_STARTS
    level = process.option_value("L") or ""
    if dialect.has_log_levels and level.isdecimal():
        return int(level[:3])
    return LOGS_STARTS
