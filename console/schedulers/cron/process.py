"""The processes of cron and its kin, as /proc shows them."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from console.schedulers.machine import Machine, read_text

PID_FILE = "/run/crond.pid"
_CRON_NAMES = ("cron", "crond")
_OTHER_NAMES = ("fcron", "mcron", "dcron", "scron", "bcron-sched", "supercronic", "yacron", "go-crond")


class CronProcess(NamedTuple):
    """A running daemon that starts jobs from a table."""

    pid: str
    name: str
    arguments: tuple[str, ...]
    is_busybox: bool = False  # it was started as `busybox crond`

    @property
    def is_cron(self) -> bool:
        """Return whether it is cron, and not another program of that kind."""
        return self.name in _CRON_NAMES

    def has_flag(self, letter: str) -> bool:
        """Return whether it was given an option, alone or among others, as -P is in `-fP`."""
        return any(re.fullmatch(f"-[a-zA-Z]*{letter}[a-zA-Z]*", word) for word in self.arguments)

    def option_value(self, letter: str) -> str | None:
        """Return the value of an option, given as `-L 15`, `-L15` or `-fL 15`, or None if it was not given."""
        option = re.search(rf"\0-[fbnpPS]*{letter}\0?([^\0]+)", "\0" + "\0".join(self.arguments))
        return option[1] if option else None


def recorded_pid(machine: Machine) -> str:
    """Return the pid in cron's pid file, or "" if that file can't be read."""
    try:
        return read_text(machine.path(PID_FILE)).strip()
    except OSError:
        return ""


def running_cron(machine: Machine) -> CronProcess | None:
    """Return cron's process, or None if none can be seen. The one in its pid file is tried before every other."""
    recorded = _read_process(recorded_pid(machine), machine)
    if recorded and recorded.is_cron:
        return recorded
    return next((process for process in running_daemons(machine) if process.is_cron), None)


def running_daemons(machine: Machine) -> Iterator[CronProcess]:
    """Yield the processes of cron, and of the programs like it, oldest pid first. Those of containers are left out."""
    for pid in sorted(filter(str.isdecimal, machine.list_folder("/proc")), key=int):
        process = _read_process(pid, machine)
        if process and _namespace_depth(pid, machine) <= _namespace_depth("self", machine):
            yield process


def process_environment(process: CronProcess, machine: Machine) -> dict[str, str] | None:
    """Return the variables that a daemon was started with, or None if they can't be read, as only root can."""
    try:
        text = read_text(machine.path(f"/proc/{process.pid}/environ"))
    except OSError:
        return None
    return dict(word.split("=", 1) for word in text.split("\0") if "=" in word)


def _read_process(pid: str, machine: Machine) -> CronProcess | None:
    """Return the process with this pid if it is cron or one of its kin, or else None."""
    if not pid.isdecimal():
        return None
    with suppress(OSError):  # it has just ended
        name = read_text(machine.path(f"/proc/{pid}/comm")).strip()
        if name not in (*_CRON_NAMES, *_OTHER_NAMES, "busybox"):
            return None
        _, *arguments = read_text(machine.path(f"/proc/{pid}/cmdline")).split("\0")
        if arguments[:1] == ["crond"]:
            return CronProcess(pid, "crond", tuple(arguments[1:]), is_busybox=True)
        if name != "busybox":
            return CronProcess(pid, name, tuple(arguments))
    return None


def _namespace_depth(pid: str, machine: Machine) -> int:
    """Return how many PID namespaces a process has a number in, or 0 if that is not known."""
    try:
        numbers = re.search(r"(?m)^NSpid:(.*)", read_text(machine.path(f"/proc/{pid}/status")))
    except OSError:
        return 0
    return len(numbers[1].split()) if numbers else 0
