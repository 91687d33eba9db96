"""Which processes are alive, and whether one is still the process that a record meant.

Linux is asked through /proc, which is quicker than importing psutil. Other systems are asked through psutil.
"""

import os
from contextlib import suppress
from functools import cache
from itertools import pairwise

from console.host.system import LINUX, boot_id, boot_time
from console.model.evidence import LiveProcess
from console.model.records import Process

LARGEST_PID = 2**31 - 1

# Places in /proc/PID/stat, counted from the field after the command's name.
_STATE = 0
_PARENT = 1
_GROUP = 2
_THREAD_COUNT = 17
_START_TICKS = 19

_OWN_MODULE_OPTIONS = {("-m", "console"), ("-m", "console.host.delegate")}


@cache
def pid_space() -> str:
    """Return `BOOT_ID/PID_NAMESPACE` for this process. Two pids can be compared only if this text is the same."""
    if not LINUX:
        return f"{boot_id()}/"
    return f"{boot_id()}/{os.stat('/proc/self/ns/pid').st_ino}"


def live_process(pid: int) -> LiveProcess | None:
    """Return what can be learned of a process, or None if it is gone or a zombie."""
    if not 0 < pid <= LARGEST_PID:
        return None
    if LINUX:
        return _live_process_from_proc(pid)
    return _live_process_from_psutil(pid)


def _live_process_from_proc(pid: int) -> LiveProcess | None:
    try:
        fields = _read_stat_fields(pid)
        ticks = int(fields[_START_TICKS])
    except (OSError, IndexError):
        return LiveProcess(pid) if _exists(pid) else None  # /proc may hide other users' processes
    # A process shows as a zombie once its first thread has ended, even while its other threads run on.
    has_ended = fields[_STATE] in b"ZX" and int(fields[_THREAD_COUNT]) <= 1
    if has_ended:
        return None
    started = round(boot_time() + ticks / os.sysconf("SC_CLK_TCK"))
    return LiveProcess(pid, group=int(fields[_GROUP]), ticks=ticks, started=started)


def _live_process_from_psutil(pid: int) -> LiveProcess | None:
    import psutil

    try:
        process = psutil.Process(pid)
        if process.status() == psutil.STATUS_ZOMBIE:
            return None
        return LiveProcess(pid, group=os.getpgid(pid), started=process.create_time())
    except (psutil.NoSuchProcess, ProcessLookupError):
        return None
    except (psutil.AccessDenied, PermissionError):
        return LiveProcess(pid)


def _read_stat_fields(pid: int) -> list[bytes]:
    """Return the fields of /proc/PID/stat that follow the command's name, which may itself hold spaces."""
    with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
        return file.read().rpartition(b")")[2].split()


def _exists(pid: int) -> bool:
    """Return whether there is a process with this pid or, for a negative one, such a process group."""
    try:
        os.kill(pid, 0)
    except PermissionError:
        return True
    except ProcessLookupError:
        return False
    return True


def identify_process(pid: int) -> Process:
    """Return a pid with its process's start time and `pid_space`, which tell it from a later process with that pid.

    The start time, `ticks`, is None if the process is gone or the system does not give it.
    """
    process = live_process(pid)
    if process is None:
        return Process(pid, None, pid_space())
    return Process(pid, process.ticks, pid_space())


def all_pids() -> list[int]:
    """Return the pid of every process that can be seen."""
    if LINUX:
        return [int(name) for name in os.listdir("/proc") if name.isdecimal()]
    import psutil

    return psutil.pids()


def can_see_all_processes() -> bool:
    """Return whether other users' processes are certain to be visible to this one."""
    return os.geteuid() == 0 or (LINUX and os.access("/proc/1/stat", os.R_OK))


def has_group(group: int) -> bool:
    """Return whether a process group has any member, even a zombie. This is far quicker than listing them."""
    return 1 < group <= LARGEST_PID and _exists(-group)


def group_members(group: int) -> list[LiveProcess]:
    """Return the live processes of a process group and, if its leader began a session, of that session's other groups.

    `cd x && timeout 1h job` puts the job in a group of its own, where it would outlive the shell unseen.
    """
    members = []
    for pid in all_pids():
        with suppress(OSError):
            is_member = pid != 0 and group in (os.getpgid(pid), os.getsid(pid))  # to those calls, pid 0 means us
            if is_member and (process := live_process(pid)):
                members.append(process)
    # Only Linux hides processes. macOS refuses a signal to a group of zombies, which would pass for a hidden one.
    has_only_hidden_members = LINUX and not members and not can_see_all_processes() and _exists(-group)
    if has_only_hidden_members:
        return [LiveProcess(group, group)]
    return members


def self_and_ancestors() -> set[int]:
    """Return the pids of this process and of its ancestors."""
    if not LINUX:
        import psutil

        return {os.getpid(), *(parent.pid for parent in psutil.Process().parents())}
    pids = set()
    pid = os.getpid()
    with suppress(OSError, IndexError):
        while pid:
            pids.add(pid)
            pid = int(_read_stat_fields(pid)[_PARENT])
    return pids


def parent_pids() -> dict[int, int]:
    """Return a map from the pid of each process that can be seen to its parent's pid."""
    if not LINUX:
        import psutil

        return {process.pid: process.info["ppid"] for process in psutil.process_iter(["ppid"])}
    parents = {}
    for pid in all_pids():
        with suppress(OSError, IndexError):
            parents[pid] = int(_read_stat_fields(pid)[_PARENT])
    return parents


def command_lines() -> dict[int, list[str]]:
    """Return the command line of each process that could be a job, by pid.

    This process, its ancestors and other runrolls are left out, since they mention jobs without being them.
    """
    import psutil

    own_pids = self_and_ancestors()
    found = {}
    for process in psutil.process_iter(["cmdline"]):
        argv = process.info["cmdline"]
        if argv and process.pid not in own_pids and not _is_runroll(argv):
            found[process.pid] = argv
    return found


def _is_runroll(argv: list[str]) -> bool:
    """Return whether a command line runs our script, or one of our modules with `python -m`."""
    runs_script = any(os.path.basename(word) == "runroll" for word in argv[:2])
    return runs_script or not _OWN_MODULE_OPTIONS.isdisjoint(pairwise(argv[:4]))


def environment_variable_of(pid: int, name: str) -> str | None:
    """Return the value that a variable had when a process started, or None if it was unset or can't be read."""
    import psutil

    try:
        return psutil.Process(pid).environ().get(name)
    except (psutil.Error, OSError):
        return None


def cwd_of(pid: int) -> str | None:
    """Return a process's current folder, or None if the process is gone or we may not see its folder."""
    import psutil

    try:
        return psutil.Process(pid).cwd()
    except (psutil.Error, OSError):
        return None
