"""Whether a job's own lock is held, learned without taking it: even a shared lock would fail the job's `flock -n`."""

import os
import re
from contextlib import suppress

from console.host.files import read_small
from console.host.processes import all_pids, live_process
from console.host.system import LINUX, boot_time
from console.model.evidence import LiveProcess, LockStatus
from console.model.job import OwnLock

FIRST_PID_NAMESPACE = 0xEFFFFFFC  # in any other, /proc/locks leaves out a lock whose taker has exited
SLACK = 5
NETWORK_FILE_SYSTEMS = ("nfs", "cifs", "smb", "ceph", "gfs2", "ocfs2", "lustre", "fuse.glusterfs")


def inspect_lock(lock: OwnLock) -> LockStatus:
    try:
        info = os.stat(lock.path)
        if lock.kind != "flock":
            return _by_owner(lock, info)
        return _flock(lock.path, info) if LINUX else _ask_fcntl(lock.path)
    except FileNotFoundError:
        if os.path.isdir(os.path.dirname(lock.path)):
            return LockStatus(False, f"nothing holds {lock.path}")
        return LockStatus(None, f"the folder of {lock.path} is missing")
    except OSError as error:
        return LockStatus(None, f"{lock.path} can't be inspected: {error.strerror}")


def _held(path: str, holders: list[LiveProcess], info: os.stat_result) -> LockStatus:
    since = min((holder.started for holder in holders if holder.started), default=info.st_mtime)
    who = f" by process {holders[0].pid}" if holders else ""
    return LockStatus(True, f"{path} is held{who}", tuple(holders), since)


def _flock(path: str, info: os.stat_result) -> LockStatus:
    with open("/proc/locks") as file:
        listed = re.findall(rf"^\d+: [A-Z].* (-?\d+) (\w+:\w+):{info.st_ino} ", file.read(), re.M)
    if not listed and _is_shared_with_other_hosts(info):
        return LockStatus(None, f"{path} is on a network file system, where a holder on another host can't be seen")
    if not listed and os.stat("/proc/self/ns/pid").st_ino == FIRST_PID_NAMESPACE:
        return LockStatus(False, f"nothing holds {path}")
    holders = _holders(info)
    if holders or any(device == f"{os.major(info.st_dev):02x}:{os.minor(info.st_dev):02x}" for _, device in listed):
        return _held(path, holders, info)
    return LockStatus(None, f"no holder of {path} can be seen from here, which does not prove it free")


def _is_shared_with_other_hosts(info: os.stat_result, mounts: str = "/proc/self/mountinfo") -> bool:
    device = f"{os.major(info.st_dev)}:{os.minor(info.st_dev)}"
    with open(mounts, errors="replace") as file:
        kinds = [line.partition(" - ")[2].split()[0] for line in file if line.split()[2] == device]
    return any(kind.startswith(NETWORK_FILE_SYSTEMS) for kind in kinds)


def _holders(info: os.stat_result) -> list[LiveProcess]:
    """Whoever has the locked file open. The process that took the lock may be long gone."""
    holders = []
    for pid in all_pids():
        with suppress(OSError):
            if any(_locks(pid, fd, info) for fd in os.listdir(f"/proc/{pid}/fd")) and (seen := live_process(pid)):
                holders.append(seen)
    return holders


def _locks(pid: int, fd: str, info: os.stat_result) -> bool:
    try:
        with open(f"/proc/{pid}/fdinfo/{fd}") as file:  # first, since a stat could hang on someone's dead mount
            return "lock:" in file.read() and os.path.samestat(os.stat(f"/proc/{pid}/fd/{fd}"), info)
    except OSError:
        return False


def _ask_fcntl(path: str) -> LockStatus:
    import fcntl
    import struct

    layout = "qqihh"  # start, length, pid, type, whence
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        answer = fcntl.fcntl(descriptor, fcntl.F_GETLK, struct.pack(layout, 0, 0, 0, fcntl.F_WRLCK, 0))
    finally:
        os.close(descriptor)
    _, _, pid, kind, _ = struct.unpack(layout, answer)
    if kind == fcntl.F_UNLCK:
        return LockStatus(False, f"nothing holds {path}")
    return _held(path, list(filter(None, [live_process(pid)])), os.stat(path))


def _by_owner(lock: OwnLock, info: os.stat_result) -> LockStatus:
    """A pidfile, or a folder with one inside."""
    if info.st_mtime < boot_time() - SLACK:
        return LockStatus(False, f"{lock.path} is left over from before this boot")
    names = [name for name in os.listdir(lock.path) if "pid" in name.lower()] if lock.kind == "dir" else []
    pidfile = lock.path if lock.kind == "pidfile" else os.path.join(lock.path, min(names)) if names else None
    number = re.match(r"\s*([1-9][0-9]{0,8})(?:\s|$)", read_small(pidfile, 64)) if pidfile else None
    if number is None:
        return LockStatus(None, f"{lock.path} exists, but names no process", since=info.st_mtime)
    owner = live_process(int(number[1]))
    if owner is None:
        return LockStatus(False, f"{lock.path} names process {number[1]}, which is gone")
    if owner.started is None or owner.started > info.st_mtime + SLACK:
        return LockStatus(None, f"{lock.path} names process {owner.pid}, which may be a newer one", since=info.st_mtime)
    return LockStatus(True, f"{lock.path} is held by process {owner.pid}", (owner,), info.st_mtime)
