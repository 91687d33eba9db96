"""Whether a job's own lock is held, learned without taking it: even a shared lock would fail the job's `flock -n`."""

import fcntl
import os
import re
from contextlib import suppress

from console.host.files import read_small
from console.host.mounts import is_on_network_file_system
from console.host.processes import all_pids, live_process, self_and_ancestors
from console.host.system import LINUX, boot_time
from console.model.evidence import LiveProcess, LockStatus
from console.model.job import OwnLock

FIRST_PID_NAMESPACE = 0xEFFFFFFC  # its inode number, which is the same on every Linux
CLOCK_SLACK = 5  # seconds by which a file's time may disagree with a process's or a boot's


def inspect_lock(lock: OwnLock) -> LockStatus:
    """Return whether a job's own lock is held, free or impossible to tell, with the proof."""
    try:
        info = os.stat(lock.path)
        if lock.kind != "flock":
            return _inspect_pid_lock(lock, info)
        if LINUX:
            return _inspect_flock_in_proc(lock.path, info)
        return _inspect_flock_with_fcntl(lock.path)
    except FileNotFoundError:
        if os.path.isdir(os.path.dirname(lock.path)):
            return LockStatus(False, f"nothing holds {lock.path}")
        return LockStatus(None, f"the folder of {lock.path} is missing")
    except OSError as error:
        return LockStatus(None, f"{lock.path} can't be inspected: {error.strerror}")


def is_held_by_caller(lock: OwnLock, status: LockStatus) -> bool:
    """Return whether the job's lock is held by this process or an ancestor, as in `flock FILE runroll run JOB`."""
    if not status.held:
        return False
    if status.holders or LINUX:
        return not self_and_ancestors().isdisjoint(holder.pid for holder in status.holders)
    # macOS names no holder of a flock.
    inherited = _own_descriptors_of(lock.path)
    if inherited:
        return any(map(_holds_flock, inherited))
    return _is_open_in_an_ancestor(lock.path)  # `flock -o` and `lockf` start their command only once they have it


def _own_descriptors_of(path: str) -> list[int]:
    """Return this process's descriptors of the file at a path."""
    descriptors = []
    for descriptor in map(int, os.listdir("/dev/fd")):
        with suppress(OSError):
            if os.path.samestat(os.fstat(descriptor), os.stat(path)):
                descriptors.append(descriptor)
    return descriptors


def _holds_flock(descriptor: int) -> bool:
    """Return whether a file's exclusive lock is this descriptor's. Only the holder can take a held lock again."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _is_open_in_an_ancestor(path: str) -> bool:
    """Return whether this process's parent, or an ancestor of that, has the file at a path open."""
    import psutil

    real_path = os.path.realpath(path)
    for ancestor in psutil.Process().parents():
        with suppress(psutil.Error):
            if any(file.path == real_path for file in ancestor.open_files()):
                return True
    return False


def _held_status(path: str, holders: list[LiveProcess], info: os.stat_result) -> LockStatus:
    """Return the status of a flock that is held. `holders` is empty if the processes that hold it are unknown."""
    if not holders:
        return LockStatus(True, f"{path} is held", since=info.st_mtime)
    since = min((holder.started for holder in holders if holder.started), default=info.st_mtime)
    return LockStatus(True, f"{path} is held by process {holders[0].pid}", tuple(holders), since)


def _inspect_flock_in_proc(path: str, info: os.stat_result) -> LockStatus:
    """Inspect a flock on Linux, where /proc lists the locks and each process's open files."""
    devices = _devices_with_lock_on(info.st_ino)
    if not devices and is_on_network_file_system(info):
        return LockStatus(None, f"{path} is on a network file system, where a holder on another host can't be seen")
    if not devices and _are_all_locks_listed():
        return LockStatus(False, f"nothing holds {path}")
    holders = _find_holders(info)
    is_listed = f"{os.major(info.st_dev):02x}:{os.minor(info.st_dev):02x}" in devices
    if holders or is_listed:
        return _held_status(path, holders, info)
    return LockStatus(None, f"no holder of {path} can be seen from here, which does not prove it free")


