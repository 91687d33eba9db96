"""Which processes live, and whether one is still the process that a record meant."""

import os
from contextlib import suppress
from functools import cache
from itertools import pairwise

from console.host.system import LINUX, boot_id, boot_time
from console.model.evidence import LiveProcess
from console.model.records import Process

LARGEST_PID = 2**31 - 1


@cache
def pid_space() -> str:
    """Pids mean the same only within one boot and one namespace: `boot/namespace`."""
    return f"{boot_id()}/{os.stat('/proc/self/ns/pid').st_ino if LINUX else ''}"


def _stat(pid: int) -> list[bytes]:
    with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
        return file.read().rpartition(b")")[2].split()


def _exists(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except PermissionError:
        return True
    except ProcessLookupError:
        return False
    return True


def live_process(pid: int) -> LiveProcess | None:
    """None if it is gone, or a zombie."""
    if not 0 < pid <= LARGEST_PID:
        return None
    if LINUX:
        try:
            fields = _stat(pid)
            ticks = int(fields[19])
        except (OSError, IndexError):
            return LiveProcess(pid) if _exists(pid) else None  # /proc may hide other users' processes
        if fields[0] in b"ZX" and int(fields[17]) <= 1:  # a leader shows as a zombie while its threads run on
            return None
        return LiveProcess(pid, int(fields[2]), ticks, round(boot_time() + ticks / os.sysconf("SC_CLK_TCK")))
    import psutil

    try:
        process = psutil.Process(pid)
        zombie = process.status() == psutil.STATUS_ZOMBIE
        return None if zombie else LiveProcess(pid, os.getpgid(pid), None, process.create_time())
    except (psutil.NoSuchProcess, ProcessLookupError):
        return None
    except (psutil.AccessDenied, PermissionError):
        return LiveProcess(pid)


def identify_process(pid: int) -> Process:
    seen = live_process(pid)
    return Process(pid, seen.ticks if seen else None, pid_space())


def all_pids() -> list[int]:
    if LINUX:
        return [int(name) for name in os.listdir("/proc") if name.isdecimal()]
    import psutil

    return psutil.pids()


def group_members(group: int) -> list[LiveProcess]:
    """The live processes of a process group and, if its leader began a session, of the other groups in that.

    `cd x && timeout 1h job` puts the job in a group of its own, where it would outlive the shell unseen.
    """
    members = []
    for pid in all_pids():
        with suppress(OSError):
            if pid and group in (os.getpgid(pid), os.getsid(pid)) and (seen := live_process(pid)):
                members.append(seen)
    return [LiveProcess(group, group)] if not members and not can_see_all_processes() and _exists(-group) else members


def self_and_ancestors() -> set[int]:
    """This process and its ancestors."""
    if not LINUX:
        import psutil

        return {os.getpid(), *(parent.pid for parent in psutil.Process().parents())}
    pids, pid = set(), os.getpid()
    with suppress(OSError, IndexError):
        while pid:
            pids.add(pid)
            pid = int(_stat(pid)[1])
    return pids


def can_see_all_processes() -> bool:
    return os.geteuid() == 0 or (LINUX and os.access("/proc/1/stat", os.R_OK))


def parent_pids() -> dict[int, int]:
    """Return the parent of each process that can be seen."""
    if not LINUX:
        import psutil

        return {process.pid: process.info["ppid"] for process in psutil.process_iter(["ppid"])}
    parents = {}
    for pid in all_pids():
        with suppress(OSError, IndexError):
            parents[pid] = int(_stat(pid)[1])
    return parents


def command_lines() -> dict[int, list[str]]:
    """Every process but ours, those above it and other runrolls, all of which mention jobs without being them."""
    import psutil

    ours = self_and_ancestors()
    return {
        process.pid: argv
        for process in psutil.process_iter(["cmdline"])
        if (argv := process.info["cmdline"])
        and process.pid not in ours
        and not any(os.path.basename(word) == "runroll" for word in argv[:2])
        and not {("-m", "console"), ("-m", "console.host.delegate")} & set(pairwise(argv[:4]))
    }


def environment_variable_of(pid: int, name: str) -> str | None:
    """Return a variable that a process was started with, if we may see it."""
    import psutil

    try:
        return psutil.Process(pid).environ().get(name)
    except (psutil.Error, OSError):
        return None


def cwd_of(pid: int) -> str | None:
    """Return a process's current folder, if we may see it."""
    import psutil

    try:
        return psutil.Process(pid).cwd()
    except (psutil.Error, OSError):
        return None
