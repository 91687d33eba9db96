"""The cron daemon itself: whether it is running, and how much it logs."""

import os
import re
from typing import NamedTuple

from console.schedulers.machine import Machine, read_text

STARTS, ENDS, FAILURES = 1, 2, 4  # the bits of Debian's -L


class Daemon(NamedTuple):
    running: bool | None  # None if that can't be seen
    log_level: int = STARTS
    since: float = 0  # when it was started


def cron_daemon(machine: Machine) -> Daemon:
    if machine.is_mac or not machine.exists("/proc/1/cmdline"):  # launchd starts it on demand; /proc may hide others
        return Daemon(None)
    try:
        pids = [read_text(machine.path("/run/crond.pid")).strip()]
    except OSError:
        pids = []
    for pid in (*pids, *machine.names("/proc")):
        try:
            if pid.isdecimal() and read_text(machine.path(f"/proc/{pid}/comm")).strip() in ("cron", "crond"):
                level = re.search(r"\0-[a-zA-Z]*L\0?([0-9]{1,3})", read_text(machine.path(f"/proc/{pid}/cmdline")))
                since = os.stat(machine.path("/run/crond.pid")).st_mtime if pid in pids else float("inf")
                return Daemon(True, int(level[1]) if level and machine.cron == "debian" else STARTS, since)
        except OSError:  # it has just ended
            continue
    return Daemon(False)