def _devices_with_lock_on(inode: int) -> list[str]:
    """Return each device, as `major:minor` in hex, on which /proc/locks lists a lock on a file with this inode."""
    with open("/proc/locks") as file:
        return re.findall(rf"^\d+: [A-Z].* -?\d+ (\w+:\w+):{inode} ", file.read(), re.MULTILINE)


def _are_all_locks_listed() -> bool:
    """Return whether /proc/locks is complete. In a container it leaves out a lock whose taker has exited."""
    return os.stat("/proc/self/ns/pid").st_ino == FIRST_PID_NAMESPACE


def _find_holders(info: os.stat_result) -> list[LiveProcess]:
    """Return the live processes that have the file which `info` describes open with a lock.

    They may have inherited the lock from a process that is long gone.
    """
    holders = []
    for pid in all_pids():
        with suppress(OSError):
            descriptors = os.listdir(f"/proc/{pid}/fd")
            is_holder = any(_has_lock_on_file(pid, descriptor, info) for descriptor in descriptors)
            if is_holder and (process := live_process(pid)):
                holders.append(process)
    return holders


def _has_lock_on_file(pid: int, descriptor: str, info: os.stat_result) -> bool:
    """Return whether one of a process's descriptors holds a lock on the file that `info` describes."""
    try:
        with open(f"/proc/{pid}/fdinfo/{descriptor}") as file:
            has_lock = "lock:" in file.read()
        # In this order, since a stat could hang on someone's dead mount.
        return has_lock and os.path.samestat(os.stat(f"/proc/{pid}/fd/{descriptor}"), info)
    except OSError:
        return False


def _inspect_flock_with_fcntl(path: str) -> LockStatus:
    """Inspect a flock on macOS or BSD, where F_GETLK reports flocks too."""
    import struct

    layout = "qqihh"  # start, length, pid, type, whence
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        answer = fcntl.fcntl(descriptor, fcntl.F_GETLK, struct.pack(layout, 0, 0, 0, fcntl.F_WRLCK, 0))
    finally:
        os.close(descriptor)
    _, _, pid, lock_type, _ = struct.unpack(layout, answer)
    if lock_type == fcntl.F_UNLCK:
        return LockStatus(False, f"nothing holds {path}")
    holder = live_process(pid)
    return _held_status(path, [holder] if holder else [], os.stat(path))


def _inspect_pid_lock(lock: OwnLock, info: os.stat_result) -> LockStatus:
    """Inspect a pidfile, or a folder with one inside, by asking whether the process that it names is alive."""
    written_at = info.st_mtime
    if written_at < boot_time() - CLOCK_SLACK:
        return LockStatus(False, f"{lock.path} is left over from before this boot")
    pid = _read_owner_pid(lock)
    if pid is None:
        return LockStatus(None, f"{lock.path} exists, but names no process", since=written_at)
    owner = live_process(pid)
    if owner is None:
        return LockStatus(False, f"{lock.path} names process {pid}, which is gone")
    if owner.started is None or owner.started > written_at + CLOCK_SLACK:
        return LockStatus(None, f"{lock.path} names process {owner.pid}, which may be a newer one", since=written_at)
    return LockStatus(True, f"{lock.path} is held by process {owner.pid}", (owner,), written_at)


def _read_owner_pid(lock: OwnLock) -> int | None:
    """Return the pid that a lock's pidfile starts with, or None if the lock names no pid.

    If the lock is a folder, its pidfile is the first file in it with `pid` in its name.
    """
    pidfile = lock.path
    if lock.kind == "dir":
        names = [name for name in os.listdir(lock.path) if "pid" in name.lower()]
        if not names:
            return None
        pidfile = os.path.join(lock.path, min(names))
    match = re.match(r"\s*([1-9][0-9]{0,8})(?:\s|$)", read_small(pidfile, 64))
    if match is None:
        return None
    return int(match[1])
